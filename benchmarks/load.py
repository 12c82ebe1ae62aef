"""Many runs: 10,000 waiting for approval, App Home with 2,000, and 50 at once under Slack's rate limits."""

import asyncio
import time
from collections import deque
from collections.abc import Callable
from statistics import median

import psutil
from temporalio.client import Client

from benchmarks import jobs
from benchmarks.jobs import TAG, Job, WrongResult
from benchmarks.options import Options
from benchmarks.report import Report, progress
from benchmarks.rig import Rig
from benchmarks.system import REAL_MODEL_SECONDS, REAL_SLACK_SECONDS, System, each, pause
from okayed.playground.api.dispatch import ApiCall
from okayed.playground.person import Person
from shared.model.contract import Status
from shared.temporal import search
from tests.support.temporal import eventually

ROWS = ["waiting", "home", "burst"]
FEW = 10


async def run(rig: Rig, options: Options, report: Report) -> None:
    if {"waiting", "home"} & set(options.rows):
        await _many_open(rig, options, report)
    if "burst" in options.rows:
        await _burst(rig, 8 if options.quick else 50, report)


async def _many_open(rig: Rig, options: Options, report: Report) -> None:
    """The oldest 2,000 and the newest are started in Slack, and the rest over REST, which takes half as long.

    The process that is measured is `okayed` whole: worker, bot and REST.
    """
    system = await _warm(rig)
    waiting: deque[Job] = deque()
    await _fill(system, waiting, 100 if options.quick else 2000)
    if "home" in options.rows:
        await _home(system, len(waiting), options.samples(10), report)
    if "waiting" in options.rows:
        total, recent = 400 if options.quick else 10_000, deque()
        await _fill_over_rest(rig, system, len(waiting), total - FEW)
        await _fill(system, recent, FEW)
        await _require_waiting(system, total)
        await _idle(system, label := f"{total:,} waiting", 3 if options.quick else 15, report)
        await _fill(other := await _warm(rig), few := deque(), FEW)
        queues = {
            f"{FEW} waiting": (other, few),
            f"{label}, a recent run": (system, recent),
            f"{label}, the oldest run (not cached)": (system, waiting),
        }
        await _clicks(queues, options.samples(20, quick=5), report)
        await other.process.kill()
    await system.process.kill()


async def _warm(rig: Rig) -> System:
    system = await rig.okayed()
    for _ in range(3):
        await system.run(jobs.chain())
    return system


async def _clicks(queues: dict[str, tuple[System, deque[Job]]], samples: int, report: Report) -> None:
    """The first is the baseline: another okayed, on its own server, that takes turns with the full one."""
    done: dict[str, list[Job]] = {label: [] for label in queues}
    for _ in range(samples):
        for label, (system, queue) in queues.items():
            done[label].append(await system.approve(queue.popleft()))
            queue.append(await system.ask(jobs.chain()))  # So that as many keep waiting.
            await pause()
    for what, to in (("first change", "to_change"), ("answer", "to_answer")):
        (label, base), *others = ((label, [getattr(job, to) for job in runs]) for label, runs in done.items())
        report.times(f"{label}: click to {what}", base)
        for label, times in others:
            report.times(f"{label}: click to {what}", times)
            report.value(f"The same, over {FEW} waiting", median(times) / median(base), "x", at_most=1.5)


async def _fill(system: System, waiting: deque[Job], count: int) -> None:
    async def add(job: Job) -> None:
        waiting.append(await system.ask(job))
        if len(waiting) % 500 == 0:
            progress(f"{len(waiting):,} waiting, {system.process.megabytes:.0f} MB")

    await each((jobs.chain(may_repeat=True) for _ in range(count)), add, at_once=16)
    await asyncio.sleep(1)  # Until the last has closed its turn and is in Temporal's index.


async def _fill_over_rest(rig: Rig, system: System, before: int, total: int) -> None:
    async def add(number: int) -> None:
        job = system.expect(jobs.chain())
        await rig.rest(system, "/agents", {"topic": job.task})
        await job.until(lambda: job.model_calls, "to the model")
        if number % 1000 == 0:
            progress(f"{number:,} waiting, {system.process.megabytes:.0f} MB")

    await each(range(before, total), add, at_once=16)


async def _require_waiting(system: System, count: int) -> None:
    client = await Client.connect(f"127.0.0.1:{system.process.env['OKAYED_TEMPORAL_PORT']}")
    query = f"ExecutionStatus = 'Running' AND {search.STATUS.name} = '{Status.AWAITING_APPROVAL}'"

    async def all_are_waiting() -> bool:
        return (await client.count_workflows(query)).count == count

    await eventually(all_are_waiting, 60)


async def _idle(system: System, label: str, seconds: float, report: Report) -> None:
    okayed: psutil.Process = system.process.stats
    (server,) = (child for child in okayed.children() if "start-dev" in child.cmdline())
    await asyncio.sleep(seconds / 3)
    for process in (okayed, server):
        process.cpu_percent()
    await asyncio.sleep(seconds)
    report.value(f"{label}: worker's memory (RSS)", system.process.megabytes, " MB", at_most=250)
    report.value(f"{label}: worker's idle CPU, of one core", okayed.cpu_percent(), "%", at_most=2)
    report.value(f"{label}: Temporal's memory (RSS)", server.memory_info().rss / 1e6, " MB")
    report.value(f"{label}: Temporal's idle CPU, of one core", server.cpu_percent(), "%")


async def _home(system: System, open_runs: int, samples: int, report: Report) -> None:
    slack = system.slack

    async def open_home(person: Person, *, has_runs: bool) -> float:
        await pause()
        earlier, opened = len(slack.calls), time.monotonic()
        await person.open_home()
        call = await slack.wait_for(
            lambda: next(
                (c for c in slack.calls[earlier:] if c.method == "views.publish" and c.finished), None
            )
        )
        if not (TAG.search(person.home.text) if has_runs else "Nothing is waiting" in person.home.text):
            raise WrongResult(f"App Home shows: {person.home.text[:500]}")
        return (call.finished - opened) * 1000

    for label, person in (("their requester", slack.requester), ("someone else", slack.bystander)):
        times = [await open_home(person, has_runs=person is slack.requester) for _ in range(1 + samples)]
        report.times(f"App Home with {open_runs:,} open runs, for {label}", times[1:], at_most=300)


async def _burst(rig: Rig, count: int, report: Report) -> None:
    """All the commands at once, and then all the clicks. At a post a second, a run takes 3 s."""
    progress(f"{count} runs at once")
    system = await rig.okayed(rate_limits=True)
    slack, label = system.slack, f"{count} at once"
    await system.run(jobs.chain())
    runs = [jobs.chain(model_delay=REAL_MODEL_SECONDS, may_repeat=True) for _ in range(count)]
    with system.slack_delay(REAL_SLACK_SECONDS):
        await asyncio.gather(*(system.ask(job, timeout=600) for job in runs))
        await asyncio.gather(*(system.approve(job, timeout=600) for job in runs))

    for kind, name in (("slash_commands", "command"), ("interactive", "click")):
        slowest = max(sent.acked - sent.sent for sent in slack.delivery.log if sent.kind == kind)
        report.value(f"{label}: slowest acknowledgement of a {name}", slowest * 1000, " ms", at_most=3000)
    report.times(f"{label}: command to plan card", [job.to_card for job in runs])
    report.times(f"{label}: click to the buttons going", [job.to_change for job in runs])
    report.times(f"{label}: click to answer", [job.to_answer for job in runs])

    calls = [call for job in runs for call in job.slack_calls]
    posts = sum(call.method == "chat.postMessage" and not call.error for call in calls)
    seconds = max(job.answered for job in runs) - runs[0].asked
    report.value(f"{label}: posts a second, where Slack allows 1 after a burst", posts / seconds)
    report.value(f"{label}: calls refused for a rate limit", sum(call.status == 429 for call in calls))
    report.value(f"{label}: model calls made again", sum(job.extra_model_calls for job in runs))
    edits = [(job, call) for job in runs for call in job.slack_calls if _is_progress(job, call)]
    report.value(f"{label}: progress edits", len(edits))
    ahead = sum(_jumped_the_queue(job, call, runs) for job, call in edits)
    report.value(f"{label}: progress edits ahead of something more needed", ahead, at_most=0)


def _is_progress(job: Job, call: ApiCall) -> bool:
    """An edit that landed while the run was at work, other than the one that took its buttons away."""
    at_work = job.clicks[0] < call.started < job.model_calls[-1]
    return call.method == "chat.update" and not call.error and at_work and call.finished != job.changed


def _jumped_the_queue(job: Job, edit: ApiCall, runs: list[Job]) -> bool:
    """Whether it was sent while Slack was refusing a post of its own run, or any run's button removal.

    Posts have a limit of their own, so an edit takes nothing from another run's plan or answer.
    """

    def was_refused(run: Job, wanted: Callable[[ApiCall], bool]) -> bool:
        earlier = [call for call in run.slack_calls if wanted(call) and call.finished < edit.started]
        return bool(earlier) and earlier[-1].status == 429

    return was_refused(job, lambda call: call.method == "chat.postMessage") or any(
        run.changed > edit.finished
        and was_refused(run, lambda call, run=run: call.args.get("ts") == run.card.ts)
        for run in runs
    )
