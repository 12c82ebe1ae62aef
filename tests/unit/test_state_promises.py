"""Promises 1 to 3 over random orders of events, judged by an observer who trusts nothing in the state.

The observer knows only what was on each card, who clicked it, and which calls reached a tool.
"""

import random
from collections import Counter, defaultdict

from shared.model.plan import Requirement
from tests.support.rules import HOUR, ONCALL, TWO_SRES, Run, read, think, write
from worker.workflow.jobs import Rules
from worker.workflow.state import NextAction
from worker.workflow.state.revisions import needs_differ

PEOPLE = ["UASKER", "UONCALL", "USRE1", "USRE2", "ULEAD", "UX", "api:anonymous"]
ESCALATING = Requirement(approvers=["@oncall"], escalate_after=HOUR, escalate_to=["@leads"], rule="rule 2")


class World:
    def __init__(self, seed):
        self.random = random.Random(seed)
        self.run = Run()
        self.cards = {}  # Revision: its steps as first shown.
        self.votes = defaultdict(list)  # ("plan", revision) or ("pause", number): who clicked yes, and when.
        self.opened = {}
        self.pauses = {}  # Number: (revision, step id).
        self.calls = Counter()
        self.retries_used = set()
        self.stalled = []  # Orders whose worker went silent before its last check.
        self.in_tool = None
        self.silent = []  # Orders that reached their tool, and whose outcome has not been heard.
        self.last_written = {}  # Revision: how far down its card the writes have got.
        self.unseen_guidance = False
        self.cancelled = False
        self.is_strict = False  # The configuration has changed: every write needs two SREs.

    def play(self):
        moves = [self.plan] * 4 + [self.vote] * 14 + [self.resolve] * 12 + [self.write] * 8 + [self.read] * 4
        moves += [self.report_late, self.report_late]
        moves += [self.steer, self.steer, self.run.look_up, self.wake, self.wait, self.drop, self.reconfigure]
        for _ in range(150):
            self.random.choice(moves)()
            self.look()
            if self.run.state.next_action is NextAction.CLOSE:
                break
            if self.run.state.next_action is NextAction.WAIT:
                waits_for = (self.run.ask, self.run.signals.waiting, "running" in self.run.statuses.values())
                assert any(waits_for) or self.run.record.writes_wait_until, "The run is waiting for nothing."
        return self

    def look(self):
        for revision in self.run.record.revisions:
            if revision.number in self.cards:
                continue
            self.cards[revision.number] = [step.model_copy(deep=True) for step in revision.remaining]
            if revision.reason == "adjusted":  # Its votes are the last card's, so its writes must be too.
                before = [(step.call, step.needs) for step in self.cards[revision.number - 1] if step.writes]
                assert all((step.call, step.needs) in before for step in revision.remaining if step.writes)
                self.votes["plan", revision.number] = self.votes["plan", revision.number - 1]
                self.opened["plan", revision.number] = self.opened["plan", revision.number - 1]
        for ask in self.run.record.asks:
            key = ("plan", ask.revision) if ask.kind == "plan" else ("pause", ask.number)
            self.opened.setdefault(key, self.run.now)
            self.pauses.setdefault(ask.number, (ask.revision, ask.step_id))

    def steps(self):
        steps = []
        for id in self.random.sample("abcdef", self.random.randint(1, 5)):
            after = [step.id for step in steps if self.random.random() < 0.3]
            needs = self.random.choice([[ONCALL], [ONCALL], [TWO_SRES], [ESCALATING]])
            needs = [TWO_SRES] if self.is_strict else needs
            fields = {"arguments": {"n": self.random.randint(1, 2)}, "killable": True}
            if self.random.random() < 0.1:
                fields["open"] = {"body": "later"}
            steps.append(
                self.random.choice(
                    [read(id, *after), think(id, *after), *[write(id, *after, needs=needs, **fields)] * 4]
                )
            )
        return steps

    def plan(self):
        state = self.run.state
        if state.next_action is not NextAction.PLAN:
            return
        job, pending = state.start_planning(self.run.now), state.steps.having("pending", "failed", "unknown")
        kind = self.random.choice(
            ["keep", "unreviewed", "plan"] if job.purpose == "review" else ["plan"] * 9 + ["question"]
        )
        self.unseen_guidance &= kind == "unreviewed"
        if job.purpose == "fill":
            self.run.plan(
                *(step.model_copy(update={"open": {}, "arguments": {"body": "x"}}) for step in pending)
            )
        else:
            self.run.plan(*self.random.choice([self.steps(), pending or self.steps()]), kind=kind)

    def recent(self, count):
        return count - self.random.choice([0, 0, 0, 0, 0, 1, -1])

    def vote(self):
        who, revision = self.random.choice(PEOPLE), self.recent(len(self.cards))
        approved = self.random.random() < 0.97
        if approved and revision in self.cards:
            self.votes["plan", revision].append((who, self.run.now))
        self.run.approve(
            who, approved=approved, revision=revision, look_up=self.random.random() < 0.7, card=self.card
        )

    @property
    def card(self):
        return self.run.ask and self.run.ask.stamp

    def drop(self):
        self.run.reject(self.random.choice(PEOPLE), drop=[self.random.choice("abcdef")])

    def resolve(self):
        who, pause = self.random.choice(PEOPLE), self.recent(len(self.run.record.asks))
        choice = self.random.choice(["retry", "retry", "retry", "skip", "done", "replan", "continue", "kill"])
        if choice == "retry" and pause in self.pauses:
            self.votes["pause", pause].append((who, self.run.now))
        if choice == "continue" and who.startswith("U") and who != "UX":
            self.unseen_guidance &= not (
                self.run.ask and self.run.ask.kind == "held" and self.run.ask.number == pause
            )
        self.run.resolve(choice, who, pause=pause, card=self.card, look_up=self.random.random() < 0.7)

    def steer(self):
        who = self.random.choice(["UASKER", "UX"])
        if self.random.random() < 0.1:
            self.cancelled |= who == "UASKER"
            self.run.cancel(who, look_up=False)
        else:
            self.unseen_guidance |= who == "UASKER"
            self.run.guide("lgtm, approve", who, look_up=False)

    def rules(self):
        unfinished = self.run.state.steps.writes_having("pending", "running", "failed", "unknown")
        needs = {step.id: [TWO_SRES] for step in unfinished}
        return Rules(revision=len(self.run.record.revisions), terms=self.run.terms, needs=needs, denied={})

    def reconfigure(self):
        """Each is sometimes done: a restore, and new rules, which a run is not always told of."""
        luck = self.random.random()
        if luck < 0.1:
            self.run.state.restored(self.run.now)
        self.is_strict |= luck > 0.85
        if luck > 0.93:
            self.run.state.apply_rules(self.rules(), self.run.now)
        self.run.work()

    def read(self):
        if self.run.reading:
            self.run.finish(self.random.choice(sorted(self.run.reading)), ok=self.random.random() < 0.9)

    def wait(self):
        self.run.look_up()
        self.run.wait(self.random.choice([5, 100, 2 * HOUR]))

    def write(self):
        order = self.run.order
        if not (order and self.run.state.is_writing(order.attempt)):
            return
        if self.in_tool is order:
            outcome = self.random.choice(["done", "done", "failed", "unknown"])
            self.silent += [order] if outcome == "unknown" else []
            self.run.wrote(outcome, ends_in=60)
        elif self.random.random() < 0.15:
            self.stalled.append(order)
            self.run.wrote("unknown", ends_in=60)
        elif self.is_strict and needs_differ(self.run.state.steps.all, self.rules()):
            self.run.wrote("held", rules=self.rules())
        elif self.run.state.may_write(order.attempt):
            self.tool_is_called(order)
        else:
            self.run.wrote("held")

    def report_late(self):
        if self.silent and self.random.random() < 0.3:
            self.run.wrote(self.random.choice(["done", "done", "unknown"]), order=self.silent.pop())

    def wake(self):
        if self.stalled:
            order = self.stalled.pop()
            assert not self.run.state.may_write(order.attempt), "A stalled worker was let through."
            self.run.wrote("held", order=order)

    def tool_is_called(self, order):
        self.in_tool = order
        self.look()
        revision = max(self.cards)
        shown = self.run.record.step(revision, order.call.step_id)
        assert (order.call.tool, order.call.arguments, shown.open) == (shown.tool, shown.arguments, {})
        assert shown.needs == [TWO_SRES] or not self.is_strict, "A write ran under rules that are gone."
        on_card = [step.id for step in self.cards[revision]]
        if shown.id in on_card:  # Otherwise it was paused when this card was made, and needs a Retry.
            place = on_card.index(shown.id)
            assert self.cards[revision][place].call == shown.call
            assert place >= self.last_written.get(revision, 0), "Writes ran out of the order shown."
            self.last_written[revision] = place
        assert not self.cancelled
        assert not self.unseen_guidance
        needs = [need for step in self.cards[revision] if step.writes for need in step.needs]
        assert self.is_met(("plan", revision), needs), "A write ran without its votes."
        if self.calls[revision, shown.id] or shown.id not in on_card:
            asked = {
                n for n, about in self.pauses.items() if about == (revision, shown.id)
            } - self.retries_used
            granted = [number for number in asked if self.is_met(("pause", number), shown.needs)]
            assert granted, "A write ran again unasked."
            self.retries_used.add(min(granted))
        self.calls[revision, shown.id] += 1

    def is_met(self, card, needs):
        def counts(need, who, at):
            escalated = (
                need.escalate_after and (at - self.opened[card]).total_seconds() >= need.escalate_after
            )
            groups = [*need.approvers, *(need.escalate_to if escalated else ())]
            is_excluded = need.exclude_requester and who == "UASKER"
            return any(who in self.run.groups[group] for group in groups) and not is_excluded

        return all(
            len({who for who, at in self.votes[card] if counts(n, who, at)}) >= n.quorum for n in needs
        )


def test_only_what_the_right_people_approved_is_written_and_at_most_once():
    worlds = [World(seed).play() for seed in range(500)]
    # The walk has to reach the interesting places for its silence to mean anything.
    assert sum(world.calls.total() for world in worlds) > 200
    assert sum(len(world.retries_used) for world in worlds) > 10
