"""Model steps share an activity, and still behave as if each had its own."""

import asyncio

import pytest

from shared.model.contract import Cancel, Guidance, Vote
from tests.support.model import Gate, completion, http_error, plan, step
from tests.support.temporal import eventually
from tests.support.tools import APPROVAL
from worker.agent.model_batch import LEAD_SECONDS

CHAIN = [step("a", "search"), step("b", "summarize", after="a"), step("c", "draft", after="b")]


@pytest.fixture
async def app(stack, model, tools):
    return await stack(config=APPROVAL + tools.command("status", read=True), model=model, parts=["worker"])


async def approved(app, model, *steps):
    model.queue("plan", plan(*steps))
    run = await app.start_run()
    await app.wait_for(run, "awaiting_approval")
    await app.runs.decide(run, Vote(approved=True))
    return run


def kinds(model):
    return [request.kind for request in model.requests[1:]]


async def in_the_middle_step(app, model):
    model.queue("search", "What was found")
    model.queue("summarize", gate := Gate())
    run = await approved(app, model, *CHAIN)
    await gate.reached.wait()
    await app.wait_for(run, lambda record: record.progress["b"].status == "running")
    await asyncio.sleep(LEAD_SECONDS)  # As any real model call would take.
    return run, gate


async def test_guidance_lets_the_running_step_finish_and_reaches_every_later_call(app, model):
    run, gate = await in_the_middle_step(app, model)
    await app.runs.decide(run, Guidance(text="In French"))
    gate.open()
    await app.wait_for(run, "completed")
    assert kinds(model) == ["search", "summarize", "draft", "answer"]
    assert ["In French" in request.text for request in model.requests[1:]] == [False, False, True, True]


async def test_after_a_cancel_no_further_call_is_made(app, model):
    run, gate = await in_the_middle_step(app, model)
    await app.runs.decide(run, Cancel())
    gate.open()
    record = await app.wait_for(run, "cancelled")
    await app.down("worker")  # Waits for the activity to end.
    assert kinds(model) == ["search", "summarize"]
    assert record.progress["a"].output.startswith("What was found")


async def test_another_worker_takes_over_without_repeating_finished_steps(app, model):
    run, _ = await in_the_middle_step(app, model)
    await app.down("worker")
    await app.up("worker")
    await app.wait_for(run, "completed")
    assert kinds(model) == ["search", "summarize", "summarize", "draft", "answer"]
    assert "What was found" in model.calls("draft")[0].text


async def test_a_retry_repeats_only_the_call_that_failed_and_every_token_is_counted(app, model):
    model.queue("draft", http_error(500))
    record = await app.wait_for(await approved(app, model, *CHAIN), "completed")
    assert kinds(model) == ["search", "summarize", "draft", "draft", "answer"]
    assert record.usage.tokens == 500


async def test_a_long_chain_outlives_more_rate_limits_than_one_call_is_allowed(app, model):
    busy = http_error(429, retry_after=0.01)
    model.queue("draft", *[reply for _ in range(16) for reply in (busy, "Text")])
    chain = (step(f"s{n}", "draft", after=[f"s{n - 1}"] if n else []) for n in range(16))
    await app.wait_for(await approved(app, model, *chain), "completed", timeout=90)
    assert len(model.calls("draft")) == 32


async def test_a_failure_for_good_keeps_the_steps_before_it(app, model):
    model.queue("draft", http_error(401))
    record = await app.wait_for(await approved(app, model, *CHAIN), "failed")
    assert [progress.status for progress in record.progress.values()] == ["done", "done", "pending"]


async def test_a_run_that_fails_in_planning_still_counts_its_tokens(app, model):
    model.always("plan", completion("Not JSON"))
    assert (await app.wait_for(await app.start_run(), "failed")).usage.tokens == 200


async def test_a_tool_need_not_wait_for_a_slow_step_beside_the_one_that_it_follows(app, model, tools):
    model.queue("draft", gate := Gate())
    steps = [step("slow", "draft"), step("quick", "summarize"), step("read", "status", after="quick")]
    run = await approved(app, model, *steps, step("last", "search", after="read"))
    await eventually(lambda: model.calls("search"))
    assert "status done" in model.calls("search")[0].text
    gate.open()
    await app.wait_for(run, "completed")
    assert sorted(kinds(model)) == ["answer", "draft", "search", "summarize"]


async def test_a_hundred_large_outputs_at_once_fit_temporals_payloads(app, model):
    model.always("draft", "word " * 12_000)
    run = await approved(app, model, *(step(f"s{n}", "draft") for n in range(100)))
    record = await app.wait_for(run, "completed", timeout=90)
    assert {progress.status for progress in record.progress.values()} == {"done"}
