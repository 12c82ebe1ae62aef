"""A remote MCP server's HTTP client: statuses, `Retry-After` and the size of a reply."""

import time
from collections.abc import AsyncIterator, Iterator
from contextlib import aclosing, contextmanager
from contextvars import ContextVar
from dataclasses import dataclass
from http import HTTPStatus
from math import ceil

import httpx2

from worker.retry_after import seconds_to_wait
from worker.tools.servers.stdio import REPLY_BYTES, TOO_LARGE

USUAL_PAUSE_SECONDS = 5  # After a 429 that names no time.
LONGEST_PAUSE_SECONDS = 900
# A server or its gateway gives these before a tool runs. Others, such as 408 and 502, can come after.
_TURNED_AWAY = (401, 402, 403, 405, 407, 413, 414, 415, 429, 431)


class Stopped(httpx2.RequestError):
    """By okayed, not the network. The library makes it the `__cause__` of that one request's error."""


class NotSent(Stopped):
    pass


@dataclass
class Reply:
    """The library gives the same error for a bodiless 401 as for a 503."""

    status: int = 0

    @property
    def turned_away(self) -> bool:
        return self.status in _TURNED_AWAY

    @property
    def error(self) -> str:
        phrase = httpx2.codes.get_reason_phrase(self.status)
        return f"HTTP {self.status} {phrase}".strip() if self.status >= 400 else ""


_reply: ContextVar[Reply] = ContextVar("reply")  # The library sends a request in its caller's context.


@contextmanager
def watching_reply() -> Iterator[Reply]:
    token = _reply.set(reply := Reply())
    try:
        yield reply
    finally:
        _reply.reset(token)


class Remote:
    """Outlives a connection, as a server's rate limit does."""

    def __init__(self) -> None:
        self.last = Reply()
        self._paused_until = 0.0

    @property
    def pause(self) -> float:
        """Seconds until the server may be sent anything again."""
        return max(self._paused_until - time.monotonic(), 0)

    @property
    def why_paused(self) -> str:
        return f"it is limiting requests (HTTP 429) for another {ceil(self.pause)} s"

    def client(self, headers: dict[str, str]) -> httpx2.AsyncClient:
        return httpx2.AsyncClient(
            headers=headers,
            timeout=httpx2.Timeout(None, connect=10),  # Each request has a limit of its own.
            event_hooks={"request": [self._before], "response": [self._after]},
        )

    async def _before(self, request: httpx2.Request) -> None:
        if request.method != "POST":
            return
        if self.pause:
            raise NotSent(self.why_paused)
        self.last = Reply()

    async def _after(self, response: httpx2.Response) -> None:
        if response.request.method != "POST":
            return
        self.last.status = _reply.get(self.last).status = response.status_code
        if response.status_code == HTTPStatus.TOO_MANY_REQUESTS:
            self._paused_until = time.monotonic() + _pause(response.headers)
        # Counted once it is decoded, since a small compressed reply can be a huge one.
        encoded = httpx2.Response(200, headers=response.headers.raw, stream=response.stream)
        response.headers.pop("content-encoding", None)
        response.stream = _Bounded(encoded)


class _Bounded(httpx2.AsyncByteStream):
    def __init__(self, response: httpx2.Response) -> None:
        self._response = response

    async def __aiter__(self) -> AsyncIterator[bytes]:
        size = 0
        async with aclosing(self._response.aiter_bytes()) as chunks:
            async for chunk in chunks:
                if (size := size + len(chunk)) > REPLY_BYTES:
                    raise Stopped(TOO_LARGE)
                yield chunk

    async def aclose(self) -> None:
        await self._response.aclose()


def _pause(headers: httpx2.Headers) -> float:
    seconds = USUAL_PAUSE_SECONDS if (asked := seconds_to_wait(headers)) is None else asked
    return min(max(seconds, 1), LONGEST_PAUSE_SECONDS)
