import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from shared.text.reveal import prose_lines, show_value, visible
from worker.thread.render.values import quoted

VALUES = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats(allow_nan=False, allow_infinity=False) | st.text(),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(st.text(), inner, max_size=3),
    max_leaves=6,
)


@pytest.mark.parametrize(
    ("text", "shown"),
    [
        ("\x1b[2J", r"\u001b[2J"),
        ("\x9b2J\x7f", r"\u009b2J\u007f"),
        ("a\rb\nc\x08", r"a\rb\nc\b"),
        ("gpj.\u202eexe", r"gpj.\u202eexe"),
        ("pro\u200bd\u00a0\u2028", r"pro\u200bd\u00a0\u2028"),
        ("\u3164\u2800\ufe00", r"\u3164\u2800\ufe00"),
        ("\U000e0041\U000e0100", r"\udb40\udc41\udb40\udd00"),
        ("日本語 café 🚀 [bold] a\\b", "日本語 café 🚀 [bold] a\\b"),
    ],
)
def test_only_what_cannot_be_seen_is_escaped(text, shown):
    assert visible(text) == shown


@given(VALUES)
def test_a_shown_value_is_one_printable_line_that_reads_back_the_same(value):
    shown = show_value(value)
    assert shown.isprintable()
    assert json.dumps(json.loads(shown)) == json.dumps(value)


def test_values_that_look_alike_are_shown_apart():
    alike = [1, "1", 1.0, True, "true", None, "null", "a\nb", r"a\nb", "\u202e", r"\u202e", "a", "a "]
    assert len({show_value(value) for value in alike}) == len(alike)


def test_prose_keeps_its_lines_and_emoji_but_cannot_move_the_cursor():
    assert prose_lines("⚠️ 👩‍💻\r\n\tnext\rover\x1b[A\u202e") == ["⚠️ 👩‍💻", "\tnext\\rover\\u001b[A\\u202e"]


@pytest.mark.parametrize(
    ("value", "in_terminal", "on_card"),
    [
        ("\u0430pi", r'"\u0430pi"', '"⟨U+0430⟩pi"'),
        ("cafe\u0301", r'"cafe\u0301"', '"cafe⟨U+0301⟩"'),
        ("web\u20101", r'"web\u20101"', '"web⟨U+2010⟩1"'),
        ("привет café", '"привет café"', '"привет café"'),
    ],
)
def test_the_terminal_and_the_card_spell_out_the_same_look_alikes(value, in_terminal, on_card):
    assert (show_value(value), quoted(value)) == (in_terminal, on_card)


def test_a_word_in_one_alphabet_stays_readable_after_a_line_break():
    assert show_value("один\nдва\nаpi") == r'"один\nдва\n\u0430pi"'
