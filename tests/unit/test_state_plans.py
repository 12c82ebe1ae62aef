"""A run from plan to answer: revisions, guidance, cancel and limits."""

import pytest

from shared import limits
from shared.model.plan import difference
from shared.model.views import Result, State
from tests.support.rules import HOUR, Run, read, think, write
from worker.workflow.jobs import StepResult
from worker.workflow.state import NextAction, snapshots


def test_nothing_starts_before_approval_and_independent_steps_start_together():
    run = Run(think("a"), think("b"), think("c", "a", "b"))
    assert (run.status, run.reading) == ("awaiting_approval", {})
    run.approve("UASKER")
    assert (run.status, set(run.reading)) == ("executing", {"a", "b"})
    run.finish("a")
    assert set(run.reading) == {"b"}
    run.finish("b")
    run.finish("c")
    assert run.status == "synthesizing"
    run.answer()
    state = State.of(run.record)
    assert (state.status, state.final_answer) == ("completed", "The answer")
    assert [result.output for result in state.results] == ["a said", "b said", "c said"]


def test_rejection_reaches_the_planner_and_the_third_ends_the_run():
    run = Run(think("a"))
    run.reject(feedback="Shorter")
    assert run.status == "planning"
    run.plan(think("b"))
    run.reject(feedback="")
    assert snapshots.brief_for(run.state, None).feedback == ["Shorter", "(no reason given)"]
    run.plan(think("c"))
    run.reject()
    assert (run.status, len(run.record.revisions)) == ("rejected", 3)


def test_answering_questions_and_dropping_steps_cost_no_rejection():
    run = Run()
    for _ in range(3):
        run.plan(kind="question", text="Which service?")
        assert (run.status, run.ask.text) == ("awaiting_approval", "Which service?")
        assert not run.approve("UASKER", revision=None).accepted
        run.guide("api")
    run.plan(*(think(id) for id in "abcd"))
    for id in "abc":
        run.reject(drop=[id])
    assert (run.status, list(run.statuses)) == ("awaiting_approval", ["d"])


def test_dropping_a_step_drops_what_rests_on_it_and_asks_again():
    run = Run(write("a"), read("check", "a"), write("post", "check"), write("other"))
    assert run.approve(drop=["check"]).accepted
    assert (run.status, run.orders) == ("awaiting_approval", [])
    assert [step.id for step in difference(*run.record.revisions).removed] == ["check", "post"]


def test_approving_with_an_exact_drop_runs_the_rest():
    run = Run(write("a"), write("b"))
    run.approve(drop=["a"])
    assert (run.ordered, run.record.writes[0].revision) == (["b"], 2)


@pytest.mark.parametrize("drop", [["a", "b"], ["missing"]])
def test_a_drop_that_makes_no_sense_changes_nothing(drop):
    run = Run(write("a"), write("b"))
    assert run.approve(drop=drop).code == "invalid"
    assert (len(run.record.revisions), run.orders) == (1, [])


def test_plan_without_writes_runs_at_once_only_when_allowed():
    assert Run(think("a"), auto_approve=True).status == "executing"
    assert Run(think("a"), write("b"), auto_approve=True).status == "awaiting_approval"


def test_a_failed_lookup_in_research_blocks_its_dependents_and_is_answered():
    run = Run(read("a"), think("b", "a"), think("c"))
    run.approve("UASKER")
    run.finish("a", ok=False)
    run.finish("c")
    assert (run.statuses, run.status) == ({"a": "failed", "b": "blocked", "c": "done"}, "synthesizing")


def test_guidance_during_planning_or_the_answer_makes_that_call_stale():
    run = Run()
    epoch = run.state.epoch
    run.guide("In French")
    assert run.state.epoch != epoch
    assert snapshots.brief_for(run.state, None).guidance == ["In French"]


def test_one_slack_message_is_one_piece_of_guidance_and_can_be_taken_back():
    run = Run(write("a"))
    run.guide(messageTs="1.0")
    run.guide(messageTs="1.0")
    run.send("withdrawGuidance", "UONCALL", messageTs="1.0")
    assert State.of(run.record).guidance == ["Careful"]
    run.send("withdrawGuidance", "UASKER", messageTs="1.0")
    run.approve()
    assert (State.of(run.record).guidance, run.ordered) == ([], ["a"])


@pytest.mark.parametrize("moves", range(4))
def test_cancel_ends_the_run_in_every_state(moves):
    run = Run()
    for move in [lambda: run.plan(think("a")), lambda: run.approve("UASKER"), lambda: run.finish("a")][
        :moves
    ]:
        move()
    run.cancel()
    assert (run.status, run.state.next_action, run.ask) == ("cancelled", NextAction.CLOSE, None)
    assert "running" not in run.statuses.values()


def test_nobody_answering_is_expiry_and_writes_expire_sooner():
    writes, reads = Run(write("a")), Run(think("a"))
    for run in (writes, reads):
        run.wait(25 * HOUR)
    assert (writes.status, reads.status) == ("expired", "awaiting_approval")
    reads.wait(30 * 24 * HOUR)
    assert reads.status == "expired"


def test_a_lost_thread_cancels_a_waiting_plan_but_not_approved_work():
    waiting, working = Run(write("a")), Run(write("a"), write("b"))
    working.approve()
    for run in (waiting, working):
        run.state.lose_thread("The channel was archived.", run.now)
    working.wrote()
    assert (waiting.status, working.ordered) == ("cancelled", ["a", "b"])
    working.wrote("failed")
    assert working.status == "cancelled"
    assert "archived" in working.record.ending.reason


def test_budgets_stop_a_plan_before_it_is_shown():
    calls = Run(write("a"), write("b"), max_tool_calls=1)
    assert (calls.status, calls.record.revisions) == ("failed", [])
    assert "tool_calls" in calls.record.ending.reason
    revisions = Run(think("a"), max_revisions=1)
    revisions.reject()
    revisions.plan(think("b"))
    assert "revisions" in revisions.record.ending.reason


@pytest.mark.parametrize(
    ("signal", "payload"),
    [
        ("approvePlan", []),
        ("approvePlan", ["yes"]),
        ("approvePlan", [{"approved": "true"}]),
        ("approvePlan", [{"approved": True, "revison": 1}]),
        ("approvePlan", [{"approved": True}, {"approved": True}]),
        ("provideGuidance", [7]),
        ("provideGuidance", ["  "]),
        ("provideGuidance", ["x" * (limits.TEXT_CHARS + 1)]),
        ("resolveStep", [{"pause": 1, "choice": "retry"}]),
    ],
)
def test_a_malformed_or_untimely_signal_is_listed_and_harms_nothing(signal, payload):
    run = Run(think("a"))
    run.signal(signal, *payload)
    state = State.of(run.record)
    assert (state.status, state.guidance, [entry.signal for entry in state.ignored]) == (
        "awaiting_approval",
        [],
        [signal],
    )


def test_the_fullest_record_fits_one_payload():
    steps = [think(f"step{number}").model_copy(update={"description": "説" * 700}) for number in range(100)]
    run = Run(*steps)
    run.record.request.topic = "😀" * limits.TEXT_CHARS
    run.reject(feedback="😀" * limits.FEEDBACK_CHARS)
    run.plan(*steps)
    while run.guide("😀" * 5_000).accepted:
        pass
    for _ in range(300):
        run.approve("UNOBODY")
    run.approve("UASKER")
    for step in steps:
        output = StepResult(output="\x01" * (limits.OUTPUT_BYTES // 6))
        run.state.finish_repeatable(*run.reading[step.id], output, run.now)
    assert limits.size(snapshots.brief_for(run.state, None)) < 2**21
    run.state.answer(StepResult(output="x" * limits.ANSWER_BYTES), run.now)
    record = snapshots.record_of(run.state)
    assert record.status == "completed"
    assert max(limits.size(Result.of(record)), limits.size(State.of(record))) < 2**21
