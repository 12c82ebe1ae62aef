"""A configured program as a tool."""

import asyncio
import os
import re
import shutil
import signal
import time
from collections.abc import Collection, Iterator
from contextlib import ExitStack
from dataclasses import dataclass
from tempfile import TemporaryFile
from typing import Self

from pydantic import JsonValue

from shared.tasks import alongside
from shared.text.redact import Redactor
from worker.config import placeholders
from worker.config.schemas import defaults, object_schema
from worker.config.tools import Command
from worker.tools.process import Process, excerpt, size_of
from worker.tools.tool import Arguments, Outcome, Reporter, Tool, parsed

INHERITED = ("HOME", "LANG", "LOGNAME", "PATH", "TMPDIR", "TZ", "USER")
WORD_BYTES = 128_000  # Linux refuses a longer argument.
RUNAWAY_BYTES = 1_000_000_000
_KEPT_BYTES = 24_000
_COLOURS = re.compile(r"\x1b\[[0-9;?]*[A-Za-z]")
# How a shell reports death by a signal. Not SIGHUP's 129, which is also git's status for bad usage.
_SIGNALLED = {
    str(128 + number): number.name
    for number in (signal.SIGINT, signal.SIGABRT, signal.SIGKILL, signal.SIGSEGV, signal.SIGTERM)
}


@dataclass(frozen=True, kw_only=True)
class CommandTool(Tool):
    command: Command
    redactor: Redactor

    @classmethod
    def of(cls, name: str, command: Command, *, redactor: Redactor, target: str) -> Self:
        return cls(
            name=name,
            description=command.description,
            schema=object_schema(command.arguments),
            writes=not command.read,
            hints={},
            timeout=command.timeout,
            killable=True,
            target=target,
            command=command,
            redactor=redactor,
        )

    def with_defaults(self, arguments: Arguments, pending: Collection[str] = ()) -> dict[str, JsonValue]:
        unset = defaults(self.command.arguments).items()
        return {**arguments, **{k: v for k, v in unset if k not in arguments and k not in pending}}

    def problems(self, arguments: Arguments, pending: Collection[str] = ()) -> list[str]:
        # A command line has only text, so a number that an earlier write returned will do for a string.
        as_given = {
            name: str(value)
            if type(value) is int and self.command.arguments.get(name, {}).get("type") == "string"
            else value
            for name, value in arguments.items()
        }
        return super().problems(as_given, pending) or list(
            self._word_problems({**arguments, **dict.fromkeys(pending, "later")})
        )

    def program(self) -> str | None:
        """The path of the program, if it is there."""
        name = os.path.expanduser(placeholders.fill_text(self.command.run[0], {}))
        found = shutil.which(self.command.cwd / name if "/" in name else name, path=self._env().get("PATH"))
        return os.path.abspath(found) if found else None

    @property
    def missing(self) -> str:
        return self.redactor(
            f"commands.{self.name}: the program {self.command.run[0]!r} was not found, or is not executable. "
            "Install it, or give its path as the first word of `run`."
        )

    async def call(self, arguments: Arguments, report: Reporter | None = None) -> Outcome:
        if not (program := self.program()):
            return Outcome("failed", self.missing)
        words = [word for template in self.command.run[1:] for word in _words(template, arguments)]
        with ExitStack() as stack:
            try:
                process = Process(
                    [program, *words],
                    env=self._env(),
                    cwd=self.command.cwd,
                    timeout=self.timeout,
                    files=[stack.enter_context(TemporaryFile(buffering=0)) for _ in range(3)],
                )
            except (OSError, ValueError) as error:
                return Outcome("failed", self.redactor(f"{self.name} could not be started: {error}."))
            if report:
                stack.enter_context(alongside(self._keep_reporting(process, report)))
            runaway = False
            try:
                while not runaway and not await process.ended_within(0.25):
                    runaway = size_of(process.stdout) + size_of(process.stderr) > RUNAWAY_BYTES
            finally:
                await process.end()
            return self._outcome(process, runaway).fit_to_keep(self.redactor)

    def _outcome(self, process: Process, runaway: bool) -> Outcome:
        stdout, stderr = (
            excerpt(file, _KEPT_BYTES, self.redactor).rstrip("\r\n")
            for file in (process.stdout, process.stderr)
        )
        output = "\n".join(filter(None, (stdout, stderr)))
        ending = process.ending
        if runaway:
            why = "Stopped after printing more than 1 GB."
        elif ending == "0":
            data = parsed(stdout)
            # A reference to the whole result means what was printed, without the warnings beside it.
            return Outcome("done", output, stdout.strip() if data is None and stderr else data)
        elif ending == "timeout":
            why = f"Stopped at its time limit of {self.timeout:g} s."
        elif ending in _SIGNALLED or not ending:
            why = f"Ended by {_SIGNALLED.get(ending, 'a signal')} before it finished."
        else:
            return Outcome("failed", f"Exit status {ending}.\n{output}".rstrip())
        return Outcome("unknown", f"{why}\n{output}".rstrip())

    async def _keep_reporting(self, process: Process, report: Reporter) -> None:
        started = time.monotonic()
        while True:
            await asyncio.sleep(min(max((time.monotonic() - started) / 10, 5), 300))
            files = sorted((process.stdout, process.stderr), key=lambda f: os.fstat(f.fileno()).st_mtime_ns)
            ends = [_COLOURS.sub("", excerpt(file, 2_000, self.redactor)[-1_000:]) for file in files]
            lines = [line for end in ends for line in end.splitlines() if line.strip()]
            await report(self.redactor("\n".join(lines[-5:]))[-1_000:])

    def _env(self) -> dict[str, str]:
        return {name: os.environ[name] for name in INHERITED if name in os.environ} | self.command.env

    def _word_problems(self, arguments: Arguments) -> Iterator[str]:
        for template in self.command.run[1:]:
            names = sorted(placeholders.used(template, self.command.arguments))
            listed = all("enum" in self.command.arguments[name] for name in names)
            for word in _words(template, arguments) if names else ():
                if word.startswith("-") and not template.startswith("-") and not listed:
                    yield f"{names[0]}: a value cannot start with '-', which would make it an option."
                elif "\0" in word:
                    yield f"{names[0]}: a value cannot hold a NUL character."
                elif len(word.encode(errors="replace")) > WORD_BYTES:
                    yield f"{names[0]}: a command takes at most {WORD_BYTES:,} bytes in one value."


def _words(template: str, arguments: Arguments) -> list[str]:
    """One word, or one for each item of an array that is the whole template."""
    value = placeholders.fill(template, arguments)
    return [placeholders.text_of(item) for item in (value if isinstance(value, list) else [value])]
