"""Rounds of reading that a model asks for, until it is ready to do something else."""

import asyncio
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from itertools import takewhile
from typing import TypeVar

from shared import limits
from shared.errors import UserError
from shared.model.plan import Effect
from shared.wire import encode
from worker.agent import keywords
from worker.agent.conversation import Conversation
from worker.agent.llm import replies
from worker.agent.llm.model import Model
from worker.agent.llm.prompt import Prompt, Turn
from worker.agent.llm.replies import Action, ProposedStep, ReadCall, Reply, Schema
from worker.tools.toolbox import Toolbox

T = TypeVar("T")

ROUNDS = 12
READS_PER_ROUND = 25
SCHEMA_CHARS = 20_000  # Of full definitions shown unasked.
SUMMARY_CHARS = 60
EXCERPT_CHARS = 15_000

RULES = """\
The "read" action looks things up now, and you are asked again with the results. Ask for all that you need \
at once. "search_conversation" takes keywords to look for in the Slack conversation."""
TOOL_RULES = """\
"calls" runs read tools. A write can never be called. "describe_tools" takes \
names of tools whose definitions you have not been shown."""
GO_ON = "Those reads are done. Now do the rest of the task, with the real values."
DECIDE = "No more reading is possible. Decide with what you have."


class ToolIndex:
    """The tools as a model sees them: the likeliest in full, and the rest in a short index."""

    def __init__(self, toolbox: Toolbox, subject: str, *, writes: bool) -> None:
        self.tools = {
            name: tool for name, tool in toolbox.tools.items() if writes or tool.effect is Effect.READ
        }
        self._unavailable = toolbox.unavailable
        self._shown: dict[str, str] = {}
        names = list(self.tools)
        query = keywords.terms(subject) if names else set()
        in_names = keywords.scores(query, [keywords.terms(name) for name in names])
        in_words = keywords.scores(query, [keywords.terms(self.tools[n].description[:300]) for n in names])
        room = SCHEMA_CHARS
        for at in sorted(range(len(names)), key=lambda at: -in_names[at] - in_words[at]):
            if room > 0:
                self.show([names[at]])
                room -= len(self._shown[names[at]])

    def show(self, names: Iterable[str]) -> None:
        for name in names:
            if tool := self.tools.get(name):
                definition = {"name": name, "effect": tool.effect, "description": tool.description}
                self._shown[name] = encode({**definition, "arguments": tool.schema}).decode()

    def schemas(self, *effects: Effect) -> dict[str, Schema]:
        return {name: self.tools[name].schema for name in self._shown if self.tools[name].effect in effects}

    def data(self) -> dict[str, str]:
        return {
            "Tools": "\n".join(self._shown.values()),
            "More tools, whose definitions you must ask for before you use them": "\n".join(
                f"{name} ({tool.effect}) {' '.join(tool.description[:SUMMARY_CHARS].split())}"
                for name, tool in self.tools.items()
                if name not in self._shown
            ),
            "Servers that are down, so that their tools are missing": "\n".join(
                f"{server}: {why}" for server, why in self._unavailable.items()
            ),
        }


@dataclass
class Research:
    model: Model
    toolbox: Toolbox
    index: ToolIndex
    conversation: Conversation | None
    tell: Callable[[str], None]  # Shows people what is being read.
    results: list[str] = field(default_factory=list)
    consulted: list[str] = field(default_factory=list)  # The read tools that answered.
    _made: list[ReadCall] = field(default_factory=list)
    _draft: list[ProposedStep] = field(default_factory=list)  # A plan whose opening reads were made first.

    async def until_decided(
        self, kind: str, prompt: Prompt, actions: Callable[[], list[Action]], accept: Callable[[Reply], T]
    ) -> T:
        """`actions` gives those besides reading. They change as more tools are shown."""

        def accept_with_checks(reply: Reply) -> T:
            return accept(reply.model_copy(update={"steps": self._with_checks(reply.steps)}))

        def accept_or_read(reply: Reply) -> T | Reply:
            if untried := self._untried(reply.steps):
                self._draft = self._with_checks(reply.steps)
                return reply.model_copy(update={"calls": untried})
            if reply.action != "read":
                # If a plan has to be repaired, the model should see the tools that it guessed at.
                self.index.show(step.tool for step in reply.steps)
                prompt.data |= self.index.data()
                return accept_with_checks(reply)
            if not (reply.calls or reply.search_conversation or reply.describe_tools):
                raise UserError("The read action asks for nothing. Choose another action.")
            if len(reply.calls) + len(reply.search_conversation) > READS_PER_ROUND:
                raise UserError(f"Ask for at most {READS_PER_ROUND} reads at once.")
            return reply

        # With no tools one look is enough, and a small model that is offered more takes them all.
        rounds = ROUNDS if self.index.tools else 1 if self.conversation else 0
        if rounds:
            prompt.rules.append(f"{RULES} {TOOL_RULES}" if self.index.tools else RULES)
        prompt.data = self.index.data() | prompt.data
        for left in reversed(range(rounds)):
            read = replies.read(self.index.schemas(Effect.READ))
            outcome = await self.model.choose(kind, prompt, [*actions(), read], accept_or_read)
            if not isinstance(outcome, Reply):
                return outcome
            self.results += (results := await self._read(outcome))
            prompt.data |= self.index.data()
            prompt.turns.append(Turn(outcome.said, "\n\n".join(results), GO_ON if left else DECIDE))
        return await self.model.choose(kind, prompt, actions(), accept_with_checks)

    async def _read(self, reply: Reply) -> list[str]:
        self.index.show(reply.describe_tools)
        described = [
            f"{name}: {'now among the tools above' if name in self.index.tools else 'there is no such tool'}"
            for name in reply.describe_tools
        ]
        self._made += reply.calls
        reads = [call.tool for call in reply.calls if self._is_read(call.tool)]
        self.model.budget.spend_tool_calls(len(reads))
        conversation = ["this conversation"] if reply.search_conversation and self.conversation else []
        if looking_at := ", ".join(dict.fromkeys([*conversation, *reads])):
            self.tell(limits.clip(looking_at, 500))
        return described + await asyncio.gather(
            *map(self._call, reply.calls), *map(self._search, reply.search_conversation)
        )

    def _untried(self, steps: list[ProposedStep]) -> list[ReadCall]:
        """A model that opens its plan with reads that it has not made is guessing at what follows."""
        calls = [ReadCall(tool=step.tool, arguments=step.arguments) for step in self._opening(steps)]
        return [call for call in calls if call not in self._made]

    def _opening(self, steps: list[ProposedStep]) -> list[ProposedStep]:
        return list(takewhile(lambda step: not step.id and self._is_read(step.tool), steps[:READS_PER_ROUND]))

    def _with_checks(self, steps: list[ProposedStep]) -> list[ProposedStep]:
        """Told that its opening reads are done, a model leaves them out. But they gated its writes."""
        tools = self.toolbox.tools
        writes = [(s.tool, s.arguments) for s in self._draft if s.tool in tools and tools[s.tool].writes]
        at = next((at for at, step in enumerate(steps) if step.tool in dict(writes)), None)
        if at is None:
            return steps
        was_a_guess = (steps[at].tool, steps[at].arguments) not in writes
        checks = [
            read
            for read in self._opening(self._draft)
            if all(step.tool != read.tool for step in steps[:at])
            and not tools[read.tool].problems(tools[read.tool].with_defaults(read.arguments))
            and (read.tool in self.consulted or not was_a_guess)  # Or it is a look-up that failed.
        ]
        return [*steps[:at], *checks, *steps[at:]]

    def _is_read(self, name: str) -> bool:
        return name in self.toolbox.tools and self.toolbox.tools[name].effect is Effect.READ

    async def _call(self, call: ReadCall) -> str:
        asked = f"{call.tool} {encode(call.arguments).decode()}"
        if call.tool not in self.toolbox.tools:
            return f"{asked}\nRefused: there is no such tool."
        if not self._is_read(call.tool):
            return f"{asked}\nRefused: this is a write. It did not run, and can only be a step in a plan."
        result = await self.toolbox.read(call.tool, call.arguments)
        if result.ok:
            self.consulted.append(call.tool)
        else:
            self.index.show([call.tool])
        return f"{asked}\n{'Result' if result.ok else 'Failed'}:\n{result.output}"

    async def _search(self, question: str) -> str:
        if not self.conversation:
            return "This run has no Slack conversation to search."
        excerpt, _ = await self.conversation.excerpt(question, EXCERPT_CHARS)
        return f"The conversation, searched for: {question}\n{excerpt}"
