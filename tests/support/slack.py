"""The playground, as tests use it.

    async with Slack() as slack:  # or the `slack` fixture; `slack.env` points okayed at it
        await slack.wait_for_bot()
        await slack.requester.command("start Summarise the incident")
        card = await slack.wait_for_message(button="Approve")
        await slack.requester.click(card, "Reject")
        await slack.requester.wait_for_modal()
        await slack.requester.submit("Shorter, please")
        await slack.wait_for_message("Revision 2", under=card)

People's actions are in okayed/playground/person.py, faults in faults.py, and messages in seen.py.
`RemoteSlack` drives a playground that another process serves.
"""

import asyncio

import aiohttp
import pytest
from slack_sdk.web.async_client import AsyncWebClient

from okayed.playground import Playground
from okayed.playground.errors import NotAcknowledged, NotPossible
from okayed.playground.person import Person
from okayed.playground.sample import (  # noqa: F401 (tests import the ids from here)
    ALERTS,
    BOT,
    BOT_ID,
    BYSTANDER,
    DM_BETWEEN_PEOPLE,
    EMPTY_GROUP,
    ENG_GROUP,
    GROUP_DM,
    GUEST,
    INCIDENTS,
    ONCALL,
    ONCALL_GROUP,
    OTHER_TEAM,
    OUTSIDER,
    PRIVATE_WITH_BOT,
    PRIVATE_WITHOUT_BOT,
    PUBLIC_WITHOUT_BOT,
    REQUESTER,
    SHARED,
    SRE_GROUP,
    SRE_LEAD,
    SRE_LEADS_GROUP,
    SRE_ONE,
    SRE_TWO,
    STAFF,
    TEAM,
    Channel,
    alert,
    dm_with_bot,
)
from okayed.playground.seen import Message, View
from okayed.playground.workspace import new_id


def newest(messages, text, button):
    """The bot's newest message with this text and button."""
    for message in reversed(messages):
        if message.user == BOT and text in message.text and (button is None or button in message.buttons):
            return message
    return None


def _showing(view, text):
    return view if view and text in view.text else None


class WaitingPerson(Person):
    async def wait_for_ephemeral(self, text="", *, after=0):
        """The newest ephemeral message that holds `text`, not counting the first `after`."""
        return await self._slack.wait_for(
            lambda: next((each for each in reversed(self.ephemerals[after:]) if text in each.text), None),
            f"an ephemeral message for {self._user.name} with {text!r}",
        )

    async def wait_for_modal(self, text=""):
        return await self._slack.wait_for(lambda: _showing(self.modal, text), f"a modal with {text!r}")

    async def wait_for_home(self, text=""):
        return await self._slack.wait_for(lambda: _showing(self.home, text), f"a Home tab with {text!r}")


class Slack(Playground):
    """No rate limits and quick redelivery, unless asked for."""

    patience = 30.0  # Seconds that a wait lasts by default.

    def __init__(self, port=0, **options):
        super().__init__(port, **{"rate_limits": False, "redelivery": (0, 1, 5)} | options)
        self.requester, self.oncall = self.person(REQUESTER), self.person(ONCALL)
        self.sre_one, self.sre_two = self.person(SRE_ONE), self.person(SRE_TWO)
        self.sre_lead, self.bystander = self.person(SRE_LEAD), self.person(BYSTANDER)
        self.guest, self.outsider = self.person(GUEST), self.person(OUTSIDER)

    def person(self, user):
        return WaitingPerson(self, user)

    @property
    def env(self):
        """The settings that point okayed here, by Socket Mode."""
        return {
            "SLACK_API_URL": self.api_url,
            "SLACK_BOT_TOKEN": self.bot_token,
            "SLACK_APP_TOKEN": self.app_token,
        }

    def client(self):
        return AsyncWebClient(self.bot_token, base_url=self.api_url, retry_handlers=[])

    def new_channel(self, members=(*STAFF, GUEST, BOT, ALERTS), *, private=False):
        """An empty channel, so that tests can share one playground."""
        channel = new_id("C")
        self.workspace.put(
            Channel(channel, channel.lower(), "group" if private else "channel", list(members))
        )
        return channel

    def bot_messages(self, channel=INCIDENTS, *, under=None):
        return [
            each for each in (self.thread(under) if under else self.messages(channel)) if each.user == BOT
        ]

    def thread_text(self, of):
        return "\n".join(message.text for message in self.thread(of))

    def live_buttons(self, of):
        return [label for message in self.thread(of) for label in message.buttons]

    def calls_to(self, method):
        return [call for call in self.calls if call.method == method]

    @property
    def failed_calls(self):
        return [call for call in self.calls if call.error]

    @property
    def pinged(self):
        """Each user id, group id, "here" or "channel" that the bot's posts notified, in order."""
        return [ping.target for ping in self.chat.pings]

    @property
    def unfurled(self):
        return [unfurl.target for unfurl in self.chat.unfurls]

    def file_content(self, message):
        return self.workspace.files[message.raw["files"][0]["id"]]["content"]

    async def wait_for(self, condition, what="the condition", timeout=None):
        """Test `condition` after every change and call, and return its first true value."""
        try:
            async with asyncio.timeout(timeout or self.patience):
                while not (found := condition()):
                    await self.workspace.changed.wait()
                return found
        except TimeoutError:
            raise TimeoutError(f"Waited in vain for {what}.\n{self.transcript()}") from None

    def transcript(self, last=25):
        """What has been happening, for a failed test to show."""
        stores = (*self.workspace.messages.values(), *self.workspace.ephemerals.values())
        messages = sorted((each for store in stores for each in store.values()), key=lambda each: each.ts)
        lines = [f"{each.channel}{' ↳' if each.is_reply else ''} {each}"[:2000] for each in messages[-last:]]
        lines += [f"Modal of {user}: {view}" for user, view in self.workspace.modals.items()]
        lines += [f"Home of {user}: {view}"[:2000] for user, view in self.workspace.homes.items()]
        lines += [f"Failed: {call.method} {call.reply}" for call in self.calls if call.error][-5:]
        return "\n".join(lines)

    async def wait_for_bot(self, sockets=1, timeout=None):
        def ready():
            return sum(not socket.silent for socket in self.delivery.sockets) >= sockets

        await self.wait_for(ready, "the bot to connect", timeout)

    async def wait_for_message(self, text="", *, button=None, under=None, channel=INCIDENTS, timeout=None):
        """The bot's newest message with `text` and `button`, in a channel or the thread of `under`."""
        return await self.wait_for(
            lambda: newest(self.thread(under) if under else self.messages(channel), text, button),
            f"a message with text {text!r} and button {button!r}",
            timeout,
        )

    async def wait_for_reaction(self, message):
        return await self.wait_for(lambda: self.current(message).reactions, f"a reaction to {message}")

    async def wait_for_no_buttons(self, of):
        await self.wait_for(lambda: not self.live_buttons(of), "the thread's buttons to go")


@pytest.fixture
async def slack():
    async with Slack() as playground:
        yield playground


class RemoteSlack:
    """A playground in another process, driven by its link through the page's HTTP API."""

    def __init__(self, link):
        self._url, _, self._key = link.partition("#key=")

    async def ask(self, action, **fields):
        headers = {"Authorization": f"Bearer {self._key}"}
        async with aiohttp.request(
            "POST", f"{self._url}page/{action}", json=fields, headers=headers
        ) as reply:
            body = await reply.json()
        if not reply.ok:
            raise (NotAcknowledged if reply.status == 504 else NotPossible)(body["error"])
        return body

    async def send(self, text, *, user=REQUESTER, channel=INCIDENTS, under=None):
        """Type into the composer: a message, a reply or a whole slash command."""
        place = {"channel": under.channel, "thread": under.thread_ts} if under else {"channel": channel}
        await self.ask("send", user=user, text=text, **place)

    async def click(self, message, label, *, user=REQUESTER):
        await self.ask("click", user=user, channel=message.channel, on=message.ts, label=label)

    async def submit(self, answers, *, user=REQUESTER):
        """Wait for a modal, send it and return its errors."""
        await self._wait_for(lambda state: state["modal"], "a modal", user=user)
        return (await self.ask("submit", user=user, answers=answers))["errors"]

    async def messages(self, channel=INCIDENTS, *, user=REQUESTER, under=None):
        """What this person sees, replies and ephemeral messages included, oldest first."""
        channel = under.channel if under else channel
        state = await self.ask("state", user=user, channel=channel, thread=under and under.thread_ts)
        seen = state["thread" if under else "messages"]
        for root in [] if under else [raw["ts"] for raw in seen if raw.get("reply_count")]:
            seen += (await self.ask("state", user=user, channel=channel, thread=root))["thread"][1:]
        seen.sort(key=lambda raw: raw["ts"])
        return [Message(raw, state["names"], channel, raw["only_for"]) for raw in seen]

    async def home(self, text="", *, user=REQUESTER):
        def showing(state):
            return _showing(state["home"] and View(state["home"], state["names"]), text)

        await self.ask("home", user=user)
        return await self._wait_for(showing, f"a Home tab with {text!r}", user=user)

    async def wait_for_bot(self):
        await self._wait_for(lambda state: state["connected"], "the bot to connect")

    async def wait_for_message(self, text="", *, button=None, under=None, channel=INCIDENTS, user=REQUESTER):
        seen, version = [], None
        try:
            async with asyncio.timeout(Slack.patience):
                while not (found := newest(seen, text, button)):
                    version = (await self.ask("state", after=version))["version"]
                    seen = await self.messages(channel, user=user, under=under)
                return found
        except TimeoutError:
            shown = "\n".join(map(repr, seen))
            raise TimeoutError(f"Waited in vain for text {text!r} and button {button!r}.\n{shown}") from None

    async def _wait_for(self, condition, what, **fields):
        state = await self.ask("state", **fields)
        try:
            async with asyncio.timeout(Slack.patience):
                while not (found := condition(state)):
                    state = await self.ask("state", after=state["version"], **fields)
                return found
        except TimeoutError:
            raise TimeoutError(f"Waited in vain for {what}.") from None
