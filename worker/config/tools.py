"""`[servers]`, `[commands]` and `[runbooks]`."""

import re
from collections.abc import Iterator, Mapping
from itertools import pairwise
from pathlib import Path
from typing import Annotated, Literal, Self

from pydantic import Field, JsonValue, PrivateAttr, StrictBool, model_validator

from shared import limits
from worker.config import placeholders
from worker.config.fields import Channels, Names, Seconds, Section, SimpleName, Users, Word, matches, suggest
from worker.config.schemas import Argument

ITEM = "item"  # The placeholder for each value of a `for_each`.
_SHELLS = ("sh", "bash", "dash", "ash", "ksh", "zsh")


class Restricted(Section):
    """None is everyone, or everywhere. An empty list is nobody, or nowhere."""

    users: Users | None = None
    channels: Channels | None = None


class Program(Restricted):
    env: dict[str, Word] = Field(default_factory=dict, repr=False)
    cwd: Path = Path()
    timeout: Seconds = 120.0


class Server(Program):
    command: str | None = None
    args: list[Word] = Field(default_factory=list, repr=False)
    url: str | None = Field(default=None, repr=False)
    headers: dict[str, Word] = Field(default_factory=dict, repr=False)
    transport: Literal["stdio", "http", "sse"] | None = None
    handshake: Literal["auto", "legacy"] = "auto"
    reads: Names = Field(default_factory=list)
    hide: Names = Field(default_factory=list)
    only: Names | None = None
    _inputs: list[str] = PrivateAttr(default_factory=list)

    @property
    def inputs(self) -> list[str]:
        """The values of an editor's inputs that are not passwords."""
        return self._inputs

    def offers(self, tool: str) -> bool:
        return not matches(tool, self.hide) and (self.only is None or matches(tool, self.only))

    def is_read(self, tool: str, hints: Mapping[str, bool]) -> bool:
        """A hint never makes a read. It only keeps a pattern from taking in a tool that says it writes."""
        says_it_writes = not hints.get("read_only", not hints.get("destructive"))
        return tool in self.reads or (matches(tool, self.reads) and not says_it_writes)

    @model_validator(mode="after")
    def _is_local_or_remote(self) -> Self:
        if bool(self.command) == bool(self.url):
            raise ValueError("needs either `command` (a program to start) or `url`, and not both.")
        if self.url and not re.match(r"(?i)https?://[^/\s]", self.url):
            raise ValueError("url should start with https:// or http://.")
        if self.url and (self.args or self.env):
            raise ValueError("`args` and `env` do nothing with a url. Send a token in `headers`.")
        if self.command and self.headers:
            raise ValueError("`headers` do nothing with a command. Pass a token in `env`.")
        return self


class Command(Program):
    description: str = ""
    run: Annotated[list[Word], Field(min_length=1, repr=False)]
    arguments: dict[SimpleName, Argument] = Field(default_factory=dict)
    read: StrictBool = False

    @model_validator(mode="after")
    def _values_stay_values(self) -> Self:
        if unused := self.arguments.keys() - placeholders.used(self.run, self.arguments):
            raise ValueError(f"`run` never uses {{{min(unused)}}}. Use it, or remove that argument.")
        if placeholders.used(self.run[0], self.arguments):
            raise ValueError("the program, first in `run`, cannot be an argument. Name it.")
        if placeholders.used(list(_shell_scripts(self.run)), self.arguments):
            raise ValueError(
                "a value inside a shell script would run as code. Pass it after the script: "
                """["sh", "-c", 'echo "$1"', "sh", "{name}"]."""
            )
        return self


def _shell_scripts(words: list[str]) -> Iterator[str]:
    """For each shell among `words` that has the option -c, its first word that is not an option."""
    for start in (index for index, word in enumerate(words) if Path(word).name in _SHELLS):
        has_c = False
        for previous, word in pairwise(words[start:]):
            if word.startswith(("-", "+")):
                has_c |= bool(re.fullmatch(r"-[a-zA-Z]*c[a-zA-Z]*", word))
            elif not re.fullmatch(r"[-+][a-zA-Z]*[oO]", previous):  # As in -o pipefail.
                if has_c:
                    yield word
                break


class RunbookReference(Section):
    step: str
    path: str = ""
    prefix: str = ""
    suffix: str = ""


class RunbookStep(Section):
    id: SimpleName | None = None
    tool: str
    description: str | None = None
    arguments: dict[str, JsonValue] = Field(default_factory=dict)
    references: dict[str, RunbookReference] = Field(default_factory=dict)
    after: Names | None = None
    retry_for: Seconds | None = None
    for_each: str | None = None


class Runbook(Restricted):
    description: str = ""
    arguments: dict[SimpleName, Argument] = Field(default_factory=dict)
    steps: Annotated[list[RunbookStep], Field(min_length=1, max_length=limits.STEPS)]

    @property
    def ids(self) -> list[str]:
        return [step.id or f"step{number}" for number, step in enumerate(self.steps, 1)]

    @model_validator(mode="after")
    def _steps_fit_together(self) -> Self:
        earlier: dict[str, RunbookStep] = {}
        for step_id, step in zip(self.ids, self.steps, strict=True):
            try:
                if step_id in earlier:
                    raise ValueError("another step has this id. Give each its own.")
                self._check(step, earlier)
            except ValueError as error:
                raise ValueError(f"step {step_id!r}: {error}") from None
            earlier[step_id] = step
        return self

    def _check(self, step: RunbookStep, earlier: dict[str, RunbookStep]) -> None:
        arrays = [name for name, schema in self.arguments.items() if schema.get("type") == "array"]
        if step.for_each is not None and step.for_each not in arrays:
            raise ValueError(f'for_each names no argument of type "array". {suggest(step.for_each, arrays)}')
        if step.for_each and ITEM in self.arguments:
            raise ValueError(f"{{{ITEM}}} stands for each value of for_each. Rename the argument {ITEM!r}.")
        placeholders.used(
            step.model_dump(include={"description", "arguments", "references"}),
            [*self.arguments, *([ITEM] if step.for_each else [])],
        )
        referred = [reference.step for reference in step.references.values()]
        for name in (*(step.after or ()), *referred):
            if name not in earlier:
                raise ValueError(f"{name!r} is not the id of an earlier step. {suggest(name, earlier)}")
        if many := [name for name in referred if earlier[name].for_each]:
            raise ValueError(f"{many[0]!r} has for_each, and so many results. Refer to a single step.")
