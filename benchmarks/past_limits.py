"""Input just past each limit in shared/limits.py: how soon it is refused, or the run ends with it cut.

HISTORY_EVENTS is not driven: that takes minutes of signals, and it ends a run as the two beside it do.
"""

import asyncio
import time
from collections.abc import Awaitable
from dataclasses import dataclass

from temporalio.client import Client

from benchmarks import jobs
from benchmarks.jobs import Job, WrongResult, prose
from benchmarks.options import Options
from benchmarks.report import Report, progress
from benchmarks.rig import Refused, Rig
from benchmarks.system import System, each, timed
from shared import limits
from shared.model.contract import SignalName
from worker.workflow.state import budget

QUICK_REFUSAL_MS = 1000
PATIENCE_SECONDS = 10
CUT = " cut …]"


@dataclass
class Trials:
    """A trial brings a run up to a limit, and returns the step past it, which gives what people are told."""

    rig: Rig
    system: System
    client: Client

    async def task(self) -> Awaitable[str]:
        return self._refusal("/agents", {"topic": prose(limits.TEXT_CHARS + 1)})

    async def guidance(self) -> Awaitable[str]:
        return self._refusal(f"{await self._waiting()}/guidance", {"guidance": prose(limits.TEXT_CHARS + 1)})

    async def feedback(self) -> Awaitable[str]:
        vote = {"approved": False, "feedback": prose(limits.FEEDBACK_CHARS + 1)}
        return self._refusal(f"{await self._waiting()}/approve", vote)

    async def all_guidance(self) -> Awaitable[str]:
        return await self._guide(budget.ALL_GUIDANCE_BYTES // 39_000, 39_000)

    async def guidance_entries(self) -> Awaitable[str]:
        return await self._guide(budget.GUIDANCE_ENTRIES, 20)

    async def steps(self) -> Awaitable[str]:
        return self._failure_of(jobs.chain(limits.STEPS + 1))

    async def plan(self) -> Awaitable[str]:
        return self._failure_of(_plan_of(limits.PLAN_BYTES + 1))

    async def all_plans(self) -> Awaitable[str]:
        run = await self._start(_plan_of(budget.ALL_PLANS_BYTES * 2 // 5))
        for revision in (1, 2):
            await self._state(run, lambda state, n=revision: state["revision"] == n and "waitingFor" in state)
            rejection = self.rig.rest(
                self.system, f"{run}/approve", {"approved": False, "revision": revision}
            )
            if revision == 1:
                await rejection
        return self._failure(run, after=rejection)

    async def asks(self) -> Awaitable[str]:
        (job := Job()).add("fail")
        run = await self._start(job)
        handle = self.client.get_workflow_handle(run.rpartition("/")[2])
        for ask in range(1, budget.ASKS + 1):
            await self._state(run, lambda state, n=ask: state.get("waitingFor", {}).get("number") == n)
            if ask == 1:
                answer = handle.signal(SignalName.APPROVE_PLAN, {"approved": True, "revision": 1})
            else:
                answer = handle.signal(SignalName.RESOLVE_STEP, {"pause": ask, "choice": "retry"})
            if ask < budget.ASKS:
                await answer
        return self._failure(run, after=answer)

    async def signals(self) -> Awaitable[str]:
        return await self._flood(budget.SIGNALS, "", at_once=16)

    async def history_bytes(self) -> Awaitable[str]:
        return await self._flood(budget.HISTORY_BYTES // 500_000 - 1, "x" * 500_000, at_once=1)

    async def refusals_kept(self) -> Awaitable[str]:
        run, signal = await self._signalled(budget.REFUSALS_KEPT, "", at_once=16)

        async def one_more() -> str:
            await signal()
            kept = len((await self.rig.rest(self.system, run))["ignored"])
            return _seen(kept == budget.REFUSALS_KEPT, f"The newest {kept} are kept.")

        return one_more()

    async def context(self) -> Awaitable[str]:
        said = [prose(3_000) for _ in range(limits.CONTEXT_BYTES // 3_000 + 2)]
        job = await self.system.ask_in_thread(jobs.chain(1), said)
        return self._cut(job, lambda state: job.last_prompt)

    async def output(self) -> Awaitable[str]:
        (job := Job()).add("report", lines=limits.OUTPUT_BYTES // 4)
        return self._cut(await self.system.ask(job), lambda state: job.last_prompt)

    async def recorded_output(self) -> Awaitable[str]:
        job = Job()
        for _ in range(budget.RECORDED_OUTPUT_BYTES // 20_000 + 1):
            job.add("report", chained=False, lines=500)
        return self._cut(await self.system.ask(job), lambda state: str(state["results"]))

    async def answer(self) -> Awaitable[str]:
        job = await self.system.ask(jobs.chain(1, answer_characters=limits.ANSWER_BYTES + 1))
        return self._cut(job, lambda state: state["finalAnswer"])

    async def _start(self, job: Job) -> str:
        """With no thread. Gives the run's path."""
        started = await self.rig.rest(self.system, "/agents", {"topic": self.system.expect(job).task})
        return f"/agents/{started['workflowId']}"

    async def _waiting(self) -> str:
        await self._state(run := await self._start(jobs.chain()), lambda state: "waitingFor" in state)
        return run

    async def _state(self, run: str, wanted) -> dict:
        deadline = time.monotonic() + PATIENCE_SECONDS
        while not wanted(state := await self.rig.rest(self.system, run)):
            if "error" in state:
                raise WrongResult(f"The run failed too soon: {state['error']}")
            if time.monotonic() > deadline:
                raise WrongResult(f"The run was still {state['status']} after {PATIENCE_SECONDS} s.")
            await asyncio.sleep(0.005)
        return state

    async def _refusal(self, path: str, body: dict) -> str:
        try:
            await self.rig.rest(self.system, path, body)
        except Refused as refusal:
            return str(refusal)
        raise WrongResult(f"{path} took input past its limit.")

    async def _failure(self, run: str, after: Awaitable[object]) -> str:
        await after
        return (await self._state(run, lambda state: "error" in state))["error"]

    async def _failure_of(self, job: Job) -> str:
        return await self._failure(await self._start(job), after=asyncio.sleep(0))

    async def _guide(self, pieces: int, characters: int) -> Awaitable[str]:
        run = await self._waiting()
        handle = self.client.get_workflow_handle(run.rpartition("/")[2])
        await each(
            range(pieces), lambda _: handle.signal(SignalName.PROVIDE_GUIDANCE, prose(characters)), at_once=4
        )
        await self._state(run, lambda state: len(state["guidance"]) == pieces)
        return self._refusal(f"{run}/guidance", {"guidance": prose(characters)})

    async def _signalled(self, count: int, payload: str, at_once: int):
        """A waiting run that was sent `count` malformed votes, and a way to send another."""
        run = await self._waiting()
        handle = self.client.get_workflow_handle(run.rpartition("/")[2])
        await each(range(count), lambda _: handle.signal(SignalName.APPROVE_PLAN, payload), at_once=at_once)
        await self._state(run, lambda state: "waitingFor" in state)
        return run, lambda: handle.signal(SignalName.APPROVE_PLAN, payload)

    async def _flood(self, count: int, payload: str, at_once: int) -> Awaitable[str]:
        run, signal = await self._signalled(count, payload, at_once)
        return self._failure(run, after=signal())

    async def _cut(self, job: Job, text_of) -> str:
        await self.system.click(job)
        state = await self._state(f"/agents/{job.run_id}", lambda state: state["status"] == "completed")
        return _seen(CUT in text_of(state), "Cut, with a notice. The run completes.")


def _plan_of(size: int) -> Job:
    job = Job()
    for _ in range(10):
        job.add("record", note=prose(size // 10))
    return job


def _seen(holds: bool, what: str) -> str:
    if not holds:
        raise WrongResult(f"Not so: {what}")
    return what


TRIALS = {
    "TEXT_CHARS, a task": Trials.task,
    "TEXT_CHARS, guidance": Trials.guidance,
    "FEEDBACK_CHARS": Trials.feedback,
    "STEPS": Trials.steps,
    "PLAN_BYTES": Trials.plan,
    "ALL_PLANS_BYTES": Trials.all_plans,
    "ALL_GUIDANCE_BYTES": Trials.all_guidance,
    "GUIDANCE_ENTRIES": Trials.guidance_entries,
    "CONTEXT_BYTES": Trials.context,
    "OUTPUT_BYTES": Trials.output,
    "RECORDED_OUTPUT_BYTES": Trials.recorded_output,
    "ANSWER_BYTES": Trials.answer,
    "REFUSALS_KEPT": Trials.refusals_kept,
    "HISTORY_BYTES": Trials.history_bytes,
    "ASKS": Trials.asks,
    "SIGNALS": Trials.signals,
}
SLOW_TO_REACH = ("ASKS", "SIGNALS")


async def run(rig: Rig, system: System, client: Client, options: Options, report: Report) -> None:
    await system.run(jobs.chain())
    trials = Trials(rig, system, client)
    for limit, trial in TRIALS.items():
        if options.quick and limit in SLOW_TO_REACH:
            continue
        progress(limit)
        try:
            milliseconds = await timed(past := asyncio.ensure_future(await trial(trials)))
        except WrongResult as wrong:
            report.fact(f"Past {limit}", str(wrong), "refused or cut", holds=False)
        else:
            told = " ".join(past.result().replace("|", "/").split())[:200]
            report.value(f"Past {limit}: “{told}”", milliseconds, " ms", at_most=QUICK_REFUSAL_MS)
