"""What is written, and how often: promises 1 and 3."""

import pytest

from shared.model.plan import Reference
from shared.model.record import Progress
from tests.support.rules import TWO_SRES, Run, read, think, write
from worker.workflow.jobs import Background, StepReport
from worker.workflow.state import NextAction


def approved(*steps, **terms):
    run = Run(*steps, **terms)
    assert run.approve().accepted
    return run


def test_writes_run_one_at_a_time_in_the_order_shown():
    run = approved(read("check"), write("a", "check"), write("b"))
    assert run.orders == []
    run.finish("check")
    assert run.ordered == ["a"]
    run.wrote()
    assert [order.call.arguments for order in run.orders] == [{"target": "a"}, {"target": "b"}]


@pytest.mark.parametrize(
    ("reference", "result", "expected"),
    [
        ({"path": "issue.number"}, {"data": {"issue": {"number": 7}}}, 7),
        ({"path": "ids.1", "prefix": "See #", "suffix": "."}, {"data": {"ids": [1, 2]}}, "See #2."),
        ({}, {"output": " abc123\n"}, "abc123"),
        ({"path": "ok"}, {"data": {"ok": False}}, False),
    ],
)
def test_a_reference_is_copied_by_code(reference, result, expected):
    run = approved(write("a"), write("b", "a", references={"link": Reference(step="a", **reference)}))
    run.wrote(**result)
    assert (
        run.order.call.arguments
        == run.record.arguments(run.record.writes[1])
        == {"target": "b", "link": expected}
    )


@pytest.mark.parametrize(
    "data", [None, {"other": 1}, {"number": [1, 2]}, {"number": "x" * 3000}, {"number": "a[redacted]"}]
)
def test_a_reference_to_anything_but_one_value_pauses(data):
    run = approved(write("a"), write("b", "a", references={"link": Reference(step="a", path="number")}))
    run.wrote(data=data)
    assert (run.ordered, run.ask.kind, run.ask.choices) == (["a"], "failed", ["skip", "replan"])


def test_open_arguments_are_filled_together_and_approved_before_they_run():
    run = approved(
        think("draft"), write("a", "draft", open={"body": "?"}), write("b", "a", open={"body": "?"})
    )
    run.finish("draft")
    job = run.plan(write("a", "draft", arguments={"body": "A"}), write("b", "a", arguments={"body": "B"}))
    assert (job.purpose, job.fill, run.orders, run.status) == ("fill", ["a", "b"], [], "awaiting_approval")
    run.approve()
    run.wrote()
    assert [order.call.arguments["body"] for order in run.orders] == ["A", "B"]
    assert run.statuses["draft"] == "done"


def test_a_failed_check_stops_the_post_and_fails_the_run():
    run = approved(write("rollback"), read("healthy", "rollback"), write("post", "healthy"))
    run.wrote()
    run.finish("healthy", ok=False)
    assert (run.status, run.ordered, run.statuses["post"]) == ("failed", ["rollback"], "blocked")


def test_a_failed_write_pauses_and_skip_goes_on_with_the_same_votes():
    run = approved(write("a"), write("b", "a"), write("c"))
    run.wrote("failed", output="No such user")
    assert (run.status, run.ask.text, run.ordered) == ("awaiting_approval", "No such user", ["a"])
    assert run.resolve("skip", "UASKER").code == "forbidden"
    run.resolve("skip")
    assert (run.ordered, run.statuses["b"], len(run.record.revisions)) == (["a", "c"], "blocked", 1)


def test_it_went_through_releases_what_follows_and_is_on_the_record():
    run = approved(write("a"), write("b", "a"))
    run.wrote("unknown")
    run.resolve("done")
    first = run.record.writes[0]
    assert (run.ordered, first.outcome, first.vouched_by.id) == (["a", "b"], "unknown", "UONCALL")


def test_retry_waits_for_the_time_limit_and_meets_the_writes_rule():
    run = Run(write("a", needs=[TWO_SRES]))
    run.approve("USRE1")
    run.approve("USRE2")
    run.wrote("unknown", ends_in=60)
    assert "Retry is offered then" in run.resolve("retry", "USRE1").reason
    run.wait(60)
    run.resolve("retry", "USRE1")
    assert run.ordered == ["a"]
    run.resolve("retry", "USRE2")
    assert run.ordered == ["a", "a"]
    assert not run.state.may_write(run.orders[0].attempt)


def test_a_late_click_on_retry_cannot_answer_a_later_pause():
    run = approved(write("a"))
    run.wrote("failed")
    run.resolve("retry")
    run.wrote("failed")
    assert "already retried by UONCALL" in run.resolve("retry", "UONCALL2", pause=2).reason
    assert run.ordered == ["a", "a"]


def test_a_late_outcome_answers_the_question():
    run = approved(write("a"), write("b", "a"))
    run.wrote("unknown", ends_in=60)
    run.wrote("done", order=run.orders[0])
    assert (run.ordered, run.record.writes[0].outcome, run.record.asks[1].outcome) == (
        ["a", "b"],
        "done",
        "reported",
    )


def test_a_late_success_after_skip_corrects_the_record_and_revives_nothing():
    run = approved(write("a"), write("b", "a"), write("c"))
    run.wrote("unknown")
    run.resolve("skip")
    run.wrote("done", order=run.orders[0])
    run.wrote()
    assert (run.ordered, run.statuses) == (["a", "c"], {"a": "done", "b": "blocked", "c": "done"})


def test_a_late_report_that_is_still_unknown_only_brings_retry_forward():
    run = approved(write("a"))
    run.wrote("unknown", ends_in=60)
    run.wrote("unknown")
    assert (run.ask.number, run.ask.retry_at) == (2, None)


def test_a_late_failure_reopens_a_write_that_was_vouched_for():
    run = approved(write("a"), read("check", "a"), write("b", "check"))
    run.wrote("unknown")
    run.resolve("done")
    run.wrote("failed", order=run.orders[0])
    run.finish("check")
    assert (run.ordered, run.ask.kind, run.ask.step_id) == (["a"], "failed", "a")


def test_plan_again_keeps_finished_steps_lapses_votes_and_flags_a_repeat():
    run = approved(write("a"), write("b"))
    run.wrote()
    run.wrote("unknown")
    run.resolve("replan")
    run.plan(write("b"), write("c"))
    assert (run.record.plan.finished, run.record.plan.repeats, run.ordered) == (["a"], ["b"], ["a", "b"])
    assert run.status == "awaiting_approval"


def test_a_run_taken_up_again_keeps_what_the_earlier_one_finished():
    run = Run()
    finished = StepReport(step=write("a"), progress=Progress(status="done", data={"n": 4}))
    run.state.recall(Background(finished=[finished], attempted=[write("a"), write("b")]))
    run.plan(write("b"), write("c", "a", references={"n": Reference(step="a", path="n")}))
    run.approve()
    run.wrote()
    assert (run.ordered, run.record.plan.repeats, run.order.call.arguments["n"]) == (["b", "c"], ["b"], 4)


def test_a_changed_tool_is_not_retried():
    run = approved(write("a"))
    run.wrote("changed", output="Its definition changed")
    assert (run.record.writes, run.resolve("retry").code) == ([], "invalid")


def test_after_a_reset_each_write_asks_even_if_it_equals_the_last():
    run = approved(write("a", arguments={}), write("b", arguments={}))
    run.wrote("reset", run_id="second-run")
    run.wait(60)
    run.resolve("retry")
    run.wrote()
    assert [order.run_id for order in run.orders] == ["first-run", "second-run", "first-run"]


def test_guidance_just_before_approval_holds_the_writes_until_the_planner_has_looked():
    run = Run(write("api"), write("web"))
    run.guide("don't restart web")
    run.approve()
    assert (run.orders, run.record.writes_held) == ([], True)
    assert run.plan(write("api")).purpose == "review"
    assert (run.orders, run.status, run.record.plan.reason) == ([], "awaiting_approval", "guidance")


@pytest.mark.parametrize("review", [{"kind": "keep"}, {"kind": "plan"}])
def test_the_same_writes_go_on_with_their_votes(review):
    run = approved(write("a"), write("b"))
    run.guide()
    assert not run.state.may_write(run.order.attempt)
    run.wrote("held")
    run.plan(write("a"), write("b"), **review)
    assert (run.ordered, len(run.record.revisions), len(run.record.writes)) == (["a", "a"], 1, 1)


@pytest.mark.parametrize(
    "changed",
    [[write("a", arguments={"n": True})], [read("check"), write("a", "check", arguments={"n": 1})]],
)
def test_a_review_that_changes_a_value_or_adds_a_check_is_a_new_revision(changed):
    run = Run(write("a", arguments={"n": 1}))
    run.guide()
    run.approve()
    run.plan(*changed)
    assert (run.orders, len(run.record.revisions)) == ([], 2)


def test_with_no_planner_an_approver_continues_but_only_past_guidance_they_saw():
    run = Run(write("a"))
    run.guide("First")
    run.plan(kind="unreviewed")
    run.approve()
    seen = run.ask.number
    run.guide("Second")
    run.plan(kind="unreviewed")
    assert not run.resolve("continue", pause=seen).accepted
    assert (run.ask.kind, run.orders) == ("held", [])
    run.resolve("continue")
    assert run.ordered == ["a"]


def test_an_approvers_guidance_holds_writes_while_they_are_looked_up():
    run = approved(write("a"), write("b"))
    run.guide(by="UONCALL", look_up=False)
    assert not run.state.may_write(run.order.attempt)
    run.wrote()
    assert run.ordered == ["a"]
    run.look_up()
    assert run.state.next_action is NextAction.PLAN


def test_cancel_lets_the_running_write_finish_and_starts_no_other():
    run = approved(write("a"), write("b"))
    run.cancel()
    run.wait(600)
    assert (run.status, run.ask) == ("executing", None)
    run.wrote()
    assert (run.status, run.statuses) == ("cancelled", {"a": "done", "b": "pending"})


def test_after_cancel_an_approver_may_kill_a_long_command():
    run = approved(write("migrate", killable=True))
    run.cancel()
    run.wait(10)
    assert run.resolve("kill", "UX").code == "forbidden"
    assert run.resolve("kill").accepted
    assert run.state.kill_wanted
    run.wrote("unknown")
    assert (run.status, run.ask) == ("cancelled", None)
