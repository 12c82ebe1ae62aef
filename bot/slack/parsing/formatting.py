"""Taking Slack's bold, italics, code and quotes off a command. No I/O."""

import re

DOUBLE, SINGLE = '"“”„«»', "'‘’‚"  # Quotation marks.
_BLOCK_QUOTE = re.compile(r"(?m)^(?:(?:&gt;)+ ?)+")
_OPENING = re.compile(r"```|[`*_]")
# A quoted value and a link's label may hold spaces and markers, and are still part of one word.
_WORD = re.compile(
    rf"((?:=[{DOUBLE}][^{DOUBLE}]*[{DOUBLE}]"
    rf"|=[{SINGLE}][^{SINGLE}]*[{SINGLE}]|<[^<>]*>|\S)+)"
)
DEEPEST = 4  # Bold, italics and code can be combined.
LONGEST_WORDS = 500  # A longer text is no command.


def is_formatted(text: str) -> bool:
    """Whether it begins with formatting."""
    return bool(_OPENING.match(text) or _BLOCK_QUOTE.match(text))


def unformatted(text: str) -> str:
    """Only a marker that opens a word is formatting, so `glob=*web*` and ``note=`a b` `` stay as they are."""
    if _BLOCK_QUOTE.match(text):
        text = _BLOCK_QUOTE.sub("", text)
    parts = _WORD.split(text)
    words = parts[1::2]
    for first in range(min(len(words), LONGEST_WORDS)):
        for _ in range(DEEPEST):
            if opening := _OPENING.match(words[first]):
                words[first:] = _without(opening[0], words[first:])
    parts[1::2] = words
    return "".join(parts).strip()


def _without(marker: str, words: list[str]) -> list[str]:
    """`words` less the marker that opens them and the one that closes it, if one does."""
    inside = [words[0].removeprefix(marker), *words[1:]]
    closing, last = re.compile(rf"{re.escape(marker)}[.,!]?\Z"), None
    for at, word in enumerate(inside):
        if at and word != marker and word.startswith(marker):
            break
        if closing.search(word):
            last = at
            if "`" in marker or "=" not in word:  # A value may itself end in * or _, so a later one wins.
                break
    if last is None:
        return words
    inside[last] = closing.sub("", inside[last])
    return inside
