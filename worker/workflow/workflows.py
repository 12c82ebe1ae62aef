"""The story of a run. The rules are in worker.state; this waits on them and calls the activities."""

import asyncio
from collections.abc import Coroutine, Sequence
from contextlib import suppress
from datetime import timedelta
from typing import Any, TypeVar

from temporalio import workflow
from temporalio.common import RawValue
from temporalio.exceptions import ActivityError, ApplicationError

with workflow.unsafe.imports_passed_through():
    from pydantic import ValidationError

    from shared import limits
    from shared.model.contract import (
        ADMINISTRATOR,
        CATALOG_WORKFLOW,
        WORKFLOW,
        Cancel,
        Catalog,
        CatalogRequest,
        Guidance,
        Query,
        Resolution,
        RunRequest,
        Signal,
        SignalName,
        Status,
        ThreadLost,
        Verdict,
        Vote,
        Withdrawal,
    )
    from shared.model.plan import Step
    from shared.model.record import Progress, Record
    from shared.model.views import Result, State, Summary
    from shared.temporal import search
    from shared.wire import Wire, explain
    from worker.workflow import calls
    from worker.workflow.jobs import (
        ANSWER,
        Background,
        BatchOutputs,
        Brief,
        Job,
        MembershipJob,
        Notified,
        NotifyJob,
        ProgressReport,
        Proposal,
        StepResult,
        ThreadView,
        WriteOrder,
        WriteResult,
    )
    from worker.workflow.model_batch import ModelBatches
    from worker.workflow.state import NextAction, RunState, Signals, snapshots
    from worker.workflow.state.deadlines import after
    from worker.workflow.state.ledger import call_of

W = TypeVar("W", bound=Wire)

PROGRESS_DELAY = timedelta(seconds=1)  # Slack allows about one edit a second, across all runs.
LAST_WORD_PATIENCE = timedelta(hours=24)
TOO_BUSY = "This run received more messages than Temporal can keep for one run. Start a new one."


@workflow.defn(name=WORKFLOW)
class AgentWorkflow:
    @workflow.run
    async def run(self, *payload: object) -> Result:
        state = self._state
        self._in_background(self._keep_thread_current())
        self._in_background(self._look_people_up())
        self._in_background(self._keep_time())
        self._in_background(self._keep_listed())
        self._in_background(self._stop_before_temporal_does())
        self._in_background(self._watch_for_bugs())
        while state.next_action is not NextAction.OVER:
            try:
                await self._take_turn()
            except asyncio.CancelledError:  # Temporal's own cancel.
                state.cancel(ADMINISTRATOR, workflow.now())
            except ActivityError as error:
                state.fail(calls.safe_reason(error), workflow.now())
        return await self._close()

    async def _take_turn(self) -> None:
        match self._state.next_action:
            case NextAction.PLAN if self._must_recall:
                await self._recall()
            case NextAction.PLAN:
                await self._plan()
            case NextAction.WORK:
                self._start_steps()
            case NextAction.ANSWER:
                await self._answer()
            case _:
                await workflow.wait_condition(lambda: self._state.next_action is not NextAction.WAIT)

    @workflow.init
    def __init__(self, *payload: object) -> None:
        info, problem = workflow.info(), None
        try:
            request = RunRequest.model_validate(payload[0] if payload else {})
        except ValidationError as error:
            request, problem = RunRequest(topic="(unreadable request)"), explain(error)
        self._state = RunState(
            info.workflow_id, info.original_execution_run_id, request, info.workflow_start_time
        )
        if problem:
            self._state.fail(
                f'The input should be like {{"topic": "..."}}. {problem}', info.workflow_start_time
            )
        self._signals = Signals(self._state)
        self._batches = ModelBatches(self._state, self._in_background)
        self._must_recall = bool(request.follows or (request.slack and request.slack.shared_thread))
        self._tasks: list[asyncio.Task[None]] = []
        self._drawn = 0 if request.slack else None  # The version that the thread shows.
        self._listed = (
            Summary.of(self._state.record) if request.slack and workflow.memo_value("status", None) else None
        )
        self._signal_count = 0

    # Turns

    async def _recall(self) -> None:
        state = self._state
        call = calls.start(Job.RECALL, state.record.request, Background)
        if background := await calls.while_wanted(call, lambda: not state.record.ending):
            state.recall(background)
            self._must_recall = False

    async def _plan(self) -> None:
        state = self._state
        job, epoch = state.start_planning(workflow.now()), state.epoch
        job.brief = calls.if_small(snapshots.brief_for(state, None))
        is_review = job.purpose == "review"
        call = calls.start(Job.PLAN, job, Proposal, calls.BRIEF if is_review else calls.PATIENT)
        try:
            if proposal := await calls.while_wanted(call, lambda: state.epoch == epoch):
                state.propose(job, proposal, workflow.now())
        except ActivityError as error:
            state.record.usage.add(calls.spent_on(error))
            if not is_review:
                raise
            state.review_failed(calls.safe_reason(error), workflow.now())

    def _start_steps(self) -> None:
        for step, ticket in self._state.start_reads(workflow.now()):
            self._in_background((self._think if step.effect == "model" else self._read)(step, ticket))
        if order := self._state.start_write(workflow.now()):
            self._in_background(self._write(order))

    async def _think(self, step: Step, ticket: Progress) -> None:
        state = self._state
        try:
            if result := await self._batches.result_of(step.id, lambda: state.is_wanted(step, ticket)):
                state.finish_read(step, ticket, result, workflow.now())
        except ActivityError as error:
            state.fail(calls.safe_reason(error), workflow.now())

    async def _read(self, step: Step, ticket: Progress) -> None:
        state, retry = self._state, calls.UNTIL_CLOSED if step.retry_for else calls.PATIENT
        call = calls.start(Job.READ, call_of(step), StepResult, retry)
        try:
            result = await calls.while_wanted(call, lambda: state.is_wanted(step, ticket))
        except ActivityError as error:
            result = StepResult(ok=False, output=calls.safe_reason(error))
        if result:
            state.finish_read(step, ticket, result, workflow.now())

    async def _write(self, order: WriteOrder) -> None:
        state = self._state
        limit = state.record.step(len(state.record.revisions), order.call.step_id).timeout or 0
        call = calls.start_write(order, limit, state.terms.write_heartbeat)
        await workflow.wait_condition(
            lambda: call.done() or state.kill_wanted or not state.is_writing(order.attempt)
        )
        if state.kill_wanted:
            call.cancel()
        try:
            # Its outcome may come by signal instead, from a worker that feared Temporal had given up on it.
            if result := await calls.while_wanted(call, lambda: state.is_writing(order.attempt)):
                state.finish_write(result, workflow.now())
        except ActivityError as error:
            unknown = WriteResult(attempt=order.attempt, outcome="unknown", output=calls.LOST_WORKER)
            state.finish_write(
                unknown, workflow.now(), calls.time_limit_passes(error) or after(workflow.now(), limit)
            )

    async def _answer(self) -> None:
        state, epoch = self._state, self._state.epoch
        if result := await self._batches.result_of(ANSWER, lambda: state.epoch == epoch):
            state.answer(result, workflow.now())

    async def _close(self) -> Result:
        """Close once the thread has the last word, so that no acknowledged message goes unanswered."""
        with suppress(asyncio.CancelledError):
            await calls.wait_until(self._all_is_said, LAST_WORD_PATIENCE)
        self._list()
        record = snapshots.record_of(self._state)
        if record.ending and record.status is Status.FAILED:
            raise ApplicationError(
                record.ending.reason or "", Result.of(record), type="RunFailed", non_retryable=True
            )
        return Result.of(record)

    def _all_is_said(self) -> bool:
        is_drawn = self._drawn in (None, self._state.version)
        return (is_drawn and not self._signals.waiting) or self._is_full(margin=1.05)

    # Duties that last as long as the run

    async def _keep_thread_current(self) -> None:
        """One `notify` at a time, always of the newest version, so Slack's pace never holds up the work."""
        state, signals = self._state, self._signals
        while thread := state.record.thread:
            await workflow.wait_condition(lambda: state.version != self._drawn)
            await self._pause_unless_urgent(PROGRESS_DELAY, self._drawn or 0)
            job = NotifyJob(version=state.version, view=calls.if_small(self.get_thread()))
            try:
                done = await calls.start(Job.NOTIFY, job, Notified, calls.UNTIL_CLOSED)
            except ActivityError as error:
                done = Notified(version=state.version, lost=calls.safe_reason(error))
            thread.ts, thread.link = done.thread_ts or thread.ts, done.link or thread.link
            told = {notice.key for notice in signals.notices} & done.posted.keys()
            signals.notices = [notice for notice in signals.notices if notice.key not in told]
            thread.posted |= {key: posted for key, posted in done.posted.items() if key not in told}
            if done.lost:
                state.lose_thread(done.lost, workflow.now())
            if done.again_in is None:
                self._drawn = done.version
            else:
                await self._pause_unless_urgent(timedelta(seconds=done.again_in), done.version)

    async def _pause_unless_urgent(self, pause: timedelta, since: int) -> None:
        await calls.wait_until(lambda: self._state.urgent_version > since, pause)

    async def _look_people_up(self) -> None:
        signals = self._signals
        while True:
            await workflow.wait_condition(lambda: bool(signals.waiting))
            groups: list[str] | None = signals.groups_to_look_up(signals.waiting[0])
            if groups:
                job = MembershipJob(user=signals.waiting[0].message.by.id, groups=groups)
                try:
                    groups = await calls.start(Job.MEMBERSHIP, job, list[str], calls.BRIEF)
                except ActivityError:
                    groups = None
            signals.judge_next(groups, workflow.now())

    async def _keep_time(self) -> None:
        state = self._state
        while True:
            deadline = state.next_deadline
            if deadline and deadline <= workflow.now():
                # A vote that was cast in time is judged before the clock is.
                await workflow.wait_condition(lambda: not self._signals.waiting)
                state.tick(workflow.now())
                continue
            await calls.wait_until(
                lambda deadline=deadline: state.next_deadline != deadline,  # type: ignore[misc]
                max(deadline - workflow.now(), timedelta(milliseconds=1)) if deadline else None,
            )

    async def _keep_listed(self) -> None:
        state = self._state
        while True:
            self._list()
            seen = (state.version, self._drawn)
            await workflow.wait_condition(lambda seen=seen: (state.version, self._drawn) != seen)  # type: ignore[misc]

    async def _stop_before_temporal_does(self) -> None:
        """At its limits Temporal terminates a run, which would leave no record and no last word."""
        await workflow.wait_condition(self._is_full)
        self._state.fail(TOO_BUSY, workflow.now())

    def _list(self) -> None:
        summary = Summary.of(self._state.record)
        if summary != self._listed:
            self._listed = summary
            values = search.search_attributes(summary)
            workflow.upsert_memo(search.memo(summary))
            workflow.upsert_search_attributes(
                [
                    key.value_set(value) if (value := values.get(key)) else key.value_unset()
                    for key in search.ALL
                ]
            )

    def _is_full(self, margin: float = 1) -> bool:
        info = workflow.info()
        return (
            self._signal_count > limits.SIGNALS * margin
            or info.get_current_history_length() > limits.HISTORY_EVENTS * margin
            or info.get_current_history_size() > limits.HISTORY_BYTES * margin
        )

    def _in_background(self, work: Coroutine[Any, Any, None]) -> None:
        self._tasks.append(asyncio.create_task(work))

    async def _watch_for_bugs(self) -> None:
        """A background task's exception would be swallowed. Raised from a condition, it fails the workflow
        task instead, which Temporal retries until the code is mended."""

        def reap() -> bool:
            for task in [task for task in self._tasks if task.done()]:
                self._tasks.remove(task)
                task.result()
            return False

        await workflow.wait_condition(reap)

    # Signals. They are untyped, because a payload that failed to decode would vanish or jam the run.

    @workflow.signal(name=SignalName.APPROVE_PLAN)
    def approve_plan(self, *payload: object) -> None:
        self._receive(SignalName.APPROVE_PLAN, Vote, payload)

    @workflow.signal(name=SignalName.PROVIDE_GUIDANCE)
    def provide_guidance(self, *payload: object) -> None:
        self._receive(SignalName.PROVIDE_GUIDANCE, Guidance, payload)

    @workflow.signal(name=SignalName.WITHDRAW_GUIDANCE)
    def withdraw_guidance(self, *payload: object) -> None:
        self._receive(SignalName.WITHDRAW_GUIDANCE, Withdrawal, payload)

    @workflow.signal(name=SignalName.CANCEL)
    def cancel(self, *payload: object) -> None:
        self._receive(SignalName.CANCEL, Cancel, payload)

    @workflow.signal(name=SignalName.RESOLVE_STEP)
    def resolve_step(self, *payload: object) -> None:
        self._receive(SignalName.RESOLVE_STEP, Resolution, payload)

    @workflow.signal(name=SignalName.THREAD_LOST)
    def thread_lost(self, *payload: object) -> None:
        if lost := self._read_report(SignalName.THREAD_LOST, ThreadLost, payload):
            self._state.lose_thread(lost.reason, workflow.now())

    @workflow.signal(name=SignalName.REDRAW)
    def redraw(self, *payload: object) -> None:
        self._signal_count += 1
        self._state.redraw(workflow.now())

    @workflow.signal(name=SignalName.REPORT_PROGRESS)
    def report_progress(self, *payload: object) -> None:
        if report := self._read_report(SignalName.REPORT_PROGRESS, ProgressReport, payload):
            self._state.report(report, workflow.now())

    @workflow.signal(name=SignalName.REPORT_THOUGHTS)
    def report_thoughts(self, *payload: object) -> None:
        if outputs := self._read_report(SignalName.REPORT_THOUGHTS, BatchOutputs, payload):
            self._batches.hear(outputs)

    @workflow.signal(name=SignalName.REPORT_WRITE)
    def report_write(self, *payload: object) -> None:
        if result := self._read_report(SignalName.REPORT_WRITE, WriteResult, payload):
            self._state.finish_write(result, workflow.now())

    @workflow.signal(dynamic=True)
    def unknown_signal(self, name: str, payload: Sequence[RawValue]) -> None:
        self._signal_count += 1
        self._signals.ignore(name[:80], "there is no signal of this name", workflow.now())

    def _receive(self, signal: SignalName, kind: type[Signal], payload: Sequence[object]) -> None:
        self._signal_count += 1
        self._signals.receive(signal, kind, payload, workflow.now())

    def _read_report(self, signal: SignalName, kind: type[W], payload: Sequence[object]) -> W | None:
        self._signal_count += 1
        try:
            return kind.model_validate(payload[0] if payload else None)
        except ValidationError as error:
            self._signals.ignore(signal, explain(error), workflow.now())
            return None

    # Queries

    @workflow.query(name=Query.STATE)
    def get_state(self) -> State:
        return State.of(snapshots.record_of(self._state))

    @workflow.query(name=Query.RECORD)
    def get_record(self) -> Record:
        return snapshots.record_of(self._state)

    @workflow.query(name=Query.VERDICT)
    def get_verdict(self, request_id: str) -> Verdict | None:
        return self._signals.verdicts.get(request_id)

    @workflow.query(name=Query.THREAD)
    def get_thread(self) -> ThreadView:
        return ThreadView(
            version=self._state.version,
            record=snapshots.record_for_thread(self._state),
            notices=self._signals.notices,
            first_run_id=self._state.ledger.first_run_id,
        )

    @workflow.query(name=Query.BRIEF)
    def get_brief(self, steps: list[str] | None = None) -> Brief:
        return snapshots.brief_for(self._state, steps)

    @workflow.query(name=Query.MAY_THINK)
    def may_think(self, number: int) -> bool:
        return self._batches.may_go_on(number)

    @workflow.query(name=Query.MAY_WRITE)
    def may_write(self, attempt: int) -> bool:
        return self._state.may_write(attempt)


@workflow.defn(name=CATALOG_WORKFLOW)
class CatalogWorkflow:
    """How a door asks for the runbooks, since only the worker reads okayed.toml."""

    @workflow.run
    async def run(self, request: CatalogRequest) -> Catalog:
        return await calls.start(Job.CATALOG, request, Catalog, calls.BRIEF)
