"""How Slack's requests reach Bolt: over a socket that we open, or as signed HTTP."""

import asyncio
import json
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress

import structlog
from aiohttp import ClientError, ClientSession, ClientWebSocketResponse, ClientWSTimeout, WSMsgType
from slack_bolt.async_app import AsyncApp, AsyncBoltRequest
from slack_sdk.errors import SlackApiError
from slack_sdk.socket_mode.request import SocketModeRequest

from bot.slack.context import SlackContext
from shared.errors import UserError
from shared.slack.client import SLACK_FAILURES, TIMEOUT_SECONDS, error_code, may_pass
from shared.tasks import Tasks

HEARTBEAT_SECONDS = 4  # A ping goes after this much silence, and the pong has half as long again.
HANDOVER_SECONDS = 10  # How long a socket that Slack is replacing stays open for its last requests.
DRAIN_SECONDS = 3
LONGEST_PAUSE_SECONDS = 30

log = structlog.get_logger(__name__)


def cannot_connect(setting: str, error: Exception) -> UserError:
    code = error_code(error)
    if isinstance(error, SlackApiError) and not may_pass(error):
        return UserError(
            f"Slack refused {setting} ({code}). Copy it again from the Slack app's settings, "
            "or run `okayed setup`."
        )
    return UserError(f"Slack did not answer ({code}). Check the network and SLACK_API_URL, and start again.")


class Socket:
    """Socket Mode. The SDK's own client retries a dead address for ever, and hides a bad token."""

    def __init__(self, app: AsyncApp, context: SlackContext, app_token: str, session: ClientSession) -> None:
        self._app, self._context, self._app_token, self._session = app, context, app_token, session
        self._current: ClientWebSocketResponse | None = None
        self._readers = Tasks()
        self._stopping = False

    @property
    def is_open(self) -> bool:
        return self._current is not None and not self._current.closed

    @asynccontextmanager
    async def connected(self) -> AsyncIterator[None]:
        try:
            first = await self._open()
        except SLACK_FAILURES as error:
            raise cannot_connect("SLACK_APP_TOKEN", error) from None
        self._readers.spawn(self._stay_connected(first))
        try:
            yield
        finally:
            self._stopping = True
            await self._context.work.stop(DRAIN_SECONDS)  # While the socket can still carry acknowledgements.
            await self._readers.stop()

    async def _open(self) -> ClientWebSocketResponse:
        slack = self._context.slack
        async with asyncio.timeout(TIMEOUT_SECONDS):
            address = (await slack.apps_connections_open(app_token=self._app_token))["url"]
            self._current = await self._session.ws_connect(
                address, heartbeat=HEARTBEAT_SECONDS, proxy=slack.proxy, timeout=ClientWSTimeout(ws_close=1)
            )
        return self._current

    async def _stay_connected(self, socket: ClientWebSocketResponse) -> None:
        clock, pause = asyncio.get_running_loop().time, 0.0
        while True:
            opened, spent = clock(), asyncio.Event()
            self._readers.spawn(self._read(socket, spent))
            await spent.wait()
            if clock() - opened > LONGEST_PAUSE_SECONDS:
                pause = 0
            while True:
                await asyncio.sleep(pause)
                pause = min(pause * 2 or 0.25, LONGEST_PAUSE_SECONDS)
                try:
                    socket = await self._open()
                    break
                except SLACK_FAILURES as error:
                    log.warning("slack socket is down", reason=str(cannot_connect("SLACK_APP_TOKEN", error)))
            log.info("slack socket reopened")

    async def _read(self, socket: ClientWebSocketResponse, spent: asyncio.Event) -> None:
        try:
            with suppress(TimeoutError):
                async with socket, asyncio.timeout(None) as handover:
                    async for frame in socket:
                        envelope = frame.json() if frame.type is WSMsgType.TEXT else {}
                        if envelope.get("type") == "disconnect":
                            log.info("slack is replacing the socket", reason=envelope.get("reason"))
                            spent.set()
                            handover.reschedule(asyncio.get_running_loop().time() + HANDOVER_SECONDS)
                        elif not self._stopping and (request := SocketModeRequest.from_dict(envelope)):
                            self._context.work.spawn(self._answer(socket, request))
        finally:
            spent.set()

    async def _answer(self, socket: ClientWebSocketResponse, request: SocketModeRequest) -> None:
        headers = {"x-slack-retry-num": str(request.retry_attempt or 0)}  # As it comes over HTTP.
        response = await self._app.async_dispatch(
            AsyncBoltRequest(mode="socket_mode", body=request.payload, headers={**headers})
        )
        if response.status == 200:
            payload = {"payload": json.loads(response.body)} if response.body else {}
            with suppress(ClientError, ConnectionError):  # The socket has gone, and Slack knows.
                await socket.send_json({"envelope_id": request.envelope_id, **payload})
