"""How long a serving process does without Temporal, at its start and afterwards."""

import asyncio
import time
from typing import NoReturn

import structlog
from temporalio.client import Client

from shared.errors import UserError
from shared.settings import Settings
from shared.temporal.connection import Unreachable, connect
from shared.temporal.namespace import answers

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
