"""Slack's text: how typing is encoded, what a reader sees, who is pinged and which links are live."""

import re
import unicodedata
from collections.abc import Iterator, Mapping
from typing import Any
from xml.sax.saxutils import escape, unescape

from rich.emoji import Emoji

Json = dict[str, Any]
Names = Mapping[str, str]  # The id of a user, group or channel, to "@name" or "#name".

TOKEN = re.compile(r"<([^<>|]+)(?:\|([^<>]*))?>")
URL = r"https?://[^\s<>|`]*[^\s<>|`.,;:!?)'\"*]"
TYPED = re.compile(rf"({URL})|(?<![\w.+-])([\w.+-]+@[\w-]+(?:\.[\w-]+)+)|(?<!\w)([@#][\w-]+)|[&<>]")
PICTOGRAPH = re.compile("([\u2600-\u27bf\U0001f300-\U0001faff])\ufe0f?")
BROADCASTS = ("here", "channel", "everyone")


def encode(typed: str, handles: Mapping[str, str]) -> str:
    """What an app receives when a person types this. `handles` maps "@name" and "#name" to tokens."""

    def token(match: re.Match[str]) -> str:
        url, email, handle = match.groups()
        if url:
            return f"<{escape(url)}>"
        if email:
            return f"<mailto:{email}|{email}>"
        return handles.get(handle.lower(), handle) if handle else escape(match[0])

    return PICTOGRAPH.sub(_emoji_name, TYPED.sub(token, typed))


def _emoji_name(match: re.Match[str]) -> str:
    """Unicode's name stands in for Slack's, which is the same for most emoji."""
    name = f":{unicodedata.name(match[1], '').lower().replace(' ', '_')}:"
    return name if Emoji.replace(name) == match[1] else match[0]


def elements(mrkdwn: str) -> Iterator[Json]:
    """Encoded text as rich text elements."""
    position = 0
    for match in TOKEN.finditer(mrkdwn):
        if match.start() > position:
            yield {"type": "text", "text": unescape(mrkdwn[position : match.start()])}
        yield _element(match[1], unescape(match[2] or ""))
        position = match.end()
    if position < len(mrkdwn):
        yield {"type": "text", "text": unescape(mrkdwn[position:])}


def _element(target: str, label: str) -> Json:
    if target.startswith("@"):
        return {"type": "user", "user_id": target[1:]}
    if target.startswith("#"):
        return {"type": "channel", "channel_id": target[1:]}
    if target.startswith("!subteam^"):
        return {"type": "usergroup", "usergroup_id": target.removeprefix("!subteam^")}
    if target.startswith("!"):
        if target[1:] in BROADCASTS:
            return {"type": "broadcast", "range": target[1:]}
        return {"type": "text", "text": label}
    return {"type": "link", "url": unescape(target)} | ({"text": label} if label else {})


def walk(node: Any) -> Iterator[Json]:
    """Every object in a tree of blocks."""
    if isinstance(node, dict):
        yield node
    for child in node.values() if isinstance(node, dict) else node:
        if isinstance(child, dict | list):
            yield from walk(child)


def live_elements(message: Json, handles: Mapping[str, str]) -> Iterator[Json]:
    """Everything in a message that Slack acts on, its notification text included."""
    yield from _with_bare_words(message.get("text", ""), {})
    for node in walk(message.get("blocks", [])):
        if node.get("type") != "mrkdwn":
            yield node
        elif node.get("verbatim"):
            yield from elements(node["text"])
        else:
            yield from _with_bare_words(node["text"], handles)


def _with_bare_words(mrkdwn: str, handles: Mapping[str, str]) -> Iterator[Json]:
    for element in elements(mrkdwn):
        if element["type"] == "text":
            yield from elements(encode(element["text"], handles))
        else:
            yield element


def mentioned(element: Json) -> str | None:
    """A user id, a group id, or "here", "channel" or "everyone"."""
    return element.get("user_id") or element.get("usergroup_id") or element.get("range")


def plain(node: Json, names: Names) -> str:
    """A block or element as a person reads it. Buttons are left out, and mrkdwn keeps its markers."""

    def join(separator: str, *children: Json | None) -> str:
        return separator.join(filter(None, (plain(child, names) for child in children if child)))

    match node["type"]:
        case "text" | "plain_text" | "raw_text":
            return str(node["text"])
        case "mrkdwn":
            return join("", *elements(node["text"]))
        case "link":
            return str(node.get("text") or node["url"])
        case "user" | "usergroup" | "channel":
            target = node[node["type"] + "_id"]
            return str(names.get(target, target))
        case "broadcast":
            return f"@{node['range']}"
        case "emoji":
            return f":{node['name']}:"
        case "date":
            return str(node.get("fallback", node["timestamp"]))
        case "header" | "section":
            return join("\n", node.get("text"), *node.get("fields", ()))
        case "input":
            return join("\n", node["label"], node.get("hint"))
        case "context":
            return join(" ", *node["elements"])
        case "rich_text":
            return join("\n", *node["elements"])
        case "rich_text_section" | "rich_text_preformatted" | "rich_text_quote":
            return join("", *node["elements"])
        case "rich_text_list":
            indent, ordered = "  " * node.get("indent", 0), node["style"] == "ordered"
            return "\n".join(
                f"{indent}{f'{number}.' if ordered else '•'} {plain(item, names)}"
                for number, item in enumerate(node["elements"], node.get("offset", 0) + 1)
            )
        case "table":
            return "\n".join(" | ".join(plain(cell, names) for cell in row) for row in node["rows"])
    return ""
