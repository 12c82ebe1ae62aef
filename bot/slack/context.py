"""What every listener works with. Nothing here outlives the process, and no decision rests on it."""

import asyncio
from collections.abc import Hashable
from dataclasses import dataclass, field
from typing import Any, Generic, TypeVar
from weakref import WeakValueDictionary

from slack_sdk.web.async_client import AsyncWebClient

from bot.slack.allowance import Allowance
from shared.slack.directory import Directory, Workspace
from shared.tasks import Tasks
from shared.temporal.runs import Runs

T = TypeVar("T")
Payload = dict[str, Any]
REMEMBERED = 5_000


class Recent(Generic[T]):
    """The latest few thousand values, by key."""

    def __init__(self) -> None:
        self._values: dict[Hashable, T] = {}

    def get(self, key: Hashable) -> T | None:
        return self._values.get(key)

    def put(self, key: Hashable, value: T) -> None:
        if len(self._values) >= REMEMBERED:
            del self._values[next(iter(self._values))]
        self._values[key] = value

    def keep(self, key: Hashable, fresh: T) -> T:
        """The value under `key`, or else `fresh`. Either is now the last to be forgotten."""
        self.put(key, value := self._values.pop(key, fresh))
        return value


@dataclass(frozen=True)
class SlackContext:
    runs: Runs
    directory: Directory
    workspace: Workspace
    command: str
    work: Tasks = field(default_factory=Tasks)  # Given time to finish at shutdown.
    watches: Tasks = field(default_factory=Tasks)  # Dropped at shutdown.
    # By (channel, thread ts): the run that this process last started there, which the index may not show yet.
    started: Recent[str] = field(default_factory=Recent)
    # By (channel, ts): messages dealt with. Runs ignore repeats themselves, but verbs and hints would not.
    heard: Recent[bool] = field(default_factory=Recent)
    # By (channel, ts): whether a thread's first message mentions the bot.
    addressed: Recent[bool] = field(default_factory=Recent)
    sent: Recent[bool] = field(default_factory=Recent)  # By (run, request id).
    allowances: Recent[Allowance] = field(default_factory=Recent)
    over_limit_at: Recent[float] = field(default_factory=Recent)  # When told, by person and limit.
    _said: Recent[bool] = field(default_factory=Recent)
    _turns: WeakValueDictionary[Hashable, asyncio.Lock] = field(default_factory=WeakValueDictionary)

    @property
    def slack(self) -> AsyncWebClient:
        return self.directory.client

    @property
    def mention(self) -> str:
        return f"<@{self.workspace.bot_user_id}>"

    def first_time(self, *key: Hashable) -> bool:
        """For what must happen once, such as a private remark that a redelivery would repeat."""
        said = self._said.get(key)
        self._said.put(key, True)
        return not said

    def turn(self, *key: Hashable) -> asyncio.Lock:
        """Held so that one thread's messages are handled in the order they arrived."""
        return self._turns.setdefault(key, asyncio.Lock())
