"""A program in a process group of its own, under a time limit that does not depend on the worker."""

import asyncio
import os
import signal
import subprocess
from collections.abc import Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path
from typing import IO

from shared.text.redact import Redactor

GRACE_SECONDS = 2  # Between SIGTERM and SIGKILL.

# A fixed script supervises, because sh starts in a millisecond and Python in twenty. The program and its
# arguments reach it as "$@", which is never parsed. Its standard input is a file in which the first line
# written, the exit status or "timeout", says how the program ended.
_SUPERVISOR = f"""
exec 3>&0 4>&2 </dev/null 2>/dev/null
(
  trap '' TERM
  command -p sleep "$1"; echo timeout >&3; kill -s TERM 0
  command -p sleep {GRACE_SECONDS}; kill -s KILL 0
) >/dev/null &
shift
trap : TERM
(exec "$@" 2>&4 3>&- 4>&-)
echo $? >&3
kill -s KILL 0
"""

# Longer than any spelling of a secret: this much is read beyond a cut, to find one that it splits.
_MARGIN_BYTES = 16_000


class Process:
    """Output goes to files, since a pipe would stall the program with the worker and kill it with it."""

    def __init__(
        self,
        argv: Sequence[str],
        *,
        env: Mapping[str, str],
        cwd: Path,
        timeout: float,
        files: Sequence[IO[bytes]],
    ) -> None:
        self._ending, self.stdout, self.stderr = files
        # Popen uses vfork. The event loop's own spawning would copy the worker's page tables.
        self._child = subprocess.Popen(
            ["/bin/sh", "-c", _SUPERVISOR, "okayed", f"{timeout:.3f}", *argv],
            stdin=self._ending,
            stdout=self.stdout,
            stderr=self.stderr,
            env=env,
            cwd=cwd,
            start_new_session=True,
        )
        waiter = ThreadPoolExecutor(1)  # The loop's own few threads must not be held for 40 minutes.
        self._exit = asyncio.wrap_future(waiter.submit(self._child.wait))
        waiter.shutdown(wait=False)

    async def ended_within(self, seconds: float) -> bool:
        await asyncio.wait([self._exit], timeout=seconds)
        return self._exit.done()

    async def end(self) -> None:
        """End whatever is left of the group, politely at first."""
        try:
            if not self._exit.done():
                self._signal(signal.SIGTERM)
                await self.ended_within(GRACE_SECONDS)
        finally:
            if not self._exit.done() or not self.ending:
                self._signal(signal.SIGKILL)

    @property
    def ending(self) -> str:
        """The exit status, "timeout", or nothing if the supervisor itself was killed."""
        return os.pread(self._ending.fileno(), 32, 0).decode().partition("\n")[0]

    def _signal(self, number: int) -> None:
        with suppress(ProcessLookupError, PermissionError):  # macOS gives the second for a group of zombies.
            os.killpg(self._child.pid, number)


def size_of(file: IO[bytes]) -> int:
    return os.fstat(file.fileno()).st_size


def excerpt(file: IO[bytes], keep: int, redactor: Redactor) -> str:
    """The file's text, redacted. Of a long one, about `keep` bytes from each end."""
    size, piece = size_of(file), keep + _MARGIN_BYTES

    def read(start: int, length: int) -> str:
        return redactor(os.pread(file.fileno(), length, start).decode(errors="replace"))

    if size <= 2 * piece:
        return read(0, size)
    # Where a cut splits a secret, the shorter reading has half of it and the longer has none.
    head = _shared_start(read(0, keep), read(0, piece))
    tail = _shared_start(read(size - keep, keep)[::-1], read(size - piece, piece)[::-1])[::-1]
    return f"{head}\n[… {size - 2 * keep:,} bytes cut …]\n{tail}"


def _shared_start(*texts: str) -> str:
    return os.path.commonprefix(texts)  # noqa: RUF071  (by character, as wanted)
