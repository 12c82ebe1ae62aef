"""Two installs with the same Slack tokens, each with a Temporal namespace of its own."""

import time

from google.protobuf.duration_pb2 import Duration
from prometheus_client import REGISTRY
from temporalio.api.workflowservice.v1 import RegisterNamespaceRequest

from shared.slack.messages import metadata
from shared.temporal.runs import new_id
from tests.support.door import all_runs, next_card, started
from tests.support.slack import BOT, INCIDENTS, Message
from tests.support.temporal import eventually

ELSEWHERE = "same Slack tokens"


async def test_an_install_leaves_the_runs_of_another_alone_and_says_why(stack):
    first = await stack()
    slack, requester = first.slack, first.slack.requester
    card, run = await started(first)
    asked = await requester.mention("Summarise the incident")
    await next_card(first, asked)
    await requester.click(card, "Guide")
    await requester.wait_for_modal()
    await first.down("bot")
    namespace = RegisterNamespaceRequest(
        namespace=run, workflow_execution_retention_period=Duration(seconds=86_400)
    )
    await first.runs.client.workflow_service.register_namespace(namespace)
    second = await stack(slack=slack, parts=["bot"], temporal_namespace=run)

    assert ELSEWHERE in str(await requester.submit("Keep it short"))
    acts = [
        lambda: requester.click(card, "Approve"),
        lambda: requester.reply(card, "Keep it short"),
        lambda: requester.reply(asked, "Keep it short"),
        lambda: requester.mention("Look at the pool", asked),
        lambda: requester.mention("stop", card),
    ]
    for count, act in enumerate(acts):
        await act()
        await requester.wait_for_ephemeral(ELSEWHERE, after=count)
    assert "Look at the pool" in requester.ephemerals[3].text
    assert slack.current(card).raw == card.raw

    left = ("okayed_slack_requests_total", {"kind": "event", "outcome": "failed"})
    before = REGISTRY.get_sample_value(*left)
    await requester.delete(card)  # It is not acknowledged, so Slack offers it again, perhaps to the first.

    # Past Temporal's retention, a finished run may be this install's own, and its thread is free again.
    old = slack.workspace.authored(BOT, text="Done", metadata=metadata(run=new_id(), key="root"))
    root = Message(old | {"ts": f"{time.time() - 2 * 86_400:.6f}"}, {}, INCIDENTS)
    slack.workspace.messages[INCIDENTS][root.ts] = root
    await requester.mention("Once more", root)
    assert [row.title for row in await all_runs(second, 1)] == ["Once more"]
    await eventually(lambda: REGISTRY.get_sample_value(*left) != before)
