"""The stand-in for Slack's servers: its parts, wired together."""

from collections.abc import Sequence
from dataclasses import replace

from okayed.manifest import Manifest
from okayed.playground import sample
from okayed.playground.api.chat import Chat
from okayed.playground.api.directory import ReadMethods
from okayed.playground.api.dispatch import Api, Method
from okayed.playground.api.files import Files
from okayed.playground.api.validation import validate
from okayed.playground.api.views import Views
from okayed.playground.delivery import EventDelivery
from okayed.playground.faults import POSTS_A_MINUTE, TIER_2, TIER_3, TIER_4, Faults
from okayed.playground.seen import Message
from okayed.playground.text import Json
from okayed.playground.workspace import WorkspaceStore


class Backend:
    """With `request_url`, payloads go there as signed HTTP requests instead of by Socket Mode.
    `redelivery` is the pause before each retry.
    """

    def __init__(
        self,
        port: int = 0,
        *,
        command: str | None = None,
        manifest: Manifest | None = None,
        rate_limits: bool = True,
        redelivery: Sequence[float] = (0, 60, 300),
        request_url: str | None = None,
        seed: int = 0,
    ) -> None:
        manifest = manifest or Manifest.load()
        self.manifest = manifest.with_command(command) if command else manifest
        self.port, self._events = port, manifest.events
        self.faults = Faults(seed)
        self.workspace = WorkspaceStore(self._emit)
        self.delivery = EventDelivery(self.faults, redelivery, self.workspace.touch)
        self.delivery.request_url = request_url
        self.chat = Chat(self.workspace)
        self.views = Views(self.workspace)
        self.directory = ReadMethods(self.workspace, self.chat, manifest.scopes)
        self.files = Files(self.workspace, self.chat, manifest.scopes)
        self.api = Api(self.workspace, self._methods(), self.chat.respond, manifest.scopes, self.faults)
        self.api.rate_limits = rate_limits
        self.calls = self.api.calls

    @property
    def url(self) -> str:
        return f"http://127.0.0.1:{self.port}/"

    @property
    def api_url(self) -> str:
        return f"{self.url}api/"

    @property
    def link(self) -> str:
        """Opens the page. The secret is in the fragment, which browsers send to no server."""
        return f"{self.url}#key={self.workspace.secrets['page']}"

    @property
    def bot_token(self) -> str:
        return self.workspace.secrets["bot"]

    @property
    def app_token(self) -> str:
        return self.workspace.secrets["app"]

    @property
    def signing_secret(self) -> str:
        return self.workspace.secrets["signing"]

    async def alert(self, attachment: Json = sample.NEXT_ALERT, channel: str = sample.INCIDENTS) -> Message:
        """Post as the alerting bot. `sample.alert` builds an attachment."""
        alert = self.workspace.authored(sample.ALERTS, text="", attachments=[attachment])
        return self.workspace.post(channel, alert)

    def set_group(self, group: str, members: Sequence[str]) -> None:
        self.workspace.put(replace(self.workspace.groups[group], members=list(members)))

    def messages(self, channel: str = sample.INCIDENTS) -> list[Message]:
        """Every stored message, replies included, oldest first."""
        return list(self.workspace.messages[channel].values())

    def thread(self, of: Message) -> list[Message]:
        return self.workspace.thread(of.channel, of.thread_ts)

    def current(self, message: Message) -> Message:
        """This message as it is now."""
        return self.workspace.messages[message.channel][message.ts]

    def _emit(self, name: str, event: Json) -> None:
        if name in self._events:
            channel = self.workspace.channels.get(event.get("channel", ""))
            self.delivery.send_event(name, event, shared=bool(channel and channel.shared))

    def _methods(self) -> dict[str, Method]:
        chat, directory, views, files = self.chat, self.directory, self.views, self.files
        identity = {"team": "Playground", "team_id": sample.TEAM, "is_enterprise_install": False}
        identity |= {"user": "okayed", "user_id": sample.BOT, "bot_id": sample.BOT_ID}

        def open_connection(_: Json) -> Json:
            return {"url": f"ws://127.0.0.1:{self.port}/socket/{self.delivery.ticket()}"}

        return {
            "auth.test": Method(lambda _: identity | {"url": self.url}, POSTS_A_MINUTE),
            "apps.connections.open": Method(open_connection, TIER_3, token="app"),
            "blocks.validate": Method(validate, TIER_4, token=None),
            "chat.postMessage": Method(chat.post_message, POSTS_A_MINUTE, "chat:write"),
            "chat.update": Method(chat.update, TIER_3, "chat:write"),
            "chat.delete": Method(chat.delete, TIER_3, "chat:write"),
            "chat.postEphemeral": Method(chat.post_ephemeral, TIER_4, "chat:write"),
            "reactions.add": Method(chat.add_reaction, TIER_3, "reactions:write"),
            "conversations.info": Method(directory.info, TIER_3),
            "conversations.members": Method(directory.members, TIER_4),
            "conversations.join": Method(directory.join, TIER_3, "channels:join"),
            "conversations.open": Method(directory.open, TIER_3, "im:write"),
            "conversations.history": Method(directory.history, TIER_3),
            "conversations.replies": Method(directory.replies, TIER_3),
            "users.conversations": Method(directory.conversations_of, TIER_3),
            "users.info": Method(directory.user_info, TIER_4, "users:read"),
            "usergroups.list": Method(directory.groups, TIER_2, "usergroups:read"),
            "usergroups.users.list": Method(directory.group_members, TIER_2, "usergroups:read"),
            "views.open": Method(views.open, TIER_4),
            "views.update": Method(views.update, TIER_4),
            "views.publish": Method(views.publish, TIER_4),
            "files.getUploadURLExternal": Method(files.get_upload_url, TIER_4, "files:write"),
            "files.completeUploadExternal": Method(files.complete_upload, TIER_4, "files:write"),
        }
