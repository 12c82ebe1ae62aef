"""Work that goes on beside other work."""

import asyncio
from collections.abc import Coroutine, Iterator
from contextlib import contextmanager
from typing import Any, TypeVar

T = TypeVar("T")


@contextmanager
def alongside(work: Coroutine[Any, Any, T]) -> Iterator[asyncio.Task[T]]:
    """Run `work` until the block ends. Unlike a TaskGroup, it neither waits for it nor fails with it."""
    task = asyncio.create_task(work)
    try:
        yield task
    finally:
        task.cancel()
