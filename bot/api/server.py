"""Listening on the REST port."""

import uuid
from collections.abc import AsyncIterator, Mapping
from contextlib import asynccontextmanager

import structlog
from aiohttp import web

from bot.api.access import Authenticator
from bot.api.app import REQUEST_ID, build_app
from bot.api.problems import Problem
from shared.health import Check
from shared.serving import serving
from shared.settings import Settings
from shared.slack.directory import Directory
from shared.temporal.runs import Runs

DRAIN_SECONDS = 10

log = structlog.get_logger(__name__)


@asynccontextmanager
async def running_api(
    settings: Settings, runs: Runs, directory: Directory | None, checks: Mapping[str, Check]
) -> AsyncIterator[str]:
    """Serve REST for the length of the block, and give its address. `checks` decide /readyz."""
    app = build_app(Authenticator(settings), runs, directory, checks)
    fix = "Stop what is using that port, or set HTTP_PORT or HTTP_HOST to another."
    async with serving(
        app,
        settings.http_host,
        settings.http_port,
        what="REST",
        fix=fix,
        drain=DRAIN_SECONDS,
        handler=_Connection,
    ) as (host, port):
        host = {"0.0.0.0": "127.0.0.1", "::": "::1"}.get(host, host)
        yield f"http://[{host}]:{port}" if ":" in host else f"http://{host}:{port}"


class _Connection(web.RequestHandler):
    """aiohttp refuses malformed HTTP before any middleware runs, quoting it in plain text and in the log."""

    def handle_error(
        self,
        request: web.BaseRequest,
        status: int = 500,
        exc: BaseException | None = None,
        message: str | None = None,
    ) -> web.StreamResponse:
        if status == 400:
            return web.Response(status=status)
        return super().handle_error(request, status, exc, message)

    async def finish_response(
        self, request: web.BaseRequest, resp: web.StreamResponse, start_time: float | None
    ) -> tuple[web.StreamResponse, bool]:
        if resp.status < 500 and REQUEST_ID not in resp.headers:
            request_id = str(uuid.uuid4())
            log.info("malformed_request", request_id=request_id)
            resp = Problem(
                400,
                "The request is not valid HTTP, or its address or a header is over 8,190 bytes.",
                headers={REQUEST_ID: request_id},
            ).response()
            resp.force_close()
        return await super().finish_response(request, resp, start_time)
