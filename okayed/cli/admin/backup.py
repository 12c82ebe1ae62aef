"""`okayed backup` and `okayed restore`."""

import asyncio
from argparse import Namespace
from pathlib import Path

from temporalio.service import RPCError

from okayed.cli.exits import Exit
from okayed.cli.output import print_json, print_lines
from okayed.cli.runs.client import open_runs, quieten_temporal
from okayed.embedded import backup as backups
from okayed.embedded.folder import Folder
from shared.errors import UserError
from shared.model.contract import WORKFLOW
from shared.settings import load_settings
from shared.temporal.errors import TemporalDown

INDEX_SECONDS = 3  # A restored server takes a moment to index the runs that were newest in its backup.
ELSEWHERE = "TEMPORAL_ADDRESS is set, so the runs are in that server and not in this data folder."
OR_UNSET = "If that server is `okayed temporal`, run this on its data folder with TEMPORAL_ADDRESS unset."


async def backup(arguments: Namespace) -> Exit:
    settings, file = load_settings(), Path(arguments.file)
    is_served = Folder(settings.okayed_data_dir.resolve() / "temporal").orphan()
    if settings.temporal_address and not is_served:
        raise UserError(f"{ELSEWHERE} Back up its database with its own tools. {OR_UNSET}")
    size = backups.back_up(settings.okayed_data_dir, file)
    if arguments.json:
        print_json({"file": str(file), "bytes": size})
    else:
        print_lines([f"Backed up {settings.okayed_data_dir} to {file} ({size:,} bytes)."])
    return Exit.OK


async def restore(arguments: Namespace) -> Exit:
    settings, lines, moved_to = load_settings(), [], None
    if arguments.mark_only:
        marked = await _mark_open_runs()
    elif settings.temporal_address:
        raise UserError(
            f"{ELSEWHERE} Restore its database with its own tools, and run `okayed restore --mark-only` "
            f"before any worker starts. {OR_UNSET}"
        )
    else:
        quieten_temporal()
        made_at, marked, moved_to = await backups.restore(settings, Path(arguments.file))
        lines.append(f"Restored {settings.okayed_data_dir} as it was at {made_at:%Y-%m-%d %H:%M:%S} UTC.")
        lines += [f"What was there before is in {moved_to}."] if moved_to else []
    if arguments.json:
        print_json({"openRuns": marked, **({"movedTo": str(moved_to)} if moved_to else {})})
    else:
        lines.append(
            f"{len(marked)} open run(s) will write nothing until approved afresh. "
            "Their writes may have run since the backup, so check before you approve."
            if marked
            else "No run was open."
        )
        print_lines([*lines, *(f"  {id}" for id in marked)])
    return Exit.OK


async def _mark_open_runs() -> list[str]:
    """On every task queue. The index is not trusted to say which are open: it may be from another time."""
    runs, every_run = await open_runs(), f"WorkflowType = '{WORKFLOW}'"

    async def listed(query: str) -> set[str]:
        try:
            return {row.id async for row in runs.client.list_workflows(query)}
        except RPCError as error:
            raise TemporalDown from error

    seen, marked, new = set[str](), [], await listed(every_run)
    while True:
        marked += await backups.mark(runs, new)
        seen |= new
        await asyncio.sleep(INDEX_SECONDS)
        if not (new := await listed(f"{every_run} AND ExecutionStatus = 'Running'") - seen):
            return sorted(marked)
