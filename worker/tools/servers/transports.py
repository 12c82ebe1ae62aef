"""How an MCP server is reached, and what it said when it could not be."""

import asyncio
import os
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager
from typing import Any

import structlog
from mcp.client.streamable_http import streamable_http_client

from shared.text.redact import Redactor
from worker.config.tools import Server
from worker.tools.servers.remote import Remote
from worker.tools.servers.stdio import REPLY_BYTES, stdio_streams
from worker.tools.tool import Unavailable

log = structlog.get_logger(__name__)

LINE_BYTES = 16_000


class Transport(asyncio.Protocol):
    """One connection's transport. As a protocol, it receives a local server's standard error."""

    def __init__(
        self, name: str, settings: Server, remote: Remote, redactor: Redactor, on_exit: Callable[[], None]
    ) -> None:
        self._name = name
        self._settings = settings
        self._remote = remote
        self._redactor = redactor
        self._on_exit = on_exit
        self._line = b""
        self._last_line = ""

    @property
    def last_words(self) -> str:
        """The last line of standard error, or the last HTTP status if it was an error."""
        return self._last_line or self._remote.last.error

    @asynccontextmanager
    async def streams(self) -> AsyncIterator[Any]:
        settings = self._settings
        if settings.transport == "sse":
            raise Unavailable("it uses the old SSE transport; give the url of its streamable HTTP endpoint")
        if settings.url:
            async with (
                self._remote.client(settings.headers) as http,
                streamable_http_client(
                    settings.url,
                    http_client=http,
                    max_sse_event_size=REPLY_BYTES,
                    keep_open_on_network_error=True,
                ) as streams,
            ):
                yield streams
            return
        ours, theirs = os.pipe()
        with os.fdopen(theirs, "w") as stderr:
            pipe, _ = await asyncio.get_running_loop().connect_read_pipe(lambda: self, os.fdopen(ours, "rb"))
            try:
                async with stdio_streams(settings, stderr) as streams:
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
                self._last_line = text[:300]
                log.debug("A server wrote to standard error", server=self._name, line=text)

    def connection_lost(self, exc: Exception | None) -> None:
        self._on_exit()
