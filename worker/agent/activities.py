"""The activities that think: recall, plan and think."""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from functools import partial
from typing import Self

from temporalio import activity
from temporalio.exceptions import ApplicationError

from shared.model.contract import Query, RunRequest
from shared.model.record import Usage
from shared.settings import Settings
from shared.tasks import Tasks
from shared.text.redact import Redactor
from worker.activity import heartbeating, own_run, report_progress
from worker.agent import filler, planner
from worker.agent.assignment import Assignment
from worker.agent.conversation import Conversation
from worker.agent.llm.model import Model, Spending, open_endpoint
from worker.agent.model_batch import ModelBatch
from worker.agent.recall import recall
from worker.rules import RulesInForce
from worker.workflow.jobs import (
    SAFE_ERROR,
    Background,
    BatchJob,
    BatchOutputs,
    Brief,
    Job,
    PlanJob,
    Proposal,
)


class AgentActivities:
    def __init__(self, settings: Settings, rules: RulesInForce, redactor: Redactor) -> None:
        self._settings, self._rules, self._redact = settings, rules, redactor
        self._registry, self._directory, self._runs = rules.registry, rules.directory, rules.runs
        self._config = rules.registry.config
        self._reports = Tasks()

    async def __aenter__(self) -> Self:
        self._endpoint = open_endpoint(self._settings, self._redact) if self._settings.model_is_set else None
        return self

    async def __aexit__(self, *_: object) -> None:
        await self._reports.stop()
        if self._endpoint:
            await self._endpoint.aclose()

    @activity.defn(name=Job.RECALL)
    async def recall(self, request: RunRequest) -> Background:
        with heartbeating():
            return await recall(request, self._directory, self._runs, self._registry)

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
            request, terms = known.request, self._rules.terms(known.request)
            if why := await self._rules.why_foreign(request, known.thread_link):
                raise ApplicationError(why, type=SAFE_ERROR)  # Retried, in case its own okayed comes back.
            budget, chars = Spending(terms, known.usage, spent), self._settings.openai_prompt_chars
            work = Assignment(
                brief=known,
                terms=terms,
                instructions=self._config.instructions_for(request.channel),
                model=Model(self._endpoint, budget, chars, self._redact) if self._endpoint else None,
                conversation=self._conversation(request, run.id),
                toolbox=partial(self._registry.toolbox, request),
                tell=self._tell,
            )
            try:
                yield work, spent
            except Exception:
                activity.heartbeat(spent)
                raise

    def _conversation(self, request: RunRequest, run_id: str) -> Conversation | None:
        """Only Slack itself vouches that the requester can read the channel; other doors could name any."""
        if self._directory and request.slack and request.by.door == "slack":
            return Conversation(self._directory, request.slack, run_id, self._redact)
        return None

    def _tell(self, step_id: str | None, text: str) -> None:
        self._reports.spawn(report_progress(self._runs.client, step_id, text))
