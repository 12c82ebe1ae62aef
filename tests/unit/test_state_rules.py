"""Who decides, when the rules change and when several people's words are in a plan."""

import pytest

from shared.model.plan import Requirement
from shared.model.record import Thread
from tests.support.rules import ONCALL, Run, read, write
from worker.workflow.jobs import Background, EarlierCall, Notified, Rules
from worker.workflow.listing import summary_of

LEADS = Requirement(approvers=["@leads"], rule="leads")
SECOND_PERSON = Requirement(approvers=["@sre"], exclude_requester=True, rule="four eyes")


def rules(run, denied=(), **needs):
    terms = run.terms.model_copy(update={"rules": "second", "approvers": ["@leads"]})
    return Rules(
        revision=len(run.record.revisions), terms=terms, needs=needs, denied=dict.fromkeys(denied, "No")
    )


def change_rules(run, **needs):
    run.state.apply_rules(rules(run, **needs), run.now)


def test_a_waiting_card_is_asked_again_under_new_rules_and_only_their_approvers_count():
    run = Run(write("a"))
    run.wait(1)
    change_rules(run, a=[LEADS])
    assert (run.record.plan.number, run.record.plan.reason) == (2, "rules")
    assert (run.approve("UONCALL").code, run.cancel("UONCALL").code) == ("forbidden", "forbidden")
    assert run.approve("ULEAD").accepted
    assert run.order.call.rules == "second"


def test_a_card_keeps_its_votes_if_the_rules_ask_the_same_in_other_words():
    two = Requirement(approvers=["@sre", "@leads"], quorum=2, rule="old name")
    run = Run(write("a", needs=[two]), write("b", needs=[two]))
    run.approve("USRE1")
    renamed = Requirement(approvers=["@leads", "@sre"], quorum=2, rule="new name")
    run.state.apply_rules(rules(run, a=[renamed], b=[renamed], denied=["b"]), run.now)
    assert (len(run.record.asks), len(run.ask.votes)) == (1, 1)
    # A step that is no longer allowed must not pass for having been checked.
    assert [step.rules for step in run.record.plan.steps] == ["second", None]


def test_a_write_that_finds_other_rules_does_not_run_and_asks_again_with_its_checks():
    run = Run(read("fresh"), write("a", "fresh"))
    run.approve()
    run.finish("fresh")
    run.wrote("held", rules=rules(run, a=[LEADS]))
    assert (run.record.writes, run.ask.needs, run.statuses["fresh"]) == ([], [LEADS], "pending")


def test_a_retry_goes_by_the_new_rules():
    run = Run(write("a"))
    run.approve()
    run.wrote("failed")
    change_rules(run, a=[LEADS])
    assert run.resolve("retry", "UONCALL").code == "forbidden"
    assert run.resolve("retry", "ULEAD").accepted
    assert run.ordered == ["a", "a"]


def test_rules_that_come_during_a_write_decide_who_answers_its_pause():
    run = Run(read("fresh"), write("a", "fresh"))
    run.approve()
    run.finish("fresh")
    change_rules(run, a=[LEADS])
    run.wrote("unknown")
    # The check is not taken for allowed: it had finished, so the rules did not look at it.
    assert (run.ask.kind, run.ask.needs, run.record.plan.steps[0].rules) == ("unknown", [LEADS], None)
    assert run.resolve("done", "UONCALL").code == "forbidden"


def test_a_run_whose_plan_moved_on_before_the_rules_came_is_still_listed_as_not_told():
    run = Run(write("a"), write("b"))
    late = rules(run, a=[LEADS], b=[LEADS])
    run.reject(drop=["b"])
    run.state.apply_rules(late, run.now)
    assert summary_of(run.state).rules == "first"


def test_those_whom_new_rules_remove_during_planning_can_no_longer_steer_or_reach_the_run():
    run = Run(write("a", needs=[Requirement(approvers=["@sre", "api:old"])]))
    run.reject()
    run.wait(1)
    change_rules(run, a=[LEADS])
    run.plan(write("a", needs=[LEADS]))
    assert (run.cancel("USRE1").code, summary_of(run.state).concerns("api:old")) == ("forbidden", False)


def guarded(id="a", target="old"):
    return write(id, needs=[SECOND_PERSON], arguments={"target": target})


@pytest.mark.parametrize("how", ["reject", "guide", "answer"])
def test_whoever_changed_a_write_by_their_words_cannot_approve_it(how):
    run = Run(guarded())
    if how == "reject":
        run.reject("USRE1", feedback="Do this instead")
    else:
        run.guide("Do this instead", by="USRE1")
    if how == "answer":
        run.plan(kind="question", text="Sure?")
        run.guide("Yes")
    run.plan(guarded(target="new"))
    assert "You asked for one of these writes" in run.approve("USRE1").reason
    assert summary_of(run.state).wanted[0].but_not == ["UASKER", "USRE1"]
    assert run.approve("USRE2").accepted


def test_they_stay_excluded_when_someone_else_changes_that_write_further():
    run = Run(guarded())
    run.reject("USRE1", feedback="Use the new one")
    run.plan(guarded(target="new"))
    run.wait(1)
    run.guide("And the newest")
    run.plan(guarded("renamed", "newest"))
    assert not run.approve("USRE1").accepted


@pytest.mark.parametrize("first", ["done", "pending"])
def test_whoever_asks_for_a_write_a_second_time_cannot_approve_that(first):
    run = Run(guarded(), guarded("b", "other"))
    run.approve("USRE2")
    run.guide("Do it once more", by="USRE1")
    run.wrote("done" if first == "done" else "held")
    run.plan(*([] if first == "done" else [guarded()]), guarded("again"))
    assert not run.approve("USRE1").accepted


def test_words_that_only_show_in_an_open_argument_exclude_too():
    run = Run(write("a", needs=[SECOND_PERSON], open={"text": "Later"}))
    run.guide("Write exactly this", by="USRE1")
    run.plan(kind="keep")
    run.approve("USRE1")
    run.plan(write("a", needs=[SECOND_PERSON], arguments={"text": "exactly this"}))
    assert not run.approve("USRE1").accepted


def test_a_question_a_drop_or_a_bare_rejection_excludes_nobody():
    run = Run(guarded(), guarded("b", "other"))
    run.guide("Why this one?", by="USRE1")
    run.plan(kind="keep")
    run.reject("USRE1", drop=["b"])
    run.reject("USRE1")
    run.wait(1)
    run.guide("Use the new one")
    run.plan(guarded(target="new"))
    assert run.approve("USRE1").accepted


def test_each_author_may_approve_the_others_write():
    run = Run(guarded())
    for by, steps in (("USRE1", [guarded(target="x")]), ("USRE2", [guarded(target="x"), guarded("b", "y")])):
        run.wait(1)
        run.guide(by=by)
        run.plan(*steps)
    run.approve("USRE1")
    assert run.ordered == []
    run.approve("USRE2")
    assert run.ordered == ["a"]


def test_plan_again_excludes_the_earlier_requester_and_authors_but_grants_them_nothing():
    own = Requirement(approvers=["requester"])
    run = Run(requester="UCOLLEAGUE")
    run.state.recall(
        Background(requesters=["UASKER"], calls={guarded().call_id: EarlierCall(asked_by=["USRE1"])})
    )
    run.plan(guarded(), write("b", needs=[own]))
    assert [run.approve(by).accepted for by in ("UASKER", "USRE1", "USRE2")] == [False, False, True]
    assert run.ask.missing == {1: 1}


def approved_with_members_known():
    run = Run(write("a"), write("b"))
    assert run.signals.approvers.unknown_groups == ["@oncall"]
    members = {"@oncall": sorted(run.groups["@oncall"])}
    run.signals.mark_drawn(Notified(version=1, members=members), Thread(channel="C1"), run.now)
    run.approve()
    return run


def test_a_known_approvers_cancel_holds_the_writes_and_counts_if_slack_cannot_answer():
    run = approved_with_members_known()
    run.cancel("UONCALL2", look_up=False)
    run.wrote()
    run.signals.judge_next(None, run.now)
    assert (run.ordered, run.status) == (["a"], "cancelled")


@pytest.mark.parametrize("act", [Run.cancel, Run.guide])
def test_a_strangers_signal_delays_neither_writes_nor_decisions(act):
    run = approved_with_members_known()
    act(run, by="USTRANGER", look_up=False)
    run.wrote()
    run.wrote("failed")
    run.send("cancel", "UASKER", look_up=False)
    run.signals.judge_next(None, run.now)
    assert (run.ordered, run.record.ending.by.id) == (["a", "b"], "UASKER")


def test_a_cancel_during_a_write_says_that_it_is_still_running():
    run = Run(write("a", needs=[ONCALL]))
    run.approve()
    assert "still running" in run.cancel().reason
