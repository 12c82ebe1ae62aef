"""An activity's line back to Temporal: its heartbeats, and its own run."""

import asyncio
from contextlib import AbstractContextManager
from typing import Any

from temporalio import activity
from temporalio.client import Client, WorkflowHandle

from shared.tasks import alongside

BEAT_SECONDS = 0.5


def heartbeating(*details: object) -> AbstractContextManager[object]:
    """Beat while the block runs, so that another worker takes over within seconds of this one's death."""

    async def beat() -> None:
        while True:
            await asyncio.sleep(BEAT_SECONDS)
            activity.heartbeat(*details)

    return alongside(beat())


def own_run(client: Client) -> WorkflowHandle[Any, Any]:
    info = activity.info()
    assert info.workflow_id
    return client.get_workflow_handle(info.workflow_id, run_id=info.workflow_run_id)
