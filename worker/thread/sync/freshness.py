"""Making sure that what `notify` draws is real, and that this attempt is still the one to draw it."""

import asyncio
import time
from typing import Any

from temporalio.client import WorkflowHandle

from shared.model.contract import Query
from worker.activity import BEAT_SECONDS
from worker.thread.sync.calls import TryLater
from worker.workflow.jobs import ThreadView

STALL_SECONDS = 2.0  # With no heartbeat for little more than this, Temporal starts another attempt.
QUERIES = 8


class ViewReader:
    """A query can see events whose workflow task then turns out otherwise (see worker/runner.py).

    The next query waits for that task, so what two in a row agree on is real.
    """

    def __init__(self, run: WorkflowHandle[Any, Any], real_version: int) -> None:
        self._run = run
        self._real_version = real_version

    async def newest(self) -> ThreadView:
        earlier = None
        for _ in range(QUERIES):
            view: ThreadView = await self._run.query(Query.THREAD, result_type=ThreadView)
            if view.version == self._real_version or view == earlier:
                self._real_version = view.version
                return view
            earlier = view
        raise TryLater("The run is changing too fast to draw.", 0, maybe_done=True)


class StallDetector:
    """Notices that this process was frozen, and so that Temporal may have given the job to another."""

    def __init__(self) -> None:
        self._last = time.monotonic()
        self._longest_gap = 0.0

    @property
    def has_stalled(self) -> bool:
        return max(self._longest_gap, time.monotonic() - self._last) > STALL_SECONDS

    def check(self) -> None:
        if self.has_stalled:
            raise TryLater("The worker stalled, so what it read may be out of date.", 0, maybe_done=True)

    async def watch(self) -> None:
        while True:
            await asyncio.sleep(BEAT_SECONDS)
            now = time.monotonic()
            self._longest_gap, self._last = max(self._longest_gap, now - self._last), now
