"""Text as Slack delivers it, turned back into what its author wrote."""

import re
from collections.abc import Iterator, Mapping
from typing import Any
from xml.sax.saxutils import unescape

_TOKEN_OR_ENTITY = re.compile(r"<([^<>|\s]+)(?:\|([^<>]*))?>|&(?:amp|lt|gt);")
_ADDED_SCHEME = re.compile(r"^(?:https?://|mailto:|tel:)")
_MENTIONS = {
    "user": ("@", "user_id"),
    "channel": ("#", "channel_id"),
    "usergroup": ("@", "usergroup_id"),
    "broadcast": ("@", "range"),
}


def decode(text: str) -> str:
    """`<@U1>` becomes `@U1` and `<#C1|ops>` becomes `#ops (C1)`, so that a tool can still be given the id."""
    return _TOKEN_OR_ENTITY.sub(_decode_one, text)


def message_text(message: Mapping[str, Any]) -> str:
    """Everything that a message shows: its text, its blocks and its attachments, each part once."""
    text = decode(message.get("text") or "")
    # `text` repeats a person's rich_text block, and keeps its formatting.
    typed = text and not message.get("bot_id")
    blocks = [block for block in message.get("blocks") or () if not (typed and block["type"] == "rich_text")]
    parts = [text, *map(words_in, blocks)]
    for attachment in message.get("attachments") or ():
        parts += _attachment(attachment)
    return "\n".join(dict.fromkeys(filter(None, map(str.strip, parts))))


def _decode_one(match: re.Match[str]) -> str:
    if match[1] is None:
        return unescape(match[0])
    target, label = unescape(match[1]), unescape(match[2] or "")
    if target[0] in "@#":
        return f"{target[0]}{label.removeprefix(target[0])} ({target[1:]})" if label else target
    if target.startswith("!subteam^"):
        group = target.partition("^")[2]
        return f"@{label.removeprefix('@')} ({group})" if label else f"@{group}"
    if target.startswith("!date^"):
        return label
    return "@" + target[1:] if target[0] == "!" else _link(target, label)


def _link(url: str, label: str | None) -> str:
    if not label or label == url:
        return url
    return label if label == _ADDED_SCHEME.sub("", url) else f"{label} ({url})"


def _attachment(attachment: Mapping[str, Any]) -> Iterator[str]:
    title = decode(attachment.get("title") or "")
    parts = [
        decode(attachment.get("pretext") or ""),
        _link(attachment["title_link"], title) if attachment.get("title_link") else title,
        decode(attachment.get("text") or ""),
        *(
            decode(": ".join(str(field[key]) for key in ("title", "value") if field.get(key) is not None))
            for field in attachment.get("fields") or ()
        ),
        *map(words_in, attachment.get("blocks") or ()),
    ]
    yield from parts if any(parts) else [decode(attachment.get("fallback") or "")]
    yield decode(attachment.get("footer") or "")


def words_in(node: Any) -> str:
    """The words in a block, or in any part of one."""
    if isinstance(node, list):
        return "\n".join(filter(None, map(words_in, node)))
    if not isinstance(node, dict):
        return ""
    match kind := node.get("type"):
        case "mrkdwn" | "plain_text":
            return decode(node["text"])
        case "text" | "raw_text" | "raw_number" | "markdown":
            return str(node.get("text", ""))
        case "link":
            return _link(node["url"], node.get("text"))
        case "button":
            return _link(node["url"], words_in(node["text"])) if "url" in node else ""
        case "emoji":
            return f":{node['name']}:"
        case "user" | "channel" | "usergroup" | "broadcast":
            sign, key = _MENTIONS[kind]
            return f"{sign}{node[key]}"
        case "date":
            return str(node.get("fallback", ""))
        case "rich_text_section" | "rich_text_preformatted" | "rich_text_quote":
            return "".join(map(words_in, node["elements"]))
        case "table":
            return "\n".join(" | ".join(map(words_in, row)) for row in node["rows"])
    return words_in([node.get(key) for key in ("title", "text", "fields", "elements", "accessory")])
