"""Real processes, killed at the worst moments."""

import os
from signal import SIGCONT, SIGINT, SIGKILL, SIGSTOP, SIGTERM

import psutil
import pytest

from tests.support.processes import env_of
from tests.support.slack import BOT, ONCALL, RemoteSlack
from tests.support.stack import run_id
from tests.support.temporal import eventually
from tests.support.tools import APPROVAL

RUNBOOK = """
[worker]
write_heartbeat = "3s"
[runbooks.fix]
description = "Fix it"
steps = [{ tool = "migrate" }, { tool = "announce" }]
"""


@pytest.mark.parametrize("temporal_too", [True, False])
async def test_after_kill_9_the_old_button_works_and_nothing_is_posted_twice(processes, temporal_too):
    first = await processes.serve()
    slack = RemoteSlack(first.playground_link)
    await slack.wait_for_bot()
    await slack.send("/agent run release version=1.4.2")
    card = await slack.wait_for_message(button="Approve")
    await first.kill(children=temporal_too)

    second = await processes.serve()
    await slack.wait_for_bot()
    await slack.click(card, "Approve")
    await slack.wait_for_message("Receipt")
    assert (
        len([message for message in await slack.messages() if message.user == BOT]) == 3
    )  # Root, plan, answer.
    assert (processes.folder / "data/scratch/CHANGELOG").read_text() == "Released 1.4.2\n"

    assert "Web UI" in second.output
    children = psutil.Process(second.pid).children()
    assert await second.stop(SIGINT) == 0
    assert children
    assert not any(child.is_running() for child in children)


async def test_a_server_that_dies_during_a_write_is_started_again_to_record_it(processes, tools):
    config = APPROVAL + RUNBOOK + tools.command("migrate") + tools.command("announce")
    (processes.folder / "okayed.toml").write_text(config)
    okayed = await processes.serve()
    slack = RemoteSlack(okayed.playground_link)
    await slack.wait_for_bot()
    await slack.send("/agent run fix")
    tools.block("migrate")
    await slack.click(await slack.wait_for_message(button="Approve"), "Approve", user=ONCALL)
    await eventually(tools.calls)

    os.kill(int((processes.folder / "data/temporal/server.pid").read_text()), SIGKILL)
    tools.release("migrate")
    await slack.wait_for_message("Receipt")
    assert [tool for tool, _ in tools.calls()] == ["migrate", "announce"]
    assert "is started again" in okayed.output

    await okayed.stop()
    (processes.folder / "okayed.toml").unlink()
    assert "Web UI" not in (await processes.serve("temporal")).output  # The runs are still real ones.


@pytest.mark.parametrize(
    ("env", "named"),
    [({"SLACK_BOT_TOKEN": "xoxb-1"}, "SLACK_APP_TOKEN"), ({"OKAYED_CONFIG": "opps/okayed.toml"}, "opps/")],
)
async def test_a_wrong_setting_is_refused_before_anything_starts(processes, env, named):
    refused = await processes.run(**env)
    assert (refused.code, named in refused.err, "Traceback" in refused.err) == (1, True, False)
    assert not (processes.folder / "data").exists()


@pytest.fixture
async def mid_write(stack, processes, tools):
    """A real worker process, in the middle of the first of two approved writes."""
    config = APPROVAL + RUNBOOK + tools.command("migrate", timeout="8s") + tools.command("announce")
    app = await stack(config=config, parts=["bot"])
    processes.env |= env_of(app.settings)
    worker = await processes.serve("worker")
    card = await app.start("fix", verb="run")
    tools.block("migrate")
    await app.slack.oncall.click(card, "Approve")
    await eventually(tools.calls)
    return app, worker, card


async def test_kill_9_during_a_write_asks_and_offers_retry_only_after_its_time_limit(mid_write, tools):
    app, worker, card = mid_write
    command = psutil.Process(tools.records()[0]["pid"])
    await worker.kill()
    await app.up("worker")
    await app.slack.wait_for_message("outcome unknown", button="It went through", under=card)
    pause = await app.slack.wait_for_message(button="Retry", under=card)
    assert not command.is_running() or command.status() == psutil.STATUS_ZOMBIE
    assert tools.calls() == [("migrate", {})]
    tools.release("migrate")
    await app.slack.oncall.click(pause, "Retry")
    await app.wait_for(run_id(card), "completed")
    assert [tool for tool, _ in tools.calls()] == ["migrate", "migrate", "announce"]


async def test_a_stopped_worker_makes_the_thread_ask_and_reports_when_it_wakes(mid_write, tools):
    app, worker, card = mid_write
    worker.signal(SIGSTOP)
    tools.release("migrate")
    await app.up("worker")
    await app.slack.wait_for_message("outcome unknown", button="It went through", under=card)
    worker.signal(SIGCONT)
    record = await app.wait_for(run_id(card), "completed")
    assert [tool for tool, _ in tools.calls()] == ["migrate", "announce"]
    assert [write.outcome for write in record.writes] == ["done", "done"]


async def test_sigterm_lets_the_running_write_finish(mid_write, tools):
    app, worker, card = mid_write
    worker.signal(SIGTERM)
    await eventually(lambda: "Stopping" in worker.output)
    tools.release("migrate")
    assert await worker.process.wait() == 0
    await app.up("worker")
    record = await app.wait_for(run_id(card), "completed")
    assert ([ask.kind for ask in record.asks], tools.finished()) == (["plan"], ["migrate", "announce"])
