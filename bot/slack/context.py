"""What every listener works with. Nothing here outlives the process, and no decision rests on it."""

import asyncio
from collections.abc import Coroutine, Hashable
from dataclasses import dataclass, field
from typing import Any, Generic, TypeVar
from weakref import WeakValueDictionary

import structlog
from slack_sdk.web.async_client import AsyncWebClient

from shared.slack.directory import Directory, Workspace
from shared.temporal.runs import Runs

T = TypeVar("T")
Payload = dict[str, Any]
REMEMBERED = 5_000

log = structlog.get_logger(__name__)


class Tasks:
    """Work that goes on after Slack has had its answer."""

    def __init__(self) -> None:
        self._running: set[asyncio.Task[Any]] = set()

    def spawn(self, work: Coroutine[Any, Any, T]) -> asyncio.Task[T]:
        task = asyncio.create_task(work)
        self._running.add(task)
        task.add_done_callback(self._finished)
        return task

    async def stop(self, grace: float = 0) -> None:
        if self._running and grace:
            await asyncio.wait(self._running, timeout=grace)
        while self._running:
            for task in self._running:
                task.cancel()
            await asyncio.wait(self._running)

    def _finished(self, task: asyncio.Task[Any]) -> None:
        self._running.discard(task)
        if not task.cancelled() and (error := task.exception()):
            log.warning("slack background work failed", exc_info=error)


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
    refused: Recent[bool] = field(default_factory=Recent)
    _said: Recent[bool] = field(default_factory=Recent)
    _turns: WeakValueDictionary[Hashable, asyncio.Lock] = field(default_factory=WeakValueDictionary)

    @property
    def slack(self) -> AsyncWebClient:
        return self.directory.client

    @property
    def mention(self) -> str:
        return f"<@{self.workspace.bot_user_id}>"

    def first_time(self, *key: Hashable) -> bool:
        """Keeps a redelivery from repeating a private remark."""
        said = self._said.get(key)
        self._said.put(key, True)
        return not said

    def turn(self, *key: Hashable) -> asyncio.Lock:
        """Held so that one thread's messages are handled in the order they arrived."""
        return self._turns.setdefault(key, asyncio.Lock())
