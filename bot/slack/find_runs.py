"""Which runs a thread holds."""

import asyncio
from collections.abc import Sequence
from contextlib import suppress

from bot.slack.context import SlackContext
from bot.slack.interaction import SlackDown
from bot.slack.parsing.message import UserMessage
from shared.model.views import Summary
from shared.slack.client import SLACK_FAILURES
from shared.slack.messages import label_of, read_messages
from shared.temporal.errors import RunNotFound
from shared.temporal.runs import new_id

RUNS_PER_THREAD = 50
# Pauses before asking the index again: where a run is expected, and where one may just have been started.
EXPECTING = (0.1, 0.2, 0.4, 0.8)
JUST_IN_CASE = (0.2,)


def id_of_message(channel: str, ts: str) -> str:
    """The id of the run that this message starts, if it starts one."""
    return new_id(f"slack message {channel} {ts}")


async def runs_in(
    context: SlackContext, channel: str, thread_ts: str, pauses: Sequence[float] = ()
) -> list[Summary]:
    """Newest first. While none is open, the index is asked again after each pause, since it lags."""
    for pause in (0, *pauses):
        await asyncio.sleep(pause)
        rows, _ = await context.runs.page(
            context.runs.query(thread=(channel, thread_ts)), size=RUNS_PER_THREAD
        )
        found = {row.workflow_id: row for row in reversed(rows)}
        # A run that the index shows as open may have ended since.
        unsure = {id for id, row in found.items() if not row.status.is_end}
        if (newest := context.started.get((channel, thread_ts))) and newest not in found:
            unsure.add(newest)
        for workflow_id in unsure:
            found.pop(workflow_id, None)
            with suppress(RunNotFound):
                found[workflow_id] = await context.runs.summary(workflow_id)
        if any(not row.status.is_end for row in found.values()):
            break
    return sorted(found.values(), key=lambda row: row.started_at, reverse=True)


def in_own_thread(said: UserMessage, runs: Sequence[Summary]) -> bool:
    """Whether the thread exists for a run, so that plain replies count. Elsewhere only mentions do."""
    begun_by_root = id_of_message(said.channel, said.root)
    return (
        said.direct
        or not said.thread_ts
        or any(not run.shared_thread or run.workflow_id == begun_by_root for run in runs)
    )


async def run_that_opened(context: SlackContext, channel: str, thread_ts: str) -> list[Summary]:
    """By its first message. The index lacks the thread if the worker died just after posting that."""
    try:
        (root,) = await read_messages(context.slack, channel, thread_ts, most=1)
    except SLACK_FAILURES as error:
        raise SlackDown("which run this thread is about") from error
    if run := label_of(root, context.workspace).get("run"):
        with suppress(RunNotFound):
            return [await context.runs.summary(run)]
    return []


def steered_by(user: str, runs: Sequence[Summary]) -> Summary | None:
    """The open run that this person's words go to: their own newest, or else anyone's."""
    open_runs = [run for run in runs if not run.status.is_end]
    return next((run for run in open_runs if run.requester == user), open_runs[0] if open_runs else None)
