"""A local MCP server's pipes. The library's own transport would hold a message of any size."""

import asyncio
import json
import os
import re
import signal
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress
from typing import IO, Any

import anyio
import mcp_types as types
import structlog
from anyio.abc import ObjectReceiveStream, ObjectSendStream
from mcp.client.stdio import get_default_environment
from mcp.shared.message import SessionMessage

from shared.tasks import alongside
from worker.config.tools import Server

log = structlog.get_logger(__name__)

REPLY_BYTES = 32_000_000
TOO_LARGE = f"its answer is over the limit of {REPLY_BYTES // 1_000_000} MB"
EXIT_SECONDS = 2  # After its input is closed, and again after SIGTERM.
# Libraries put a reply's id before its result or after it, so a long reply's two ends say whose it is.
_EDGE_BYTES = 200
_ID_FIRST = re.compile(rb'\{(?:"jsonrpc":"2.0",)?"id":(\d+),(?:"jsonrpc":"2.0",)?"(?:result|error)"')
_ID_LAST = re.compile(rb'[,{]"id":(\d+)(?:,"jsonrpc":"2.0")?\}$')


@asynccontextmanager
async def stdio_streams(settings: Server, stderr: IO[str]) -> AsyncIterator[Any]:
    process = await asyncio.create_subprocess_exec(
        os.path.expanduser(settings.command or ""),  # noqa: ASYNC240
        *settings.args,
        stdin=asyncio.subprocess.PIPE,
        stdout=asyncio.subprocess.PIPE,
        stderr=stderr,
        env=get_default_environment() | settings.env,
        cwd=settings.cwd,
        start_new_session=True,
    )
    assert process.stdin
    assert process.stdout
    deliver, incoming = anyio.create_memory_object_stream[SessionMessage]()
    outgoing, collect = anyio.create_memory_object_stream[SessionMessage]()
    with (
        deliver,
        incoming,
        outgoing,
        collect,
        alongside(_receive(process.stdout, deliver)),
        alongside(_send(collect, process.stdin, deliver)),
    ):
        try:
            yield incoming, outgoing
        finally:
            incoming.close()
            process.stdin.close()
            await _end(process)


async def _receive(stdout: asyncio.StreamReader, deliver: ObjectSendStream[SessionMessage]) -> None:
    async with deliver:
        line, too_large = bytearray(), False
        while chunk := await stdout.read(1 << 20):
            for piece in chunk.splitlines(keepends=True):
                line += piece
                if too_large := too_large or len(line) > REPLY_BYTES:
                    del line[_EDGE_BYTES:-_EDGE_BYTES]
                if piece.endswith(b"\n"):
                    message = _error_for(line, TOO_LARGE) if too_large else _parsed(line)
                    line, too_large = bytearray(), False
                    # With the session gone, reading on lets the server finish its output and exit.
                    with suppress(anyio.BrokenResourceError, anyio.ClosedResourceError):
                        if message:
                            await deliver.send(SessionMessage(message))


async def _send(
    collect: ObjectReceiveStream[SessionMessage],
    stdin: asyncio.StreamWriter,
    deliver: ObjectSendStream[SessionMessage],
) -> None:
    async with collect:
        try:
            async for sent in collect:
                stdin.write(sent.message.model_dump_json(by_alias=True, exclude_unset=True).encode() + b"\n")
                await stdin.drain()
        except (OSError, RuntimeError):  # uvloop gives the second for a closed pipe.
            await deliver.aclose()  # Tells the session, so that no request waits for ever.


def _parsed(line: bytearray) -> types.JSONRPCMessage | None:
    try:
        message = json.loads(line.decode(errors="replace"))
        return types.jsonrpc_message_adapter.validate_python(message, by_name=False)
    except (ValueError, RecursionError):
        return _error_for(line, "its answer is not valid JSON-RPC")


def _error_for(line: bytearray, cause: str) -> types.JSONRPCError | None:
    """An error for the request that `line` answers, if it answers one."""
    head, tail = (b"".join(edge.split()) for edge in (line[:_EDGE_BYTES], line[-_EDGE_BYTES:]))
    if head.startswith(b"{") and (found := _ID_FIRST.match(head) or _ID_LAST.search(tail)):
        error = types.ErrorData(code=types.PARSE_ERROR, message=cause)
        return types.JSONRPCError(jsonrpc="2.0", id=int(found[1]), error=error)
    log.debug("Left out a line of a server's standard output", cause=cause)
    return None


async def _end(process: asyncio.subprocess.Process) -> None:
    try:
        if not await _exits(process):
            _signal_group(process, signal.SIGTERM)
            await _exits(process)
    finally:
        if process.returncode is None:
            _signal_group(process, signal.SIGKILL)


async def _exits(process: asyncio.subprocess.Process) -> bool:
    with suppress(TimeoutError):
        await asyncio.wait_for(process.wait(), EXIT_SECONDS)
    return process.returncode is not None


def _signal_group(process: asyncio.subprocess.Process, number: int) -> None:
    with suppress(ProcessLookupError, PermissionError):
        os.killpg(process.pid, number)
