"""The page, in a browser, in front of a small real Bolt app."""

import pytest
from playwright.async_api import expect
from slack_bolt.adapter.socket_mode.async_handler import AsyncSocketModeHandler
from slack_bolt.async_app import AsyncApp

from shared.slack.client import permalink
from tests.support.browser import PHONE, send, switch_to, thread_pane
from tests.support.slack import INCIDENTS, ONCALL, REQUESTER, Slack

MARKUP = "<img src=x> & <b>bold</b>"


def plain(text):
    return {"type": "plain_text", "text": text}


def button(label, **more):
    return {"type": "button", "action_id": label, "text": plain(label), **more}


def paragraph(text, kind="rich_text_section"):
    return {"type": kind, "elements": [{"type": "text", "text": text}]}


def field(label, kind, **more):
    return {
        "type": "input",
        "block_id": label,
        "label": plain(label),
        "element": {"type": kind, "action_id": "value", **more},
    }


SURE = {
    "title": plain("Cancel this run?"),
    "text": plain("It stops."),
    "confirm": plain("Yes"),
    "deny": plain("No"),
}
STEPS = {"type": "rich_text_list", "style": "ordered", "elements": [paragraph("Search"), paragraph("Draft")]}
CARD = [
    {"type": "header", "text": plain("Plan")},
    {
        "type": "section",
        "text": {"type": "mrkdwn", "text": ":eyes: *For* <@UREQUESTER> <javascript:x()|run>"},
    },
    {"type": "rich_text", "elements": [STEPS, paragraph(MARKUP, "rich_text_preformatted")]},
    {"type": "table", "rows": [[{"type": "raw_text", "text": text} for text in row] for row in ("ab", "cd")]},
    {"type": "context", "elements": [{"type": "mrkdwn", "text": "Due <!date^1800000000^{date_num}|soon>"}]},
    {"type": "actions", "elements": [button("Guide", style="primary"), button("Cancel", confirm=SURE)]},
]
OPTIONS = [{"text": plain(name), "value": name.lower()} for name in ("API", "Web")]
FORM = {
    "type": "modal",
    "callback_id": "form",
    "title": plain("Guide"),
    "submit": plain("Save"),
    "blocks": [
        field("Advice", "plain_text_input", multiline=True),
        field("Service", "static_select", options=OPTIONS),
        field("Skip", "checkboxes", options=OPTIONS),
    ],
}


@pytest.fixture
async def slack():
    async with Slack() as slack:
        app = AsyncApp(client=slack.client())

        @app.command("/agent")
        async def start(ack, client, body):
            await ack()
            if body["text"] == "slow":
                return
            root = await client.chat_postMessage(
                channel=body["channel_id"], text=f"<@{body['user_id']}> asked"
            )
            await client.chat_postMessage(channel=INCIDENTS, thread_ts=root["ts"], text="Plan", blocks=CARD)

        @app.action("Guide")
        async def guide(ack, client, body):
            await ack()
            await client.views_open(trigger_id=body["trigger_id"], view=FORM)

        @app.action("Cancel")
        async def cancel(ack, respond, body):
            await ack()
            await respond("Not yours", replace_original=False, thread_ts=body["message"]["thread_ts"])

        @app.view("form")
        async def save(ack, view):
            if view["state"]["values"]["Advice"]["value"]["value"] == "no":
                return await ack(response_action="errors", errors={"Advice": "Say more."})
            return await ack()

        @app.event("app_home_opened")
        async def home(client, event):
            root = slack.bot_messages()[0]
            link = f"<{slack.url}archives/{INCIDENTS}/p{root.ts.replace('.', '')}|Your run>"
            blocks = [{"type": "section", "text": {"type": "mrkdwn", "text": link}}]
            await client.views_publish(user_id=event["user"], view={"type": "home", "blocks": blocks})

        @app.event("app_mention")
        async def mentioned(client, event):
            await client.reactions_add(channel=event["channel"], timestamp=event["ts"], name="eyes")

        @app.event("message")
        async def ignore():
            pass

        handler = AsyncSocketModeHandler(app, slack.app_token)
        await handler.connect_async()
        await slack.wait_for_bot()
        yield slack
        await handler.close_async()


async def test_a_newcomer_goes_from_a_suggestion_through_buttons_a_form_and_home(slack, page):
    await page.goto(slack.url)
    await expect(page.get_by_text("by the link that okayed printed")).to_be_visible()
    await page.goto(slack.link)
    await page.get_by_role("button", name="/agent start Summarise").click()
    thread = thread_pane(page)
    await expect(thread.get_by_text(MARKUP)).to_be_visible()
    await expect(thread.get_by_text("👀 For @Developer run")).to_be_visible()
    await expect(thread.get_by_role("link")).to_have_count(0)

    await thread.get_by_role("button", name="Guide").click()
    form = page.get_by_role("dialog", name="Guide")
    await form.get_by_label("Advice").fill("no")
    await form.get_by_label("Service").select_option("Web")
    await form.get_by_role("checkbox", name="API").check()
    await form.get_by_role("button", name="Save").click()
    await expect(form.get_by_text("Say more.")).to_be_visible()
    await form.get_by_label("Advice").fill("Be brief")
    await form.get_by_role("button", name="Save").click()
    await expect(form).to_be_hidden()
    values = slack.delivery.log[-1].payload["view"]["state"]["values"]
    assert values["Service"]["value"]["selected_option"]["value"] == "web"
    assert values["Skip"]["value"]["selected_options"] == OPTIONS[:1]

    for answer in ("No", "Yes"):
        await thread.get_by_role("button", name="Cancel").click()
        await page.get_by_role("alertdialog").get_by_role("button", name=answer).click()
    await expect(thread.get_by_text("Not yours")).to_have_count(1)
    await switch_to(page, ONCALL)
    await expect(thread.get_by_text("Not yours")).to_have_count(0)
    assert len(slack.calls_to("response_url")) == 1

    await page.set_viewport_size(PHONE)
    await page.get_by_role("button", name="Show conversations").click()
    await page.get_by_role("button", name="okayed", exact=True).click()
    await page.get_by_role("link", name="Your run").click()
    await expect(thread.get_by_role("button", name="Guide")).to_be_in_viewport()
    assert await page.evaluate("document.documentElement.scrollWidth") == PHONE["width"]

    source, root = slack.messages()[1], slack.bot_messages()[0]
    cited = f"<{permalink(slack.url, INCIDENTS, source.ts)}|A source>"
    await slack.client().chat_postMessage(channel=INCIDENTS, thread_ts=root.ts, text=cited)
    await thread.get_by_role("link", name="A source").click()
    await expect(page.get_by_role("dialog").get_by_text(source.text)).to_be_visible()
    await expect(thread.get_by_role("link", name="A source")).to_be_in_viewport()
    await page.get_by_role("button", name="Open its thread").click()
    await expect(thread.get_by_text(source.text)).to_be_visible()
    await page.go_back()
    await expect(thread.get_by_role("link", name="A source")).to_be_visible()
    await page.go_back()
    await expect(page.get_by_role("link", name="Your run")).to_be_visible()
    await expect(page.get_by_label("You are")).to_have_value(ONCALL)


async def test_typing_and_scrolling_survive_updates_and_refusals(slack, page):
    for number in range(30):
        last = await slack.oncall.say(f"Note {number}")
    await page.goto(slack.link)
    await page.goto(f"{slack.url}archives/{INCIDENTS}/p{last.ts.replace('.', '')}")
    log, reply = page.get_by_role("log", name="Messages"), page.get_by_role("textbox", name="Reply")
    await send(page, "/agent help", "Reply")
    await expect(page.get_by_text("/agent is not supported in threads")).to_be_visible()
    await expect(reply).to_have_value("/agent help")

    await reply.fill("@oka")
    await reply.press("Enter")
    await log.evaluate("log => log.scrollTo(0, 100)")
    await slack.alert()
    await expect(log.get_by_text("Payments queue is backing up")).to_be_attached()
    assert await log.evaluate("log => log.scrollTop") == 100
    await expect(reply).to_have_value("@okayed ")
    await reply.press("Enter")
    await expect(thread_pane(page).get_by_role("img", name="eyes reaction")).to_be_visible()

    for asker, typed in ((ONCALL, ""), (REQUESTER, "Half a sent")):
        async with page.expect_response("**/page/send"):
            await send(page, "/agent slow")
        await reply.fill(typed)
        for text in (f"<@{asker}> asked", f"After {asker}"):
            await slack.client().chat_postMessage(channel=INCIDENTS, text=text)
        await expect(log.get_by_text(f"After {asker}")).to_be_attached()
        assert await page.evaluate("history.state.thread") == last.ts
        await expect(reply).to_have_value(typed)
