"""How a serving process does without Temporal, or without room for its data."""

import asyncio
import time
from pathlib import Path
from typing import NoReturn

import structlog
from temporalio.client import Client

from okayed.embedded.disk import disk_problem
from shared.errors import UserError
from shared.settings import Settings
from shared.temporal.connection import Unreachable, connect
from shared.temporal.namespace import answers

DISK_SECONDS = 2

log = structlog.get_logger(__name__)


async def connect_when_up(settings: Settings) -> Client:
    """Parts may be started in any order. A wrong certificate or key is not waited out."""
    deadline, has_said = time.monotonic() + settings.temporal_wait, False
    while True:
        try:
            return await connect(settings)
        except Unreachable as error:
            if not error.may_appear or time.monotonic() >= deadline:
                raise
            if not has_said:
                log.warning("waiting_for_temporal", reason=str(error), seconds=settings.temporal_wait)
                has_said = True
        await asyncio.sleep(0.25)


async def fail_once_lost(settings: Settings, client: Client) -> NoReturn:
    """The SDK's worker polls a dead address for ever, which a supervisor would take for health."""
    lost_at = None
    while True:
        await asyncio.sleep(min(settings.temporal_wait, 5))
        if await answers(client):
            if lost_at:
                log.info("temporal_is_back")
            lost_at = None
        elif not lost_at:
            lost_at = time.monotonic()
            log.warning("temporal_is_lost", address=settings.temporal_target)
        elif time.monotonic() - lost_at >= settings.temporal_wait:
            raise UserError(
                f"Temporal at {settings.temporal_target} has not answered for {settings.temporal_wait:g} s "
                "(TEMPORAL_WAIT). `okayed doctor` says why. Then start okayed again: the runs carry on."
            )


async def has_room(folder: Path) -> bool:
    return not await asyncio.to_thread(disk_problem, folder)


async def watch_disk(folder: Path) -> NoReturn:
    """The server's own errors go to its log, on the disk that is full."""
    last = None
    while True:
        problem = await asyncio.to_thread(disk_problem, folder)
        if problem and not last:
            log.error("disk_is_full", problem=problem)
        elif last and not problem:
            log.info("disk_has_room_again")
        last = problem
        await asyncio.sleep(DISK_SECONDS)
