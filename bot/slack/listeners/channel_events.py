"""Telling open runs that one of their messages, or their whole thread, is gone."""

from contextlib import suppress

from slack_sdk.errors import SlackApiError

from bot.slack import access
from bot.slack.context import Payload, SlackContext
from bot.slack.find_runs import EXPECTING, runs_in
from bot.slack.other_installs import RunElsewhere, is_waiting
from shared.model.contract import SignalName, ThreadLost
from shared.slack.client import SLACK_FAILURES, error_code
from shared.slack.messages import is_ours, label_of, read_messages
from shared.temporal.errors import RunEnded, RunNotFound

ARCHIVED = "The channel was archived. Start the run again in another channel."
CHANNEL_DELETED = "The channel was deleted. Start the run again in another channel."
REMOVED = "I was removed from the channel. Invite me back and start the run again."
SHARED = "The channel is now shared with another organisation. Start the run again in one that is not."
THREAD_DELETED = "The run's thread was deleted. Start the run again."
REASONS = {
    "channel_archive": ARCHIVED,
    "group_archive": ARCHIVED,
    "channel_deleted": CHANNEL_DELETED,
    "group_deleted": CHANNEL_DELETED,
    "channel_left": REMOVED,
    "group_left": REMOVED,
    "channel_shared": SHARED,
}


async def on_channel_lost(context: SlackContext, channel: str, reason: str) -> None:
    # Asked afresh: that renews the cache, and a late delivery must not end runs in a channel that is back.
    with suppress(*SLACK_FAILURES):
        info = await context.directory.channel(channel, max_age=0)
        if info.get("is_member") and not access.problem_with(info):
            return
    query = context.runs.query(open=True, channel=channel)
    await _report(context, [run.workflow_id async for run in context.runs.each(query)], reason)


async def on_message_deleted(context: SlackContext, channel: str, ts: str, message: Payload) -> None:
    """The run is found by its thread, since an event need not carry a message's metadata."""
    root, ours = message.get("thread_ts") or ts, is_ours(message, context.workspace)
    runs = await runs_in(context, channel, root, EXPECTING if ours else ())
    if ours and not runs and is_waiting(message):
        raise RunElsewhere(
            label_of(message, context.workspace).get("run", "")
        )  # Slack may try that one next.
    if not (open_runs := [run.workflow_id for run in runs if not run.status.is_end]):
        return
    if await _is_gone(context, channel, root):
        await _report(context, open_runs, THREAD_DELETED)
    elif ours:
        for workflow_id in open_runs:
            await context.runs.tell(workflow_id, SignalName.REDRAW)


async def _is_gone(context: SlackContext, channel: str, root: str) -> bool:
    """A deleted root that has replies stays as a placeholder, and its thread goes on."""
    try:
        await read_messages(context.slack, channel, root, most=1)
    except SlackApiError as error:
        if error_code(error) != "thread_not_found":
            raise
        return True
    return False


async def _report(context: SlackContext, workflow_ids: list[str], reason: str) -> None:
    for workflow_id in workflow_ids:
        with suppress(RunEnded, RunNotFound):
            await context.runs.send(workflow_id, ThreadLost(reason=reason))
