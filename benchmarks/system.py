"""A system under test, as a person in its Slack sees and drives it."""

import asyncio
import random
import time
from collections.abc import Awaitable, Callable, Iterable, Iterator
from contextlib import contextmanager
from typing import TypeVar

from benchmarks.jobs import TAG, Job
from benchmarks.processes import Process
from okayed.playground.api.dispatch import ApiCall
from tests.support.slack import Slack

T = TypeVar("T")
REAL_MODEL_SECONDS, REAL_SLACK_SECONDS = 0.5, 0.1


class System:
    def __init__(self, slack: Slack, process: Process, jobs: dict[str, Job]) -> None:
        self.slack, self.process = slack, process
        self._jobs = jobs
        self._owners: dict[str, Job] = {}  # By message.

    def expect(self, job: Job) -> Job:
        self._jobs[job.tag], job.asked = job, time.monotonic()
        return job

    async def ask(self, job: Job, timeout: float = 60) -> Job:
        """Type the command, and wait for the plan card."""
        await self.slack.requester.command(f"start {self.expect(job).task}")
        await job.until(lambda: job.cards, "a plan card", timeout)
        return job

    async def ask_in_thread(self, job: Job, said: list[str]) -> Job:
        """Mention the bot under a thread that people filled with `said`."""
        root = await self.slack.oncall.say(said[0])
        for text in said[1:]:
            await self.slack.oncall.reply(root, text)
            await self.slack.delivery.settle()
        await self.slack.requester.mention(self.expect(job).task, under=root)
        await job.until(lambda: job.cards, "a plan card")
        return job

    async def click(self, job: Job) -> None:
        job.clicks.append(time.monotonic())
        await self.slack.requester.click(job.card, "Approve")

    async def approve(self, job: Job, timeout: float = 60) -> Job:
        """Click Approve as often as the run asks, until it has answered and changed its card."""
        while not job.answered:
            await self.click(job)
            cards = len(job.cards)
            await job.until(lambda cards=cards: job.answered or len(job.cards) > cards, "an answer", timeout)
        await job.until(lambda: job.changed, "a change to its card", timeout)
        job.check()
        return job

    async def ask_and_approve(self, job: Job) -> Job:
        return await self.approve(await self.ask(job))

    async def run(self, job: Job) -> Job:
        """One run with the system to itself."""
        await self.ask(job)
        await pause()
        await self.approve(job)
        await pause()
        return job

    @contextmanager
    def slack_delay(self, seconds: float) -> Iterator[None]:
        fault = self.slack.faults.delay(seconds)
        try:
            yield
        finally:
            fault.stop()

    async def watch(self) -> None:
        """Hand each finished Slack call to its job."""
        read, unfinished = 0, []
        while True:
            calls, read = unfinished + self.slack.calls[read:], len(self.slack.calls)
            unfinished = [call for call in calls if not call.finished]
            for call in calls:
                if call.finished and call.method.startswith("chat."):
                    self._note(call)
            await self.slack.workspace.changed.wait()

    def _note(self, call: ApiCall) -> None:
        text, ts = str(call.args), call.reply.get("ts")
        tag = TAG.search(text)
        about = call.args.get("ts") or call.args.get("thread_ts")
        if not (job := self._jobs.get(tag[0]) if tag else self._owners.get(about)):
            return
        job.slack_calls.append(call)
        if ts:
            self._owners[ts] = job
            message = self.slack.workspace.messages[call.reply["channel"]][ts]
            if job.cards and ts == job.card.ts:
                if job.clicks and call.started > job.clicks[0]:
                    job.changed = job.changed or call.finished
            elif "Approve" in message.buttons:
                job.cards.append((call.finished, message))
            if job.answer_mark in text:
                job.answered = job.answered or call.finished
        job.news.set()


async def pause() -> None:
    """A person never acts at once. It lets trailing work end, and keeps runs out of step with any poll."""
    await asyncio.sleep(random.uniform(0.05, 0.1))


async def each(items: Iterable[T], action: Callable[[T], Awaitable[object]], *, at_once: int) -> None:
    queue = iter(items)

    async def work() -> None:
        for item in queue:
            await action(item)

    await asyncio.gather(*(work() for _ in range(at_once)))


async def timed(work: Awaitable[object]) -> float:
    """Milliseconds."""
    started = time.monotonic()
    await work
    return (time.monotonic() - started) * 1000
