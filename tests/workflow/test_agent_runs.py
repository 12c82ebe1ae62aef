"""What the agent's activities need a real run for."""

from shared.model.contract import Cancel, Vote
from tests.support.agent import asked
from tests.support.model import ANSWER, TOKENS, Gate, http_error, plan, reads, reference, step
from tests.support.tools import Tools

APPROVAL = '[approval]\napprovers = ["requester"]\n'


async def approve(app, run):
    record = await app.wait_for(run, "awaiting_approval")
    await app.runs.send(run, Vote(approved=True, revision=record.plan.number))


async def test_reading_is_shown_and_a_retried_attempts_tokens_count(stack, model, tmp_path):
    gate = Gate(http_error(429, retry_after=0.1))
    model.queue("plan", reads(("ops.list_branches", {})), gate)
    app = await stack(config=APPROVAL + Tools(tmp_path).server(), model=model, parts=["worker"])
    run = await app.start_run()
    await app.wait_for(run, lambda record: record.looking_at == "ops.list_branches")
    gate.open()
    record = await app.wait_for(run, "awaiting_approval")
    assert (record.usage.tokens, record.usage.tool_calls) == (2 * TOKENS, 1)


async def test_a_brief_too_large_for_the_history_is_fetched(stack, model):
    app = await stack(model=model, parts=["worker"])
    run = await app.start_run(task := "Look into this. " * 2_000 + "The end.")
    await approve(app, run)
    assert (await app.wait_for(run, "completed")).final_answer == ANSWER
    assert [task in request.text for request in model.requests] == [True] * 5


async def test_planning_again_builds_on_what_was_written_even_after_a_false_start(stack, model, tmp_path):
    tools = Tools(tmp_path)
    tools.fail("comment", times=1)
    tools.answer("create_issue", {"number": 41}, saying="Filed it.")  # The number is in no text.
    comment = step("say", "ops.comment", issue=reference("issue", "number"), text="Filed")
    first_plan = plan(step("issue", "ops.create_issue", title="502s", body="Text"), comment)
    model.queue("plan", first_plan, http_error(401), plan(comment))
    app = await stack(config=APPROVAL + tools.server(), model=model, parts=["worker"])
    await approve(app, first := await app.start_run("File it"))
    await app.wait_for(first, lambda record: record.open_ask and record.open_ask.kind == "failed")
    too_soon = await app.wait_for(await app.start_run(follows=first, again=True), "failed")
    assert "still going" in too_soon.ending.reason
    await app.runs.send(first, Cancel())
    await app.wait_for(first, "cancelled")

    await app.wait_for(second := await app.start_run(follows=first, again=True), "failed")
    await approve(app, third := await app.start_run(follows=second, again=True))
    await app.wait_for(third, "completed")
    assert [name for name, _ in tools.calls()] == ["create_issue", "comment", "comment"]
    assert tools.calls()[-1][1]["issue"] == 41


async def test_a_follow_up_knows_the_earlier_run_but_not_from_another_conversation(stack, model):
    app = await stack(model=model, parts=["worker"])
    await approve(app, first := await app.start_run("Find the zebra"))
    await app.wait_for(first, "completed")
    await app.wait_for(await app.start_run("Now the postmortem", follows=first), "awaiting_approval")
    for told in ("Find the zebra", "Draft the reply", ANSWER):
        assert told in model.requests[-1].text

    request = asked()
    elsewhere = await app.start_run(follows=first, by=request.by, slack=request.slack)
    assert "another conversation" in (await app.wait_for(elsewhere, "failed")).ending.reason
