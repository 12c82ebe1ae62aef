"""Who decides: promise 2."""

from datetime import timedelta

import pytest

from shared.model.contract import Actor
from shared.model.plan import Requirement
from tests.support.rules import HOUR, ONCALL, TWO_SRES, Run, think, write
from worker.workflow.listing import summary_of


def test_a_bystander_can_neither_decide_nor_steer_and_is_told():
    run = Run(think("a"))
    verdicts = [
        run.approve("UX"),
        run.reject("UX", feedback="Mine"),
        run.guide("Typed", "UX"),
        run.cancel("UX"),
    ]
    assert {verdict.code for verdict in verdicts} == {"forbidden"}
    assert (run.status, run.record.guidance, len(run.record.refusals)) == ("awaiting_approval", [], 4)
    assert [notice.returned_text for notice in run.signals.notices] == [None, "Mine", "Typed", None]


def test_the_requester_approves_a_write_only_as_an_approver():
    assert Run(write("a")).approve("UASKER").code == "forbidden"
    lone_engineer = Run(write("a"), requester="UONCALL")
    lone_engineer.approve("UONCALL")
    assert lone_engineer.ordered == ["a"]


def test_a_quorum_takes_different_people_other_than_the_requester():
    run = Run(write("a", needs=[TWO_SRES]))
    assert "someone else" in run.approve("UASKER").reason
    assert "1 from @sre" in run.approve("USRE1").reason
    assert "already counted" in run.approve("USRE1").reason
    assert (run.orders, summary_of(run.state).voted) == ([], ["USRE1", "UASKER"])
    run.approve("USRE2")
    assert [person.id for person in run.record.writes[0].approved_by] == ["USRE1", "USRE2"]


def test_a_plan_needs_the_requirements_of_every_write():
    run = Run(write("a"), write("b", needs=[TWO_SRES]))
    run.approve("USRE1")
    run.approve("USRE2")
    assert run.orders == []
    run.approve("UONCALL")
    assert run.ordered == ["a"]


def test_votes_lapse_with_the_revision_and_a_stale_vote_points_to_the_new_card():
    run = Run(write("a", needs=[TWO_SRES]))
    run.approve("USRE1")
    run.reject()
    run.plan(write("b", needs=[TWO_SRES]))
    assert "revision 2" in run.approve("USRE1", revision=1).reason
    assert not run.reject(revision=1, feedback="Typed late").accepted
    assert (run.signals.notices[-1].link_to_ask, run.signals.notices[-1].returned_text) == (2, "Typed late")
    run.approve("USRE2")
    assert (run.orders, run.ask.missing) == ([], {0: 1})


def test_the_first_decision_stands_even_when_its_lookup_is_the_slower():
    run = Run(write("a"))
    run.approve("UONCALL", look_up=False)
    assert run.reject("UASKER").reason == "Revision 1 was already approved by UONCALL."
    assert run.ordered == ["a"]


def test_a_late_vote_is_told_that_the_plan_was_approved_automatically():
    run = Run(think("a"), auto_approve=True)
    assert run.reject("UASKER").reason == "Revision 1 was already approved automatically."


def test_a_redelivered_message_counts_once():
    run = Run(think("a"))
    for _ in range(3):
        run.signal("provideGuidance", {"text": "Once", "requestId": "same"})
    assert (len(run.record.guidance), run.record.refusals) == (1, [])


def test_membership_is_read_at_the_click_and_a_failed_lookup_refuses():
    run = Run(write("a"))
    run.groups["@oncall"].remove("UONCALL")
    assert run.approve("UONCALL").code == "forbidden"
    run.approve("UONCALL2", look_up=False)
    run.signals.judge_next(None, run.now)
    assert (run.orders, run.status) == ([], "awaiting_approval")
    assert "Try again" in run.signals.notices[-1].text


def test_an_outsider_is_refused_even_when_listed():
    run = Run(write("a", needs=[Requirement(approvers=["UGUEST"])]))
    assert "a guest" in run.approve(Actor(id="UGUEST", door="slack", outsider="a guest")).reason
    assert run.orders == []


@pytest.mark.parametrize("by", ["UASKER", "UONCALL", "temporal", "cli:root"])
def test_with_no_approvers_nobody_can_approve(by):
    run = Run(write("a", needs=[Requirement(approvers=[])]))
    assert "Nobody can approve" in run.approve(by).reason


def test_an_approval_without_a_revision_counts_only_without_writes():
    reads, writes = Run(think("a")), Run(write("a"))
    for run in (reads, writes):
        run.signal("approvePlan", {"approved": True})
    assert (reads.status, writes.status) == ("executing", "awaiting_approval")
    writes.signal("approvePlan", {"approved": True, "revision": 1})
    assert writes.ordered == ["a"]


def test_other_doors_meet_the_same_rules():
    assert Run(write("a", needs=[TWO_SRES])).approve("temporal").code == "forbidden"
    assert Run(write("a")).approve("api:ci").code == "forbidden"
    assert Run(write("a", needs=[Requirement(approvers=["api:ci"])])).approve("api:ci").accepted
    own = Run(write("a", needs=[Requirement(approvers=["requester"])]), requester="api:anonymous")
    assert "API_TOKEN" in own.approve("api:anonymous").reason


def test_reminder_then_escalation_each_happen_once():
    run = Run(
        write("a", needs=[ONCALL.model_copy(update={"escalate_after": 2 * HOUR, "escalate_to": ["@leads"]})])
    )
    started = run.now
    run.wait(1.5 * HOUR)
    assert run.approve("ULEAD").code == "forbidden"
    run.wait(10 * HOUR)
    assert (run.ask.reminded_at, run.ask.escalated) == (
        started + timedelta(hours=1),
        {0: started + timedelta(hours=2)},
    )
    assert summary_of(run.state).waiting_for == ["@leads", "@oncall"]
    run.approve("ULEAD")
    assert run.ordered == ["a"]


@pytest.mark.parametrize(("sent_after", "accepted"), [(23, True), (25, False)])
def test_with_the_worker_down_a_vote_is_judged_by_when_it_was_sent(sent_after, accepted):
    run = Run(write("a"))
    sent_at = run.now + timedelta(hours=sent_after)
    run.now += timedelta(hours=26)
    assert run.approve(at=sent_at.isoformat()).accepted is accepted
    assert len(run.orders) == accepted


def test_no_write_starts_under_an_approval_left_unused():
    run = Run(write("a"), write("b"))
    run.approve()
    run.now += timedelta(hours=30)  # The worker is down, and hears of the first write's end only now.
    run.wrote()
    assert (run.status, run.ordered) == ("expired", ["a"])


def test_plain_replies_steer_only_from_the_requester():
    run = Run(think("a"))
    run.guide("-", "UX", plainReply=True)
    run.cancel("UX", plainReply=True)
    assert (run.signals.notices, run.record.refusals) == ([], [])
    run.guide("-", "UONCALL", plainReply=True)
    assert ([notice.user for notice in run.signals.notices], run.record.guidance) == (["UONCALL"], [])
    run.guide("approve", plainReply=True)
    assert (run.status, len(run.record.guidance)) == ("awaiting_approval", 1)
    run.cancel("UONCALL", plainReply=True)
    assert run.status == "cancelled"
