"""Every message that a run's thread should hold, in order, each under a key that never changes."""

from collections.abc import Collection, Iterator, Mapping
from dataclasses import dataclass, replace
from datetime import datetime
from functools import cached_property
from hashlib import blake2b

from shared.model.contract import Status
from shared.model.plan import REQUESTER
from shared.model.record import ROOT, Ask, Ending, Posted, RecordedGuidance
from shared.slack import blocks
from shared.slack.blocks import text
from shared.slack.buttons import Action, without_buttons
from shared.slack.client import Block
from shared.text.outcomes import went_well
from shared.wire import encode
from worker.thread.render import approvers, cards, ending, values
from worker.thread.render.digest import Digest
from worker.thread.render.wording import RenderContext, brief, when

STATUS = "status"
ROOT_WEIGHT = 3_000

GRANTING = (Action.APPROVE, f"{Action.RESOLVE}:retry", f"{Action.RESOLVE}:continue")
NOT_SHOWN = (
    "Slack refused to show this properly, so it cannot be approved here. "
    "Read and decide it with `okayed show` and `okayed approve`, or ask for a smaller plan."
)


@dataclass(frozen=True)
class Draft:
    key: str
    blocks: list[Block]
    summary: str  # Our own words, for notifications.
    preview: str = ""  # Untrusted words that follow them.
    settled: bool = True
    is_progress: bool = False  # An edit that leaves its buttons as they are may be skipped.
    is_open: bool = False  # Somebody has to decide on it.
    pings: Collection[str] = ()  # The users whom posting it notifies. It only names any others.

    @cached_property
    def digest(self) -> Digest:
        buttons = [block for block in self.blocks if block["type"] == "actions"]
        return Digest(_hash(buttons) if buttons else "", _hash(self.blocks), self.is_open, self.settled)

    def unapprovable(self) -> "Draft":
        """For a card whose content did not arrive as it was drawn."""
        kept = without_buttons(self.blocks, GRANTING.__contains__)
        return replace(self, blocks=[*kept, blocks.context(NOT_SHOWN)])


def _hash(value: object) -> str:
    return blake2b(encode(value), digest_size=5).hexdigest()


def _stamp(at: datetime) -> str:
    """After a workflow reset, a run's second ask may be a different one from the second that was posted."""
    return _hash(at.timestamp())[:6]


def key_of(ask: Ask) -> str:
    return f"ask{ask.number}-{_stamp(ask.opened_at)}"


def outline(context: RenderContext, posted: Mapping[str, Posted]) -> list[Draft]:
    """What has been sent for the last time is left out, without being drawn."""
    record = context.record
    drafts = list(_opening(context, posted))
    events: list[tuple[datetime, int, Ask | RecordedGuidance]] = [
        *((entry.at, index, entry) for index, entry in enumerate(record.guidance) if not entry.message_ts),
        *((ask.opened_at, ask.number, ask) for ask in record.asks),
    ]
    for _, index, event in sorted(events, key=lambda each: each[0]):
        if isinstance(event, Ask):
            drafts += [] if Digest.of(posted.get(key_of(event))).is_settled else _ask(context, event)
        elif (key := f"guidance{index}-{_stamp(event.at)}") not in posted:
            said = blocks.paragraph("Guidance from ", context.person(event.by.id))
            shown = blocks.rich(said, blocks.quote(values.readable(event.text)))
            drafts += series(key, blocks.paginate([shown]), "Guidance")
    if ask := record.open_ask:
        drafts += _nudges(context, ask)
    if record.ending and record.status.is_end:
        drafts += last_reply(context, record.ending, posted)
    return drafts


def series(key: str, pages: list[list[Block]], summary: str, pings: Collection[str] = ()) -> list[Draft]:
    """The last page has the bare key, so once that is posted, they all are."""
    return [
        Draft(key if number == len(pages) else f"{key}.{number}", page, summary, pings=pings)
        for number, page in enumerate(pages, 1)
    ]


def last_reply(
    context: RenderContext, end: Ending, posted: Mapping[str, Posted], *, private: bool = False
) -> list[Draft]:
    """Never settled, since a write's outcome may still come in."""
    key = f"{'dm-' if private else ''}end-{_stamp(end.at)}"
    pages = ending.last_reply(context, end, offer_again=not private)
    while f"{key}.{len(pages) + 1}" in posted:
        # As rich text, since Slack lets nothing else replace rich text.
        pages.append([blocks.line(text("The receipt above has been corrected.", italic=True))])
    preview = brief(context.record.final_answer or end.reason or context.record.request.topic, 150)
    requester = context.record.request.by.id
    knows = end.status is Status.CANCELLED and end.by and end.by.id == requester and not context.record.writes
    pings = [] if knows else [requester]
    return [
        Draft(f"{key}.{number}", page, ending.HEADLINES[end.status], preview, settled=False, pings=pings)
        for number, page in enumerate(pages, 1)
    ]


def _opening(context: RenderContext, posted: Mapping[str, Posted]) -> Iterator[Draft]:
    record, origin = context.record, context.record.request.slack
    live = not record.status.is_end
    opened_by = record.thread.opened_by if record.thread else None
    if origin and (opened_by or not origin.thread_ts):
        topic = values.readable(record.request.topic)
        task = blocks.rich(blocks.quote(topic))
        shown, rest = task, []
        if blocks.weight(task) > ROOT_WEIGHT:
            shown = blocks.rich(blocks.quote(brief(topic, 200), text(" (whole in the thread)", italic=True)))
            rest = (
                [] if opened_by or "task" in posted else series("task", blocks.paginate([task]), "The task")
            )
        asked = blocks.paragraph(
            context.person(opened_by or REQUESTER), " asked", opened_by and " (planned again)"
        )
        root = [blocks.rich(asked, *shown["elements"]), blocks.context(_status(context))]
        yield Draft(ROOT, root, "New task", brief(topic, 150), settled=False, is_progress=live)
        yield from rest
    if origin and origin.thread_ts:
        first_plan = live and not record.asks
        if STATUS in posted or (first_plan and (record.looking_at or not origin.message_ts)):
            status = [blocks.context(_status(context) if not record.asks else "Planning is done: see below.")]
            yield Draft(STATUS, status, "Planning", settled=not first_plan, is_progress=first_plan)


def _status(context: RenderContext) -> str:
    record = context.record
    if record.status.is_end:
        headline = ending.HEADLINES[record.status]
        if record.status is not Status.COMPLETED:
            return headline
        return f"✓ {headline}" if went_well(record) else f"Not every step succeeded · {headline}"
    if record.ending:
        return "Stopping…"
    if ask := record.open_ask:
        wanted = {"plan": "approval", "question": "an answer"}.get(ask.kind, "a decision")
        return f"Waiting for {wanted} in the thread"
    if record.status is Status.PLANNING:
        return "Planning…" if record.asks else cards.planning(record)
    return "Running…"


def _ask(context: RenderContext, ask: Ask) -> list[Draft]:
    record, card = context.record, cards.card(context, ask)
    is_open = not ask.outcome
    *ahead, last = series(key_of(ask), [*card.ahead, card.blocks], card.headline)
    # The newest card says what the run is doing, and the current plan's is its checklist.
    may_change = ask is record.asks[-1] or (ask.kind == "plan" and ask.revision == len(record.revisions))
    last = replace(
        last,
        preview=brief(record.request.topic, 100),
        settled=not may_change,
        is_progress=may_change and not is_open and not record.ending,
        is_open=is_open,
        pings=approvers.awaited(context, ask) if is_open else (),
    )
    return [*ahead, last]


def _nudges(context: RenderContext, ask: Ask) -> Iterator[Draft]:
    """New messages, since an edit notifies nobody."""
    subject = {"plan": "the plan", "question": "the question"}.get(ask.kind, "the paused run")
    expiry = blocks.context(f"Expires {when(ask.expires_at)}.")

    def nudge(name: str, label: str, names: list[str], words: str) -> Draft:
        pings = [context.id_of(name) for name in names or [REQUESTER]]
        shown = [blocks.line(text(f"{label}: ", bold=True), *context.people(pings), words), expiry]
        return Draft(f"{key_of(ask)}:{name}", shown, f"{label}: {subject} is waiting", pings=pings)

    if ask.reminded_at:
        yield nudge(
            "remind", "Reminder", approvers.awaited(context, ask), f", {subject} above is still waiting."
        )
    for index, at in ask.escalated.items():
        is_early = 0 <= (at - ask.opened_at).total_seconds() < (ask.needs[index].escalate_after or 0)
        why = "has too few approvers left" if is_early else "has waited too long"
        words = f", {subject} above {why}, so you can now decide it too."
        yield nudge(f"escalate{index}", "Escalated", ask.needs[index].escalate_to, words)
