"""The JSON that a model may reply with: the schemas that it is given, and the types that read it.

The schemas keep to what every endpoint's strict mode takes, which has no open objects: so arguments
travel as JSON in a string. The types are more forgiving, for endpoints that ignore a schema.
"""

from typing import Annotated, Any

from pydantic import AfterValidator, BaseModel, BeforeValidator, Field, JsonValue, ValidationError
from pydantic_core import from_json

from shared.errors import UserError
from shared.model.plan import MODEL_TOOLS, Reference, UnboundStep
from shared.wire import explain

Schema = dict[str, Any]
TEXT: Schema = {"type": "string"}


def _object(**properties: Schema) -> Schema:
    return {
        "type": "object",
        "properties": properties,
        "required": list(properties),
        "additionalProperties": False,
    }


def _list(item: Schema) -> Schema:
    return {"type": "array", "items": item}


def _action(name: str, **properties: Schema) -> Schema:
    return _object(action={"type": "string", "enum": [name]}, **properties)


_MODEL_STEP = _object(
    id=TEXT, description=TEXT, tool={"type": "string", "enum": list(MODEL_TOOLS)}, after=_list(TEXT)
)
_ANY_STEP = _object(
    id=TEXT,
    description=TEXT,
    tool=TEXT,
    after=_list(TEXT),
    arguments=TEXT,
    references=_list(_object(argument=TEXT, step=TEXT, path=TEXT, prefix=TEXT, suffix=TEXT)),
    open=_list(_object(argument=TEXT, what=TEXT)),
    retry_for={"type": ["number", "null"]},
)
PLAN = _action("plan", steps=_list(_ANY_STEP), note=TEXT, findings=TEXT)
PLAN_WITHOUT_TOOLS = _action("plan", steps=_list(_MODEL_STEP), note=TEXT)
READ = _action(
    "read",
    calls=_list(_object(tool=TEXT, arguments=TEXT)),
    search_conversation=_list(TEXT),
    describe_tools=_list(TEXT),
)
READ_WITHOUT_TOOLS = _action("read", search_conversation=_list(TEXT))
ASK = _action("ask", question=TEXT)
KEEP = _action("keep")
FILL = _action("fill", values=_list(_object(step=TEXT, argument=TEXT, value=TEXT)))
REPORT = _action("report", text=TEXT)


def one_of(actions: list[Schema]) -> Schema:
    return _object(next={"anyOf": actions})


def _from_text(value: object) -> object:
    return from_json(value.strip() or "{}", allow_inf_nan=False) if isinstance(value, str) else value or {}


Arguments = Annotated[dict[str, JsonValue], BeforeValidator(_from_text)]
Stripped = Annotated[str, AfterValidator(str.strip)]


class _Reference(Reference):
    argument: str


class _Open(BaseModel):
    argument: str
    what: str


class ProposedStep(BaseModel, coerce_numbers_to_str=True):
    id: Stripped
    description: Stripped
    tool: Stripped
    after: list[Stripped] = []
    arguments: Arguments = {}
    references: list[_Reference] = []
    open: list[_Open] = []
    retry_for: float | None = Field(default=None, allow_inf_nan=False)

    def unbound(self) -> UnboundStep:
        return UnboundStep(
            id=self.id,
            description=self.description,
            tool=self.tool,
            after=self.after,
            arguments=self.arguments,
            references={each.argument: Reference(**each.model_dump()) for each in self.references},
            open={each.argument: each.what for each in self.open},
            retry_for=self.retry_for or None,
        )


class ReadCall(BaseModel):
    tool: str
    arguments: Arguments = {}


class Value(BaseModel, coerce_numbers_to_str=True):
    step: str
    argument: str
    value: JsonValue


class Reply(BaseModel):
    action: str
    steps: list[ProposedStep] = []
    note: Stripped | None = None
    findings: Stripped | None = None
    calls: list[ReadCall] = []
    search_conversation: list[str] = []
    describe_tools: list[str] = []
    question: Stripped = ""
    values: list[Value] = []
    text: Stripped = ""


def parse(text: str, actions: list[Schema]) -> Reply:
    """Raises UserError, worded for the model."""
    try:
        # Code fences and chatter around the object are dropped.
        whole = from_json(text[text.index("{") : text.rindex("}") + 1], allow_inf_nan=False)
        reply = Reply.model_validate(whole.get("next", whole))
    except ValidationError as error:
        raise UserError(explain(error)) from None
    except ValueError:
        raise UserError("The reply is not one JSON object.") from None
    offered = [action["properties"]["action"]["enum"][0] for action in actions]
    if reply.action not in offered:
        raise UserError(f"The action must now be one of: {', '.join(offered)}.")
    if (reply.action == "ask" and not reply.question) or (reply.action == "report" and not reply.text):
        raise UserError(f"The {reply.action} action has no text.")
    return reply
