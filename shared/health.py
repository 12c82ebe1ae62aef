"""Liveness, readiness and Prometheus metrics over HTTP."""

import asyncio
from collections.abc import Awaitable, Callable, Mapping
from contextlib import AbstractAsyncContextManager

from aiohttp import web
from prometheus_client import CONTENT_TYPE_PLAIN_0_0_4, generate_latest

from shared.serving import serving

Check = Callable[[], Awaitable[bool]]

CHECK_SECONDS = 2


def health_routes(checks: Mapping[str, Check]) -> list[web.RouteDef]:
    async def readyz(request: web.Request) -> web.Response:
        passed = await asyncio.gather(*map(_passes, checks.values()))
        if down := [name for name, is_up in zip(checks, passed, strict=True) if not is_up]:
            error = {"code": "UNAVAILABLE", "message": f"Not ready: {', '.join(down)}."}
            return web.json_response({"error": error}, status=503)
        return await _ok(request)

    return [web.get("/healthz", _ok), web.get("/readyz", readyz), web.get("/metrics", _metrics)]


def serve_health(host: str, port: int, checks: Mapping[str, Check]) -> AbstractAsyncContextManager[object]:
    app = web.Application()
    app.add_routes(health_routes(checks))
    return serving(app, host, port, what="Health checks", fix="Give each process its own METRICS_PORT.")


async def _passes(check: Check) -> bool:
    try:
        return await asyncio.wait_for(check(), CHECK_SECONDS)
    except Exception:
        return False


async def _ok(request: web.Request) -> web.Response:
    return web.json_response({"data": {"status": "ok"}})


async def _metrics(request: web.Request) -> web.Response:
    return web.Response(body=generate_latest(), headers={"Content-Type": CONTENT_TYPE_PLAIN_0_0_4})
