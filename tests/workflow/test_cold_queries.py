"""A query that reaches a new worker ahead of the workflow task for events that it can already see."""

import asyncio
from datetime import UTC, datetime

from shared.model.contract import Guidance, Vote


async def test_a_run_does_not_go_on_from_a_replay_that_served_a_query(stack):
    app = await stack(parts=["worker"])
    run = await app.start_run()
    await app.wait_for(run, "awaiting_approval")
    await app.down("worker")
    query = asyncio.create_task(app.runs.client.get_workflow_handle(run).query("getState"))
    await asyncio.sleep(1.5)  # Each gives up on the old worker's own queue after a second.
    sent = datetime.now(UTC)
    await app.runs.send(run, Vote(approved=False))
    await app.runs.send(run, Guidance(text="Shorter"))
    await asyncio.sleep(1.2)
    await app.up("worker")
    await query

    await app.wait_for(run, lambda record: len(record.revisions) == 2)
    await app.runs.decide(run, Vote(approved=True))
    await app.runs.client.get_workflow_handle(run).result()
    # The early copy saw the rejection at the time of the workflow task before it.
    assert (await app.runs.record(run)).asks[0].closed_at > sent
