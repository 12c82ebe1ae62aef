"""Every configured tool, for the life of a worker."""

import asyncio
import time
from collections.abc import Callable
from contextlib import suppress
from typing import TYPE_CHECKING, Self

from shared.model.contract import Actor, RunRequest
from shared.slack.client import error_code
from shared.slack.directory import Directory
from shared.text.redact import Redactor
from worker.config import Config
from worker.config.tools import Restricted, Runbook
from worker.tools import checks
from worker.tools.access import Access, parts_of
from worker.tools.commands import CommandTool
from worker.tools.tool import Arguments, CallRefused, Reporter, Tool, ToolChanged, Unavailable, target_of
from worker.tools.toolbox import Toolbox
from worker.workflow.jobs import StepResult

if TYPE_CHECKING:
    from worker.tools.servers import Connection

# Only in the worker's first seconds does a task wait for servers that have not answered yet.
START_UP_SECONDS = 10


class Registry:
    def __init__(self, config: Config, directory: Directory | None, redactor: Redactor) -> None:
        self.config = config
        self.redactor = redactor
        self._directory = directory
        redactor.add(config.secrets)
        # Unlike `redactor`, these are the same in every process, as a fingerprint must be.
        configured, credentials = Redactor(config.secrets), Redactor(config.credentials)
        self._commands = {
            name: CommandTool.of(name, command, redactor=redactor, target=target_of(command, credentials))
            for name, command in config.commands.items()
        }
        self._servers: dict[str, Connection] = {}
        if config.servers:
            from worker.tools import servers  # `mcp` takes 0.7 s and 70 MB to import.

            self._servers = {
                name: servers.Connection(
                    name,
                    server,
                    redactor=redactor,
                    configured=configured,
                    target=target_of(server, credentials),
                )
                for name, server in config.servers.items()
            }

    async def __aenter__(self) -> Self:
        self._started = time.monotonic()
        self._owners = [asyncio.create_task(server.keep_connected()) for server in self._servers.values()]
        return self

    async def __aexit__(self, *error: object) -> None:
        for owner in self._owners:
            owner.cancel()
        await asyncio.gather(*self._owners, return_exceptions=True)

    async def toolbox(self, request: RunRequest) -> Toolbox:
        """Raises what Slack raises if a group decides and cannot be looked up, so that the job is retried."""
        channel = request.slack.channel if request.slack else None
        name = request.runbook and self.config.runbook_named(request.runbook.name)
        wanted: list[Restricted] = [*self.config.servers.values(), *self.config.commands.values()]
        if request.runbook:
            wanted = parts_of(self.config.runbooks[name], self.config) if name else []
        access = await Access.look_up(request.by, channel, self._directory, wanted)
        servers = [s for s in self._servers.values() if s.settings in wanted and access.allows(s.settings)]
        if request.runbook:
            await asyncio.gather(*(server.try_to_connect() for server in servers))
        elif starting := [server for server in servers if not server.tried.is_set()]:
            with suppress(TimeoutError):
                async with asyncio.timeout(self._started + START_UP_SECONDS - time.monotonic()):
                    for server in starting:
                        await server.tried.wait()
        return self._toolbox(access.allows)

    async def everything(self) -> Toolbox:
        """Whatever `users` and `channels` say, once every server has answered or failed to."""
        for server in self._servers.values():
            await server.tried.wait()
        return self._toolbox(lambda _: True)

    async def runbooks(self, by: Actor, channel: str | None) -> dict[str, Runbook]:
        """Those that this person may run here, tools included. Waits for no server."""
        parts = {name: parts_of(runbook, self.config) for name, runbook in self.config.runbooks.items()}
        wanted = [part for some in parts.values() for part in some]
        access = await Access.look_up(by, channel, self._directory, wanted)
        return {name: self.config.runbooks[name] for name in parts if all(map(access.allows, parts[name]))}

    async def warnings(self) -> list[str]:
        """What is wrong with the configuration that its file alone could not show."""
        found = checks.tool_warnings(await self.everything())
        found += [command.missing for command in self._commands.values() if not command.program()]
        if self._directory and checks.groups_named(self.config):
            try:
                found += checks.group_warnings(self.config, await self._directory.groups())
            except Exception as error:  # Slack being down must not stop a start-up.
                why = error_code(error)
                found.append(f"Slack's user groups cannot be read ({why}). Until they can, none counts.")
        return [self.redactor(warning) for warning in found]

    async def ready(self, name: str, arguments: Arguments, fingerprint: str, *, writes: bool) -> Tool:
        """The tool, connected, if it is as shown and takes these. Raises CallRefused or Unavailable."""
        server, dot, _ = name.partition(".")
        tool: Tool | None = self._commands.get(name)
        if dot and server in self._servers:
            tool = await self._servers[server].tool(name, ask_again=writes)
        if not tool:
            raise ToolChanged(f"The tool {name} no longer exists.")
        if tool.fingerprint != fingerprint:
            raise ToolChanged(f"The definition of {name} has changed since the plan was made.")
        if tool.writes != writes:
            raise ToolChanged(
                f"{name} is a write: put it in a plan." if tool.writes else f"{name} is a read."
            )
        if problems := tool.problems(arguments):
            raise CallRefused(self.redactor(f"{name} was not called: {' '.join(problems)}"))
        return tool

    async def read(
        self, name: str, arguments: Arguments, fingerprint: str, report: Reporter | None = None
    ) -> StepResult:
        """Raises CallRefused."""
        for _ in range(2):  # A read may be what finds out that its server has restarted.
            try:
                tool = await self.ready(name, arguments, fingerprint, writes=False)
            except Unavailable as error:
                return StepResult(ok=False, output=str(error))
            if not (outcome := await tool.call(arguments, report)).lost:
                break
        return StepResult(ok=outcome.status == "done", output=outcome.output)

    def _toolbox(self, allows: Callable[[Restricted], bool]) -> Toolbox:
        tools: dict[str, Tool] = {n: tool for n, tool in self._commands.items() if allows(tool.command)}
        servers = {name: server for name, server in self._servers.items() if allows(server.settings)}
        denied = [*(self._commands.keys() - tools), *(f"{name}." for name in self._servers.keys() - servers)]
        for server in servers.values():
            tools |= server.tools
        return Toolbox(
            tools=tools,
            unavailable={name: server.problem for name, server in servers.items() if server.problem},
            runbooks={name: runbook for name, runbook in self.config.runbooks.items() if allows(runbook)},
            denied=frozenset(denied),
            config=self.config,
            redactor=self.redactor,
            reader=self.read,
        )
