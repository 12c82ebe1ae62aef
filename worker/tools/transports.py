"""How an MCP server is reached, and what it said when it could not be."""

import asyncio
import os
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager
from typing import Any

import httpx2
import structlog
from mcp import StdioServerParameters
from mcp.client.stdio import stdio_client
from mcp.client.streamable_http import streamable_http_client

from shared.text.redact import Redactor
from worker.config.tools import Server
from worker.tools.tool import Unavailable

log = structlog.get_logger(__name__)

EVENT_BYTES = 64_000_000
LINE_BYTES = 16_000


class Transport(asyncio.Protocol):
    """One connection's transport. As a protocol, it receives a local server's standard error."""

    def __init__(self, name: str, settings: Server, redactor: Redactor, on_exit: Callable[[], None]) -> None:
        self._name = name
        self._settings = settings
        self._redactor = redactor
        self._on_exit = on_exit
        self._line = b""
        self.last_words = ""  # The last line of standard error, or the last HTTP status if it was an error.

    @asynccontextmanager
    async def streams(self) -> AsyncIterator[Any]:
        settings = self._settings
        if settings.transport == "sse":
            raise Unavailable("it uses the old SSE transport; give the url of its streamable HTTP endpoint")
        if settings.url:
            async with (
                httpx2.AsyncClient(
                    headers=settings.headers,
                    timeout=httpx2.Timeout(None, connect=10),  # Each request has a limit of its own.
                    event_hooks={"response": [self._note_status]},
                ) as http,
                streamable_http_client(
                    settings.url,
                    http_client=http,
                    max_sse_event_size=EVENT_BYTES,
                    keep_open_on_network_error=True,
                ) as streams,
            ):
                yield streams
            return
        parameters = StdioServerParameters(
            command=os.path.expanduser(settings.command or ""),  # noqa: ASYNC240
            args=settings.args,
            env=settings.env,
            cwd=settings.cwd,
        )
        ours, theirs = os.pipe()
        with os.fdopen(theirs, "w") as stderr:
            pipe, _ = await asyncio.get_running_loop().connect_read_pipe(lambda: self, os.fdopen(ours, "rb"))
            try:
                async with stdio_client(parameters, errlog=stderr) as streams:
                    stderr.close()  # Now the pipe ends when the server does.
                    yield streams
            finally:
                pipe.close()

    def data_received(self, data: bytes) -> None:
        *lines, rest = (self._line + data).split(b"\n")
        self._line = rest[: LINE_BYTES + 1]
        for line in lines:
            # Cutting a line could leave half a secret, so one that is too long is left out.
            text = self._redactor(line.decode(errors="replace")).strip() if len(line) <= LINE_BYTES else ""
            if text:
                self.last_words = text[:300]
                log.debug("A server wrote to standard error", server=self._name, line=text)

    def connection_lost(self, exc: Exception | None) -> None:
        self._on_exit()

    async def _note_status(self, response: httpx2.Response) -> None:
        # The library gives the same error for a bodiless 401 as for a 503.
        if response.request.method == "POST":
            self.last_words = f"HTTP {response.status_code} {response.reason_phrase}" * response.is_error
