"""People who act only through Slack, and only on what they see there.

Nobody repeats what was acknowledged unless they are told to, so a lost vote leaves its run waiting.
"""

import asyncio
import json
import time
from contextlib import suppress
from random import Random

from benchmarks.chaos.checker import credits, is_ending, is_refusal
from benchmarks.chaos.evidence import Act, Ask, Job, Whisper
from okayed.playground.errors import NotAcknowledged
from okayed.playground.sample import BOT, ONCALL_GROUP, SRE_GROUP, User, dm_with_bot
from okayed.playground.seen import Message
from okayed.playground.workspace import WorkspaceStore
from tests.support.slack import Channel, Slack

# Approvers are shared by few runs at a time, since a direct message does not say which run it is about.
CREWS = 48
ONCALL = [f"UONCALL{number:03}" for number in range(CREWS)]
SRES = [f"USRE{number:05}" for number in range(CREWS * 2)]
GLANCE_SECONDS, THREAD_SECONDS = 0.15, 15
PAUSE_CHOICES = {"Retry": 6, "It went through": 2, "Skip": 2, "Plan again": 1}
PAUSE_CHOICES |= {"Continue as approved": 6, "Kill": 1}


def hire_approvers(slack: Slack) -> None:
    for user in (*ONCALL, *SRES):
        _hire(slack.workspace, user)
    slack.set_group(ONCALL_GROUP, ONCALL)
    slack.set_group(SRE_GROUP, SRES)


def _hire(workspace: WorkspaceStore, user: str) -> str:
    workspace.put(User(user, user.lower(), user))
    workspace.put(Channel(dm_with_bot(user), "", "im", [user, BOT]))
    return user


def ask_of(card: Message) -> Ask | None:
    """What a card is asking people to decide, if anything."""
    for label in card.buttons:
        if (button := card.button(label))["action_id"].startswith(("approve", "resolve")):
            value = json.loads(button["value"])
            return value["revision"], value.get("pause", 0)
    return None


class Team:
    """The people around one job."""

    def __init__(self, slack: Slack, number: int, seed: int) -> None:
        crew = number % CREWS
        requester = _hire(slack.workspace, f"UASKER{number:05}")
        self.job = Job(f"job{number}", requester, [ONCALL[crew]], SRES[crew * 2 : crew * 2 + 2])
        self._bystander = _hire(slack.workspace, f"UOTHER{number:05}")
        self.channel = slack.new_channel([BOT, requester, self._bystander, *ONCALL, *SRES])
        self.replies: dict[str, Act] = {}  # By ts.
        self._slack, self._luck = slack, Random(f"people {seed} {number}")
        self._stubborn = self._luck.random() < 0.02
        self._words = 0

    @property
    def thread(self) -> list[Message]:
        return self._slack.bot_messages(self.channel)

    @property
    def has_ended(self) -> bool:
        return any(is_ending(message.text) for message in self.thread)

    def whispers(self, *users: str) -> list[Whisper]:
        workspace, job = self._slack.workspace, self.job
        since, until = job.acts[0].at, job.acts[-1].at + 30
        return [
            Whisper(user, float(message.ts), message.text)
            for user in users or (job.requester, self._bystander, *job.oncall, *job.sres)
            for message in (
                *(each for each in workspace.ephemerals[user].values() if each.channel == self.channel),
                *(m for m in workspace.messages[dm_with_bot(user)].values() if since < float(m.ts) < until),
            )
        ]

    async def start(self) -> bool:
        """Whether they have reason to expect a thread. One may come even if they have not."""
        act = self._act("start", self.job.requester)
        with suppress(NotAcknowledged):
            await self._slack.person(act.user).command(f"start Carry out {self.job.name}", self.channel)
            act.acknowledged = True
        while act.acknowledged and not (self.thread or self._refusals(act)):
            if time.time() > act.at + THREAD_SECONDS:
                break
            await asyncio.sleep(GLANCE_SECONDS)
        return bool(self.thread)

    async def attend(self) -> None:
        seen: dict[Ask, Message] = {}
        async with asyncio.TaskGroup() as group:
            while not self.has_ended:
                for card in self.thread:
                    if (ask := ask_of(card)) and ask not in seen:
                        if seen and self._luck.random() < 0.3:
                            stale = self._luck.choice(list(seen.values()))
                            group.create_task(self._click(self._deciders(stale)[0], stale, stale.buttons[0]))
                        seen[ask] = card
                        group.create_task(self._on_pause(card) if ask[1] else self._on_plan(card))
                await asyncio.sleep(GLANCE_SECONDS)

    async def _on_plan(self, card: Message) -> None:
        luck, job = self._luck, self.job
        await asyncio.sleep(luck.uniform(0, 1))
        if luck.random() < 0.15:
            await self._click(luck.choice([self._bystander, job.requester]), card, "Approve")
            await asyncio.sleep(luck.uniform(0.5, 2))
        is_first, mood = ask_of(card) == (1, 0), luck.random()
        if self._stubborn or (is_first and mood < 0.1):
            await self._insist(job.requester, card, "Reject")
        elif mood > 0.96:
            await self._insist(luck.choice([job.requester, *job.oncall]), card, "Cancel")
        else:
            votes = (self._insist(user, card, "Approve") for user in self._deciders(card))
            await asyncio.gather(*votes, *([self._interfere(card)] if is_first else []))

    async def _interfere(self, card: Message) -> None:
        """At any moment around the approval: before it, between votes, or while the writes run."""
        mood, requester = self._luck.random(), self.job.requester
        await asyncio.sleep(self._luck.uniform(0, 2))
        if self.has_ended:
            return
        if mood < 0.25:
            act = self._act("reply", requester, typed=self._new_word(changes=mood < 0.08))
            self.replies[(await self._slack.person(requester).reply(card, act.typed)).ts] = act
        elif mood < 0.3:
            await self._click(requester, card, "Guide")
        elif mood < 0.36:
            await self._insist(requester, card, "Cancel")

    async def _on_pause(self, card: Message) -> None:
        await asyncio.sleep(self._luck.uniform(0, 1))
        offered = [
            label for label in PAUSE_CHOICES if label in card.buttons or f"{label} appears" in card.text
        ]
        (label,) = self._luck.choices(offered, [PAUSE_CHOICES[each] for each in offered])
        while (now := self._open(card)) and label not in now.buttons:  # noqa: ASYNC110
            await asyncio.sleep(GLANCE_SECONDS)
        if now:
            deciders = self._deciders(now)[: None if label == "Retry" else 1]
            await asyncio.gather(*(self._insist(user, now, label) for user in deciders))

    def _deciders(self, card: Message) -> list[str]:
        named = (self.job.oncall if "@oncall" in card.text else []) + (
            self.job.sres if "@sre" in card.text else []
        )
        return named or [self.job.requester]

    async def _insist(self, user: str, card: Message, label: str) -> None:
        """Click, and again whenever Slack shows an error or the answer says to."""

        def still_wanted() -> bool:
            if label == "Cancel":
                return not self.has_ended
            return bool(now := self._open(card)) and not credits(now.text, label, user)

        await asyncio.sleep(self._luck.uniform(0, 0.7))
        while still_wanted():
            twice = label != "Reject" and self._luck.random() < 0.1
            acts = await asyncio.gather(*(self._click(user, card, label) for _ in range(1 + twice)))
            taken = [act for act in acts if act and act.acknowledged and not act.form_error]
            while taken and still_wanted() and not _say_again(self._refusals(taken[0])):  # noqa: ASYNC110
                await asyncio.sleep(GLANCE_SECONDS)
            await asyncio.sleep(self._luck.uniform(0.5, 1.5))

    async def _click(self, user: str, card: Message, label: str) -> Act | None:
        """None if its form did not open."""
        person = self._slack.person(user)
        if label not in ("Reject", "Guide"):
            act = self._act(label, user, ask=ask_of(card), saw=card.text)
            with suppress(NotAcknowledged):
                await person.click(card, label)
                act.acknowledged = True
            return act
        with suppress(NotAcknowledged):
            await person.click(card, label)
        if not person.modal:
            return None
        typed = self._new_word(changes=label == "Reject")
        act = self._act("guide" if label == "Guide" else label, user, ask=ask_of(card), typed=typed)
        with suppress(NotAcknowledged):
            act.form_error = " ".join((await person.submit(typed)).values())
            act.acknowledged = True
        if person.modal:
            await person.close_modal()
        return act

    def _open(self, card: Message) -> Message | None:
        """As it is now, while it still asks. If it was a second copy, the one that remains."""
        return next((each for each in self.thread if ask_of(each) == ask_of(card)), None)

    def _refusals(self, act: Act) -> list[str]:
        return [each.text for each in self.whispers(act.user) if each.at > act.at and is_refusal(each.text)]

    def _new_word(self, *, changes: bool) -> str:
        self._words += 1
        return f"{'change' if changes else 'note'}{self._words}x"

    def _act(self, kind: str, user: str, **details) -> Act:
        self.job.acts.append(act := Act(kind, user, time.time(), **details))
        return act


def _say_again(refusals: list[str]) -> bool:
    return any(
        words in text.lower() for text in refusals for words in ("try again", "it again", "decide then")
    )
