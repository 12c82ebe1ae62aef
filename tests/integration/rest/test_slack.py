"""REST beside the Slack bot."""

from aiohttp import ClientSession

from okayed.playground.sample import TEAM
from tests.support.rest import Caller
from tests.support.slack import INCIDENTS


async def test_run_started_in_a_channel_has_a_thread_that_a_rest_decision_updates(stack):
    app = await stack(parts=("worker", "api"))
    async with ClientSession() as session:
        api = Caller(app.url, session)
        run = await api.start({"topic": "Summarise the incident", "channel": INCIDENTS})
        await app.slack.wait_for_message(button="Approve")
        assert (await api.post(f"{run}/approve", {"approved": True, "revision": 1})).status == 202
        assert INCIDENTS in (await api.until(run, "completed"))["threadLink"]
    await app.slack.wait_for(
        lambda: not any("Approve" in message.buttons for message in app.slack.messages(INCIDENTS)),
        "the Approve button to go",
    )


async def test_run_in_a_channel_is_bound_to_its_workspace_but_does_not_need_slack_to_start(stack):
    app = await stack(parts=("api",))
    body = {"topic": "Summarise the incident", "channel": INCIDENTS}
    async with ClientSession() as session:
        api = Caller(app.url, session)

        async def team_of(key):
            run = await api.start(body, headers={"Idempotency-Key": f"{app.runs.task_queue} {key}"})
            return (await app.runs.request(run.removeprefix("/agents/"))).slack.team

        outage = app.slack.faults.outage()
        assert await team_of("first") is None
        outage.stop()
        assert await team_of("second") == TEAM
        assert await team_of("first") is None  # A repeat, and no conflict.


async def test_mistyped_runbook_started_with_no_worker_fails_with_the_reason(stack):
    app = await stack(parts=("api",))
    async with ClientSession() as session:
        api = Caller(app.url, session)
        run = await api.start({"runbook": {"name": "bonce"}})
        await app.up("worker")
        assert "bonce" in (await api.until(run, "failed"))["error"]
