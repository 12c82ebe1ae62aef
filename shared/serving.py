"""Serving an aiohttp app for the length of a block."""

import asyncio
import os
import socket
from collections.abc import AsyncIterator
from contextlib import AsyncExitStack, asynccontextmanager
from functools import partial

from aiohttp import web

from shared.errors import UserError


@asynccontextmanager
async def serving(
    app: web.Application,
    host: str,
    port: int,
    *,
    what: str,
    fix: str,
    drain: float = 3,
    handler: type[web.RequestHandler] = web.RequestHandler,
) -> AsyncIterator[tuple[str, int]]:
    """Gives the host and port that it listens on. At the end, requests get `drain` seconds to finish."""
    loop, runner = asyncio.get_running_loop(), web.AppRunner(app, shutdown_timeout=drain)
    await runner.setup()
    async with AsyncExitStack() as stack:
        stack.push_async_callback(runner.cleanup)
        assert runner.server
        connection = partial(handler, runner.server, loop=loop)
        try:
            listener = await loop.create_server(connection, host, port, backlog=1024)
        except OSError as error:
            why = error.strerror if isinstance(error, socket.gaierror) else os.strerror(error.errno or 0)
            raise UserError(f"{what} cannot listen on {host}:{port} ({why}). {fix}") from None
        stack.callback(listener.close)
        yield listener.sockets[0].getsockname()[:2]
