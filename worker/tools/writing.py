"""One attempt at a write: at most one call, made only while the workflow still wants it."""

import asyncio
import time
from collections.abc import Awaitable
from datetime import UTC, datetime, timedelta
from typing import Any, Literal

import structlog
from temporalio import activity
from temporalio.client import WorkflowHandle
from temporalio.common import QueryRejectCondition
from temporalio.exceptions import TemporalError
from temporalio.service import RPCError, RPCStatusCode

from shared.model.contract import Query, SignalName
from shared.temporal.errors import TemporalDown
from worker.activity import heartbeating, server_clock
from worker.rules import ApprovalOutdated, RulesInForce
from worker.tools.process import GRACE_SECONDS
from worker.tools.tool import CallRefused, Reporter, Tool, Unavailable
from worker.workflow.jobs import WriteHeartbeat, WriteOrder, WriteResult

log = structlog.get_logger(__name__)

RPC_TIMEOUT = timedelta(seconds=5)
FRESH_SECONDS = 1.0  # An answer to `mayWrite` counts for this long after the question was sent.
QUESTIONS = 5
REACHABLE_SECONDS = 1.0  # A Temporal that takes longer to answer may be down.
REPORT_SECONDS = 3600  # How long an outcome is offered to a Temporal that is down.


class WriteAttempt:
    def __init__(
        self, order: WriteOrder, rules: RulesInForce, run: WorkflowHandle[Any, Any], report: Reporter
    ) -> None:
        self._order = order
        self._rules = rules
        self._now = server_clock()
        self._run = run
        self._report = report
        self._attempt = asyncio.create_task(self._make_attempt())
        self._began = time.time()  # Not the monotonic clock, which stops while a machine sleeps.
        self._called = False
        self._abandoned = False
        self._signalled = False

    def interrupt(self, *, kill: bool) -> None:
        """The activity was cancelled. A call that has begun is ended only by a person's Kill."""
        self._abandoned = not kill
        if kill or not self._called:
            self._attempt.cancel()

    async def run(self) -> WriteResult:
        try:
            result = await self._attempt
        except asyncio.CancelledError:
            killed = "Killed before it finished. It may have done part of its work."
            result = self._result("unknown", killed) if self._called else self._result("held")
        except Exception:
            log.exception("A write broke off", tool=self._order.call.tool, called=self._called)
            result = self._result("unknown" if self._called else "not_run", "An internal error; see the log.")
        # After a stall or an outage Temporal may have given up, and no cancellation has said so yet.
        patience = activity.info().heartbeat_timeout or timedelta.max
        if self._abandoned or time.time() - self._began > patience.total_seconds() / 2:
            await self._signal(result)
        return result

    async def follow_up(self, running: Awaitable[WriteResult]) -> None:
        """Returning a result to a Temporal that is down can lose it, and nothing would say so."""
        result = await running
        if not self._signalled and result.outcome in ("done", "failed"):
            try:
                await asyncio.wait_for(self._run.describe(), REACHABLE_SECONDS)
            except (RPCError, TimeoutError):
                await self._signal(result)

    async def _make_attempt(self) -> WriteResult:
        call = self._order.call
        if self._order.run_id != self._run.run_id:
            return WriteResult(attempt=self._order.attempt, outcome="reset", run_id=self._run.run_id)
        try:
            with heartbeating():
                await self._rules.check(call, self._run)
                tool = await self._rules.registry.ready(
                    call.tool, call.arguments, call.fingerprint, writes=True
                )
        except ApprovalOutdated as outdated:
            return self._result("held", rules=outdated.rules)
        except (TemporalError, TemporalDown):
            return self._result("held")
        except (CallRefused, Unavailable) as error:
            return self._result("not_run", str(error))

        for _ in range(QUESTIONS):
            asked = time.time()
            beat = self._heartbeat(tool)
            activity.heartbeat(beat)
            with heartbeating(beat):
                if not await self._may_write() or self._now() > self._order.start_by:
                    break
                if 0 <= time.time() - asked <= FRESH_SECONDS:  # Nothing is awaited from here to the call.
                    self._called = True
                    outcome = await tool.call(call.arguments, self._report)
                    return self._result(
                        outcome.status, outcome.output, data=outcome.data, may_still_run=outcome.may_still_run
                    )
        return self._result("held")

    async def _may_write(self) -> bool:
        try:
            answer = await self._run.query(
                Query.MAY_WRITE,
                self._order.attempt,
                reject_condition=QueryRejectCondition.NOT_OPEN,
                rpc_timeout=RPC_TIMEOUT,
            )
        except TemporalError as error:
            log.info("A write is held: its run did not answer", error=type(error).__name__)
            return False
        return answer is True

    async def _signal(self, result: WriteResult) -> None:
        self._signalled = True
        deadline = time.monotonic() + REPORT_SECONDS
        while time.monotonic() < deadline:
            try:
                await self._run.signal(SignalName.REPORT_WRITE, result, rpc_timeout=RPC_TIMEOUT)
                return
            except RPCError as error:
                if error.status == RPCStatusCode.NOT_FOUND:  # The run has closed.
                    break
                await asyncio.sleep(1)
        log.warning(
            "A write's outcome could not be recorded in its run",
            run=self._run.id,
            step=self._order.call.step_id,
            outcome=result.outcome,
        )

    def _result(
        self, outcome: Literal["done", "failed", "unknown", "held", "not_run"], output: str = "", **more: Any
    ) -> WriteResult:
        return WriteResult(attempt=self._order.attempt, outcome=outcome, output=output, **more)

    def _heartbeat(self, tool: Tool) -> WriteHeartbeat:
        # The later clock, since one that is behind would have Retry offered too soon.
        now, longest = max(self._now(), datetime.now(UTC)), FRESH_SECONDS + tool.timeout + GRACE_SECONDS
        return WriteHeartbeat(ends_by=now + timedelta(seconds=longest))
