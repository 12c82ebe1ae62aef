"""How Slack's requests reach Bolt: over a socket that we open, or as signed HTTP."""

import asyncio
import json
from collections.abc import AsyncIterator, Awaitable, Callable, Iterator
from contextlib import asynccontextmanager, contextmanager, suppress
from typing import TypeVar

import structlog
from aiohttp import ClientError, ClientSession, ClientWebSocketResponse, ClientWSTimeout, WSMsgType
from slack_bolt.async_app import AsyncApp, AsyncBoltRequest
from slack_sdk.errors import SlackApiError
from slack_sdk.socket_mode.request import SocketModeRequest

from bot.slack.context import SlackContext
from shared.errors import UserError
from shared.slack.client import SLACK_FAILURES, TIMEOUT_SECONDS, error_code, is_rate_limit, retry_after
from shared.tasks import Tasks, alongside

SILENCE_SECONDS = 20.0  # A socket is dead after this long with no frame. Slack's pongs can be seconds late.
PINGS_PER_SILENCE = 4
HANDOVER_SECONDS = 10  # How long a socket that Slack is replacing stays open for its last requests.
DRAIN_SECONDS = 3
LONGEST_PAUSE_SECONDS = 30
# Any other code may pass, so it is waited out.
BAD_TOKEN = {"invalid_auth", "not_authed", "account_inactive", "token_revoked", "token_expired"}
BAD_TOKEN |= {"not_allowed_token_type", "missing_scope", "no_permission", "team_access_not_granted"}

T = TypeVar("T")
log = structlog.get_logger(__name__)


class SlackAway(UserError):
    def __init__(self, error: Exception) -> None:
        super().__init__(
            f"Slack did not answer ({error_code(error)}). If that lasts, check the network and SLACK_API_URL."
        )
        self.wait = retry_after(error) if isinstance(error, SlackApiError) and is_rate_limit(error) else 0


@contextmanager
def connecting_with(setting: str) -> Iterator[None]:
    """Tells a wrong token from a Slack that is away."""
    try:
        yield
    except SLACK_FAILURES as error:
        if (code := error_code(error)) not in BAD_TOKEN:
            raise SlackAway(error) from None
        raise UserError(
            f"Slack refused {setting} ({code}). Copy it again from the Slack app's settings, "
            "or run `okayed setup`."
        ) from None


class Backoff:
    """Each pause is twice the last, and never shorter than Slack asked for."""

    def __init__(self) -> None:
        self._pause = 0.0

    async def keep_trying(self, connect: Callable[[], Awaitable[T]], failure: UserError | None = None) -> T:
        while True:
            if failure:
                say = log.warning if isinstance(failure, SlackAway) else log.error
                say("slack is not connected", reason=str(failure))
            await asyncio.sleep(max(self._pause, failure.wait if isinstance(failure, SlackAway) else 0))
            self._pause = min(self._pause * 2 or 0.25, LONGEST_PAUSE_SECONDS)
            try:
                connection = await connect()
            except UserError as error:
                failure = error
            else:
                log.info("slack is connected")
                return connection


class Socket:
    """Socket Mode. The SDK's own client retries a dead address for ever, and hides a bad token."""

    def __init__(
        self, app: AsyncApp, context: SlackContext, app_token: str, session: ClientSession, silence: float
    ) -> None:
        self._app, self._context, self._app_token, self._session = app, context, app_token, session
        self._silence = silence
        self._opened: list[ClientWebSocketResponse] = []  # The newest is last.
        self._readers = Tasks()
        self._has_company = False
        self._stopping = False

    @property
    def is_open(self) -> bool:
        return bool(self._opened) and not self._opened[-1].closed

    @asynccontextmanager
    async def connected(self) -> AsyncIterator[None]:
        self._readers.spawn(self._stay_connected(await self._open()))
        try:
            yield
        finally:
            self._stopping = True
            await self._context.work.stop(DRAIN_SECONDS)  # While the socket can still carry acknowledgements.
            await self._readers.stop()

    async def _open(self) -> ClientWebSocketResponse:
        slack, limits = self._context.slack, ClientWSTimeout(ws_receive=self._silence, ws_close=1)
        with connecting_with("SLACK_APP_TOKEN"):
            async with asyncio.timeout(TIMEOUT_SECONDS):
                address = (await slack.apps_connections_open(app_token=self._app_token))["url"]
                socket = await self._session.ws_connect(address, proxy=slack.proxy, timeout=limits)
        # Slack may still count the last one, even if it has broken on our side.
        self._opened = [*(each for each in self._opened[:-1] if not each.closed), *self._opened[-1:], socket]
        return socket

    async def _stay_connected(self, socket: ClientWebSocketResponse) -> None:
        clock, backoff = asyncio.get_running_loop().time, Backoff()
        while True:
            opened, spent = clock(), asyncio.Event()
            self._readers.spawn(self._read(socket, spent))
            await spent.wait()
            if clock() - opened > LONGEST_PAUSE_SECONDS:
                backoff = Backoff()
            socket = await backoff.keep_trying(self._open)

    async def _read(self, socket: ClientWebSocketResponse, spent: asyncio.Event) -> None:
        try:
            with suppress(TimeoutError), alongside(self._ping(socket)):
                async with socket, asyncio.timeout(None) as handover:
                    async for frame in socket:
                        envelope = frame.json() if frame.type is WSMsgType.TEXT else {}
                        if envelope.get("type") == "hello":
                            self._count_others(envelope.get("num_connections", 1))
                        elif envelope.get("type") == "disconnect":
                            log.info("slack is replacing the socket", reason=envelope.get("reason"))
                            spent.set()
                            handover.reschedule(asyncio.get_running_loop().time() + HANDOVER_SECONDS)
                        elif not self._stopping and (request := SocketModeRequest.from_dict(envelope)):
                            self._context.work.spawn(self._answer(socket, request))
        finally:
            spent.set()

    async def _ping(self, socket: ClientWebSocketResponse) -> None:
        """aiohttp's own heartbeat waits for a pong only half as long as it waits between pings."""
        with suppress(ClientError, ConnectionError):
            while True:
                await socket.ping()
                await asyncio.sleep(self._silence / PINGS_PER_SILENCE)

    def _count_others(self, connections: int) -> None:
        if connections > len(self._opened) and not self._has_company:
            self._has_company = True
            log.info(
                "another process shares this Slack app",
                connections=connections,
                note="Slack gives each event to just one. Several bots of one installation are fine, "
                "but a second installation needs a Slack app of its own.",
            )

    async def _answer(self, socket: ClientWebSocketResponse, request: SocketModeRequest) -> None:
        headers = {"x-slack-retry-num": str(request.retry_attempt or 0)}  # As it comes over HTTP.
        response = await self._app.async_dispatch(
            AsyncBoltRequest(mode="socket_mode", body=request.payload, headers={**headers})
        )
        if response.status == 200:
            payload = {"payload": json.loads(response.body)} if response.body else {}
            with suppress(ClientError, ConnectionError):  # The socket has gone, and Slack knows.
                await socket.send_json({"envelope_id": request.envelope_id, **payload})
