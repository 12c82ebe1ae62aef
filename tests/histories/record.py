"""Plays each way that a run can go, and saves its history under this version's folder.

    uv run pytest tests/histories/record.py

A history that is already there is kept: it stands for the runs that users have stored.
"""

import json
from importlib.metadata import version
from pathlib import Path

import pytest

from shared.model.contract import (
    Actor,
    Cancel,
    Guidance,
    Resolution,
    RunbookCall,
    SlackOrigin,
    ThreadLost,
    Vote,
)
from tests.support.model import Gate, http_error, keep, open_argument, plan, question, reads, reference, step
from tests.support.slack import INCIDENTS, ONCALL, REQUESTER, SRE_ONE, SRE_TWO, STAFF
from tests.support.temporal import eventually
from worker.workflow.jobs import WriteResult

FOLDER = Path(__file__).with_name(version("okayed"))
CONFIG = """
[approval]
approvers = ["@oncall"]
remind_after = "{remind}"
expire_after = "{expire}"
auto_approve_reads.runbooks = ["health"]
[[approval.rules]]
tools = ["ops.rollback"]
approvers = ["@sre"]
quorum = 2
escalate_after = "1s"
escalate_to = ["@sre-leads"]
[runbooks.health]
description = "Check"
steps = [{{ tool = "ops.status", arguments = {{ service = "api" }}, retry_for = "1m" }}]
"""
RESTART = step("go", "ops.restart", service="api")
POST = step("tell", "ops.post", text="Done")
PATHS = []


def path(play):
    PATHS.append(play)
    return play


class Player:
    def __init__(self, app, model, tools):
        self.app, self.model, self.tools = app, model, tools

    async def start(self, *plans, **fields):
        self.model.queue("plan", *plans)
        fields = {"by": Actor(id=REQUESTER, door="slack"), "slack": SlackOrigin(channel=INCIDENTS), **fields}
        self.id = await self.app.start_run(**fields)
        self.handle = self.app.runs.client.get_workflow_handle(self.id)

    async def asked(self, number):
        return await self.app.wait_for(self.id, lambda record: len(record.asks) == number and record.open_ask)

    async def send(self, kind, by=ONCALL, **fields):
        await self.app.runs.decide(self.id, kind(by=Actor(id=by, door="slack"), **fields))

    async def vote(self, ask, by=ONCALL, approved=True, **fields):
        record = await self.asked(ask)
        await self.send(Vote, by, approved=approved, revision=len(record.revisions), **fields)

    async def resolve(self, ask, choice):
        await self.asked(ask)
        await self.send(Resolution, pause=ask, choice=choice)

    async def ends(self, status):
        await self.app.wait_for(self.id, status)

        async def closed():
            return (await self.handle.describe()).close_time

        await eventually(closed)


@path
async def completed_without_slack(run):
    await run.start(slack=None)
    await run.vote(1, REQUESTER)
    await run.ends("completed")


@path
async def asked_then_rejected_three_times(run):
    await run.start(question("Which?"))
    await run.asked(1)
    await run.send(Guidance, REQUESTER, text="That one")
    for ask in (2, 3, 4):
        await run.vote(ask, REQUESTER, approved=False, feedback="No")
    await run.ends("rejected")


@path
async def waiting_for_the_second_vote(run):
    await run.start(plan(step("back", "ops.rollback", service="api")))
    await run.vote(1, STAFF[-1])
    await run.handle.signal("approvePlan", "malformed")
    await run.vote(1, SRE_ONE)
    await run.app.wait_for(run.id, lambda record: record.open_ask.escalated and record.open_ask.reminded_at)


@path
async def two_people_approve(run):
    await waiting_for_the_second_vote(run)
    await run.vote(1, SRE_TWO)
    await run.ends("completed")


@path
async def dropped_referenced_and_filled(run):
    issue = step("issue", "ops.create_issue", title="Outage", body="Text")
    link = step("link", "ops.comment", issue=reference("issue", "number"), text=open_argument())
    await run.start(reads(("ops.status", {"service": "api"})), plan(issue, link, POST))
    await run.vote(1, drop=["tell"])
    await run.vote(3)
    await run.ends("completed")


@path
async def guidance_kept_changed_and_unreviewed(run):
    run.model.queue("review", keep(), plan(RESTART), http_error(401))
    await run.start(plan(RESTART, POST))
    await run.asked(1)
    for number in (1, 2, 3):
        await run.send(Guidance, text=f"Advice {number}")
        await eventually(lambda number=number: len(run.model.calls("review")) == number)
        if number < 3:
            await run.app.wait_for(run.id, lambda record: not record.writes_held)
    await run.vote(2)
    await run.resolve(3, "continue")
    await run.ends("completed")


@path
async def paused_on_a_failed_write(run):
    run.tools.fail("restart")
    await run.start(plan(RESTART, POST), plan(RESTART, POST))
    await run.vote(1)
    await run.asked(2)


@path
async def retried_planned_again_and_skipped(run):
    await paused_on_a_failed_write(run)
    await run.resolve(2, "retry")
    await run.resolve(3, "replan")
    await run.vote(4)
    await run.resolve(5, "skip")
    await run.ends("completed")


@path
async def unknown_then_reported_late_and_vouched_for(run):
    run.tools.crash("restart")
    await run.start(plan(RESTART, step("more", "ops.restart", service="web")))
    await run.vote(1)
    await run.asked(2)
    await run.handle.signal("reportWrite", WriteResult(attempt=1, outcome="done"))
    await run.resolve(3, "done")
    await run.ends("completed")


@path
async def cancelled_and_killed(run):
    run.tools.block("migrate")
    await run.start(plan(step("m", "migrate")))
    await run.vote(1)
    await eventually(run.tools.calls)
    await run.send(Cancel)
    await run.resolve(2, "kill")
    await run.ends("cancelled")


@path
async def cancelled_by_temporal_while_planning(run):
    await run.start(gate := Gate())
    await gate.reached.wait()
    await run.handle.cancel()
    await run.ends("cancelled")


@path
async def thread_lost(run):
    await run.start()
    await run.asked(1)
    await run.app.runs.send(run.id, ThreadLost(reason="The channel was archived."))
    await run.ends("cancelled")


@path
async def expired(run):
    await run.start(plan(RESTART))
    await run.ends("expired")


@path
async def failed(run):
    await run.start(http_error(401))
    await run.ends("failed")


@path
async def taken_up_again(run):
    await failed(run)
    await run.start(plan(RESTART), follows=run.id, again=True)
    await run.vote(1)
    await run.ends("completed")


@path
async def runbook_without_asking(run):
    run.tools.fail("status", times=1)
    await run.start(runbook=RunbookCall(name="health"))
    await run.ends("completed")


def _anonymous(node):
    """Without the recording machine's name and paths."""
    if isinstance(node, dict):
        private = ("identity", "stackTrace", "workerVersion")
        kept = {key: _anonymous(value) for key, value in node.items() if key not in private}
        return kept | ({"taskQueue": {"name": "ai-agent"}} if "taskQueue" in kept else {})
    return [_anonymous(item) for item in node] if isinstance(node, list) else node


@pytest.mark.parametrize("play", PATHS, ids=lambda play: play.__name__)
async def test_record(play, stack, model, tools):
    config = CONFIG.format(remind="1s", expire="2s" if play is expired else "1h")
    app = await stack(
        config=config + tools.server("ops") + tools.command("migrate"), model=model, parts=["worker"]
    )
    await play(run := Player(app, model, tools))
    history = (await run.handle.fetch_history()).to_json_dict()
    FOLDER.mkdir(exist_ok=True)
    if not (file := FOLDER / f"{play.__name__}.json").exists():
        file.write_text(json.dumps(_anonymous(history), separators=(",", ":")) + "\n")
