"""Copies of the source with one guard taken out, to show that the checker notices."""

import shutil
from pathlib import Path
from typing import NamedTuple

from benchmarks.chaos import checker

SOURCE = Path(__file__).parents[2]
PACKAGES = ("bot", "okayed", "shared", "worker")


class Guard(NamedTuple):
    file: str
    text: str
    replacement: str
    breaks: str  # The kind of finding to expect.


GUARDS = {
    "single-attempt": Guard(
        "worker/workflow/calls.py",
        "RetryPolicy(maximum_attempts=1)",
        "RetryPolicy(maximum_attempts=3)",
        checker.REPEATED,
    ),
    "read-back": Guard(
        "worker/thread/sync/notify.py", "unsure = info.attempt > 1 and", "unsure = False and", checker.DOUBLE
    ),
    "approver-check": Guard(
        "worker/workflow/state/policy.py",
        "self.is_among(ask.eligible(index)) and",
        "True and",
        checker.UNAPPROVED,
    ),
    "ack-after-storing": Guard(
        "bot/slack/listeners/router.py",
        "await self._handle(event, retry)",
        "self._context.work.spawn(self._handle(event, retry))",
        checker.LOST,
    ),
}


def copy_without(name: str, folder: Path) -> Path:
    guard = GUARDS[name]
    for package in PACKAGES:
        shutil.copytree(SOURCE / package, folder / package, ignore=shutil.ignore_patterns("__pycache__"))
    source = (folder / guard.file).read_text()
    if source.count(guard.text) != 1:
        raise SystemExit(f"{guard.file} should hold {guard.text!r} once. Update benchmarks/chaos/guards.py.")
    (folder / guard.file).write_text(source.replace(guard.text, guard.replacement))
    return folder
