import pytest

from shared.slack.decoding import decode, message_text


@pytest.mark.parametrize(
    ("sent", "typed"),
    [
        ("a &lt; b &amp;&amp; c &gt; d 障害 :fire:", "a < b && c > d 障害 :fire:"),
        ("&amp;lt; and &lt;@U1&gt;", "&lt; and <@U1>"),
        ("<@U1> <@U2|oncall>", "@U1 @oncall (U2)"),
        ("<#C1|ops> <#C2|> <#C3>", "#ops (C1) #C2 #C3"),
        ("<!here> <!subteam^S1|@sre> <!subteam^S2>", "@here @sre (S1) @S2"),
        ("<http://a.example|a.example> <mailto:x@a.example|x@a.example>", "a.example x@a.example"),
        ("<https://a.example/?a=1&amp;b=2>", "https://a.example/?a=1&b=2"),
        ("<https://a.example|the docs>", "the docs (https://a.example)"),
        (
            "<https://a.example/b|a.example/b> <https://a.example/b/c|a.example/[…]/c>",
            "https://a.example/b https://a.example/b/c",
        ),
        ("<https://a.example/docs|docs>", "docs (https://a.example/docs)"),
        ("<!date^1700000000^{date}|14 November>", "14 November"),
    ],
)
def test_decoding_gives_what_was_typed(sent, typed):
    assert decode(sent) == typed


def test_a_persons_message_is_not_repeated_by_its_blocks():
    section = {"type": "rich_text_section", "elements": [{"type": "text", "text": "now"}]}
    assert (
        message_text({"text": "*now*", "blocks": [{"type": "rich_text", "elements": [section]}]}) == "*now*"
    )


def test_an_alert_is_read_from_its_blocks_and_attachments():
    button = {"type": "button", "text": {"type": "plain_text", "text": "Graph"}, "url": "https://g.example"}
    message = {
        "bot_id": "B1",
        "text": "Firing",
        "blocks": [
            {"type": "header", "text": {"type": "plain_text", "text": "Firing"}},
            {"type": "section", "fields": [{"type": "mrkdwn", "text": "p99 &gt; 2s"}], "accessory": button},
        ],
        "attachments": [
            {"title": "Disk", "fallback": "unseen", "fields": [{"title": "Free", "value": 0}]},
            {"fallback": "Only a fallback"},
        ],
    }
    assert message_text(message).splitlines() == [
        *("Firing", "p99 > 2s", "Graph (https://g.example)", "Disk", "Free: 0", "Only a fallback")
    ]


def words(text, kind="plain_text"):
    return {"type": kind, "text": text}


def test_every_kind_of_block_gives_its_words_and_none_of_its_settings():
    section = {"type": "section", "block_id": "b1", "text": words("a &lt; b", "mrkdwn"), "expand": True}
    rows = [
        [words("Host", "raw_text"), words("Load", "raw_text")],
        [words("web", "raw_text"), {"type": "raw_number", "value": 0}],
    ]
    chart = {"type": "pie", "segments": [{"label": "5xx", "value": 12}]}
    blocks = [
        {"type": "container", "title": words("Outer"), "width": "wide", "child_blocks": [section]},
        {"type": "carousel", "elements": [{"type": "card", "body": words("Body"), "icon": {"name": "x"}}]},
        {"type": "data_table", "caption": "Hosts", "page_size": 5, "rows": rows},
        {"type": "data_visualization", "title": "Errors", "chart": chart},
        {"type": "image", "image_url": "https://i.example/1.png", "alt_text": "A graph"},
        {"type": "actions", "elements": [{"type": "button", "text": words("Mute"), "value": "token"}]},
        {"type": "not_yet_invented", "panes": [{"heading": "New", "inside": [words("Deep")]}]},
    ]
    assert message_text({"bot_id": "B1", "blocks": blocks}).splitlines() == [
        *(
            "Outer",
            "a < b",
            "Body",
            "Hosts",
            "Host | Load",
            "web | 0",
            "Errors",
            "5xx: 12",
            "A graph",
            "New",
            "Deep",
        )
    ]


def test_a_forwarded_message_is_read_whole_and_says_whose_it_is():
    original = {
        "blocks": [{"type": "header", "text": words("Disk full")}],
        "attachments": [{"text": "On db-1"}],
    }
    forwarded = {
        "is_share": True,
        "author_name": "Alerts",
        "from_url": "https://x.slack.com/archives/C1/p1",
        "text": "Disk full",
        "message_blocks": [{"channel": "C1", "ts": "1.0", "message": original}],
        "files": [{"name": "df.txt", "preview": "100% /data"}],
    }
    lines = message_text({"text": "Why?", "attachments": [forwarded]}).splitlines()
    assert list(dict.fromkeys(lines)) == [
        *("Why?", "Forwarded from Alerts, https://x.slack.com/archives/C1/p1:", "Disk full", "On db-1"),
        *("File df.txt begins:", "100% /data"),
    ]
