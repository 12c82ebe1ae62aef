"""Making a revision: what stays finished, what is checked again, what to warn of, and who asked for what."""

from collections.abc import Collection, Iterator
from datetime import datetime
from itertools import pairwise

from shared import limits
from shared.model.plan import Author, Effect, Requirement, Revision, RevisionReason, Step, before, difference
from shared.model.record import Record, RecordedGuidance
from worker.workflow.jobs import Background, Rules
from worker.workflow.state.steps import Steps


def words_in(record: Record) -> list[RecordedGuidance]:
    """All that people have told the planner, oldest first: guidance, and the feedback of rejections."""
    rejections = (ask.votes[-1] for ask in record.asks if ask.outcome == "reject")
    feedback = [
        RecordedGuidance(text=vote.feedback, by=vote.by, at=vote.at) for vote in rejections if vote.feedback
    ]
    return sorted(
        [*(entry for entry in record.guidance if not entry.withdrawn), *feedback], key=lambda each: each.at
    )


def left_out(record: Record) -> Iterator[tuple[Step, datetime]]:
    """Each call that people dropped or skipped, and when, unless the plan has it again."""
    found = [
        (step, new.at)
        for old, new in pairwise(record.revisions)
        if new.reason == "dropped"
        for step in difference(old, new).removed
    ]
    for ask in record.asks:
        if ask.outcome == "skip" and ask.step_id:
            found.append((record.step(ask.revision, ask.step_id), ask.votes[-1].at))
    steps = record.plan.steps if found and record.plan else ()
    kept = {step.call for step in steps if record.progress[step.id].status != "skipped"}
    return ((step, at) for step, at in found if step.effect.calls_tool and step.call not in kept)


def checks_of(steps: list[Step], write: Step) -> list[str]:
    """The reads that gate a write. Those that it has only through an earlier write gated that one."""
    return [
        step.id
        for step in before([each for each in steps if not each.writes], write)
        if step.effect is Effect.READ
    ]


def asks_the_same(old: list[Requirement], new: list[Requirement]) -> bool:
    """A rule's label, and the order of names or rules, ask nothing of anyone."""

    def meaning(need: Requirement) -> object:
        names = frozenset(need.approvers), frozenset(need.escalate_to)
        return *names, need.quorum, need.exclude_requester, need.escalate_after, need.rule is None

    return set(map(meaning, old)) == set(map(meaning, new))


def needs_differ(steps: Collection[Step], rules: Rules) -> bool:
    return not all(asks_the_same(step.needs, rules.needs.get(step.id, step.needs)) for step in steps)


class Revisions:
    def __init__(self, record: Record, steps: Steps) -> None:
        self._record, self._steps = record, steps
        self.background = Background()
        self._considered: list[RecordedGuidance] = []  # The words that the planner has already acted on.

    def make(
        self, steps: list[Step], finished: list[str], reason: RevisionReason, author: Author, now: datetime
    ) -> Revision:
        record = self._record
        number = len(record.revisions) + 1
        revision = Revision(
            number=number, steps=steps, finished=finished, reason=reason, author=author, at=now
        )
        attempted = (record.step(w.revision, w.step_id) for w in record.writes if w.outcome != "failed")
        calls = {step.call for step in (*self.background.attempted, *attempted)}
        in_doubt = record.restored_at and not any(
            write.started_at > record.restored_at for write in record.writes
        )
        revision.repeats = [
            s.id for s in revision.remaining if s.writes and (in_doubt or (calls and s.call in calls))
        ]
        if out := self.left_out():
            revision.returned = [step.id for step in revision.remaining if step.call_id in out]
        return revision

    def left_out(self, *, unanswered: bool = False) -> dict[str, str]:
        """Descriptions by call id. `unanswered`: only those that nobody can have asked to have back."""
        spoken = [words.at for words in words_in(self._record)] if unanswered else []
        earlier = {
            id: call.left_out for id, call in self.background.calls.items() if call.left_out and not spoken
        }
        return earlier | {
            step.call_id: limits.clip(step.description, 300)
            for step, at in left_out(self._record)
            if not any(said > at for said in spoken)
        }

    def check_again(self, revision: Revision) -> None:
        """People take time to approve, so a finished read that gates a remaining write runs again."""
        old = {step.call_id: checks_of(self._steps.all, step) for step in self._steps.all if step.writes}
        old = {id: call.checks for id, call in self.background.calls.items()} | old
        reads = {step.id for step in revision.steps if step.effect is Effect.READ}
        done = {step.id for step in self._steps.having("done")} & reads.intersection(revision.finished)
        for at, step in enumerate(revision.steps):
            if done and step.writes and self._steps.is_unfinished(step.id, revision):
                # A planner that leaves a finished check out has not done away with it.
                checks = [
                    id for id in (*checks_of(revision.steps, step), *old.get(step.call_id, ())) if id in done
                ]
                revision.steps[at] = step.model_copy(
                    update={"after": list(dict.fromkeys([*step.after, *checks]))}
                )
                revision.finished = [id for id in revision.finished if id not in checks]

    def attribute(self, proposed: list[Step], *, considered: bool) -> None:
        """Say who asked for each of the planner's writes. `considered`: it has weighed all that was said.

        A write that the plan has now keeps its names. A new one is owed to whoever asked for one that it
        replaces, and to those who have spoken since the planner last looked. If nobody has, it is owed to
        all who ever did.
        """
        words, background = words_in(self._record), self.background
        news = [each.by.id for each in words if each not in self._considered]
        speakers = news or [each.by.id for each in (*background.guidance, *words)]
        if considered:
            self._considered = words
        old = [step for step in self._steps.all if step.writes]
        current, kept = {step.call: step.asked_by for step in old}, {step.call for step in proposed}
        ever = {id: call.asked_by for id, call in background.calls.items()}
        ever |= {step.call_id: step.asked_by for past in self._record.revisions for step in past.steps}
        for step in proposed:
            if not step.writes:
                continue
            if step.call in current:
                names = current[step.call]
            elif step.call_id in ever:
                names = [*ever[step.call_id], *news]
            else:
                replaced = (
                    was
                    for was in old
                    if was.call not in kept and (was.id == step.id or was.tool == step.tool)
                )
                names = [*speakers, *(name for was in replaced for name in was.asked_by)]
            step.asked_by = sorted({*names, *background.requesters} - {self._record.request.by.id})
