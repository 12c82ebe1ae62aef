"""Other people's text, written so that a reader sees all of it and a terminal obeys none of it."""

import json
import re

from pydantic import JsonValue

# Python calls these printable, but they draw nothing: fillers, variation selectors, the blank Braille cell.
_BLANK = re.compile(
    r"[\u034f\u115f\u1160\u17b4\u17b5\u180b-\u180f\u2800\u3164\ufe00-\ufe0f\uffa0\ufffc\U0001d159"
    r"\U000e0100-\U000e01ef]"
)
_NOT_PLAIN_ASCII = re.compile(r"[^ -~]")
# Tabs, and what emoji and several scripts are spelt with.
_PART_OF_PROSE = "\t\u00a0\u200c\u200d\u202f\u3000\ufe0f"


def visible(text: str, *, keep: str = "") -> str:
    """One line, with control, bidi and other invisible characters as JSON's escapes, bar those in `keep`."""

    def shown(match: re.Match[str]) -> str:
        character = match[0]
        if character in keep or (character.isprintable() and not _BLANK.match(character)):
            return character
        return json.dumps(character)[1:-1]

    return _NOT_PLAIN_ASCII.sub(shown, text)


def show_value(value: JsonValue) -> str:
    """One line of JSON that parses back to `value`, so "1" is not 1 and a typed \\n is not a line break."""
    return visible(json.dumps(value, ensure_ascii=False))


def prose_lines(text: str) -> list[str]:
    """Text that is only read, never approved: it keeps its line breaks, tabs and emoji."""
    return visible(text.replace("\r\n", "\n"), keep="\n" + _PART_OF_PROSE).split("\n")
