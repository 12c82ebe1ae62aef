"""A person's message, and whom it is meant for. No I/O."""

import re
from dataclasses import dataclass
from typing import Self

from bot.slack.context import Payload

SPOKEN = (None, "thread_broadcast", "file_share", "me_message")  # Other subtypes are Slack's own notes.
_ASIDE = re.compile(r"(?i)[\s(\[*_]*aside(?![^\W_]|\s+from\b)")  # "Aside from web, ..." is meant.
_LEADING_MENTION = re.compile(r"\s*<(?:@|!subteam\^|!here|!channel|!everyone)")
_STOP = re.compile(r"(?i)[\s`*_]*stop[\s`*_.!]*")


@dataclass(frozen=True)
class UserMessage:
    user: str
    channel: str
    ts: str
    thread_ts: str | None  # None for a message that is not a reply.
    words: str  # As Slack sent them, without the mention that addresses the bot.
    mentions_bot: bool
    aside: bool
    to_someone_else: bool
    attached: bool  # A file or a forwarded message came with it.

    @classmethod
    def of(cls, message: Payload, channel: str, bot_user_id: str) -> Self | None:
        """None for what bots and Slack itself post."""
        user, text = message.get("user"), message.get("text") or ""
        if message.get("bot_id") or message.get("subtype") not in SPOKEN or user in (None, bot_user_id):
            return None
        mention = rf"<@{bot_user_id}(?:\|[^<>]*)?>"
        words = re.sub(rf"^\s*{mention}[\s,:]*|{mention}\s*$", "", text).strip()
        thread_ts = message.get("thread_ts")
        return cls(
            user=str(user),
            channel=channel,
            ts=message["ts"],
            thread_ts=thread_ts if thread_ts != message["ts"] else None,
            words=words,
            mentions_bot=bool(re.search(mention, text)),
            aside=bool(_ASIDE.match(text)),
            to_someone_else=bool(_LEADING_MENTION.match(text)) and not re.match(rf"\s*{mention}", text),
            attached=bool(message.get("files") or message.get("attachments")),
        )

    @property
    def direct(self) -> bool:
        return self.channel.startswith("D")

    @property
    def root(self) -> str:
        return self.thread_ts or self.ts

    @property
    def left_alone(self) -> bool:
        return self.aside or self.to_someone_else

    @property
    def says_stop(self) -> bool:
        return bool(_STOP.fullmatch(self.words))
