"""The Web API's front door: tokens, scopes, rate limits, faults and the call log."""

import asyncio
import time
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import partial
from typing import NamedTuple

from aiohttp import web

from okayed.playground.api.arguments import Arguments
from okayed.playground.api.directory import require
from okayed.playground.errors import ApiError
from okayed.playground.faults import Faults, RateLimits
from okayed.playground.text import Json
from okayed.playground.workspace import WorkspaceStore


class Method(NamedTuple):
    run: Callable[[Arguments], Json]
    per_minute: int
    scope: str | None = None  # None also where the scope depends on the kind of conversation.
    token: str | None = "bot"


@dataclass
class ApiCall:
    """Times are `time.monotonic()`."""

    method: str
    args: Json
    started: float
    finished: float | None = None
    status: int = 200
    reply: Json | None = None

    @property
    def error(self) -> str | None:
        return (self.reply or {}).get("error")


class Api:
    def __init__(
        self,
        workspace: WorkspaceStore,
        methods: Mapping[str, Method],
        respond: Callable[[str, Arguments], Json],
        scopes: frozenset[str],
        faults: Faults,
    ) -> None:
        self.calls: list[ApiCall] = []
        self.rate_limits = False
        self._workspace, self._methods, self._respond = workspace, methods, respond
        self._scopes, self._faults, self._limits = scopes, faults, RateLimits()
        self._headers = {"x-oauth-scopes": ",".join(sorted(scopes))}

    async def serve_method(self, request: web.Request) -> web.Response:
        name = request.match_info["method"]
        return await self._serve(request, name, partial(self._run, name, request), error_status=200)

    async def serve_response_url(self, request: web.Request) -> web.Response:
        respond = partial(self._respond, request.match_info["token"])
        return await self._serve(request, "response_url", respond, error_status=404)

    def _run(self, name: str, request: web.Request, args: Arguments) -> Json:
        if not (method := self._methods.get(name)):
            raise ApiError("unknown_method")
        token = request.headers.get("Authorization", "").removeprefix("Bearer ") or args.text("token")
        tokens = self._workspace.secrets
        if method.token and token != tokens[method.token]:
            known = token in (tokens["bot"], tokens["app"])
            raise ApiError("not_allowed_token_type" if known else "invalid_auth" if token else "not_authed")
        if method.scope:
            require(method.scope, self._scopes)
        if self.rate_limits and (
            wait := self._limits.retry_after(name, method.per_minute, args.text("channel"))
        ):
            raise ApiError("ratelimited", retry_after=wait)
        return method.run(args)

    async def _serve(
        self, request: web.Request, name: str, run: Callable[[Arguments], Json], error_status: int
    ) -> web.Response:
        started, args = time.monotonic(), await _arguments(request)
        self.calls.append(call := ApiCall(name, args, started))
        await self._pause("delay", name)
        if status := self._faults.strike("outage", name):
            call.status, call.reply = int(status), {"ok": False, "error": "service_unavailable"}
            response = web.Response(status=call.status, text="Server error")
        else:
            call.reply = reply = self._attempt(name, run, args)
            wait = reply.pop("retry_after", None)
            call.status = 429 if wait else 200 if reply["ok"] else error_status
            headers = self._headers | ({"Retry-After": str(wait)} if wait else {})
            response = web.json_response(reply, status=call.status, headers=headers)
            await self._pause("delay_reply", name)
            if reply["ok"] and self._faults.strike("lose_reply", name) and request.transport:
                request.transport.abort()
        call.finished = time.monotonic()
        self._workspace.touch()
        return response

    def _attempt(self, name: str, run: Callable[[Arguments], Json], args: Arguments) -> Json:
        try:
            if wait := self._faults.strike("rate_limit", name):
                raise ApiError("ratelimited", retry_after=wait)
            if code := self._faults.strike("error", name):
                raise ApiError(str(code))
            return {"ok": True} | run(args)
        except ApiError as error:
            return error.reply

    async def _pause(self, kind: str, name: str) -> None:
        if seconds := self._faults.strike(kind, name):
            await asyncio.sleep(float(seconds))


async def _arguments(request: web.Request) -> Arguments:
    try:
        is_json = request.content_type == "application/json" and request.can_read_body
        return Arguments({**request.query, **(await request.json() if is_json else await request.post())})
    except (ValueError, TypeError):
        raise web.HTTPOk(
            text='{"ok": false, "error": "invalid_json"}', content_type="application/json"
        ) from None
