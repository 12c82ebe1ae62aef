"""How a run shows in Temporal's lists. Each change is a command, so what counts as one is replayed."""

from temporalio import workflow

from shared.model.contract import Status
from shared.model.plan import REQUESTER
from shared.model.record import Record
from shared.model.views import Summary
from shared.temporal import search


def summary_of(record: Record) -> Summary:
    requester, thread, ask = record.request.by.id, record.thread, record.open_ask
    summary = Summary.at_start(record.workflow_id, record.request, record.started_at)
    # Each change is a write to Temporal's index, and a list gains nothing from this one.
    summary.status = Status.EXECUTING if record.status is Status.SYNTHESIZING else record.status
    if thread:
        summary.thread_ts, summary.link = thread.ts, thread.link
    if ask:
        names = (name for index in ask.missing for name in ask.eligible(index))
        summary.waiting_for = sorted({requester if name == REQUESTER else name for name in names})
        summary.voted = [vote.by.id for vote in ask.in_favour]
        if all(ask.needs[index].exclude_requester for index in ask.missing):
            summary.voted.append(requester)
    return summary


def publish(summary: Summary) -> None:
    values = search.search_attributes(summary)
    workflow.upsert_memo(search.memo(summary))
    workflow.upsert_search_attributes(
        [key.value_set(value) if (value := values.get(key)) else key.value_unset() for key in search.ALL]
    )
