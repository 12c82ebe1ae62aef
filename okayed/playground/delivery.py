"""Getting payloads to the app, by Socket Mode or signed HTTP, and getting its acknowledgement back."""

import asyncio
import hmac
import json
import secrets
import time
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from urllib.parse import urlencode

from aiohttp import ClientError, ClientSession, WSMsgType, web

from okayed.playground.faults import Faults
from okayed.playground.sample import APP, BOT, TEAM
from okayed.playground.text import Json
from okayed.playground.workspace import new_id
from shared.tasks import Tasks

MOST_SOCKETS = 10


@dataclass
class Envelope:
    """One attempt to deliver. Times are `time.monotonic()`."""

    kind: str
    payload: Json
    attempt: int
    sent: float
    acked: float | None = None


@dataclass(eq=False)
class AppSocket:
    ws: web.WebSocketResponse
    transport: asyncio.Transport
    silent: bool = False
    pongs: int = 0


class EventDelivery:
    def __init__(self, faults: Faults, redelivery: Sequence[float], touch: Callable[[], None]) -> None:
        self.redelivery = redelivery
        self.ack_timeout = 3.0
        self.request_url: str | None = None
        self.signing_secret = ""
        self.sockets: list[AppSocket] = []
        self.connections = 0
        self.log: list[Envelope] = []
        self._faults, self._touch = faults, touch
        self._tickets: set[str] = set()
        self._acks: dict[str, asyncio.Future[Json]] = {}
        self._events: set[asyncio.Task[None]] = set()
        self._pongs = Tasks()
        self._closing = asyncio.Event()
        self._http: ClientSession | None = None

    def ticket(self) -> str:
        self._tickets.add(ticket := secrets.token_hex(16))
        return ticket

    async def serve_socket(self, request: web.Request) -> web.WebSocketResponse:
        if (ticket := request.match_info["ticket"]) not in self._tickets:
            raise web.HTTPUnauthorized
        self._tickets.remove(ticket)
        ws = web.WebSocketResponse(autoping=False, autoclose=False, compress=False)
        await ws.prepare(request)
        if len(self.sockets) >= MOST_SOCKETS or not request.transport:
            await ws.send_json({"type": "disconnect", "reason": "too_many_websockets"})
            return ws
        self.sockets.append(socket := AppSocket(ws, request.transport))
        self.connections += 1
        self._touch()
        try:
            with suppress(ConnectionError):
                await ws.send_json({"type": "hello", "num_connections": len(self.sockets)})
                await self._listen(socket)
        finally:
            self.sockets.remove(socket)
            self._touch()
        if socket.silent:
            await self._closing.wait()  # A dead peer does not answer a goodbye either.
        return ws

    async def _listen(self, socket: AppSocket) -> None:
        async for frame in socket.ws:
            if socket.silent:
                continue
            if frame.type is WSMsgType.PING:
                self._pongs.spawn(self._pong(socket, frame.data))
            elif frame.type is WSMsgType.TEXT:
                ack = frame.json()
                if (waiting := self._acks.get(ack.get("envelope_id"))) and not waiting.done():
                    waiting.set_result(ack.get("payload") or {})

    async def _pong(self, socket: AppSocket, data: bytes) -> None:
        await asyncio.sleep(float(self._faults.strike("delay_pong", "pong")))
        with suppress(ConnectionError):
            await socket.ws.pong(data)
            socket.pongs += 1
        self._touch()

    def drop_sockets(self) -> None:
        for socket in self.sockets:
            socket.transport.abort()

    def silence_sockets(self) -> None:
        """Leave them open, but send nothing more: no envelopes and no pongs."""
        for socket in self.sockets:
            socket.silent = True

    async def refresh_sockets(self) -> None:
        """Ask for a reconnect, as Slack does every few hours."""
        for socket in list(self.sockets):
            await socket.ws.send_json({"type": "disconnect", "reason": "refresh_requested"})

    def send_event(self, name: str, event: Json, *, shared: bool) -> None:
        payload = {
            "type": "event_callback",
            "team_id": TEAM,
            "api_app_id": APP,
            "event_id": new_id("Ev"),
            "event_time": int(time.time()),
            "authorizations": [{"team_id": TEAM, "user_id": BOT, "is_bot": True, "enterprise_id": None}],
            "is_ext_shared_channel": shared,
            "event": event,
        }
        self._events.add(task := asyncio.create_task(self._send_until_acked(name, payload)))
        task.add_done_callback(self._events.discard)

    async def _send_until_acked(self, name: str, payload: Json) -> None:
        copies = int(self._faults.strike("duplicate", name))
        for attempt, pause in enumerate((0, *self.redelivery)):
            if attempt == 0 and self._faults.strike("lose_delivery", name):
                continue
            if pause and attempt >= copies:
                await asyncio.sleep(pause)
            if await self.send("events_api", payload, attempt) is not None and attempt + 1 >= copies:
                return

    async def settle(self) -> None:
        """Wait until every event so far is acknowledged or has used up its retries."""
        if self._events:
            await asyncio.wait(self._events)

    async def send(self, kind: str, payload: Json, attempt: int = 0) -> Json | None:
        """The body of the acknowledgement, or None when none came in time."""
        self.log.append(envelope := Envelope(kind, payload, attempt, time.monotonic()))
        body = None
        with suppress(TimeoutError, ConnectionError, ClientError):
            async with asyncio.timeout(self.ack_timeout):
                url = self.request_url
                body = await (self._by_http(url, envelope) if url else self._by_socket(envelope))
                envelope.acked = time.monotonic()
        self._touch()
        return body

    async def _by_socket(self, envelope: Envelope) -> Json:
        if not self.sockets:
            raise ConnectionError
        socket, envelope_id = self._faults.random.choice(self.sockets), secrets.token_hex(16)
        is_event = envelope.kind == "events_api"
        frame: Json = {"envelope_id": envelope_id, "type": envelope.kind, "payload": envelope.payload}
        frame["accepts_response_payload"] = not is_event
        if is_event:
            frame |= {
                "retry_attempt": envelope.attempt,
                "retry_reason": "timeout" if envelope.attempt else "",
            }
        self._acks[envelope_id] = ack = asyncio.Future[Json]()
        try:
            if not socket.silent:
                await socket.ws.send_json(frame)
            if self._faults.strike("drop_socket", envelope.kind):
                socket.transport.abort()
            return await ack
        finally:
            del self._acks[envelope_id]

    async def _by_http(self, url: str, envelope: Envelope) -> Json:
        headers = {"Content-Type": "application/x-www-form-urlencoded"}
        if envelope.kind == "events_api":
            body, headers["Content-Type"] = json.dumps(envelope.payload), "application/json"
        elif envelope.kind == "interactive":
            body = urlencode({"payload": json.dumps(envelope.payload)})
        else:
            body = urlencode(envelope.payload)
        if envelope.attempt:
            headers |= {"X-Slack-Retry-Num": str(envelope.attempt), "X-Slack-Retry-Reason": "http_timeout"}
        now = str(int(time.time()))
        signature = hmac.new(self.signing_secret.encode(), f"v0:{now}:{body}".encode(), "sha256").hexdigest()
        headers |= {"X-Slack-Request-Timestamp": now, "X-Slack-Signature": f"v0={signature}"}
        self._http = self._http or ClientSession(raise_for_status=True)
        async with self._http.post(url, data=body, headers=headers, allow_redirects=False) as response:
            text = await response.text()
        if not text:
            return {}
        return dict(json.loads(text)) if response.content_type == "application/json" else {"text": text}

    async def close(self) -> None:
        self._closing.set()
        self.drop_sockets()
        for task in self._events:
            task.cancel()
        await self.settle()
        await self._pongs.stop()
        if self._http:
            await self._http.close()
