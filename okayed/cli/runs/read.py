"""`okayed show`, `list` and `audit`."""

import asyncio
from argparse import Namespace
from contextlib import suppress
from datetime import UTC, datetime

from temporalio.service import RPCError

from okayed.cli.exits import Exit
from okayed.cli.output import print_json, print_lines, say, table
from okayed.cli.runs.client import channel_id, me, open_runs
from okayed.cli.runs.dates import time_range
from okayed.cli.runs.display import run_lines
from shared.errors import UserError
from shared.model.audit import Audit, audit_of
from shared.model.contract import Status
from shared.model.views import State, Summary
from shared.temporal.errors import TemporalDown
from shared.temporal.namespace import retention
from shared.temporal.runs import LIST_TIMEOUT, Runs
from shared.text.audit import audit_text
from shared.text.plan import when

LARGEST_PAGE = 1000  # Temporal's own.
READ_TOGETHER = 16


async def show(arguments: Namespace) -> Exit:
    record = await (await open_runs()).record(arguments.id)
    if arguments.json:
        print_json(State.of(record))
    else:
        print_lines(run_lines(record))
    return Exit.OK


async def list_runs(arguments: Namespace) -> Exit:
    since, until = time_range(arguments.since, arguments.until)
    channel, approver = channel_id(arguments.channel), arguments.waiting_for
    runs = await open_runs()
    query = runs.query(
        open=True if arguments.open or approver else None,
        status=arguments.status and Status(arguments.status),
        requester=me().id if arguments.mine else arguments.requester,
        channel=channel,
        waiting_for=approver and [approver.lower() if approver.startswith("@") else approver],
        started_from=since,
        started_before=until,
    )
    rows, next_page = await runs.page(query, size=min(arguments.limit, LARGEST_PAGE), token=arguments.page)
    if arguments.json:
        print_json({"runs": rows} | ({"nextPage": next_page} if next_page else {}))
        return Exit.OK
    if rows:
        print_lines(_table(rows))
    else:
        say("No runs.")
    if next_page:
        say(f"There may be more. Repeat the command with --page={next_page}")
    return Exit.OK


def _table(summaries: list[Summary]) -> list[str]:
    rows = [("ID", "STATUS", "STARTED", "REQUESTER", "TASK")]
    rows += [(s.workflow_id, s.status, when(s.started_at), s.requester, s.title) for s in summaries]
    return table(rows)


async def audit(arguments: Namespace) -> Exit:
    since, until = time_range(arguments.since, arguments.until)
    if bool(arguments.id) == bool(since or until):
        say("okayed: Give either a run's id, or a range with --since and --until.")
        return Exit.USAGE
    runs = await open_runs()
    if not arguments.id:
        return await _export(runs, since, until)
    record = await runs.record(arguments.id)
    if arguments.json:
        print_json(audit_of(record))
    else:
        print_lines([audit_text(record)])
    return Exit.OK


async def _export(runs: Runs, since: datetime | None, until: datetime | None) -> Exit:
    # Ids alone, since a summary that cannot be decrypted would fail its whole page.
    rows = runs.client.list_workflows(
        runs.query(started_from=since, started_before=until), rpc_timeout=LIST_TIMEOUT
    )
    try:
        started = {row.id: row.start_time async for row in rows}
    except RPCError as error:
        raise TemporalDown from error
    ids = sorted(started, key=started.__getitem__)
    unread = 0
    for first in range(0, len(ids), READ_TOGETHER):
        for line in await asyncio.gather(*(_line(runs, id) for id in ids[first : first + READ_TOGETHER])):
            print_json(line)
            unread += not isinstance(line, Audit)
    say(f"Exported {len(ids) - unread} of {len(ids)} runs.")
    with suppress(RPCError):
        kept = await retention(runs.client)
        if since is None or since < datetime.now(UTC) - kept:
            say(f"Temporal keeps closed runs for {kept.days:,} days. Any that closed before then are gone.")
    if unread:
        say('The lines with "error" say why the others could not be read.')
    return Exit.ERROR if unread else Exit.OK


async def _line(runs: Runs, workflow_id: str) -> Audit | dict[str, str]:
    try:
        return audit_of(await runs.record(workflow_id))
    except Exception as error:  # Whatever is wrong with one run, the export names it and goes on.
        why = str(error) if isinstance(error, UserError) else f"Unreadable record ({type(error).__name__})."
        return {"workflowId": workflow_id, "error": why}
