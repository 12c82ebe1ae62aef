"""What the workspace holds, and the events that each change raises."""

import asyncio
import secrets
import time
import uuid
from collections import defaultdict
from collections.abc import Callable
from dataclasses import asdict, replace

from okayed.playground import sample
from okayed.playground.journal import Journal
from okayed.playground.sample import APP, BOT, BOT_ID, SLACKBOT, TEAM, Channel, Group, User
from okayed.playground.seen import Message, View
from okayed.playground.text import BROADCASTS, Json, elements, encode

# The word that scopes and event names use for each kind of conversation.
FAMILY = {"channel": "channels", "group": "groups", "im": "im", "mpim": "mpim"}
SECRET_PREFIXES = {"bot": "xoxb-playground-", "app": "xapp-playground-", "signing": "", "page": ""}


def new_id(prefix: str) -> str:
    return prefix + secrets.token_hex(5).upper()


class WorkspaceStore:
    def __init__(self, emit: Callable[[str, Json], None]) -> None:
        self.emit = emit
        self.mention_first = False  # Slack promises no order between a mention's two events.
        self.users: dict[str, User] = {}
        self.groups: dict[str, Group] = {}
        self.channels: dict[str, Channel] = {}
        self.names: dict[str, str] = {}
        self.handles = {f"@{word}": f"<!{word}>" for word in BROADCASTS}
        self.messages: dict[str, dict[str, Message]] = defaultdict(dict)
        self.ephemerals: dict[str, dict[str, Message]] = defaultdict(dict)  # By reader, then ts.
        self.files: dict[str, Json] = {}
        self.modals: dict[str, View] = {}
        self.homes: dict[str, View] = {}
        self.secrets = {name: prefix + secrets.token_hex(16) for name, prefix in SECRET_PREFIXES.items()}
        self.version = time.time_ns() // 1000  # From the clock, so that a page notices a restart.
        self.changed = asyncio.Event()
        self._replies: dict[str, list[str]] = defaultdict(list)
        self._journal: Journal | None = None
        self._clock = 0
        entries: list[User | Group | Channel] = [*sample.USERS, *sample.GROUPS, *sample.CHANNELS]
        for entry in entries:
            self.put(entry)

    def open(self, journal: Journal | None) -> None:
        """Carry on from the state file, or else begin with the sample incident."""
        for (kind, key), value in journal.records.items() if journal else ():
            if kind == "secrets":
                self.secrets = value
            elif kind == "file":
                self.files[key] = value
            elif kind == "message":
                self._store(key.partition("/")[0], value)
            else:
                self.put({"User": User, "Group": Group, "Channel": Channel}[kind](**value))
        self._journal = journal
        if not (journal and journal.records):
            self._record("secrets", "", self.secrets)
            story = [self.authored(sample.ALERTS, text="", attachments=[sample.FIRST_ALERT])]
            story += [self.typed(user, self.encode(text)) for user, text in sample.INCIDENT]
            for index, raw in enumerate(story):
                self._store(sample.INCIDENTS, raw | {"ts": f"{time.time() - 2400 + index * 360:.6f}"})

    def touch(self) -> None:
        self.version += 1
        self.changed.set()
        self.changed = asyncio.Event()

    def next_ts(self) -> str:
        self._clock = max(self._clock + 1, time.time_ns() // 1000)
        return f"{self._clock // 10**6}.{self._clock % 10**6:06}"

    def put(self, entry: User | Group | Channel) -> None:
        """Add or replace a user, group or channel."""
        if isinstance(entry, User):
            self.users[entry.id], self.names[entry.id] = entry, f"@{entry.name}"
            self.handles[f"@{entry.handle}"] = f"<@{entry.id}>"
        elif isinstance(entry, Group):
            self.groups[entry.id], self.names[entry.id] = entry, f"@{entry.handle}"
            self.handles[f"@{entry.handle}"] = f"<!subteam^{entry.id}|@{entry.handle}>"
        else:
            self.channels[entry.id], self.names[entry.id] = entry, f"#{entry.name}"
            self.handles[f"#{entry.name}"] = f"<#{entry.id}|{entry.name}>"
        self._record(type(entry).__name__, entry.id, asdict(entry))

    def put_file(self, base_url: str, file_id: str, name: str, content: str, channel: str | None) -> Json:
        self.files[file_id] = {"name": name, "content": content, "channel": channel}
        self._record("file", file_id, self.files[file_id])
        return {
            "id": file_id,
            "name": name,
            "title": name,
            "mode": "snippet",
            "mimetype": "text/plain",
            "filetype": "text",
            "size": len(content.encode()),
            "preview": content[:300],
            "url_private": f"{base_url}files/{file_id}",
            "url_private_download": f"{base_url}files/{file_id}",
        }

    def encode(self, typed: str) -> str:
        return encode(typed, self.handles)

    def authored(self, user: str, **content: object) -> Json:
        author = self.users[user]
        raw: Json = {"type": "message", "user": user, "team": author.team, **content}
        if author.bot_id:
            raw |= {"bot_id": author.bot_id, "bot_profile": {"id": author.bot_id, "name": author.name}}
        return raw | ({"app_id": APP} if author.bot_id == BOT_ID else {})

    def typed(self, user: str, text: str) -> Json:
        """A person's message, which carries its words twice: as text and as a rich text block."""
        section = {"type": "rich_text_section", "elements": list(elements(text))}
        blocks = [{"type": "rich_text", "block_id": "typed", "elements": [section]}] if text else []
        return self.authored(user, text=text, blocks=blocks, client_msg_id=str(uuid.uuid4()))

    def thread(self, channel: str, root: str) -> list[Message]:
        stored = self.messages[channel]
        return [stored[ts] for ts in (root, *self._replies.get(root, ())) if ts in stored]

    def post(self, channel: str, raw: Json, thread_ts: str | None = None) -> Message:
        raw = raw | {"ts": self.next_ts()}
        # Under a root that is gone, Slack gives no error: the reply lands in the channel.
        if parent := self.messages[channel].get(thread_ts or ""):
            root = self.messages[channel][parent.thread_ts]
            raw |= {"thread_ts": root.ts, "parent_user_id": root.user}
        message = self._store(channel, raw)
        self._count_replies(message)
        if self.mention_first:
            self._announce_mention(message)
        self._announce(channel, raw)
        if not self.mention_first:
            self._announce_mention(message)
        return message

    def whisper(
        self, user: str, channel: str, content: Json, thread_ts: str | None = None, *, by: str = BOT
    ) -> Message:
        raw = self.authored(by, **{"ts": self.next_ts(), **content})
        message = Message(raw | ({"thread_ts": thread_ts} if thread_ts else {}), self.names, channel, user)
        # Slack accepts one for a thread with no replies, and never shows it.
        if not thread_ts or self._replies.get(thread_ts):
            self.ephemerals[user][message.ts] = message
            self.touch()
        return message

    def explain_absence(self, message: Message) -> None:
        """Slack itself answers a mention of the bot where the bot cannot hear it."""
        channel = self.channels[message.channel]
        if BOT not in channel.members and f"<@{BOT}>" in message.raw["text"]:
            words = (
                "but it cannot join a direct message between people. Message it directly instead."
                if channel.kind == "im"
                else "but it is not in this channel. Add it with `/invite @okayed`, and mention it again."
            )
            notice, thread_ts = {"text": f"You mentioned <@{BOT}>, {words}"}, message.raw.get("thread_ts")
            self.whisper(message.user, channel.id, notice, thread_ts, by=SLACKBOT)

    def edit(self, old: Message, raw: Json) -> Message:
        message = self._store(old.channel, raw | {"edited": {"user": old.user, "ts": self.next_ts()}})
        self._announce_change(old, "message_changed", message=message.raw)
        self._announce_mention(message)
        return message

    def react(self, message: Message, name: str) -> None:
        reactions = [*message.raw.get("reactions", ()), {"name": name, "users": [BOT], "count": 1}]
        self._store(message.channel, message.raw | {"reactions": reactions})

    def delete(self, message: Message) -> None:
        if self._replies.get(message.ts):
            kept = {
                key: message.raw[key] for key in ("type", "ts", "thread_ts", "reply_count", "latest_reply")
            }
            kept |= {"subtype": "tombstone", "user": SLACKBOT, "text": "This message was deleted."}
            self._announce_change(message, "message_changed", message=self._store(message.channel, kept).raw)
            return
        del self.messages[message.channel][message.ts]
        self._record("message", f"{message.channel}/{message.ts}", None)
        if message.is_reply:
            self._replies[message.thread_ts].remove(message.ts)
            self._count_replies(message)
        self._announce_change(message, "message_deleted", deleted_ts=message.ts)

    def archive(self, channel_id: str, user: str) -> None:
        channel = self.channels[channel_id]
        self.put(replace(channel, archived=True))
        if channel.kind == "channel" or BOT in channel.members:
            self._announce_about(channel, "archive", user=user)

    def set_members(self, channel_id: str, members: list[str], actor: str) -> None:
        channel = self.channels[channel_id]
        self.put(replace(channel, members=list(dict.fromkeys(members))))
        if BOT in channel.members and BOT not in members:
            self._announce_about(channel, "left", actor_id=actor)

    def _store(self, channel: str, raw: Json) -> Message:
        message = Message(raw, self.names, channel)
        if message.is_reply and message.ts not in self.messages[channel]:
            self._replies[message.thread_ts].append(message.ts)
        self.messages[channel][message.ts] = message
        self._record("message", f"{channel}/{message.ts}", raw)
        return message

    def _record(self, kind: str, key: str, value: object) -> None:
        if self._journal:
            self._journal.write(kind, key, value)
        self.touch()

    def _count_replies(self, reply: Message) -> None:
        if reply.is_reply:
            root, replies = self.messages[reply.channel][reply.thread_ts], self._replies[reply.thread_ts]
            latest = replies[-1] if replies else "0000000000.000000"
            counts = {"thread_ts": root.ts, "reply_count": len(replies), "latest_reply": latest}
            self._store(reply.channel, root.raw | counts)

    def _announce(self, channel_id: str, raw: Json) -> None:
        if BOT in (channel := self.channels[channel_id]).members:
            event = raw | self._origin(channel, raw) | {"channel_type": channel.kind}
            if raw.get("subtype") == "file_share":
                event = {key: value for key, value in event.items() if not key.endswith("team")}
            self.emit(f"message.{FAMILY[channel.kind]}", event)

    def _announce_mention(self, message: Message) -> None:
        channel = self.channels[message.channel]
        if BOT in channel.members and channel.kind != "im" and f"<@{BOT}>" in message.raw["text"]:
            self.emit(
                "app_mention", message.raw | self._origin(channel, message.raw) | {"type": "app_mention"}
            )

    def _announce_change(self, old: Message, subtype: str, /, **details: object) -> None:
        change = {"type": "message", "subtype": subtype, "hidden": True, "previous_message": old.raw}
        self._announce(old.channel, change | details | {"ts": self.next_ts()})

    def _announce_about(self, channel: Channel, what: str, **details: str) -> None:
        name = f"{channel.kind}_{what}"
        self.emit(name, {"type": name, "channel": channel.id, "event_ts": self.next_ts(), **details})

    def _origin(self, channel: Channel, raw: Json) -> Json:
        origin = {"channel": channel.id, "event_ts": raw["ts"]}
        if "team" in raw and (channel.shared or raw["team"] != TEAM):
            origin |= {"user_team": raw["team"], "source_team": raw["team"]}
        return origin
