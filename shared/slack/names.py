"""People's names for their ids, where Slack gives them quickly."""

import asyncio
import re
from collections.abc import Iterable, Mapping
from contextlib import suppress

from shared.limits import shorten
from shared.slack.blocks import USER_ID
from shared.slack.client import SLACK_FAILURES
from shared.slack.directory import Directory

PEOPLE = 20  # At one time: users.info allows 100 calls a minute.
NAME_CHARS = 40  # People choose their own, so a name gets no room for anything else.
WAIT_SECONDS = 1
_MENTION = re.compile(rf"(?<![\w/])@({USER_ID.pattern})")  # As `decode` writes one.


def mentioned(text: str) -> list[str]:
    return _MENTION.findall(text)


async def names_of(
    directory: Directory, users: Iterable[str], seconds: float = WAIT_SECONDS
) -> dict[str, str]:
    names = {}

    async def look_up(user: str) -> None:
        with suppress(*SLACK_FAILURES):
            found = await asyncio.wait_for(directory.user(user), seconds)
            if (
                name := found.get("real_name")
                or found.get("profile", {}).get("real_name")
                or found.get("name")
            ):
                names[user] = shorten(name, NAME_CHARS)

    await asyncio.gather(*map(look_up, list(dict.fromkeys(users))[:PEOPLE]))
    return names


def with_names(text: str, names: Mapping[str, str]) -> str:
    """`@U1` becomes `@Ada (U1)`."""
    return _MENTION.sub(
        lambda found: f"@{names[found[1]]} ({found[1]})" if found[1] in names else found[0], text
    )


async def named(directory: Directory, text: str) -> str:
    """For a door, which has three seconds in all."""
    return with_names(text, await names_of(directory, mentioned(text), WAIT_SECONDS / 2))
