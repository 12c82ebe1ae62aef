"""A backup and a restore, with real processes and writes that must not repeat."""

import json

from shared.settings import Settings
from shared.temporal.connection import connect
from shared.temporal.runs import Runs
from tests.support.slack import ONCALL, RemoteSlack
from tests.support.stack import run_id
from tests.support.temporal import eventually
from tests.support.tools import APPROVAL

RUNBOOKS = """
[runbooks.fix]
steps = [{ tool = "migrate" }, { tool = "announce" }]
[runbooks.clean]
steps = [{ tool = "wipe" }]
"""


async def test_after_a_restore_no_open_run_writes_until_it_is_approved_afresh(processes, tools):
    commands = "".join(map(tools.command, ("migrate", "announce", "wipe")))
    (processes.folder / "okayed.toml").write_text(APPROVAL + RUNBOOKS + commands)
    tools.block("migrate")
    server = await processes.serve()
    slack, cards = RemoteSlack(server.playground_link), {}
    await slack.wait_for_bot()
    for runbook, tool in (("clean", "wipe"), ("fix", "migrate")):
        await slack.send(f"/agent run {runbook}")
        cards[runbook] = await slack.wait_for_message(tool, button="Approve")
    await slack.click(cards["fix"], "Approve", user=ONCALL)
    await eventually(lambda: tools.calls("migrate"))

    assert (await processes.run("backup", "saved.zip")).code == 0
    tools.release("migrate")
    await slack.click(cards["clean"], "Cancel")
    await slack.wait_for_message("Receipt", under=cards["fix"])
    await server.kill()  # Its Temporal server stays, for the restore to stop.
    restored = await processes.run("restore", "saved.zip", "--json")
    assert json.loads(restored.out)["openRuns"] == sorted(map(run_id, cards.values())), restored.err
    await processes.serve()

    await slack.wait_for_bot()
    again = await slack.wait_for_message("restored from a backup", button="Approve", under=cards["clean"])
    await slack.wait_for_message("restored from a backup", button="Cancel", under=cards["fix"])
    address = f"127.0.0.1:{processes.env['OKAYED_TEMPORAL_PORT']}"
    runs = Runs(await connect(Settings(temporal_address=address)), "")
    record = await runs.record(run_id(cards["fix"]))
    assert (record.status, [write.outcome for write in record.writes]) == ("awaiting_approval", ["unknown"])
    assert [tool for tool, _ in tools.calls()] == ["migrate", "announce"]

    await slack.click(again, "Approve", user=ONCALL)
    await slack.wait_for_message("Receipt", under=again)
    assert [tool for tool, _ in tools.calls()] == ["migrate", "announce", "wipe"]
