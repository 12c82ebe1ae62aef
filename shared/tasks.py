"""Work that goes on beside other work."""

import asyncio
import logging
from collections.abc import Coroutine, Iterator
from contextlib import contextmanager
from typing import Any, TypeVar

T = TypeVar("T")
log = logging.getLogger(__name__)  # structlog is slow to import, and the command line needs this module.


class Tasks:
    """Work that nobody awaits."""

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
            log.warning("background work failed", exc_info=error)


@contextmanager
def alongside(work: Coroutine[Any, Any, T]) -> Iterator[asyncio.Task[T]]:
    """Run `work` until the block ends. Unlike a TaskGroup, it neither waits for it nor fails with it."""
    task = asyncio.create_task(work)
    try:
        yield task
    finally:
        task.cancel()
