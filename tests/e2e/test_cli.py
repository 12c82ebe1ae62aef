"""The real `okayed` program: terminals, pipes and signals."""

import re
from pathlib import Path

import pytest

from okayed.embedded import temporal_binary
from shared.model.contract import Actor, RunbookCall, Vote
from shared.temporal.runs import Runs
from tests.support.cli_sample import CONFIG, done
from tests.support.processes import OKAYED, env_of
from tests.support.temporal import eventually
from tests.support.terminal import terminal

OPERATOR = Actor(id="cli:operator", door="cli")


@pytest.fixture
def shell(processes, settings):
    processes.env |= env_of(settings) | {"LOGNAME": "operator"}
    return processes


@pytest.fixture
async def app(stack):
    return await stack(config=CONFIG, parts=["worker"])


async def waiting(app, **arguments):
    id = await app.start_run(runbook=RunbookCall(name="notes", arguments=arguments))
    await app.wait_for(id, "awaiting_approval")
    return id


async def test_help_loads_no_library(shell):
    helped = await shell.run("--help", PYTHONPROFILEIMPORTTIME="1")
    assert (helped.code, "exit codes" in helped.out, "okayed.cli.parser" in helped.err) == (0, True, True)
    assert not re.search(r"pydantic|temporalio|asyncio|rich", helped.err)


async def test_start_reads_a_windows_file_from_standard_input_and_loads_no_worker(shell, client, settings):
    started = await shell.run("start", "-", stdin="\ufeffLine one\r\n二行目\r\n", PYTHONPROFILEIMPORTTIME="1")

    request = await Runs(client, settings.temporal_task_queue).request(started.out.strip())
    assert (request.topic, request.by) == ("Line one\n二行目", OPERATOR)
    assert not re.search(r"\| +(openai|aiohttp|slack_sdk|worker|rich)$", started.err, re.MULTILINE)


async def test_an_argument_in_another_encoding_is_bad_usage(shell):
    shown = await shell.run("show", "café".encode("latin-1"))
    assert (shown.code, "not UTF-8" in shown.err) == (2, True)


async def test_no_temporal_is_one_line_with_the_fix(processes):
    listed = await processes.run("list")
    assert (listed.code, listed.out, listed.err.count("\n")) == (5, "", 1)
    assert "okayed temporal" in listed.err


async def test_a_yes_at_the_terminal_holds_only_for_the_revision_shown(app, shell, tmp_path):
    id = await waiting(app)

    async with terminal(shell, "approve", id) as screen:
        await screen.shows('text = "third"')
        await app.runs.decide(id, Vote(approved=False, revision=1, drop=["c"], by=OPERATOR))
        await screen.answer("Approve revision 1 as cli:operator? [y/N]", "y")
        assert await screen.exit_code() == 4
    async with terminal(shell, "approve", id) as screen:
        await screen.answer("Approve revision 2", "")
        assert await screen.exit_code() == 4
    async with terminal(shell, "approve", id) as screen:
        await screen.answer("Approve revision 2", "\x03")
        assert (await screen.exit_code(), "Traceback" in screen.screen) == (130, False)
    assert (await app.runs.record(id)).open_ask.votes == []

    async with terminal(shell, "approve", id) as screen:
        await screen.shows("Since revision 1, removed: c")
        await screen.answer("Approve revision 2", "Yes")
        assert await screen.exit_code() == 0
    await app.wait_for(id, "completed")
    assert done(tmp_path) == ["first", "second"]


async def test_watch_draws_text_as_text_and_rides_out_a_worker_restart(app, shell):
    id = await waiting(app, text="[blink]:smile:\x1b[2J")

    async with terminal(shell, "watch", id) as screen:
        await screen.shows(r'text = "[blink]:smile:\u001b[2J"')
        await screen.shows("Awaiting approval")
        await app.down("worker")
        await screen.shows("Still watching.")
        await app.runs.send(id, Vote(approved=True, revision=1, by=OPERATOR))
        await app.up("worker")
        await screen.shows("✓ c: WRITE note")
        assert await screen.exit_code() == 0
        assert "\x1b[2J" not in screen.screen


async def test_the_operating_page_s_commands_work(shell, client, settings):
    page = (Path(__file__).parents[2] / "docs/operating.md").read_text()
    script = "".join(re.findall(r"```sh\n(.*?)```", page, re.DOTALL))
    script = script.replace("localhost:3000", f"localhost:{shell.env['HTTP_PORT']}")
    (programs := shell.folder / "bin").mkdir()
    (programs / "okayed").symlink_to(OKAYED)
    (programs / "temporal").symlink_to(await temporal_binary())
    await shell.serve()

    ran = await shell.run("-ec", f'PATH="{programs}:$PATH"\n{script}', program="sh")

    assert ran.code == 0, ran.out + ran.err
    assert re.findall(r"approve, by (\S+ \(via \w+\))", ran.out)[:3] == [
        "cli:operator (via cli)",
        "api:anonymous (via api)",
        "U024BE7LH (via temporal)",
    ]
    runs = Runs(client, settings.temporal_task_queue)

    async def all_have_ended():
        statuses = sorted([run.status async for run in runs.each(runs.query())])
        return statuses == ["cancelled", "completed", "completed", "completed"]

    await eventually(all_have_ended)
