"""The command line as a door to runs: who is at it, and the connection."""

import getpass
import os
import re

from temporalio.runtime import Runtime, TelemetryConfig

from shared.errors import UserError
from shared.model.contract import Actor
from shared.settings import load_settings
from shared.temporal.connection import connect
from shared.temporal.runs import Runs

NOT_SENT = "Nothing was sent."


def me() -> Actor:
    try:
        login = getpass.getuser()
    except (KeyError, OSError):  # A container's user often has no name.
        login = str(os.getuid())
    return Actor(id="cli:" + re.sub(r"[^\w.@+-]", "_", login)[:100], door="cli")


def quieten_temporal() -> None:
    """Its core would report its retries on standard output, in the middle of a script's JSON."""
    Runtime.set_default(Runtime(telemetry=TelemetryConfig(logging=None)), error_if_already_set=False)


async def open_runs() -> Runs:
    settings = load_settings()
    quieten_temporal()
    return Runs(await connect(settings), settings.temporal_task_queue)


def channel_id(text: str | None) -> str | None:
    if text is not None and not re.fullmatch(r"[CDG][A-Z0-9]{2,30}", text):
        raise UserError(
            "--channel takes a channel's id, such as C024BE91L, and not its name. "
            "Slack shows the id at the foot of the channel's details."
        )
    return text
