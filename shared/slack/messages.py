"""Reading a conversation, and knowing our own messages in it."""

from typing import Any

from slack_sdk.web.async_client import AsyncWebClient

from shared.slack.directory import Workspace

Message = dict[str, Any]
EVENT = "okayed_message"
PAGE = 999


async def read_messages(
    client: AsyncWebClient, channel: str, thread_ts: str | None, *, most: int | None = None, **bounds: Any
) -> list[Message]:
    """A thread from its start or, with no thread, a channel from its end. `bounds` are oldest and latest."""
    query = {"channel": channel, "limit": min(most or PAGE, PAGE), "inclusive": True, **bounds}
    pages = await (
        client.conversations_replies(ts=thread_ts, include_all_metadata=True, **query)
        if thread_ts
        else client.conversations_history(include_all_metadata=True, **query)
    )
    messages: list[Message] = []
    async for page in pages:  # Slack may send a short page that is not the last.
        messages += page["messages"]
        if most and len(messages) >= most:
            break
    return messages[:most]


def is_ours(message: Message, workspace: Workspace) -> bool:
    return message.get("bot_id") == workspace.bot_id or message.get("user") == workspace.bot_user_id


def metadata(**label: str) -> dict[str, Any]:
    """Each of a run's messages is labelled with its `run`, its `key` and its `digest`."""
    return {"event_type": EVENT, "event_payload": label}


def label_of(message: Message, workspace: Workspace) -> dict[str, str]:
    """Empty unless it is one of a run's messages."""
    found = message.get("metadata") or {}
    return (
        found.get("event_payload", {})
        if is_ours(message, workspace) and found.get("event_type") == EVENT
        else {}
    )
