"""The search attributes by which runs are found. They are never encrypted, so they hold ids and no text."""

from typing import Any

from temporalio.common import SearchAttributeKey, SearchAttributePair, TypedSearchAttributes

from shared.model.views import Summary

THREAD = SearchAttributeKey.for_keyword("OkayedThread")
CHANNEL = SearchAttributeKey.for_keyword("OkayedChannel")
REQUESTER = SearchAttributeKey.for_keyword("OkayedRequester")
STATUS = SearchAttributeKey.for_keyword("OkayedStatus")
WAITING_FOR = SearchAttributeKey.for_keyword_list("OkayedWaitingFor")

ALL: tuple[SearchAttributeKey[Any], ...] = (THREAD, CHANNEL, REQUESTER, STATUS, WAITING_FOR)


SUMMARY_KEY = "summary"


def thread_key(channel: str, thread_ts: str) -> str:
    return f"{channel}:{thread_ts}"


def memo(summary: Summary) -> dict[str, object]:
    return {"status": summary.status, SUMMARY_KEY: summary}


def search_attributes(summary: Summary) -> TypedSearchAttributes:
    pairs: list[SearchAttributePair[Any]] = [
        SearchAttributePair(STATUS, summary.status.value),
        SearchAttributePair(REQUESTER, summary.requester),
    ]
    if summary.waiting_for:
        pairs.append(SearchAttributePair(WAITING_FOR, summary.waiting_for))
    if summary.channel:
        pairs.append(SearchAttributePair(CHANNEL, summary.channel))
        if summary.thread_ts:
            pairs.append(SearchAttributePair(THREAD, thread_key(summary.channel, summary.thread_ts)))
    return TypedSearchAttributes(pairs)
