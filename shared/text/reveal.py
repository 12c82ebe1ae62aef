"""Other people's text, written so that a reader sees all of it and a terminal obeys none of it."""

import json
import re
import unicodedata
from collections.abc import Callable

from pydantic import JsonValue

# Python calls these printable, but they draw nothing: fillers, variation selectors, the blank Braille cell.
_BLANK = re.compile(
    r"[\u034f\u115f\u1160\u17b4\u17b5\u180b-\u180f\u2800\u3164\ufe00-\ufe0f\uffa0\ufffc\U0001d159"
    r"\U000e0100-\U000e01ef]"
)
_NOT_PLAIN_ASCII = re.compile(r"[^ -~]")
# The signs that a card uses, what resembles them, and what resembles a hyphen.
_LOOK_ALIKE = re.compile("[⟨⟩␣\u2329\u232a\u3008\u3009\u2010-\u2012\u2212]")
_JSON_ESCAPE = re.compile(r"(\\u.{4}|\\.)")
_WORD = re.compile(r"[^\W\d_]+")
_POSES_AS_LATIN = re.compile("[\u0370-\u052f\u13a0-\u13ff\uff21-\uff5a\U0001d400-\U0001d7ff]")
# Tabs, and what emoji and several scripts are spelt with.
_PART_OF_PROSE = "\t\u00a0\u200c\u200d\u202f\u3000\ufe0f"


def _escaped(characters: str) -> str:
    return json.dumps(characters)[1:-1]


def _is_invisible(character: str) -> bool:
    return not character.isprintable() or bool(_BLANK.match(character))


def visible(text: str, *, keep: str = "") -> str:
    """One line, with control, bidi and other invisible characters as JSON's escapes, bar those in `keep`."""
    return _NOT_PLAIN_ASCII.sub(
        lambda m: _escaped(m[0]) if m[0] not in keep and _is_invisible(m[0]) else m[0], text
    )


def unmistakable(text: str, spell: Callable[[str], str] = _escaped) -> str:
    """For what a person approves: `spell` out what cannot be seen, or could be taken for something else."""

    def if_hidden(match: re.Match[str]) -> str:
        character, before = match[0], match.string[match.start() - 1 : match.start()]
        # An accent on a plain letter draws the same as the single accented letter, which is another value.
        loose_accent = unicodedata.combining(character) and before.isascii()
        is_hidden = _is_invisible(character) or loose_accent or _LOOK_ALIKE.match(character)
        return spell(character) if is_hidden and character != "\n" else character

    def if_mixed(match: re.Match[str]) -> str:
        word = match[0]
        return _POSES_AS_LATIN.sub(lambda m: spell(m[0]), word) if any(map(str.isascii, word)) else word

    text = _NOT_PLAIN_ASCII.sub(if_hidden, text)
    return _WORD.sub(if_mixed, text) if _POSES_AS_LATIN.search(text) else text


def show_value(value: JsonValue) -> str:
    """One line of JSON that parses back to `value`, so "1" is not 1 and a typed \\n is not a line break."""
    # Apart from JSON's escapes, whose letters would make the next word look as if it mixed alphabets.
    return "".join(map(unmistakable, _JSON_ESCAPE.split(json.dumps(value, ensure_ascii=False))))


def prose_lines(text: str) -> list[str]:
    """Text that is only read, never approved: it keeps its line breaks, tabs and emoji."""
    return visible(text.replace("\r\n", "\n"), keep="\n" + _PART_OF_PROSE).split("\n")
