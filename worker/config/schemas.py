"""Arguments against their JSON Schema, more strictly than a server would check them."""

from collections.abc import Collection, Iterator, Mapping
from functools import cache
from itertools import islice
from typing import Annotated, Any

import regex
from jsonschema import Draft202012Validator, FormatChecker, SchemaError, ValidationError
from jsonschema.validators import extend, validator_for
from pydantic import AfterValidator, JsonValue
from referencing import Registry
from referencing.jsonschema import DRAFT202012

from shared.limits import clip
from worker.config.fields import suggest

Schema = dict[str, Any]

_ANNOTATIONS = ("title", "description", "default", "examples", "$defs", "$comment")
_COMPANIONS = ("then", "else", "minContains", "maxContains")
_KEYWORDS = (*Draft202012Validator.VALIDATORS, *_ANNOTATIONS, *_COMPANIONS)
MATCH_SECONDS = 1
_FORMATS = FormatChecker([])
_FORMATS.checks("regex", regex.error)(lambda given: not isinstance(given, str) or bool(regex.compile(given)))


def object_schema(arguments: Mapping[str, Schema]) -> Schema:
    return {
        "type": "object",
        "properties": dict(arguments),
        "required": [name for name, schema in arguments.items() if "default" not in schema],
        "additionalProperties": False,
    }


def defaults(arguments: Mapping[str, Schema]) -> dict[str, JsonValue]:
    return {name: schema["default"] for name, schema in arguments.items() if "default" in schema}


def argument_problems(
    schema: Schema, arguments: Mapping[str, JsonValue], pending: Collection[str] = ()
) -> list[str]:
    """What is wrong with `arguments`. Those in `pending` will be given, but have no value yet."""
    given = {**arguments, **dict.fromkeys(pending)}
    try:
        if unknown := list(islice(_unknown_keys(given, [schema], schema, ""), 10)):
            return unknown
        # With a registry of its own, the validator fetches no remote $ref.
        validator = _with_wider_patterns(validator_for(schema, Draft202012Validator))(
            # A $ref to a root that names its draft would bring the stock validator back.
            {key: value for key, value in schema.items() if key != "$schema"},
            registry=Registry(),
        )
        errors = (
            error
            for error in validator.iter_errors(given)
            if not (error.path[0] in pending if error.path else pending and error.context)
        )
        return [
            ": ".join(filter(None, (".".join(map(str, error.path)), clip(error.message, 400)))) + "."
            for error in islice(errors, 10)
        ]
    except Exception as error:  # A server's schema can be broken in any way at all.
        return [f"the tool's schema cannot be checked ({clip(str(error), 200)}). Fix it where it is defined."]


@cache
def _with_wider_patterns(draft: Any) -> Any:
    """Schemas come from every language, and Python's `re` lacks their \\p{L} and (?<name>…)."""

    def pattern(_: Any, wanted: str, value: Any, schema: Schema) -> Iterator[ValidationError]:
        if isinstance(value, str) and not _fits(wanted, value):
            yield ValidationError(f"{value!r} does not match {wanted!r}")

    def by_pattern(validator: Any, schemas: Schema, value: Any, schema: Schema) -> Iterator[ValidationError]:
        for key in value if isinstance(value, dict) else ():
            for wanted in (wanted for wanted in schemas if _fits(wanted, key)):
                yield from validator.descend(value[key], schemas[wanted], path=key)

    def additional(validator: Any, allowed: Any, value: Any, schema: Schema) -> Iterator[ValidationError]:
        if isinstance(value, dict):
            patterns = schema.get("patternProperties", ())
            rest = {key: item for key, item in value.items() if not any(_fits(p, key) for p in patterns)}
            named = {"properties": schema.get("properties", {})}
            yield from draft.VALIDATORS["additionalProperties"](validator, allowed, rest, named)

    keywords = {"pattern": pattern, "patternProperties": by_pattern, "additionalProperties": additional}
    return extend(draft, keywords)  # type: ignore[no-untyped-call]


def _fits(pattern: str, text: str) -> bool:
    try:
        return bool(regex.search(pattern, text, timeout=MATCH_SECONDS))
    except regex.error:  # A server's own dialect, which is left for it to enforce.
        return True


def _unknown_keys(value: JsonValue, schemas: list[Any], root: Schema, path: str) -> Iterator[str]:
    """Servers drop unknown keys in silence, so a person would approve something that has no effect."""
    if not isinstance(value, dict | list) or not schemas:
        return
    branches = _branches(schemas, root)
    if isinstance(value, list):
        inner = [branch["items"] for branch in branches if "items" in branch]
        for index, item in enumerate(value):
            yield from _unknown_keys(item, inner, root, f"{path}{index}.")
        return
    known: dict[str, list[Any]] = {}
    for branch in branches:
        for key, schema in branch.get("properties", {}).items():
            known.setdefault(key, []).append(schema)
    takes_any = (path and not known) or any(
        branch.get("additionalProperties", False) is not False or "patternProperties" in branch
        for branch in branches
    )
    for key, item in value.items():
        if key in known:
            yield from _unknown_keys(item, known[key], root, f"{path}{key}.")
        elif not takes_any:
            yield f"unknown argument {path + key[:80]!r}. {suggest(key, known)}"


def _branches(schemas: list[Any], root: Schema) -> list[Schema]:
    """`schemas`, and all that they include by a local $ref or a combination."""
    found: dict[int, Schema] = {}
    waiting = list(schemas)
    while waiting:
        schema = waiting.pop()
        if not isinstance(schema, dict) or id(schema) in found:
            continue
        found[id(schema)] = schema
        waiting += [branch for key in ("allOf", "anyOf", "oneOf") for branch in schema.get(key, ())]
        waiting += [schema.get("then"), schema.get("else")]
        if schema.get("$ref", "").startswith("#"):
            waiting.append(
                Registry()
                .resolver_with_root(DRAFT202012.create_resource(root))
                .lookup(schema["$ref"])
                .contents
            )
    return list(found.values())


def _declared(schema: Schema) -> Schema:
    for key in schema:
        if key == "required" and not isinstance(schema[key], list):
            raise ValueError("an argument is required unless it has a `default`. Remove `required`.")
        if key not in _KEYWORDS:
            raise ValueError(f"unknown JSON Schema key {key!r}. {suggest(key, _KEYWORDS)}")
    try:
        Draft202012Validator.check_schema(schema, format_checker=_FORMATS)
    except SchemaError as error:
        where = ".".join(map(str, error.path))
        kinds = " Use string, integer, number, boolean, array or object." if where == "type" else ""
        raise ValueError(f"{where} is not valid JSON Schema: {error.message}.{kinds}") from None
    if schema.keys().isdisjoint(("type", "enum", "const", "anyOf", "oneOf", "allOf")):
        schema = {"type": "string", **schema}
    if "default" in schema and (
        problems := argument_problems(object_schema({"default": schema}), {"default": schema["default"]})
    ):
        raise ValueError(problems[0])
    return schema


Argument = Annotated[dict[str, JsonValue], AfterValidator(_declared)]
