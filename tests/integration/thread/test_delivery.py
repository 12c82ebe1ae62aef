"""The thread stays true when Slack is slow, down, or has lost things."""

import asyncio
import copy
import time
from datetime import timedelta

import pytest
from structlog.testing import capture_logs

from shared.model.contract import SlackOrigin
from tests.support.rules import actor, think, write
from tests.support.slack import (
    INCIDENTS,
    PRIVATE_WITHOUT_BOT,
    PUBLIC_WITHOUT_BOT,
    REQUESTER,
    SHARED,
    dm_with_bot,
)
from tests.support.temporal import eventually
from tests.support.thread import shown  # noqa: F401
from worker.thread.sync.calls import TryLater
from worker.thread.sync.freshness import STALL_SECONDS
from worker.thread.sync.notify import Notifier
from worker.workflow.jobs import ProgressReport

# ruff: noqa: F811 (a fixture is imported, then named as an argument)


def told(slack):
    return slack.messages(dm_with_bot(REQUESTER))


@pytest.mark.parametrize("skip", [0, 1], ids=["root", "card"])
async def test_a_post_whose_reply_was_lost_is_not_sent_again(shown, skip):
    shown.slack.faults.lose_reply("chat.postMessage", skip=skip, times=1)
    run = shown(write("a"))
    assert not await run.try_to_show()
    await run.show()
    assert len(run.messages) == len(shown.slack.calls_to("chat.postMessage")) == 2


async def test_a_copy_that_slack_stored_late_is_deleted_by_the_end(shown):
    run = shown()
    await run.show()
    run.plan(think("a"))
    shown.slack.faults.outage("chat.postMessage", times=1)
    assert not await run.try_to_show()
    await run.show()
    card = run.last
    await shown.slack.client().chat_postMessage(**shown.slack.calls_to("chat.postMessage")[-1].args)
    assert run.buttons.count("Approve") == 2
    run.cancel(REQUESTER)
    await run.show()
    assert [message.ts for message in run.messages[1:-1]] == [card.ts]
    assert run.buttons == ["Plan again"]


async def test_a_worker_that_froze_while_posting_takes_its_copy_back_and_sends_no_more(shown):
    run = shown(think("a"))
    shown.slack.faults.delay(STALL_SECONDS + 0.7, "chat.postMessage", times=1)
    frozen = asyncio.create_task(run.show())
    await eventually(lambda: shown.slack.calls_to("chat.postMessage"))
    time.sleep(STALL_SECONDS + 0.1)  # noqa: ASYNC251 (the freeze)
    done = await run.notifier.draw(run.view, run.run_id, unsure=True)
    with pytest.raises(TryLater):
        await frozen
    assert [message.ts for message in run.messages] == [p.ts for p in done.posted.values() if p.ts]


async def test_retry_after_is_honoured_and_a_429_needs_no_read_back(shown):
    run = shown(think("a"))
    shown.slack.faults.rate_limit("chat.postMessage", retry_after=30)
    for _ in range(2):
        with pytest.raises(TryLater) as refusal:
            await run.show()
        assert refusal.value.seconds > 20
        assert not refusal.value.maybe_done
    assert len(shown.slack.calls_to("chat.postMessage")) == 1


async def test_after_a_429_the_oldest_run_posts_first(shown):
    older = shown(think("a"))
    newer = shown(think("a"), channel=older.channel)
    shown.slack.faults.rate_limit("chat.postMessage", times=1)
    assert not await older.try_to_show()

    async def newer_first():
        return all([await newer.try_to_show(), await older.try_to_show()])

    await eventually(newer_first)
    assert [message.thread_ts for message in older.messages[:2]] == [older.record.thread.ts] * 2


async def test_after_a_429_approve_goes_before_an_older_run_is_tidied(shown):
    ended, clicked = shown(think("a")), shown(think("a"))
    ended.approve(REQUESTER)
    await ended.show()
    await clicked.show()
    ended.cancel(REQUESTER)
    clicked.approve(REQUESTER)
    shown.slack.faults.rate_limit("chat.update", times=1)
    assert not await clicked.try_to_show()

    async def ended_first():
        return all([await ended.try_to_show(), await clicked.try_to_show()])

    await eventually(ended_first)
    edits = [call.args["ts"] for call in shown.slack.calls_to("chat.update") if not call.error]
    assert edits.index(clicked.last.ts) < edits.index(ended.messages[1].ts)


@pytest.mark.parametrize("code", ["update_failed", "external_channel_migrating", "org_login_required"])
async def test_an_edit_that_slack_fails_for_now_is_made_later(shown, code):
    run = shown(write("a"))
    await run.show()
    shown.slack.faults.error(code, "chat.update", times=1)
    run.approve()
    await eventually(run.try_to_show)
    assert "Approve" not in run.buttons


@pytest.mark.parametrize("code", ["org_login_required", "accesslimited", "message_limit_exceeded"])
async def test_a_post_that_slack_refuses_for_now_does_not_cancel_the_run(shown, code):
    run = shown(write("a"))
    shown.slack.faults.error(code, "chat.postMessage", times=1)
    await eventually(run.try_to_show)
    assert "Approve" in run.buttons


async def test_a_view_that_came_with_the_job_is_drawn_without_asking_for_another(shown):
    run = shown(think("a"))
    given = await run.view()
    run.cancel(REQUESTER)
    assert (await run.notifier.draw(run.view, run.run_id, given)).version == given.version
    assert "Approve" in run.buttons


async def test_the_answer_does_not_wait_for_an_edit_that_is_slow(shown):
    run = shown(think("a"))
    await run.show()
    shown.slack.faults.delay(600, "chat.update")
    run.approve(REQUESTER)
    showing = asyncio.create_task(run.show())
    await eventually(lambda: shown.slack.calls_to("chat.update"))
    run.finish("a")
    run.answer()
    await shown.slack.wait_for_message("The answer", channel=run.channel)
    assert "Approve" in run.buttons
    showing.cancel()


async def test_the_answer_goes_out_while_edits_fail_and_they_land_afterwards(shown):
    run = shown(think("a"))
    await run.show()
    outage = shown.slack.faults.outage("chat.update")
    run.approve(REQUESTER)
    run.finish("a")
    run.answer()
    assert not await run.try_to_show()
    assert "The answer" in run.last.text
    with pytest.raises(TryLater):  # Which, unlike a result, adds nothing to the history.
        await run.show()
    outage.stop()
    await run.show()
    assert not run.buttons
    assert len(run.messages) == 3


async def test_progress_gives_way_but_buttons_and_endings_do_not(shown):
    run = shown(write("a"))
    run.approve()
    await run.show()
    passes = []
    for line in range(30):
        run.state.report(ProgressReport(step_id="a", text=f"line {line}"), run.now)
        passes.append(await run.show())
    assert any(done.again_in for done in passes)
    assert len(shown.slack.calls_to("chat.update")) < 25
    run.wrote()
    run.answer()
    assert (await run.show()).again_in is None
    assert not run.buttons
    assert "Done" in run.messages[0].text


@pytest.mark.parametrize("reply_is_lost", [False, True])
async def test_nothing_spills_into_the_channel_when_the_root_was_deleted(shown, reply_is_lost):
    run = shown(topic="My long task")
    await run.show()
    shown.slack.workspace.delete(run.last)
    run.plan(think("a"))
    if reply_is_lost:
        shown.slack.faults.lose_reply("chat.postMessage", times=1)
        assert not await run.try_to_show()
    await run.show()
    await run.show()
    assert not run.messages
    assert run.status == "cancelled"
    (message,) = told(shown.slack)
    assert "deleted" in message.text
    assert "My long task" in message.text


@pytest.mark.parametrize("channel", [PUBLIC_WITHOUT_BOT, PRIVATE_WITHOUT_BOT])
async def test_where_the_bot_cannot_post_the_requester_gets_the_fix_once(shown, channel):
    run = shown(channel=channel, topic="My long task")
    shown.slack.faults.lose_reply("chat.postMessage", skip=1, times=1)
    await eventually(run.try_to_show)
    await run.show()
    (message,) = told(shown.slack)
    assert "/invite" in message.text
    assert "My long task" in message.text


async def test_work_that_outlives_its_channel_is_reported_by_direct_message(shown):
    run = shown(write("a"))
    run.approve()
    await run.show()
    await shown.slack.requester.archive(run.channel)
    run.wrote()
    run.answer()
    assert "archived" in (await run.show()).lost
    await run.show()
    lost, ending = told(shown.slack)
    assert "archived" in lost.text
    assert '✓ do target = "a" · done' in ending.text


async def test_a_run_from_another_door_posts_nothing_in_a_shared_channel(shown):
    run = shown(think("a"), by="api:ci", channel=SHARED)
    assert "another organisation" in (await run.show()).lost
    assert not shown.slack.calls_to("chat.postMessage")


async def test_a_worker_with_no_slack_or_another_workspace_leaves_the_run_to_others(shown):
    run = shown(think("a"), team="TELSEWHERE")
    assert not await run.try_to_show()
    run.notifier = Notifier(None, None, "/agent")
    assert not await run.try_to_show()
    assert not run.messages


async def test_a_deleted_card_that_is_still_open_is_posted_again(shown):
    run = shown(think("a"))
    await run.show()
    shown.slack.workspace.delete(run.last)
    await run.show()
    assert "Approve" in run.last.buttons


async def test_a_plan_whose_blocks_slack_refuses_is_readable_but_not_approvable(shown):
    run = shown(write("a", arguments={"script": "x" * 7000 + " the end"}))
    shown.slack.faults.error("invalid_blocks", "chat.postMessage", skip=1, times=1)
    await run.show()
    assert "x" * 7000 + " the end" in run.text
    assert run.buttons == ["Reject", "Guide", "Cancel"]


async def test_a_card_whose_edit_slack_refuses_still_loses_its_buttons(shown):
    run = shown(write("a"))
    await run.show()
    shown.slack.faults.error("invalid_blocks", "chat.update", times=1)
    run.approve()
    await run.show()
    assert not run.buttons
    assert 'target = "a"' in run.last.text


async def test_after_a_reset_nothing_is_posted_twice_and_a_forgotten_card_goes_dead(shown):
    run = shown()
    before = copy.deepcopy(run.state)
    run.plan(write("a"))
    await run.show()
    run.state, run.record, run.run_id = before, before.record, "second-run"
    run.now += timedelta(seconds=1)
    run.plan(write("b"))
    await run.show()
    _, old, new = run.messages
    assert 'target = "a"' in old.text
    assert not old.buttons
    assert "Approve" in new.buttons


async def test_under_temporal_a_429_is_retried_without_a_read_back_and_a_lost_reply_with_one(stack):
    app = await stack(parts=["worker"])
    app.slack.faults.rate_limit("chat.postMessage", times=1)
    app.slack.faults.lose_reply("chat.postMessage", skip=1, times=1)
    run = await app.start_run(by=actor(REQUESTER), slack=SlackOrigin(channel=INCIDENTS))
    card = await app.slack.wait_for_message("offline model", button="Approve")
    await eventually(lambda: app.slack.calls_to("conversations.replies"))
    await app.wait_for(run, lambda record: len(record.thread.posted) > 1)
    methods = [
        call.method for call in app.slack.calls if call.method.startswith(("chat.post", "conversations.h"))
    ]
    assert methods[:3] == ["chat.postMessage"] * 3
    assert len(app.slack.bot_messages()) == 2
    assert (await app.runs.record(run)).thread.ts == card.thread_ts


async def test_an_error_that_is_not_known_ends_no_run(shown):
    run = shown(write("a"))
    shown.slack.faults.error("some_new_error", "chat.postMessage", times=1)
    assert not await run.try_to_show()
    assert await run.try_to_show()
    assert (run.status, "Approve" in run.buttons) == ("awaiting_approval", True)


@pytest.mark.parametrize("can_delete", [True, False])
async def test_a_card_that_slack_will_not_edit_is_replaced(shown, can_delete):
    run = shown(write("a"))
    await run.show()
    shown.slack.faults.error("edit_window_closed", "chat.update")
    if not can_delete:
        shown.slack.faults.error("cant_delete_message", "chat.delete")
    run.approve()
    with capture_logs() as logs:
        await run.show()
    assert "✓ Approved by" in run.last.text
    assert ("Approve" in run.buttons, "out of date" in run.text) == (not can_delete, not can_delete)
    assert any(line.get("code") == "edit_window_closed" for line in logs)
