"""A model's Markdown as literal blocks, where it cannot ping, hide an address or show an image."""

import re
from collections.abc import Iterator
from functools import lru_cache
from itertools import groupby

from markdown_it import MarkdownIt
from markdown_it.token import Token

from shared.slack import blocks
from shared.slack.blocks import Element
from shared.slack.client import Block
from worker.thread.render.values import readable

TABLES = 10  # Each needs a message of its own, so later ones are shown as they were written.
TABLE_ROWS, TABLE_COLUMNS = 100, 20
URL_CHARS, LABEL_CHARS = 2_000, 80
DEEPEST_INDENT = 8
NESTING = 40

_STYLES = {"strong": "bold", "em": "italic", "s": "strike"}
_ADDRESS = re.compile(r"(https?://[^\s<>|\"`]*[^\s<>|\"`.,;:!?)\]'*])")


class _Parser(MarkdownIt):
    def normalizeLinkText(self, link: str) -> str:
        return link  # Decoding punycode would show a look-alike of the real host.


_parser = _Parser("commonmark", {"html": False, "maxNesting": NESTING}).enable(["table", "strikethrough"])
_parser.disable("reference")  # An unused definition, such as a list of sources, would vanish.


@lru_cache(maxsize=8)
def render(markdown: str, workspace_url: str) -> list[Block]:
    """Blocks of any size, for `blocks.paginate`. They are shared, so must not be changed."""
    source = readable(markdown)
    tokens = _parser.parse(source)
    if any(token.level >= NESTING - 1 for token in tokens):  # The parser drops what lies deeper.
        return [blocks.line(source)]
    return _Renderer(source, workspace_url).render(iter(tokens))


class _Renderer:
    def __init__(self, source: str, workspace_url: str) -> None:
        self._lines = source.split("\n")
        self._permalink = re.compile(re.escape(workspace_url) + r"archives/\w+/p\d+(\?[\w=&.]*)?", re.ASCII)
        self._blocks: list[Block] = []
        self._parts: list[Element] = []
        self._numbers: list[int | None] = []  # For each open list, its next number; None for bullets.
        self._item_is_new = False
        self._gap = "\n\n"  # Before the next paragraph.
        self._quotes = 0
        self._tables = 0

    def render(self, tokens: Iterator[Token]) -> list[Block]:
        for token in tokens:
            match token.type:
                case "heading_open":
                    self._add_text(self._inline(next(tokens), bold=True), is_heading=True)
                case "inline":
                    self._add_text(self._inline(token))
                case "fence" | "code_block":
                    self._add(blocks.box(token.content.removesuffix("\n")))
                case "hr":
                    self._add(blocks.paragraph("———"))
                case "bullet_list_open" | "ordered_list_open":
                    self._mark_item()
                    ordered = token.type == "ordered_list_open"
                    self._numbers.append(max(int(token.attrs.get("start", 1)), 1) if ordered else None)
                case "bullet_list_close" | "ordered_list_close":
                    self._numbers.pop()
                case "list_item_open":
                    self._item_is_new = True
                case "list_item_close":
                    self._mark_item()
                case "blockquote_open" | "blockquote_close":
                    self._quotes += token.nesting
                case "table_open":
                    self._add_table(token, tokens)
        self._end_block()
        return self._blocks

    def _add_text(self, elements: list[Element], *, is_heading: bool = False) -> None:
        gap, self._gap = self._gap, "\n" if is_heading else "\n\n"
        last = self._parts[-1] if self._parts else {}
        indent = min(len(self._numbers) - 1, DEEPEST_INDENT)
        in_this_list = last.get("indent") == indent
        if self._item_is_new:
            self._item_is_new = False
            number = self._numbers[-1]
            self._numbers[-1] = None if number is None else number + 1
            follows = last["offset"] + len(last["elements"]) + 1 if "offset" in last else None
            if in_this_list and follows == number and ("border" in last) == bool(self._quotes):
                last["elements"].append(blocks.paragraph(*elements))
            else:
                made = blocks.bullets([blocks.paragraph(*elements)], first=number, indent=indent)
                self._parts.append(made | ({"border": 1} if self._quotes else {}))
        elif in_this_list and not self._quotes:
            last["elements"][-1]["elements"] += [blocks.text("\n"), *elements]
        elif self._quotes:
            self._parts.append(blocks.quote(*elements))
        elif last.get("type") == "rich_text_section":
            last["elements"] += [blocks.text(gap), *elements]
        else:
            self._parts.append(blocks.paragraph(*elements))

    def _mark_item(self) -> None:
        """An item that does not start with text still takes its bullet or number."""
        if self._item_is_new:
            self._add_text([])

    def _add(self, part: Element) -> None:
        self._mark_item()
        self._parts.append(part)

    def _end_block(self) -> None:
        if self._parts:
            self._blocks.append(blocks.rich(*self._parts))
            self._parts = []

    def _add_table(self, opening: Token, tokens: Iterator[Token]) -> None:
        rows: list[list[Block]] = []
        columns: list[Element] = []
        self._tables += 1
        for token in tokens:
            if token.type == "table_close":
                break
            if token.type == "tr_open":
                rows.append([])
            elif token.type == "th_open":
                align = str(token.attrs.get("style", "left")).removeprefix("text-align:")
                columns.append({"align": align, "is_wrapped": True})
            elif token.type == "inline":
                rows[-1].append(blocks.line(*self._inline(token, bold=len(rows) == 1)))
        start, end = opening.map or (0, 0)
        written = self._lines[start:end]
        room = blocks.MESSAGE_WEIGHT - blocks.ELEMENT_WEIGHT - blocks.weight(rows[0])
        # The parser drops the cells of a row that is longer than the heading, as when code holds a `|`.
        ragged = any(
            len(re.findall(r"(?<!\\)\|", row.strip("> \t").strip("|"))) >= len(columns) for row in written
        )
        heaviest = max(map(blocks.weight, rows[1:]), default=0)
        if ragged or self._tables > TABLES or len(columns) > TABLE_COLUMNS or heaviest > room:
            self._add(blocks.box("\n".join(written)))
            return
        self._mark_item()
        self._end_block()
        for some in blocks.pack(rows[1:], room, TABLE_ROWS - 1):
            self._blocks.append({"type": "table", "rows": [rows[0], *some], "column_settings": columns})

    def _inline(self, inline: Token, *, bold: bool = False) -> list[Element]:
        elements: list[Element] = []
        depth = {"bold": int(bold), "italic": 0, "strike": 0}
        links: list[tuple[int, str]] = []  # Where each open link's label starts, and its address.
        for token in inline.children or ():
            style = {name: True for name, level in depth.items() if level}
            if token.markup == "__" and token.tag == "strong":
                elements.append(blocks.text("__", **style))  # Far more often __init__ than bold.
            elif token.tag in _STYLES:
                depth[_STYLES[token.tag]] += token.nesting
            elif token.type == "link_open":
                links.append((len(elements), str(token.attrs["href"])))
            elif token.type == "link_close":
                start, url = links.pop()
                elements[start:] = self._link(elements[start:], url)
            elif token.type == "image":
                elements += self._link(
                    [blocks.text(readable(token.content) or "image")], str(token.attrs["src"])
                )
            elif token.type == "code_inline":
                elements.append(blocks.text(token.content, code=True, **style))
            elif token.type in ("softbreak", "hardbreak"):
                elements.append(blocks.text("\n"))
            else:
                words = readable(token.content)  # Again, since `&#x202E;` has been decoded.
                for index, part in enumerate([words] if links else _ADDRESS.split(words)):
                    elements.append(_address(part) if index % 2 else blocks.text(part, **style))
        return list(_merged(elements))

    def _link(self, label: list[Element], url: str) -> list[Element]:
        words = "".join(str(each.get("text", each.get("url"))) for each in label)
        if not words or url in (words, f"mailto:{words}"):
            return [_address(url)]
        is_plain_label = len(words) <= LABEL_CHARS and not re.search(r"://|\w\.[a-zA-Z]{2}", words)
        if is_plain_label and len(url) <= URL_CHARS and self._permalink.fullmatch(url):
            return [blocks.link(url, words)]
        return [*label, blocks.text(" ("), _address(url), blocks.text(")")]


def _merged(elements: list[Element]) -> Iterator[Element]:
    """Neighbouring text of one style as one element, since each takes room in a message."""
    for (kind, style), run in groupby(elements, lambda each: (each["type"], each.get("style"))):
        if kind != "text":
            yield from run
        elif words := "".join(each["text"] for each in run):
            yield blocks.text(words, **(style or {}))


def _address(url: str) -> Element:
    """Shown as itself, and clickable only if it is an ordinary web address."""
    ordinary = len(url) <= URL_CHARS and url.isascii() and re.match(r"https?://[^/@]+(/|$)", url)
    return blocks.link(url) if ordinary and "%7C" not in url else blocks.text(url)
