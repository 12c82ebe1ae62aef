"""The activities that think: recall, plan and think."""

import asyncio
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress
from functools import partial
from typing import Self

from temporalio import activity
from temporalio.client import WorkflowHandle
from temporalio.service import RPCError

from shared.model.contract import Query, RunRequest, SignalName
from shared.model.record import Usage
from shared.settings import Settings
from shared.slack.directory import Directory
from shared.temporal.runs import CALL_TIMEOUT, Runs
from shared.text.redact import Redactor
from worker.activity import heartbeating, own_run
from worker.agent import filler, planner
from worker.agent.assignment import Assignment
from worker.agent.conversation import Conversation, Fetches
from worker.agent.llm.model import Model, Spending, open_endpoint
from worker.agent.model_batch import ModelBatch
from worker.agent.recall import recall
from worker.config import Config
from worker.tools.registry import Registry
from worker.workflow.jobs import (
    Background,
    BatchJob,
    BatchOutputs,
    Brief,
    Job,
    PlanJob,
    ProgressReport,
    Proposal,
)


class AgentActivities:
    def __init__(
        self,
        settings: Settings,
        config: Config,
        registry: Registry,
        directory: Directory | None,
        runs: Runs,
        redactor: Redactor,
    ) -> None:
        self._settings = settings
        self._config = config
        self._registry = registry
        self._directory = directory
        self._runs = runs
        self._redact = redactor
        self._fetches = Fetches()
        self._reports: set[asyncio.Task[None]] = set()

    async def __aenter__(self) -> Self:
        self._endpoint = open_endpoint(self._settings, self._redact) if self._settings.model_is_set else None
        return self

    async def __aexit__(self, *_: object) -> None:
        self._fetches.cancel()
        for report in self._reports:
            report.cancel()
        if self._endpoint:
            await self._endpoint.aclose()

    @activity.defn(name=Job.RECALL)
    async def recall(self, request: RunRequest) -> Background:
        with heartbeating():
            return await recall(request, self._directory, self._runs, self._redact)

    @activity.defn(name=Job.PLAN)
    async def plan(self, job: PlanJob) -> Proposal:
        async with self._assignment(job.brief, None) as (work, spent):
            if job.purpose == "fill":
                proposal = await filler.fill(work, job.fill)
            elif job.purpose == "review":
                proposal = await planner.review(work)
            else:
                proposal = await planner.plan(work, self._config)
        proposal.usage = spent
        return proposal

    @activity.defn(name=Job.THINK)
    async def think(self, job: BatchJob) -> BatchOutputs:
        async with self._assignment(job.brief, job.steps) as (work, spent):
            return await ModelBatch(job, work, spent, own_run(self._runs.client), self._redact).run()

    @asynccontextmanager
    async def _assignment(
        self, brief: Brief | None, steps: list[str] | None
    ) -> AsyncIterator[tuple[Assignment, Usage]]:
        info, run = activity.info(), own_run(self._runs.client)
        # What an attempt spends rides on its heartbeats, so that retries count against the budget too.
        spent = Usage.model_validate(info.heartbeat_details[0]) if info.heartbeat_details else Usage()
        with heartbeating(spent):
            # A retry asks afresh, for the guidance that has come and the steps that were finished.
            known = (
                brief
                if brief and info.attempt == 1
                else await run.query(Query.BRIEF, steps, result_type=Brief)
            )
            request, terms = known.request, self._config.terms(known.request)
            budget, chars = Spending(terms, known.usage, spent), self._settings.openai_prompt_chars
            work = Assignment(
                brief=known,
                terms=terms,
                instructions=self._config.instructions_for(request.slack.channel if request.slack else None),
                model=Model(self._endpoint, budget, chars, self._redact) if self._endpoint else None,
                conversation=self._conversation(request, run.id),
                toolbox=partial(self._registry.toolbox, request),
                tell=partial(self._tell, run),
            )
            try:
                yield work, spent
            except Exception:
                activity.heartbeat(spent)
                raise

    def _conversation(self, request: RunRequest, run_id: str) -> Conversation | None:
        """Only Slack itself vouches that the requester can read the channel; other doors could name any."""
        if self._directory and request.slack and request.by.door == "slack":
            return Conversation(self._directory, request.slack, run_id, self._fetches, self._redact)
        return None

    def _tell(self, run: WorkflowHandle[object, object], step_id: str | None, text: str) -> None:
        async def send() -> None:
            with suppress(RPCError):  # Progress may be lost; the work does not wait for it.
                report = ProgressReport(step_id=step_id, text=text)
                await run.signal(SignalName.REPORT_PROGRESS, report, rpc_timeout=CALL_TIMEOUT)

        task = asyncio.create_task(send())
        self._reports.add(task)
        task.add_done_callback(self._reports.discard)
