"""A person's message, and the reasons to refuse it that do not depend on who they are."""

from dataclasses import dataclass
from datetime import datetime
from typing import Literal

from shared.model.contract import Resolution, Signal, SignalName, Verdict, Vote
from shared.model.record import Ask, Record

WHAT_STANDS = {
    "approve": "approved",
    "auto": "approved automatically",
    "reject": "rejected",
    "drop": "changed",
    "retry": "retried",
    "skip": "skipped",
    "done": "marked as gone through",
    "replan": "sent back to the planner",
    "continue": "continued",
    "kill": "killed",
}


class SignalRefused(Exception):
    def __init__(self, code: Literal["forbidden", "conflict", "invalid"], reason: str) -> None:
        self.verdict = Verdict(accepted=False, code=code, reason=reason)


@dataclass
class ReceivedSignal:
    signal: SignalName
    message: Signal
    sent_at: datetime
    ask: Ask | None = None  # The ask that was open when it arrived. It can answer no other.


def plan_writes(record: Record) -> bool:
    return record.plan is not None and any(step.writes for step in record.plan.remaining)


def check_timely(record: Record, received: ReceivedSignal) -> None:
    message, ask = received.message, received.ask
    if message.by.outsider:
        raise SignalRefused("forbidden", f"You are {message.by.outsider}, and only full members decide.")
    if isinstance(message, Resolution):
        _check_resolution(record, message, ask)
    elif isinstance(message, Vote):
        _check_vote(record, message, ask)
    elif record.ending:
        raise _too_late(record)
    if (
        ask
        and ask.kind != "kill"
        and isinstance(message, Vote | Resolution)
        and received.sent_at >= ask.expires_at
    ):
        raise SignalRefused("conflict", "It expired before this arrived, so nothing was decided.")


def _check_vote(record: Record, vote: Vote, ask: Ask | None) -> None:
    current = len(record.revisions)
    if not record.ending and vote.revision is not None and current and vote.revision != current:
        raise SignalRefused(
            "conflict",
            f"That was for revision {vote.revision}, but the plan is at revision {current}, so "
            "nothing was decided. Read the current plan, and decide on that.",
        )
    if not (ask and ask is record.open_ask and ask.kind == "plan"):
        shown = [past for past in record.asks if past.kind == "plan" and past.outcome]
        raise _too_late(record, f"Revision {shown[-1].revision}", shown[-1]) if shown else _too_late(record)
    if vote.approved and vote.revision is None and plan_writes(record):
        raise SignalRefused(
            "invalid", f"This plan has writes, so an approval must name its revision, now {current}."
        )


def _check_resolution(record: Record, resolution: Resolution, ask: Ask | None) -> None:
    named = next((past for past in record.asks if past.number == resolution.pause and past.choices), None)
    if not named:
        raise SignalRefused(
            "conflict", f"This run has no pause {resolution.pause}. Its number is in waitingFor."
        )
    if named is not ask or named.outcome:
        raise _too_late(record, "That", named)
    if resolution.choice not in named.choices:
        raise SignalRefused("invalid", f"The choices here are: {', '.join(named.choices)}.")


def _too_late(record: Record, subject: str = "", ask: Ask | None = None) -> SignalRefused:
    """Say what stands instead."""
    if ending := record.ending:
        return SignalRefused(
            "conflict", f"This run has already ended ({ending.status}), so nothing was changed."
        )
    if not ask:
        return SignalRefused(
            "conflict", "No plan is waiting for a decision yet. Wait for it, and decide then."
        )
    deciders = ask.in_favour if ask.outcome in ("approve", "retry") else ask.votes[-1:]
    who = f" by {' and '.join(b.by.id for b in deciders)}" if deciders and ask.outcome in WHAT_STANDS else ""
    return SignalRefused(
        "conflict", f"{subject} was already {WHAT_STANDS.get(ask.outcome or '', 'settled')}{who}."
    )
