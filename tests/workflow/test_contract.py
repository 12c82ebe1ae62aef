"""The contract of docs/temporal.md, driven by Temporal's own CLI and API."""

import asyncio
import json
import uuid

import pytest
from temporalio.api.common.v1 import WorkflowExecution
from temporalio.api.enums.v1 import EventType
from temporalio.api.workflowservice.v1 import ResetWorkflowExecutionRequest

from okayed.embedded import temporal_binary
from shared.temporal.runs import new_id
from tests.support.model import KEY, Gate, http_error, plan, question, step
from tests.support.temporal import eventually
from tests.support.tools import APPROVAL


class Cli:
    def __init__(self, settings):
        self.settings, self.id = settings, new_id()

    async def __call__(self, *words):
        process = await asyncio.create_subprocess_exec(
            await temporal_binary(),
            *(
                "workflow",
                *words,
                "--workflow-id",
                self.id,
                "-o",
                "json",
                "--address",
                self.settings.temporal_address,
            ),
            stdout=asyncio.subprocess.PIPE,
        )
        out, _ = await process.communicate()
        return json.loads(out) if out.startswith(b"{") else None

    async def start(self, request='{"topic": "Draft a status update"}'):
        await self(
            "start",
            "--type",
            "agentWorkflow",
            "--task-queue",
            self.settings.temporal_task_queue,
            "-i",
            request,
        )

    async def signal(self, name, *payload):
        await self("signal", "--name", name, *(f"--input={each}" for each in payload))

    async def state(self, **wanted):
        async def check():
            (state,) = (await self("query", "--name", "getState"))["queryResult"]
            return state if wanted.items() <= state.items() else None

        return await eventually(check)


@pytest.fixture
async def cli(stack, model):
    return Cli((await stack(model=model, parts=["worker"])).settings)


async def test_a_question_a_rejection_guidance_and_an_approval_complete_a_run(cli, model):
    model.queue("plan", question("About which incident?"))
    await cli.start()
    assert (await cli.state(status="awaiting_approval"))["waitingFor"]["text"] == "About which incident?"
    await cli.signal("provideGuidance", '"The checkout one"')
    first = await cli.state(status="awaiting_approval", revision=1)
    assert [each["tool"] for each in first["plan"]["steps"]] == ["search", "summarize", "draft"]
    assert {"finalAnswer", "error", "currentStepId"}.isdisjoint(first)
    await cli.signal("approvePlan", '{"approved": false, "feedback": "Keep it short"}')
    await cli.state(status="awaiting_approval", revision=2)
    await cli.signal("approvePlan", '{"approved": true}')

    result = (await cli("result"))["result"]
    assert result.items() >= {"status": "completed", "revision": 2, "stepCount": 3}.items()
    state = await cli.state(finalAnswer=result["finalAnswer"], guidance=["The checkout one"])
    assert [each["stepId"] for each in state["results"]] == ["search", "summarize", "draft"]
    assert "Keep it short" in model.calls("plan")[-1].text
    assert all("The checkout one" in request.text for request in model.requests[1:])


async def test_the_third_rejection_ends_it(cli):
    await cli.start()
    for revision in (1, 2, 3):
        await cli.state(status="awaiting_approval", revision=revision)
        await cli.signal("approvePlan", '{"approved": false}')
    assert (await cli("result"))["result"]["status"] == "rejected"


@pytest.mark.parametrize("during", ["plan", "draft", "answer"])
async def test_cancel_drops_a_model_call(cli, model, during):
    model.queue(during, gate := Gate())
    await cli.start()
    if during != "plan":
        await cli.state(status="awaiting_approval")
        await cli.signal("approvePlan", '{"approved": true}')
    await gate.reached.wait()
    await cli.signal("cancel")
    result = (await cli("result"))["result"]
    assert (result["status"], "finalAnswer" in result) == ("cancelled", False)


async def test_nobody_answering_expires_it(stack):
    cli = Cli((await stack(config='[approval]\nexpire_reads_after = "1s"\n', parts=["worker"])).settings)
    await cli.start()
    assert (await cli("result"))["result"]["status"] == "expired"


async def test_a_bad_key_fails_it_and_the_key_is_nowhere_in_the_history(cli, model, client):
    model.always("plan", http_error(401, f"Incorrect API key provided: {KEY}"))
    await cli.start()
    assert "OPENAI_API_KEY" in (await cli.state(status="failed"))["error"]
    assert (await cli("result"))["status"] == "FAILED"
    history = await client.get_workflow_handle(cli.id).fetch_history()
    assert not any(KEY.encode() in event.SerializeToString() for event in history.events)


async def test_an_input_with_no_topic_fails_saying_so(cli):
    await cli.start('{"task": "x"}')
    assert "topic" in (await cli.state(status="failed"))["error"]


async def test_malformed_signals_are_listed_and_harm_nothing(cli):
    await cli.start()
    await cli.state(status="awaiting_approval")
    await cli.signal("approvePlan")
    await cli.signal("provideGuidance", "42")
    await cli.signal("aprovePlan", '{"approved": true}')
    ignored = (await cli.state(status="awaiting_approval"))["ignored"]
    assert [each["signal"] for each in ignored] == ["approvePlan", "provideGuidance", "aprovePlan"]
    await cli.signal("approvePlan", '{"approved": true}')
    await cli.state(status="completed")


async def test_independent_steps_run_side_by_side(cli, model):
    model.queue("plan", plan(step("a", "draft"), step("b", "draft")))
    model.queue("draft", *(gates := [Gate(), Gate()]))
    await cli.start()
    await cli.state(status="awaiting_approval")
    await cli.signal("approvePlan", '{"approved": true}')
    await eventually(lambda: all(gate.reached.is_set() for gate in gates))
    assert (await cli.state(status="executing"))["currentStepId"] == "a"


@pytest.fixture
async def two_writes(stack, model, tools):
    app = await stack(
        config=APPROVAL + tools.command("first", timeout="3s") + tools.command("second"), model=model
    )
    model.always("plan", plan(step("a", "first"), step("b", "second")))
    card = await app.start()
    return app, card, app.runs.client.get_workflow_handle(app.run_id(card))


async def test_temporals_own_cancel_lets_the_write_finish(two_writes, tools):
    app, card, handle = two_writes
    tools.block("first")
    await app.slack.oncall.click(card, "Approve")
    await eventually(tools.calls)
    await handle.cancel()
    await app.wait_for(handle.id, lambda record: record.ending)
    tools.release("first")
    assert (await handle.result())["status"] == "cancelled"
    assert (tools.finished(), app.slack.live_buttons(card)) == (["first"], ["Plan again"])


async def test_a_terminated_run_reads_as_ended_and_its_card_dies(two_writes, tools):
    app, card, handle = two_writes
    await handle.terminate()
    assert (await app.runs.state(handle.id)).status == "cancelled"
    await app.slack.oncall.click(card, "Approve")
    await app.slack.wait_for_no_buttons(card)
    assert tools.calls() == []


async def test_a_reset_repeats_no_write_unasked(two_writes, tools):
    app, card, handle = two_writes
    # So that the reset point below comes after the plan, and the old vote counts again.
    await app.wait_for(handle.id, lambda record: any(key.startswith("ask") for key in record.thread.posted))
    await app.slack.oncall.click(card, "Approve")
    await handle.result()
    events = (await handle.fetch_history()).events
    vote = next(
        e.event_id for e in events if e.event_type == EventType.EVENT_TYPE_WORKFLOW_EXECUTION_SIGNALED
    )
    before_vote = max(
        e.event_id for e in events[:vote] if e.event_type == EventType.EVENT_TYPE_WORKFLOW_TASK_COMPLETED
    )
    await app.runs.client.workflow_service.reset_workflow_execution(
        ResetWorkflowExecutionRequest(
            namespace="default",
            workflow_execution=WorkflowExecution(workflow_id=handle.id),
            workflow_task_finish_event_id=before_vote,
            request_id=str(uuid.uuid4()),
        )
    )
    pause = await app.slack.wait_for_message("reset", button="Retry", under=card)
    assert [tool for tool, _ in tools.calls()] == ["first", "second"]
    await app.slack.oncall.click(pause, "Retry")
    await app.wait_for(handle.id, lambda record: record.open_ask and record.open_ask.step_id == "b")
    assert [tool for tool, _ in tools.calls()] == ["first", "second", "first"]
