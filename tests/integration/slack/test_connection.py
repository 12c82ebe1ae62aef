"""How the Slack door connects, and what it does when Slack or Temporal lets it down."""

import asyncio
from contextlib import asynccontextmanager

import aiohttp
import pytest
from prometheus_client import REGISTRY
from pydantic import SecretStr
from structlog.testing import capture_logs

from bot.slack.app import running_bot
from okayed.parts import pointed_at, running_parts
from okayed.playground.errors import NotAcknowledged
from shared.errors import UserError
from shared.slack.client import slack_client, slack_session
from shared.slack.directory import Directory
from shared.temporal.connection import connect
from shared.temporal.runs import Runs
from shared.text.redact import Redactor
from tests.support.door import answer_to, finished_run, guidance, started
from tests.support.gateway import SERVER_NAME, gateway, write_certificates
from tests.support.model import KEY, http_error
from tests.support.processes import env_of
from tests.support.temporal import eventually, free_port


@asynccontextmanager
async def lone_bot(settings, **options):
    async with slack_session() as session:
        runs = Runs(await connect(settings), settings.temporal_task_queue)
        directory = Directory(slack_client(settings, session))
        async with running_bot(settings, runs, directory, **options) as is_connected:
            yield is_connected


@pytest.mark.parametrize(
    ("setting", "token"), [("slack_bot_token", "xoxb-no"), ("slack_app_token", "xapp-no")]
)
async def test_a_bad_token_is_named_at_the_start(settings, slack, setting, token):
    wrong = pointed_at(settings, slack).model_copy(update={setting: SecretStr(token)})
    with pytest.raises(UserError, match=f"Slack refused {setting.upper()}"):
        async with lone_bot(wrong):
            pass


async def test_a_dropped_replaced_or_silent_socket_is_rebuilt(settings, slack):
    async with lone_bot(pointed_at(settings, slack), silence=2) as is_connected:
        outage = slack.faults.outage("apps.connections.open")
        slack.delivery.drop_sockets()
        await slack.wait_for(lambda: outage.hits, "an attempt to reconnect")
        assert not await is_connected()
        outage.stop()
        await eventually(is_connected)
        await slack.delivery.refresh_sockets()
        await slack.wait_for_bot(sockets=2)  # The old one stays open for its last requests.
        slack.delivery.silence_sockets()
        await slack.wait_for(
            lambda: [each.silent for each in slack.delivery.sockets] == [False], "one socket"
        )
        assert "Only a button approves" in await answer_to(slack.requester, "help")


@pytest.mark.parametrize("method", ["auth.test", "apps.connections.open"])
async def test_with_slack_down_at_the_start_the_rest_works_and_the_bot_follows(stack, slack, method):
    outage = slack.faults.outage(method)
    app = await stack(slack=slack, parts=[])
    parts = running_parts(app.settings, ["worker", "bot", "api"], Redactor())
    async with parts as running, aiohttp.ClientSession() as session:
        async with session.get(f"{app.url}/readyz") as answer:
            assert (answer.status, "Not ready: slack." in await answer.text()) == (503, True)
        await app.wait_for(await app.start_run(), "awaiting_approval")
        outage.stop()
        await eventually(running.checks["slack"], 60)
        await slack.wait_for_bot()
        assert "Only a button approves" in await answer_to(slack.requester, "help")


async def test_reconnecting_waits_as_long_as_slack_asks(settings, slack):
    async with lone_bot(pointed_at(settings, slack)):
        await slack.wait_for_bot()
        slack.faults.rate_limit("apps.connections.open", retry_after=1, times=1)
        slack.delivery.drop_sockets()
        await slack.wait_for(lambda: slack.delivery.connections == 2, "a new socket")
    _, refused, granted = (call for call in slack.calls if call.method == "apps.connections.open")
    assert granted.started >= refused.started + 1  # A slow machine only makes it later.


async def test_a_late_pong_costs_no_connection_and_another_bot_is_mentioned_once(settings, slack):
    slack.faults.delay_pong(5.5)
    with capture_logs() as logs:
        async with lone_bot(pointed_at(settings, slack)), lone_bot(pointed_at(settings, slack)):
            await slack.wait_for_bot(sockets=2)
            await slack.wait_for(lambda: all(each.pongs for each in slack.delivery.sockets), "the pongs")
            assert slack.delivery.connections == len(slack.delivery.sockets) == 2
    assert [line["log_level"] for line in logs if "shares" in line["event"]] == ["info"]


async def test_signed_http_carries_a_whole_run_and_refuses_the_unsigned(stack, slack):
    port = free_port()
    url = slack.delivery.request_url = f"http://127.0.0.1:{port}/slack/events"
    secret = SecretStr(slack.signing_secret)
    app = await stack(slack=slack, slack_app_token=None, slack_signing_secret=secret, slack_http_port=port)
    counted = ("okayed_slack_requests_total", {"kind": "click", "outcome": "done"})
    clicks = REGISTRY.get_sample_value(*counted) or 0
    card, run = await started(app)
    await slack.wait_for_reaction(await slack.requester.reply(card, "Keep it short"))
    await slack.requester.click(card, "Guide")
    assert await slack.requester.submit(" ")
    await slack.requester.click(await slack.wait_for_message(button="Approve"), "Approve")
    await app.wait_for(run, "completed")
    assert REGISTRY.get_sample_value(*counted) == clicks + 2
    async with aiohttp.request("POST", url, data=slack.delivery.log[0].payload) as unsigned:
        assert unsigned.status == 401


async def test_with_temporal_down_everyone_is_told_and_nothing_is_lost(stack, tmp_path):
    app = await stack()
    slack, requester = app.slack, app.slack.requester
    slack.delivery.redelivery = [1] * 60
    card, run = await started(app)
    await app.down("bot")
    is_down = False

    def unless_down(sent):
        if is_down:
            raise ConnectionResetError
        return sent

    write_certificates(tmp_path)
    async with gateway(app.settings.temporal_address, tmp_path, rewrite=unless_down) as address:
        tls = {"temporal_tls_ca": tmp_path / "ca.pem", "temporal_tls_server_name": SERVER_NAME}
        async with lone_bot(app.settings.model_copy(update={"temporal_address": address, **tls})):
            await requester.click(card, "Guide")
            await requester.wait_for_modal()
            is_down = True
            reply = await requester.reply(card, "Keep it short")
            await slack.oncall.open_home()
            errors, *_ = await asyncio.gather(
                requester.submit("In plain words"),
                requester.click(card, "Approve"),
                slack.oncall.command("start Words worth keeping"),
                return_exceptions=True,  # A click that is not stored in time is not acknowledged.
            )
            assert "again" in str(errors)
            await requester.wait_for_ephemeral("Try again")
            await requester.wait_for_ephemeral("Slack will hand it to me again")
            await slack.oncall.wait_for_ephemeral("Words worth keeping")
            await slack.oncall.wait_for_home("Temporal did not answer")
            is_down = False
            await slack.wait_for_reaction(reply)
            assert await requester.submit("In plain words") == {}
            record = await app.wait_for(run, lambda record: len(record.guidance) == 2)
    assert sorted(guidance(record)) == ["In plain words", "Keep it short"]
    assert not any(ask.votes for ask in record.asks)


async def test_a_slow_slack_never_costs_the_acknowledgement(stack):
    app = await stack()
    app.slack.faults.delay(3.5, "users.info", times=1)
    await app.start()
    assert all(sent.acked for sent in app.slack.delivery.log if sent.kind == "slash_commands")


async def test_a_slow_worker_gets_a_form_that_is_filled_in_later(stack):
    app = await stack()
    card, _ = await started(app)
    await app.down("worker")
    await app.slack.requester.click(card, "Drop steps")
    await app.slack.requester.wait_for_modal("No worker is polling")


async def test_a_surprise_is_shown_only_as_a_reference(stack):
    app = await stack(parts=["bot"])
    app.slack.faults.error("a_secret_detail", "views.open")
    answer = await answer_to(app.slack.requester, "start")
    assert "reference" in answer
    assert "a_secret_detail" not in answer


async def test_with_the_reply_to_every_post_lost_each_message_appears_once(stack):
    app = await stack()
    slack = app.slack
    lost = slack.faults.lose_reply("chat.postMessage")
    card, run = await finished_run(app)
    keys = [message.raw["metadata"]["event_payload"]["key"] for message in slack.bot_messages()]
    assert len(keys) == len(set(keys)) == lost.hits == 3  # The root, the card and the answer.
    assert ((await app.runs.summary(run)).status, slack.live_buttons(card)) == ("completed", [])


async def test_a_key_that_the_models_error_quotes_is_in_no_message_or_log(stack, model, processes):
    model.always("plan", http_error(401, f"Incorrect API key provided: {KEY}"))
    app = await stack(model=model, parts=["bot"])
    worker = await processes.serve("worker", **env_of(app.settings) | {"LOG_LEVEL": "debug"})
    await app.slack.requester.command("start Summarise the incident")
    await app.slack.wait_for_message("OPENAI_API_KEY", button="Plan again")
    assert await worker.stop() == 0
    assert KEY not in worker.output + str([message.raw for message in app.slack.bot_messages()])


async def test_a_click_that_is_neither_stored_nor_answered_is_not_acknowledged(stack):
    app = await stack()
    card, run = await started(app)
    app.slack.faults.outage()
    with pytest.raises(NotAcknowledged):
        await app.slack.sre_lead.click(card, "Approve")
    await app.slack.sre_lead.command("start anything")
    await app.slack.sre_lead.wait_for_ephemeral("could not confirm")
    app.slack.faults.clear()
    assert not (await app.runs.record(run)).asks[0].votes
