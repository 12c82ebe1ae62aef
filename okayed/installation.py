"""Keeping one installation from taking over another's runs.

Each part notes how it serves its task queue, and the next to start compares itself with that. The notes are
in the Temporal namespace's data, so they stay with the runs, whichever folder or machine a part starts in.
"""

import asyncio
from collections.abc import Collection
from datetime import timedelta
from pathlib import Path
from typing import Self

import structlog
from pydantic import BaseModel
from temporalio.api.workflowservice.v1 import UpdateNamespaceRequest
from temporalio.service import RPCError

from okayed.playground.sample import TEAM
from shared.errors import UserError
from shared.model.contract import ANONYMOUS_API, SlackOrigin
from shared.settings import Settings
from shared.temporal import search
from shared.temporal.namespace import describe
from shared.temporal.runs import Runs

THREADS_LOOKED_AT = 20

log = structlog.get_logger(__name__)


class Installation(BaseModel):
    """None is not known: each part knows only what it uses."""

    has_slack: bool | None = None
    has_api_token: bool | None = None
    config: str | None = None  # The file's path, or empty if there is none.

    @classmethod
    def of(cls, settings: Settings, parts: Collection[str]) -> Self:
        own = cls()
        if "worker" in parts or "bot" in parts:
            own.has_slack = settings.slack_bot_token is not None
        if "worker" in parts:
            own.config = str(file.absolute()) if (file := settings.config_file) else ""
        if "api" in parts:
            own.has_api_token = settings.api_token is not None
        return own


async def refuse_takeover(runs: Runs, own: Installation) -> None:
    last, reasons = await _last(runs), []
    if own.has_slack is False and await _had_slack(runs, last):
        reasons.append("It has a Slack workspace, and this one has no SLACK_BOT_TOKEN.")
    if own.has_api_token is False and await _had_api_token(runs, last):
        reasons.append("Its REST needs a token, and this one has no API_TOKEN.")
    if _is_another_config(last.config, own.config) and await _config_matters(runs, last, own):
        reasons.append(f"Its configuration is {last.config}, and this one has {own.config or 'none'}.")
    if reasons:
        raise UserError(
            f"The runs on the task queue {runs.task_queue} belong to another installation of okayed.\n"
            + "".join(f"  {reason}\n" for reason in reasons)
            + "To go on with them, start okayed in that installation's folder, with its settings.\n"
            "To leave them alone, set another OKAYED_DATA_DIR or TEMPORAL_TASK_QUEUE.\n"
            "If the change is meant, start once with OKAYED_TAKE_OVER=true."
        )


async def leave_note(runs: Runs, own: Installation) -> None:
    """One key for each fact, since Temporal merges keys and several parts may start at once."""
    request, last = UpdateNamespaceRequest(namespace=runs.client.namespace), await _last(runs)
    for name, value in own:
        if value not in (None, getattr(last, name)):
            request.update_info.data[_key(runs, name)] = str(value)
    if request.update_info.data:
        try:
            await runs.client.workflow_service.update_namespace(
                request, retry=True, timeout=timedelta(seconds=10)
            )
        except RPCError as error:  # The namespace may be someone else's to change, as on Temporal Cloud.
            log.info("installation_is_not_noted", reason=error.message)


def _key(runs: Runs, name: str) -> str:
    return f"okayed/{runs.task_queue}/{name}"


async def _last(runs: Runs) -> Installation:
    notes = (await describe(runs.client)).namespace_info.data
    return Installation.model_validate(
        {name: notes.get(_key(runs, name)) for name in Installation.model_fields}
    )


async def _holds(runs: Runs, *terms: str, open: bool | None = None) -> bool:
    return (await runs.client.count_workflows(" AND ".join([runs.query(open=open), *terms]))).count > 0


async def _had_slack(runs: Runs, last: Installation) -> bool:
    if last.has_slack is not None:
        return last.has_slack and await _holds(runs)
    newest, _ = await runs.page(
        f"{runs.query()} AND {search.CHANNEL.name} IS NOT NULL", size=THREADS_LOOKED_AT
    )
    requests = await asyncio.gather(*(runs.request(run.workflow_id) for run in newest))
    return any(_is_real(request.slack, run.link) for request, run in zip(requests, newest, strict=True))


def _is_real(origin: SlackOrigin | None, link: str | None) -> bool:
    if origin and origin.playground is not None:
        return not origin.playground
    return origin.team != TEAM if origin and origin.team else (link or "").startswith("https:")


async def _had_api_token(runs: Runs, last: Installation) -> bool:
    if last.has_api_token is not None:
        return last.has_api_token and await _holds(runs)
    requester = search.REQUESTER.name
    return await _holds(runs, f"{requester} STARTS_WITH 'api:'", f"{requester} != '{ANONYMOUS_API.id}'")


def _is_another_config(last: str | None, own: str | None) -> bool:
    if not last or own is None or own == last:
        return False
    try:
        return not own or Path(last).read_bytes() != Path(own).read_bytes()
    except OSError as error:
        return not isinstance(error, FileNotFoundError)  # It was moved, or is on another machine.


async def _config_matters(runs: Runs, last: Installation, own: Installation) -> bool:
    """Trying out configurations in the playground is free, as long as no run is left in the middle."""
    if last.has_slack or last.has_api_token:
        return await _holds(runs)
    if own.has_slack:  # A workspace's worker leaves the playground's threads alone.
        return await _holds(runs, f"{search.CHANNEL.name} IS NULL", open=True)
    return await _holds(runs, open=True)
