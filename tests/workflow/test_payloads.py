"""What is stored in Temporal, read back raw from a real server."""

import base64
import os
import uuid
from datetime import timedelta

import pytest
from pydantic import SecretStr
from temporalio.api.common.v1 import Payload
from temporalio.api.sdk.v1 import WorkflowMetadata
from temporalio.client import WorkflowExecutionStatus, WorkflowFailureError
from temporalio.common import RawValue
from temporalio.worker import Worker

from shared.errors import UserError
from shared.temporal.connection import connect
from shared.temporal.converter import UNREADABLE
from shared.temporal.encryption import ENCODING, KEY_ID, key_id
from tests.support.probe import Note, Probe, shout
from tests.support.temporal import eventually

OLD, NEW = os.urandom(32), os.urandom(32)


async def with_keys(settings, *keys):
    listed = SecretStr(",".join(base64.b64encode(key).decode() for key in keys))
    return await connect(settings.model_copy(update={"okayed_encryption_keys": listed}))


def worker(client, settings):
    # With no cache, every task replays the whole history.
    return Worker(
        client,
        task_queue=settings.temporal_task_queue,
        workflows=[Probe],
        activities=[shout],
        max_cached_workflows=0,
    )


async def start(client, settings, text):
    return await client.start_workflow(
        Probe.run,
        Note(note_text=text),
        id=str(uuid.uuid4()),
        task_queue=settings.temporal_task_queue,
        memo={"first": text},
        task_timeout=timedelta(seconds=3),
    )


async def events(run, kind):
    field = f"{kind}_event_attributes"
    return [getattr(event, field) async for event in run.fetch_history_events() if event.HasField(field)]


async def stored(run):
    history = b"".join([event.SerializeToString() async for event in run.fetch_history_events()])
    return history + (await run.describe()).raw_description.SerializeToString()


async def test_payloads_are_plain_camel_case_json(client, settings):
    async with worker(client, settings):
        run = await start(client, settings, "héllo")
        await run.signal("tell", args=[{"approved": True}, None, "end"])
        assert await run.result() == ["héllo!", {"approved": True}, None, "end"]
        about = await run.query("__temporal_workflow_metadata", result_type=WorkflowMetadata)

    [started] = await events(run, "workflow_execution_started")
    assert started.input.payloads[0].metadata == {"encoding": b"json/plain"}
    assert started.input.payloads[0].data.decode() == '{"noteText":"héllo"}'
    assert about.definition.type == "Probe"


@pytest.mark.parametrize("keys", [[], [OLD]], ids=["plain", "encrypted"])
async def test_unreadable_signals_reach_the_handler_and_harm_nothing(client, settings, keys):
    broken = [
        Payload(metadata={"encoding": b"json/plain"}, data=b"{approved: true"),
        Payload(metadata={"encoding": b"json/plain"}, data=b'"\xff"'),
        Payload(metadata={"encoding": b"json/plain"}, data=b"[" * 50_000),
        Payload(metadata={"encoding": b"json/plain"}, data=b"NaN"),
        Payload(metadata={"encoding": b"binary/plain"}, data=b"go on"),
        Payload(metadata={"encoding": b"json/protobuf"}, data=b"{}"),
        Payload(metadata={"encoding": b"\xff"}),
        Payload(data=b"true"),
        Payload(metadata={"encoding": ENCODING, KEY_ID: b"another-program"}, data=os.urandom(40)),
    ]
    for key in keys:
        for data in (b"", os.urandom(40)):
            broken.append(Payload(metadata={"encoding": ENCODING, KEY_ID: key_id(key)}, data=data))

    own = await with_keys(settings, *keys) if keys else client
    async with worker(own, settings):
        run = await start(own, settings, "hi")
        for payload in broken:
            await client.get_workflow_handle(run.id).signal("tell", RawValue(payload))
        await run.signal("tell", "end")
        assert await run.result() == ["hi!", *[UNREADABLE] * len(broken), "end"]
    assert not await events(run, "workflow_task_failed")


async def test_a_key_hides_inputs_signals_results_memos_and_failures(client, settings):
    keyed = await with_keys(settings, OLD)
    async with worker(keyed, settings):
        run = await start(keyed, settings, "confidential")
        await run.signal("tell", args=["confidential too", "end"])
        assert await run.result() == ["confidential!", "confidential too", "end"]
        failed = await start(keyed, settings, "fail confidential")
        with pytest.raises(WorkflowFailureError) as failure:
            await failed.result()
    assert failure.value.cause.message == "gave up on fail confidential"
    assert failure.value.cause.cause.cause.message == "fail confidential"
    assert await (await run.describe()).memo() == {"first": "confidential", "later": "confidential"}
    assert b"confidential" not in await stored(run) + await stored(failed)
    assert b"confidential" in await stored(await start(client, settings, "confidential"))

    for stranger in (client, await with_keys(settings, NEW)):
        for closed in (run, failed):
            with pytest.raises(UserError, match="not in OKAYED_ENCRYPTION_KEYS"):
                await stranger.get_workflow_handle(closed.id).result()


async def test_a_plain_run_goes_on_through_a_first_key_and_a_rotation(client, settings):
    run = await start(client, settings, "plain")
    await (await with_keys(settings, OLD)).get_workflow_handle(run.id).signal("tell", "old")
    rotated = await with_keys(settings, NEW, OLD)
    async with worker(rotated, settings):
        await run.signal("tell", "end")
        await rotated.get_workflow_handle(run.id).result()

    new_only = await with_keys(settings, NEW)
    assert await new_only.get_workflow_handle(run.id).result() == ["plain!", "old", "end"]


@pytest.mark.parametrize("sealed", ["input", "signal"])
@pytest.mark.parametrize("worker_keys", [[], [NEW]], ids=["no key", "another key"])
async def test_a_run_waits_for_a_worker_that_has_its_key(client, settings, sealed, worker_keys):
    keyed = await with_keys(settings, OLD, NEW)
    run = await start(keyed if sealed == "input" else client, settings, "hi")
    await keyed.get_workflow_handle(run.id).signal("tell", args=["a vote", "end"])

    async with worker(await with_keys(settings, *worker_keys) if worker_keys else client, settings):
        await eventually(lambda: events(run, "workflow_task_failed"))
    assert (await run.describe()).status == WorkflowExecutionStatus.RUNNING
    assert not await events(run, "activity_task_scheduled")

    async with worker(keyed, settings):
        assert await keyed.get_workflow_handle(run.id).result() == ["hi!", "a vote", "end"]
