"""Where a run started outside Slack opens its thread."""

import asyncio
from contextlib import suppress

from shared.model.contract import SlackOrigin
from shared.slack.client import SLACK_FAILURES
from shared.slack.directory import Directory

WAIT_SECONDS = 2


async def origin_in(directory: Directory, channel: str) -> SlackOrigin:
    """Bound to this workspace, so that a worker on another leaves it alone. Slack being down stops no run."""
    with suppress(*SLACK_FAILURES):
        workspace = await asyncio.wait_for(directory.workspace(), WAIT_SECONDS)
        return SlackOrigin(channel=channel, team=workspace.team_id)
    return SlackOrigin(channel=channel)
