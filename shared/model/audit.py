"""The audit of a run: its record as one list of what happened, in the order of time."""

from collections.abc import Iterator
from datetime import datetime
from typing import Annotated, Literal, assert_never

from pydantic import Field

from shared.model.contract import Actor, Choice, RunbookCall, Status
from shared.model.plan import Requirement, Revision
from shared.model.record import Ask, AskKind, Ending, Record, RecordedGuidance, RecordedVote, Refusal, Usage
from shared.model.views import ReceiptLine, receipt
from shared.text.plan import argument_lines, indented, names, quoted, requirement_text, revision_lines, when
from shared.text.reveal import visible
from shared.wire import Wire


class RequestEntry(Wire):
    type: Literal["requested"] = "requested"
    at: datetime
    by: Actor
    topic: str
    runbook: RunbookCall | None = None
    follows: str | None = None


class RevisionEntry(Revision):
    type: Literal["revision"] = "revision"


class AboutAsk(Wire):
    at: datetime
    ask: int
    revision: int


class AskEntry(AboutAsk):
    type: Literal["asked"] = "asked"
    kind: AskKind
    needs: list[Requirement]
    expires_at: datetime
    choices: list[Choice]
    step_id: str | None = None
    text: str | None = None


class VoteEntry(RecordedVote, AboutAsk):
    type: Literal["vote"] = "vote"


class ReminderEntry(AboutAsk):
    type: Literal["reminder"] = "reminder"


class EscalationEntry(AboutAsk):
    type: Literal["escalation"] = "escalation"
    to: list[str]


class OutcomeEntry(AboutAsk):
    type: Literal["settled"] = "settled"
    outcome: str


class RefusalEntry(Refusal):
    type: Literal["refused"] = "refused"


class GuidanceEntry(RecordedGuidance):
    type: Literal["guidance"] = "guidance"


class WriteEntry(ReceiptLine):
    type: Literal["write"] = "write"
    at: datetime


class EndingEntry(Ending):
    type: Literal["ended"] = "ended"


Entry = (
    RequestEntry
    | RevisionEntry
    | AskEntry
    | VoteEntry
    | ReminderEntry
    | EscalationEntry
    | OutcomeEntry
    | RefusalEntry
    | GuidanceEntry
    | WriteEntry
    | EndingEntry
)


class Audit(Wire):
    workflow_id: str
    status: Status
    topic: str
    requester: Actor
    started_at: datetime
    channel: str | None = None
    thread_link: str | None = None
    usage: Usage
    refusals_dropped: int  # Refused attempts too old to have been kept.
    entries: list[Annotated[Entry, Field(discriminator="type")]]
    final_answer: str | None = None


def audit_of(record: Record) -> Audit:
    request, thread = record.request, record.thread
    requested = RequestEntry(
        at=record.started_at,
        by=request.by,
        topic=request.topic,
        runbook=request.runbook,
        follows=request.follows,
    )
    return Audit(
        workflow_id=record.workflow_id,
        status=record.status,
        topic=request.topic,
        requester=request.by,
        started_at=record.started_at,
        channel=thread.channel if thread else None,
        thread_link=thread.link if thread else None,
        usage=record.usage,
        refusals_dropped=record.refusals_dropped,
        entries=[requested, *sorted(_entries(record), key=lambda entry: entry.at)],
        final_answer=record.final_answer,
    )


def _entries(record: Record) -> Iterator[Entry]:
    """Causes before their effects, since the sort keeps this order among entries of one instant."""
    yield from (GuidanceEntry(**dict(entry)) for entry in record.guidance)
    yield from _of_asks(record, 0)  # Questions asked before there was a plan.
    for revision in record.revisions:
        yield RevisionEntry(**dict(revision))
        yield from _of_asks(record, revision.number)
    yield from (WriteEntry(**dict(line), at=line.started_at) for line in receipt(record))
    yield from (RefusalEntry(**dict(refusal)) for refusal in record.refusals)
    if record.ending:
        yield EndingEntry(**dict(record.ending))


def _of_asks(record: Record, revision: int) -> Iterator[Entry]:
    for ask in record.asks:
        if ask.revision == revision:
            yield from _of_ask(ask)


def _of_ask(ask: Ask) -> Iterator[Entry]:
    number, revision = ask.number, ask.revision
    yield AskEntry(**dict(ask), ask=number, at=ask.opened_at)
    if ask.reminded_at:
        yield ReminderEntry(at=ask.reminded_at, ask=number, revision=revision)
    for index, at in ask.escalated.items():
        yield EscalationEntry(at=at, ask=number, revision=revision, to=ask.needs[index].escalate_to)
    yield from (VoteEntry(**dict(vote), ask=number, revision=revision) for vote in ask.votes)
    if ask.outcome and ask.closed_at:
        yield OutcomeEntry(at=ask.closed_at, ask=number, revision=revision, outcome=ask.outcome)


ASKED_FOR: dict[AskKind, str] = {
    "plan": "approval",
    "question": "an answer to the planner's question",
    "failed": "a decision on a write that failed",
    "unknown": "a decision on a write whose outcome is unknown",
    "held": "a decision on guidance that no planner could look at",
    "kill": "a decision on a command that still runs after Cancel",
}
_SETTLED = {
    "approve": "approved",
    "auto": "no writes, so the configuration lets it run unasked",
    "reject": "rejected",
    "drop": "steps were dropped",
    "done": "it went through",
    "replan": "plan again",
    "replaced": "replaced by a newer one",
    "reported": "the outcome arrived late",
    "ended": "the run ended first",
}


def audit_text(record: Record) -> str:
    """Plain text with no markup and no invisible character. Times are UTC."""
    audit = audit_of(record)
    lines = [visible(f"Run {audit.workflow_id}: {audit.status}")]
    if audit.channel:
        lines.append(visible(f"Slack: {audit.thread_link or audit.channel}"))
    lines.append(f"Used {audit.usage.tokens:,} tokens and {audit.usage.tool_calls:,} tool calls")
    if audit.refusals_dropped:
        lines.append(f"{audit.refusals_dropped:,} older refused attempts were not kept")
    lines.append("")
    for entry in audit.entries:
        heading, details = describe(entry)
        lines += [f"{when(entry.at)}  {heading}", *indented(details, 4)]
    if audit.final_answer:
        lines += ["", "Answer", *indented(quoted(audit.final_answer), 4)]
    return "\n".join(lines)


def who(actor: Actor | None) -> str:
    return visible(f"{actor.id} (via {actor.door})") if actor else "an unknown sender"


def describe(entry: Entry) -> tuple[str, list[str]]:
    """An entry's one-line heading, and the lines under it."""
    heading, details = _describe(entry)
    return visible(heading), details


def _describe(entry: Entry) -> tuple[str, list[str]]:
    match entry:
        case RequestEntry():
            follows = f", following {entry.follows}" if entry.follows else ""
            runbook = f", runbook {entry.runbook.name}" if entry.runbook else ""
            return f"Requested by {who(entry.by)}{runbook}{follows}", quoted(entry.topic)
        case RevisionEntry():
            return f"Revision {entry.number} ({entry.reason}; author: {entry.author})", revision_lines(entry)
        case AskEntry():
            about = f"step {entry.step_id}" if entry.step_id else f"revision {entry.revision}"
            needs = [f"needs {requirement_text(need)}" for need in entry.needs]
            return (
                f"Ask {entry.ask}: {ASKED_FOR[entry.kind]} ({about}), until {when(entry.expires_at)}",
                [*quoted(entry.text), *needs],
            )
        case VoteEntry():
            return (
                f"Vote on ask {entry.ask} (revision {entry.revision}): {entry.choice}, by {who(entry.by)}",
                quoted(entry.feedback),
            )
        case ReminderEntry():
            return f"Reminder for ask {entry.ask}", []
        case EscalationEntry():
            return f"Ask {entry.ask} escalated to {names(entry.to)}", []
        case OutcomeEntry():
            return f"Ask {entry.ask} closed: {_SETTLED.get(entry.outcome, entry.outcome)}", []
        case RefusalEntry():
            return f"Refused {entry.signal} from {who(entry.by)}", quoted(entry.reason)
        case GuidanceEntry():
            withdrawn = ", later withdrawn" if entry.withdrawn else ""
            return f"Guidance from {who(entry.by)}{withdrawn}", quoted(entry.text)
        case WriteEntry():
            return f"Write {entry.attempt}: {entry.step_id} {entry.tool}, {entry.outcome}", write_lines(entry)
        case EndingEntry():
            by = f", by {who(entry.by)}" if entry.by else ""
            return f"Ended: {entry.status}{by}", quoted(entry.reason)
        case _:
            assert_never(entry)


def write_lines(write: ReceiptLine) -> list[str]:
    lines = argument_lines(write.arguments)
    lines.append(f"(revision {write.revision}, approved by {', '.join(map(who, write.approved_by))})")
    if write.ended_at:
        lines.append(f"(ended {when(write.ended_at)})")
    if write.vouched_by:
        lines.append(f"({who(write.vouched_by)} said that it went through)")
    return [*lines, *quoted(write.detail)]
