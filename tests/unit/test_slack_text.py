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
