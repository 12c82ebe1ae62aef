"""The playground's Web API refuses what Slack refuses, as seen through Slack's own client."""

import copy
import json
import shutil
from urllib.parse import parse_qs, urlsplit

import aiohttp
import pytest
import yaml
from slack_sdk.errors import SlackApiError

from okayed.manifest import Manifest
from shared.errors import UserError
from tests.support import slack as ids
from tests.support.slack import INCIDENTS, RemoteSlack, Slack, slack  # noqa: F401

# ruff: noqa: F811 (a fixture is imported, then named as an argument)


async def refusal(call):
    with pytest.raises(SlackApiError) as caught:
        await call
    return caught.value.response["error"]


def post(slack, text="Hello", channel=INCIDENTS, **more):
    return slack.client().chat_postMessage(channel=channel, text=text, **more)


def section(text, **more):
    return {"type": "section", "text": {"type": "mrkdwn", "text": text, **more}}


def rich(*elements):
    return {"type": "rich_text", "elements": [{"type": "rich_text_section", "elements": list(elements)}]}


def buttons(*labels, **more):
    row = [{"type": "button", "text": {"type": "plain_text", "text": label}, **more} for label in labels]
    return {"type": "actions", "elements": row}


def table(rows, text="x"):
    return {"type": "table", "rows": [[{"type": "raw_text", "text": text}]] * rows}


LIMITS = {
    "blocks": (lambda n: [{"type": "divider"}] * n, 50, "invalid_blocks"),
    "section": (lambda n: [section("x" * n)], 3000, "invalid_blocks"),
    "label": (lambda n: [buttons("x" * n)], 75, "invalid_blocks"),
    "value": (lambda n: [buttons("Go", value="x" * n)], 2000, "invalid_blocks"),
    "same action_id": (lambda n: [buttons(*"ab"[:n], action_id="go")], 1, "invalid_blocks"),
    "same block_id": (lambda n: [{"type": "divider", "block_id": "a"}] * n, 1, "invalid_blocks"),
    "empty text": (lambda n: [rich({"type": "text", "text": "x" * (1 - n)})], 0, "invalid_blocks"),
    "rows": (lambda n: [table(n)], 100, "invalid_blocks"),
    "tables": (lambda n: [table(1)] * n, 1, "invalid_blocks"),
    "cells": (lambda n: [table(1, "x" * n)], 10_000, "invalid_blocks"),
    "message": (lambda n: [section("x" * 3000)] * 4 + [section("x" * n)], 1200, "msg_blocks_too_long"),
    "rich message": (lambda n: [rich({"type": "text", "text": "x" * n})], 11_300, "msg_blocks_too_long"),
}


@pytest.mark.parametrize(("blocks", "most", "error"), LIMITS.values(), ids=LIMITS)
async def test_blocks_pass_at_their_limit_and_fail_past_it(slack, blocks, most, error):
    await post(slack, blocks=blocks(most))
    assert await refusal(post(slack, blocks=blocks(most + 1))) == error
    assert len(slack.bot_messages()) == 1


async def test_a_null_column_setting_and_rich_text_replaced_by_other_blocks_are_refused(slack):
    assert await refusal(post(slack, blocks=[table(1) | {"column_settings": [None]}])) == "invalid_blocks"
    ts = (await post(slack, blocks=[rich({"type": "text", "text": "x"})]))["ts"]
    edit = slack.client().chat_update(channel=INCIDENTS, ts=ts, text="x", blocks=[section("x")])
    assert await refusal(edit) == "block_mismatch"


async def test_an_update_counts_escaped_bytes_drops_blocks_and_keeps_metadata(slack):
    metadata = {"event_type": "card", "event_payload": {"id": "1"}}
    ts = (await post(slack, "é" * 2001, blocks=[buttons("Go")], metadata=metadata))["ts"]
    for text in ("é" * 2001, "&" * 801):
        assert (
            await refusal(slack.client().chat_update(channel=INCIDENTS, ts=ts, text=text)) == "msg_too_long"
        )
    await slack.client().chat_update(channel=INCIDENTS, ts=ts, text="&amp;" * 800)
    assert slack.bot_messages()[0].buttons == []
    for flag, expected in ((True, metadata), (False, {"event_type": "card"})):
        read = await slack.client().conversations_history(channel=INCIDENTS, include_all_metadata=flag)
        assert read["messages"][0]["metadata"] == expected
    assert "metadata" not in (await post(slack, metadata=metadata | {"event_type": "a.b"}))["message"]


async def test_the_bot_posts_only_where_it_is_a_member(slack):
    assert await refusal(post(slack, channel=ids.PUBLIC_WITHOUT_BOT)) == "not_in_channel"
    for hidden in (ids.PRIVATE_WITHOUT_BOT, ids.DM_BETWEEN_PEOPLE):
        assert await refusal(post(slack, channel=hidden)) == "channel_not_found"
    await slack.client().conversations_join(channel=ids.PUBLIC_WITHOUT_BOT)
    await post(slack, channel=ids.PUBLIC_WITHOUT_BOT)
    assert (await post(slack, channel=ids.REQUESTER))["channel"] == slack.requester.dm

    ts = (await post(slack))["ts"]
    await slack.requester.archive(INCIDENTS)
    assert await refusal(post(slack)) == "is_archived"
    assert await refusal(slack.client().chat_update(channel=INCIDENTS, ts=ts, text="x")) == "is_inactive"


async def test_a_reply_to_a_deleted_root_lands_in_the_channel_unless_it_had_replies(slack):
    bare, answered = await slack.requester.say("One"), await slack.requester.say("Two")
    await slack.oncall.reply(answered, "Yes")
    for root in (bare, answered):
        await slack.requester.delete(root)
    assert "thread_ts" not in (await post(slack, thread_ts=bare.ts))["message"]
    assert (
        await refusal(slack.client().conversations_replies(channel=INCIDENTS, ts=bare.ts))
        == "thread_not_found"
    )
    await post(slack, thread_ts=answered.ts)
    assert slack.thread_text(answered) == "This message was deleted.\nYes\nHello"


async def test_an_ephemeral_reply_shows_only_to_its_reader_in_a_thread_that_has_replies(slack):
    root = await slack.requester.say("Root")
    where = {"channel": INCIDENTS, "user": ids.ONCALL, "thread_ts": root.ts}
    await slack.client().chat_postEphemeral(text="Early", **where)
    await slack.requester.reply(root, "Reply")
    await slack.client().chat_postEphemeral(text="Late", **where)
    assert [each.text for each in slack.oncall.thread(root)] == ["Root", "Reply", "Late"]
    assert [each.text for each in slack.requester.thread(root)] == ["Root", "Reply"]


async def test_only_live_mentions_ping_and_only_live_links_unfurl(slack):
    inert = [
        section("&lt;!here&gt; @here https://a.example", verbatim=True),
        rich({"type": "text", "text": "<!channel> https://b.example"}),
    ]
    await post(slack, blocks=inert)
    await post(slack, "<https://c.example|c>", unfurl_links=False, unfurl_media=False)
    assert (slack.pinged, slack.unfurled) == ([], [])
    await post(slack, "<@UONCALL001>", blocks=[section("@here @sre https://d.example")], unfurl_links=False)
    assert (slack.pinged, slack.unfurled) == ([ids.ONCALL, "here", ids.SRE_GROUP], ["https://d.example"])


async def test_typing_is_encoded_as_slack_encodes_it(slack):
    said = await slack.requester.say("@okayed a<b & #incidents https://a.example/?x=1&y=2, 日本 🚀")
    assert said.raw["text"] == (
        f"<@{ids.BOT}> a&lt;b &amp; <#{INCIDENTS}|incidents> <https://a.example/?x=1&amp;y=2>, 日本 :rocket:"
    )


async def test_lists_come_in_pages(slack):
    slack.directory.page_size = 4
    pages = [page["messages"] async for page in await slack.client().conversations_history(channel=INCIDENTS)]
    assert [len(page) for page in pages] == [4, 2]
    assert [raw["ts"] for page in pages for raw in page] == [each.ts for each in reversed(slack.messages())]


async def test_a_persons_private_conversations_are_listed_only_where_the_bot_is(slack):
    listed = await slack.client().users_conversations(user=ids.REQUESTER, types="private_channel,im")
    assert {each["id"] for each in listed["channels"]} == {ids.PRIVATE_WITH_BOT, slack.requester.dm}


async def test_scopes_and_events_come_from_the_manifest():
    data = copy.deepcopy(Manifest.load().data)
    data["oauth_config"]["scopes"]["bot"].remove("groups:history")
    data["settings"]["event_subscriptions"]["bot_events"].remove("app_mention")
    async with Slack(manifest=Manifest(data), redelivery=()) as slack:
        granted = (await slack.client().auth_test()).headers["x-oauth-scopes"]
        assert set(granted.split(",")) == Manifest.load().scopes - {"groups:history"}
        assert (
            await refusal(slack.client().conversations_history(channel=ids.PRIVATE_WITH_BOT))
            == "missing_scope"
        )
        await slack.requester.mention("hello")
        await slack.delivery.settle()
        assert [each.payload["event"]["type"] for each in slack.delivery.log] == ["message"]


def test_the_create_link_carries_the_manifest_under_a_new_command_name():
    link = Manifest.load().with_command("Ops").create_link
    carried = Manifest(yaml.safe_load(parse_qs(urlsplit(link).query)["manifest_yaml"][0]))
    assert (carried.command, carried.scopes) == ("/ops", Manifest.load().scopes)
    with pytest.raises(UserError, match="letters, digits"):
        Manifest.load().with_command("/two words")


async def test_files_are_shared_in_a_thread_and_downloaded_only_with_the_token(slack):
    snippet = await slack.requester.snippet("log.txt", "line one")
    url = snippet.raw["files"][0]["url_private"]
    for token, expected in ((slack.bot_token, "line one"), ("wrong", "Sign in")):
        async with aiohttp.request("GET", url, headers={"Authorization": f"Bearer {token}"}) as reply:
            assert expected in await reply.text()
    await slack.client().files_upload_v2(
        channel=INCIDENTS, thread_ts=snippet.ts, content="all", filename="a.md"
    )
    assert slack.file_content(await slack.wait_for_message(under=snippet)) == "all"


async def test_faults_strike_by_method_and_count(slack):
    slack.faults.outage("chat.post*", times=1)
    slack.faults.rate_limit("chat.post*", retry_after=7, times=1)
    slack.faults.lose_reply("chat.post*", times=1)
    await slack.client().auth_test()
    with pytest.raises(SlackApiError) as outage:
        await post(slack)
    with pytest.raises(SlackApiError) as limited:
        await post(slack)
    assert (outage.value.response.status_code, limited.value.response.headers["Retry-After"]) == (503, "7")
    with pytest.raises(aiohttp.ClientError):
        await post(slack, "Stored")
    await post(slack, "Fine")
    assert [message.text for message in slack.bot_messages()] == ["Stored", "Fine"]


async def test_real_rate_limits_hold_one_channel_back_and_not_another():
    async def flood():
        for _ in range(200):
            await post(slack)

    async with Slack(rate_limits=True) as slack:
        assert await refusal(flood()) == "ratelimited"
        assert len(slack.bot_messages()) >= 10
        await post(slack, channel=ids.PRIVATE_WITH_BOT)


async def test_the_state_file_is_whole_once_a_post_is_acknowledged(tmp_path):
    async with Slack(state_file=tmp_path / "state") as before:
        root = await before.requester.say("Root")
        await before.requester.delete(await before.requester.reply(root, "Gone"))
        await post(before, thread_ts=root.ts, blocks=[buttons("Approve")])
        left = shutil.copy(tmp_path / "state", tmp_path / "left")  # What kill -9 would leave.
    torn = '["message", "CINCIDENTS/1.2", {"text": ["a", "b", "c"], "to'
    left.write_text("nonsense\n" + "".join(torn + line for line in left.read_text().splitlines(True)) + torn)
    async with Slack(state_file=left) as after:
        assert [each.raw for each in after.messages()] == [each.raw for each in before.messages()]
        assert after.live_buttons(root) == ["Approve"]
        assert (after.bot_token, after.link.split("#")[1]) == (before.bot_token, before.link.split("#")[1])
    assert left.stat().st_mode & 0o777 == 0o600


async def test_a_busy_port_and_an_unusable_state_file_name_their_fix(slack, tmp_path):
    for options, fix in (
        ({"port": slack.port}, "OKAYED_PLAYGROUND_PORT"),
        ({"state_file": tmp_path}, "OKAYED_DATA_DIR"),
    ):
        with pytest.raises(UserError, match=fix):
            await Slack(**options).__aenter__()


@pytest.mark.parametrize(
    ("headers", "body", "status"),
    [
        ({}, {}, 200),
        ({"Authorization": "Bearer wrong"}, {}, 401),
        ({"Host": "other.example"}, {}, 403),
        ({"Origin": "http://other.example"}, {}, 403),
        ({}, {"user": "UNOBODY"}, 404),
        ({}, {"after": "soon"}, 400),
    ],
)
async def test_the_page_answers_only_its_own_link(slack, headers, body, status):
    headers = {"Authorization": f"Bearer {slack.link.partition('key=')[2]}"} | headers
    async with aiohttp.request(
        "POST", f"{slack.url}page/state", data=json.dumps(body), headers=headers
    ) as reply:
        assert reply.status == status
        assert ("checkout" in await reply.text()) == (status == 200)


async def test_another_process_can_act_through_the_link(slack):
    remote = RemoteSlack(slack.link)
    await remote.send("Root", user=ids.ONCALL)
    await post(slack, thread_ts=slack.messages()[-1].ts, blocks=[buttons("Approve")])
    card = await remote.wait_for_message(button="Approve")
    assert [each.user for each in await remote.messages(under=card)] == [ids.ONCALL, ids.BOT]
