"""The Web API methods that write messages, and replies through a response_url."""

import re
import secrets
import time
from dataclasses import dataclass
from typing import NamedTuple
from xml.sax.saxutils import escape, unescape

from okayed.playground.api.arguments import Arguments
from okayed.playground.blocks import accept_blocks
from okayed.playground.errors import ApiError
from okayed.playground.sample import BOT, Channel, dm_with_bot
from okayed.playground.seen import Message
from okayed.playground.text import Json, live_elements, mentioned
from okayed.playground.workspace import WorkspaceStore

POST_CHARACTERS, UPDATE_BYTES = 40_000, 4_000
RESPONSE_USES, RESPONSE_SECONDS = 5, 30 * 60


class SideEffect(NamedTuple):
    target: str  # Who was pinged, or the address that Slack would have fetched.
    message: Message


@dataclass
class Responder:
    user: str
    channel: str
    clicked: Message | None
    issued: float
    uses: int = 0


class Chat:
    def __init__(self, workspace: WorkspaceStore) -> None:
        self.pings: list[SideEffect] = []
        self.unfurls: list[SideEffect] = []
        self.edits_unfurl = False  # Whether an edit ignores the post's unfurl flags. Slack does not say.
        self._workspace = workspace
        self._no_unfurl: set[str] = set()
        self._responders: dict[str, Responder] = {}

    def visible(self, channel_id: str) -> Channel:
        channel = self._workspace.channels.get(channel_id)
        if not channel or (channel.kind != "channel" and BOT not in channel.members):
            raise ApiError("channel_not_found")
        return channel

    def joined(self, channel_id: str, if_archived: str | None = "is_archived") -> Channel:
        channel = self.visible(channel_id)
        if channel.archived and if_archived:
            raise ApiError(if_archived)
        if BOT not in channel.members:
            raise ApiError("not_in_channel")
        return channel

    def post_message(self, args: Arguments) -> Json:
        target = args.need("channel")
        channel = self.joined(dm_with_bot(target) if target in self._workspace.users else target)
        metadata, warning = _metadata(args)
        message = self.publish(channel.id, _content(args) | metadata, args)
        return {"channel": channel.id, "ts": message.ts, "message": message.raw} | warning

    def publish(self, channel: str, content: Json, args: Arguments) -> Message:
        message = self._workspace.post(
            channel, self._workspace.authored(BOT, **content), args.ts("thread_ts")
        )
        if not args.flag("unfurl_links", True) and not args.flag("unfurl_media", True):
            self._no_unfurl.add(message.ts)
        live = list(live_elements(message.raw, self._workspace.handles))
        self.pings += [
            SideEffect(target, message) for target in dict.fromkeys(map(mentioned, live)) if target
        ]
        if message.ts not in self._no_unfurl:
            self._unfurl(message)
        return message

    def update(self, args: Arguments) -> Json:
        old = self._own(args, self.joined(args.need("channel"), "is_inactive"), "cant_update_message")
        if len(escape(unescape(args.text("text"))).encode()) > UPDATE_BYTES:
            raise ApiError("msg_too_long")
        content, (metadata, warning) = _content(args), _metadata(args)
        if _has_rich_text(old.raw) and "blocks" in content and not _has_rich_text(content):
            raise ApiError("block_mismatch")
        message = self._replace(old, content | metadata)
        return {
            "channel": old.channel,
            "ts": old.ts,
            "text": message.raw["text"],
            "message": message.raw,
        } | warning

    def delete(self, args: Arguments) -> Json:
        message = self._own(args, self.joined(args.need("channel")), "cant_delete_message")
        self._workspace.delete(message)
        return {"channel": message.channel, "ts": message.ts}

    def post_ephemeral(self, args: Arguments) -> Json:
        channel = self.joined(args.need("channel"))
        if (user := args.need("user")) not in channel.members:
            raise ApiError("user_not_in_channel")
        return {
            "message_ts": self._workspace.whisper(user, channel.id, _content(args), args.ts("thread_ts")).ts
        }

    def add_reaction(self, args: Arguments) -> Json:
        message = self._find(self.joined(args.need("channel")), args.need("timestamp"))
        if not re.fullmatch(r"[a-z0-9_+'-]+", name := args.need("name")):
            raise ApiError("invalid_name")
        if name in message.reactions:
            raise ApiError("already_reacted")
        self._workspace.react(message, name)
        return {}

    def response_token(self, user: str, channel: str, clicked: Message | None = None) -> str:
        self._responders[token := secrets.token_hex(16)] = Responder(user, channel, clicked, time.monotonic())
        return token

    def respond(self, token: str, args: Arguments) -> Json:
        responder = self._responders.get(token)
        if not responder or time.monotonic() - responder.issued > RESPONSE_SECONDS:
            raise ApiError("expired_url")
        if responder.uses >= RESPONSE_USES:
            raise ApiError("used_url")
        responder.uses += 1
        clicked = responder.clicked
        if clicked and args.flag("replace_original", True):
            self._replace_clicked(clicked, _content(args))
        else:
            self.answer(responder.user, responder.channel, args)
        return {}

    def answer(self, user: str, channel: str, args: Arguments) -> None:
        """Show the reply to a command or a click. It needs no membership."""
        if args.text("response_type") == "in_channel":
            self.publish(channel, _content(args), args)
        else:
            self._workspace.whisper(user, channel, _content(args), args.ts("thread_ts"))

    def _replace_clicked(self, clicked: Message, content: Json) -> None:
        if clicked.only_for:
            content, thread_ts = content | {"ts": clicked.ts}, clicked.raw.get("thread_ts")
            self._workspace.whisper(clicked.only_for, clicked.channel, content, thread_ts)
        else:
            self._replace(self._find(self._workspace.channels[clicked.channel], clicked.ts), content)

    def _replace(self, old: Message, content: Json) -> Message:
        kept = {key: value for key, value in old.raw.items() if key != "blocks"}
        message = self._workspace.edit(old, kept | content)
        if self.edits_unfurl or message.ts not in self._no_unfurl:
            self._unfurl(message)
        return message

    def _unfurl(self, message: Message) -> None:
        live = live_elements(message.raw, {})
        urls = dict.fromkeys(node["url"] for node in live if node.get("type") == "link")
        self.unfurls += [SideEffect(url, message) for url in urls if url.startswith("http")]

    def _find(self, channel: Channel, ts: str) -> Message:
        message = self._workspace.messages[channel.id].get(ts)
        if not message or message.raw.get("subtype") == "tombstone":
            raise ApiError("message_not_found")
        return message

    def _own(self, args: Arguments, channel: Channel, otherwise: str) -> Message:
        if (message := self._find(channel, args.need("ts"))).user != BOT:
            raise ApiError(otherwise)
        return message


def _content(args: Arguments) -> Json:
    text, blocks = args.text("text")[:POST_CHARACTERS], args.json("blocks", "invalid_blocks_format")
    if not text and not blocks:
        raise ApiError("no_text")
    return {"text": text} | ({"blocks": accept_blocks(blocks)} if blocks else {})


def _has_rich_text(message: Json) -> bool:
    return any(block["type"] == "rich_text" for block in message.get("blocks", ()))


def _metadata(args: Arguments) -> tuple[Json, Json]:
    """What to store, and the warning to give when Slack would drop it."""
    if not (metadata := args.json("metadata", "invalid_metadata_format")):
        return {}, {}
    match metadata:
        case {"event_type": str(event_type), "event_payload": dict()}:
            if re.fullmatch(r"[\w-]{1,255}", event_type, re.ASCII):
                return {"metadata": metadata}, {}
            return {}, {"warning": "invalid_metadata_schema"}
    raise ApiError("invalid_metadata_schema")
