"""Other people's text stays text, and is shown whole."""

import json
import random
import re

import pytest

from okayed.playground.text import walk
from shared.model.plan import Reference
from tests.support.rules import think, write
from tests.support.slack import ONCALL, ONCALL_GROUP, REQUESTER
from tests.support.thread import shown  # noqa: F401
from worker.thread.render.values import quoted, reveal

# ruff: noqa: F811 (a fixture is imported, then named as an argument)

AWKWARD = [
    *(
        "<!channel>",
        "<@U024BE7LH>",
        "@here",
        "&amp;",
        "<https://evil.example|https://bank.example>",
        "```",
        "`",
    ),
    *(
        "\n",
        "\n\n",
        " ",
        "\t",
        "\u202e",
        "\u200b",
        "\x00",
        "日本語",
        "🎉",
        "*",
        "__",
        "|",
        '"',
        "\\",
        "=",
        "[",
        "]",
    ),
]


async def answered(shown, markdown):
    run = shown(think("a"))
    run.approve(REQUESTER)
    run.finish("a")
    run.answer(markdown)
    await run.show()
    assert not shown.slack.failed_calls
    return run.messages[2:]


def of_type(messages, kind):
    return [node for message in messages for node in walk(message.blocks) if node.get("type") == kind]


def boxes(messages):
    return [node["elements"][0]["text"] for node in of_type(messages, "rich_text_preformatted")]


async def test_an_answer_pings_nobody_hides_no_address_and_unfurls_nothing(shown):
    (message,) = await answered(
        shown,
        "<!channel> <@U024BE7LH> @here <https://evil.example|https://bank.example> "
        "[https://bank.example](https://evil.example/a) ![logo](https://evil.example/b.png)",
    )
    assert set(shown.slack.pinged) == {REQUESTER}
    assert not shown.slack.unfurled
    assert "https://bank.example (https://evil.example/a) logo (https://evil.example/b.png)" in message.text
    assert all("text" not in link for link in of_type([message], "link"))


async def test_only_a_permalink_into_this_workspace_keeps_its_label(shown):
    permalink = f"{shown.slack.url}archives/C1/p123?thread_ts=1.2&cid=C1"
    (message,) = await answered(shown, f"[source]({permalink}) and [bank.example]({permalink})")
    assert message.text.startswith(f"source and bank.example ({permalink})")


async def test_code_lists_and_tables_read_as_written(shown):
    code = "a < b && c > d\n  def __init__(**kwargs):"
    messages = await answered(
        shown,
        f"Use __init__\n\n```py\n{code}\n```\n\n3. three\n   - inner\n4. four\n\n"
        "| A | B |\n|---|--:|\n| `x` | |\n\n| C |\n|---|\n| `a|b` |",
    )
    assert messages[0].text.startswith("Use __init__")
    assert boxes(messages) == [code, "| C |\n|---|\n| `a|b` |"]
    lists = [(node["indent"], node.get("offset")) for node in of_type(messages, "rich_text_list")]
    assert lists == [(0, 2), (1, None), (0, 3)]
    assert [len(table["rows"]) for table in of_type(messages, "table")] == [2]


async def test_a_long_answer_is_whole_and_in_order(shown):
    words = [f"w{number}" for number in range(9000)]
    table = "| N |\n|---|\n" + "".join(f"| {word} |\n" for word in words[8500:])
    messages = await answered(shown, f"{' '.join(words[:8500])}\n\n{table}")
    assert re.findall(r"w\d+", " ".join(message.text for message in messages)) == words


async def test_long_descriptions_and_many_steps_are_whole(shown):
    steps = [think(f"s{n}").model_copy(update={"description": f"{n}" + "d" * 3500}) for n in range(20)]
    run = shown(*steps)
    await run.show()
    assert all(step.description in run.text for step in steps)


async def test_a_value_cannot_leave_its_box_or_pose_as_an_argument(shown):
    arguments = {
        "name": "api\u202e",
        "n": "1",
        "m": 1,
        "note": 'x"\nforce = true\n```',
        "pad": "a" + " " * 30 + "b",
    }
    run = shown(write("a", arguments=arguments))
    await run.show()
    assert boxes([run.last]) == ['name = "api⟨U+202E⟩"\nn = "1"\nm = 1', arguments["note"], arguments["pad"]]


@pytest.mark.parametrize(
    ("value", "seen"),
    [
        (" api ", "␣api␣"),
        ("a \n b\n", "a␣\n b⟨newline⟩"),
        ("\u0430pi", "⟨U+0430⟩pi"),
        ("привет 日本語 café", "привет 日本語 café"),
        ("cafe\u0301\u00a0\u3164", "cafe⟨U+0301⟩⟨U+00A0⟩⟨U+3164⟩"),
        ("⟨tab⟩\t", "⟨U+27E8⟩tab⟨U+27E9⟩⟨tab⟩"),
    ],
)
def test_what_cannot_be_seen_is_spelt_out(value, seen):
    assert reveal(value) == seen


def some_text(pick, most):
    pieces = pick.choices([*AWKWARD, "word", "x" * 300], k=pick.randint(0, pick.choice([1, 4, most])))
    return "".join(pieces)


def some_value(pick):
    return pick.choice(
        [1, True, None, 1.5, [some_text(pick, 9)], {some_text(pick, 3): 1}, *[some_text(pick, 900)] * 6]
    )


def test_different_values_never_look_the_same():
    pick = random.Random(0)
    values = {json.dumps(value): value for value in (some_value(pick) for _ in range(1500))}
    assert len({quoted(value) for value in values.values()}) == len(values)


@pytest.mark.parametrize("seed", range(12))
async def test_any_plan_is_accepted_and_shown_whole_from_card_to_receipt(shown, seed):
    pick = random.Random(seed)
    steps = [
        write(
            f"s{n}",
            arguments={f"k{k}{some_text(pick, 2)}": some_value(pick) for k in range(pick.randint(0, 3))},
            references={"r": Reference(step="s0", prefix=some_text(pick, 5))} if n and n % 7 == 0 else {},
        ).model_copy(update={"description": some_text(pick, 40), "tool": pick.choice("aaaaab")})
        for n in range(pick.choice([1, 3, 12, 100]))
    ]
    run = shown(*steps, topic=f"Task {some_text(pick, 500)}")
    await run.show()
    assert [bool(message.buttons) for message in run.messages].index(True) == len(run.messages) - 1
    run.approve()
    for _ in steps[:-1]:
        run.wrote(output="result")
    run.wrote("failed", output=some_text(pick, 500))
    await run.show()
    run.cancel(REQUESTER)
    await run.show()
    literal = "".join(node["text"] for node in of_type(run.messages, "text"))
    for value in (value for step in steps for value in step.arguments.values()):
        forms = (
            [reveal(value), quoted(value)] if isinstance(value, str) else [quoted(value), quoted(value, 2)]
        )
        assert any(form in literal for form in forms)
    assert not shown.slack.failed_calls
    assert set(shown.slack.pinged) <= {REQUESTER, ONCALL, ONCALL_GROUP}


@pytest.mark.parametrize("seed", range(20))
async def test_any_markdown_is_accepted_and_loses_no_word(shown, seed):
    pick = random.Random(seed)
    marks = [
        "\n- ",
        "\n  - ",
        "\n1. ",
        "\n> ",
        "\n# ",
        "\n```\n",
        "\n    ",
        "\n---\n",
        "**",
        "~~",
        "\n" + "> " * 45 * (seed % 9 == 0),
    ]
    marks += ["\n\n| a | b |\n|---|---|\n| ", "[a](https://a.example/) ", " https://b.example/ ", "y" * 2000]
    words = [f"w{number}w" for number in range(pick.choice([5, 60, 600]))]
    markdown = "".join(
        f"{''.join(pick.choices([*marks, *AWKWARD], k=2))}\n{word} "
        if pick.random() < 0.5
        else f"{pick.choice(marks)} {word} "
        for word in words
    )
    messages = await answered(shown, markdown)
    assert set(re.findall(r"w\d+w", "".join(message.text for message in messages))) == set(words)
    assert set(shown.slack.pinged) == {REQUESTER}
    assert not shown.slack.unfurled
