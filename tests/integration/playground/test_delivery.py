"""What a real Bolt app receives from the playground, and what happens when it is slow or cut off."""

import asyncio

import aiohttp
import pytest
from aiohttp.test_utils import TestServer as Server
from slack_bolt.adapter.socket_mode.async_handler import AsyncSocketModeHandler
from slack_bolt.async_app import AsyncApp
from slack_sdk.errors import SlackApiError
from slack_sdk.webhook.async_client import AsyncWebhookClient

from okayed.playground.errors import NotAcknowledged, NotPossible
from tests.support.slack import BOT, INCIDENTS, OTHER_TEAM, PRIVATE_WITH_BOT, Slack


def plain(text):
    return {"type": "plain_text", "text": text}


CARD = [{"type": "actions", "elements": [{"type": "button", "action_id": "go", "text": plain("Go")}]}]
COUNT = {"type": "number_input", "action_id": "n", "is_decimal_allowed": False, "max_value": "9"}
FORM = {
    "type": "modal",
    "callback_id": "form",
    "title": plain("Scale"),
    "submit": plain("Save"),
    "blocks": [{"type": "input", "block_id": "count", "label": plain("Count"), "element": COUNT}],
}


def bolt_app(slack):
    app = AsyncApp(client=slack.client(), signing_secret=slack.signing_secret)

    @app.command("/agent")
    async def command(ack, body):
        if body["text"] != "hang":
            await ack(f"Got {body['text']}")

    @app.action("go")
    async def click(ack):
        await ack()

    @app.view("form")
    async def submit(ack, view):
        if view["state"]["values"]["count"]["n"]["value"] == "0":
            return await ack(response_action="errors", errors={"count": "Not zero."})
        return await ack(
            response_action="update", view={"type": "modal", "title": plain("Done"), "blocks": []}
        )

    async def acknowledge():
        pass

    for event in ("message", "app_mention", "channel_archive", "group_left"):
        app.event(event)(acknowledge)
    return app


@pytest.fixture
async def slack():
    async with Slack() as slack:
        handler = AsyncSocketModeHandler(bolt_app(slack), slack.app_token)
        await handler.connect_async()
        await slack.wait_for_bot()
        yield slack
        await handler.close_async()


async def acked_events(slack):
    await slack.delivery.settle()
    return [(each.payload["event"], each.attempt) for each in slack.delivery.log if each.acked]


async def clicked(slack, person):
    await slack.client().chat_postMessage(channel=INCIDENTS, text="Card", blocks=CARD)
    await person.click(slack.bot_messages()[-1], "Go")
    return [each.payload for each in slack.delivery.log if each.kind == "interactive"][-1]


async def test_a_mention_arrives_twice_and_again_when_edited(slack):
    await slack.requester.edit(await slack.requester.mention("help"), "@okayed help me")
    kinds = sorted(event.get("subtype", event["type"]) for event, _ in await acked_events(slack))
    assert kinds == ["app_mention", "app_mention", "message", "message_changed"]


async def test_the_two_copies_of_a_mention_can_swap_order(slack):
    slack.workspace.mention_first = True
    await slack.requester.mention("help")
    assert [event["type"] for event, _ in await acked_events(slack)] == ["app_mention", "message"]


async def test_losing_a_channel_is_an_event(slack):
    await slack.requester.archive(INCIDENTS)
    await slack.requester.remove(BOT, PRIVATE_WITH_BOT)
    await slack.requester.say("Unheard", PRIVATE_WITH_BOT)
    assert [event["type"] for event, _ in await acked_events(slack)] == ["channel_archive", "group_left"]


@pytest.mark.parametrize(
    ("fault", "attempts"), [("duplicate_events", [0, 1, 2]), ("lose_first_delivery", [1])]
)
async def test_an_event_can_arrive_again_or_only_as_a_retry(slack, fault, attempts):
    getattr(slack.faults, fault)()
    await slack.requester.say("Hello")
    assert [attempt for _, attempt in await acked_events(slack)] == attempts
    assert len({each.payload["event_id"] for each in slack.delivery.log}) == 1


async def test_an_unheard_event_gets_three_retries():
    async with Slack(redelivery=(0, 0, 0)) as slack:
        await slack.requester.say("Hello")
        await slack.delivery.settle()
        assert [(each.attempt, each.acked) for each in slack.delivery.log] == [(n, None) for n in range(4)]


async def test_a_command_must_be_acknowledged_and_is_never_sent_again(slack):
    await slack.requester.command("/agent start a & b")
    assert slack.requester.ephemerals[0].text == "Got start a & b"
    with pytest.raises(NotPossible, match="another organisation"):
        await slack.outsider.command("help")
    slack.delivery.ack_timeout = 0.05
    with pytest.raises(NotAcknowledged):
        await slack.requester.command("hang")
    assert [each.payload["text"] for each in slack.delivery.log] == ["start a &amp; b", "hang"]


async def test_a_response_url_replaces_the_clicked_message_by_default_and_works_five_times(slack):
    payload = await clicked(slack, slack.outsider)
    assert payload["user"]["team_id"] == OTHER_TEAM != payload["team"]["id"]
    hook = AsyncWebhookClient(payload["response_url"])
    await hook.send(text="Private", replace_original=False)
    assert (slack.outsider.ephemerals[0].text, slack.bot_messages()[0].buttons) == ("Private", ["Go"])
    assert [(await hook.send(text=f"Use {n}")).status_code for n in range(2, 7)] == [200] * 4 + [404]
    assert slack.bot_messages()[0].text == "Use 5"


async def test_a_trigger_opens_one_modal_and_expires(slack):
    first, second = [(await clicked(slack, slack.requester))["trigger_id"] for _ in range(2)]
    view = (await slack.client().views_open(trigger_id=first, view=FORM))["view"]
    with pytest.raises(SlackApiError, match="exchanged_trigger_id"):
        await slack.client().views_open(trigger_id=first, view=FORM)
    with pytest.raises(SlackApiError, match="hash_conflict"):
        await slack.client().views_update(view_id=view["id"], hash="stale", view=FORM)
    with pytest.raises(SlackApiError, match="1 to 24 characters"):
        await slack.client().views_open(trigger_id=second, view=FORM | {"title": plain("x" * 25)})
    slack.views.trigger_seconds = 0
    with pytest.raises(SlackApiError, match="expired_trigger_id"):
        await slack.client().views_open(trigger_id=second, view=FORM)


async def test_a_form_is_checked_by_the_client_and_then_by_the_app(slack):
    await slack.client().views_open(
        trigger_id=(await clicked(slack, slack.requester))["trigger_id"], view=FORM
    )
    for answer, error in (("", "required"), ("1.5", "whole number"), (10, "to 9"), (0, "Not zero")):
        assert error in (await slack.requester.submit({"Count": answer}))["count"]
    assert await slack.requester.submit({"Count": 3}) == {}
    assert slack.requester.modal.title == "Done"


async def test_the_app_gets_a_new_socket_after_a_refresh(slack):
    await slack.delivery.refresh_sockets()
    await slack.wait_for(lambda: slack.delivery.connections == 2 and len(slack.delivery.sockets) == 1)
    await slack.requester.command("again")
    assert slack.requester.ephemerals[0].text == "Got again"


async def test_a_silent_socket_stays_open_and_answers_no_ping_until_it_is_dropped():
    async with Slack() as slack, aiohttp.ClientSession() as session:

        async def connect():
            url = (await slack.client().apps_connections_open(app_token=slack.app_token))["url"]
            socket = await session.ws_connect(url, autoping=False)
            assert (await socket.receive_json())["type"] == "hello"
            return socket

        silent = await connect()
        slack.delivery.silence_sockets()
        live = await connect()
        for socket in (silent, live):
            await socket.ping()
        assert (await live.receive()).type is aiohttp.WSMsgType.PONG
        with pytest.raises(TimeoutError):
            await asyncio.wait_for(silent.receive(), 0.1)
        assert len(slack.delivery.sockets) == 2
        slack.delivery.drop_sockets()
        assert (await live.receive()).type is aiohttp.WSMsgType.CLOSED


async def test_signed_requests_reach_an_http_app_and_a_wrong_secret_does_not():
    async with Slack() as slack, Server(bolt_app(slack).web_app()) as server:
        slack.delivery.request_url = str(server.make_url("/slack/events"))
        await slack.requester.say("Hello")
        assert [event["text"] for event, _ in await acked_events(slack)] == ["Hello"]
        await slack.requester.command("日本")
        assert slack.requester.ephemerals[0].text == "Got 日本"
        assert (await clicked(slack, slack.requester))["actions"][0]["action_id"] == "go"
        slack.delivery.signing_secret = "wrong"
        with pytest.raises(NotAcknowledged):
            await slack.requester.command("help")
