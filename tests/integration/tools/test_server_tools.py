import asyncio
import os
import socket
import subprocess
import sys
from contextlib import AsyncExitStack, asynccontextmanager

import pytest
import uvicorn
from aiohttp import web
from aiohttp.test_utils import TestServer
from mcp.server.mcpserver import MCPServer
from slack_sdk.errors import SlackApiError
from slack_sdk.web.async_client import AsyncWebClient

from shared import limits
from shared.model.contract import Actor, RunbookCall, RunRequest, SlackOrigin
from shared.slack.directory import Directory
from shared.text.redact import Redactor
from tests.support.temporal import eventually, free_port
from tests.support.tools import APPROVAL
from worker.config.schemas import argument_problems
from worker.tools.registry import CallRefused, Registry
from worker.tools.tool import Unavailable

API = {"service": "api"}


def registry_of(tools, *sections, directory=None):
    config = tools.load(APPROVAL, *sections, environment={"TOKEN": "the-server-token"})
    return Registry(config, directory, Redactor())


async def write(registry, tool, arguments):
    return await (await registry.ready(tool.name, arguments, tool.fingerprint, writes=True)).call(arguments)


async def test_every_page_is_listed_and_only_the_configuration_makes_a_read(tools):
    async with registry_of(tools, tools.server(reads=["list_*"], extra_tools=300, hide=["post"])) as registry:
        toolbox = await registry.toolbox(RunRequest(topic="x"))
        assert len(toolbox.tools) == 308
        assert toolbox.tools["ops.status"].hints == {"read_only": True}
        assert not (await toolbox.read("ops.status", API)).ok
        assert not (await toolbox.read("ops.list_branches", {"extra": 1})).ok
        assert (await toolbox.read("ops.list_branches", {})).ok
    assert tools.calls() == [("list_branches", {})]


async def test_results_are_structured_cut_and_redacted(tools):
    async with registry_of(tools, tools.server(env={"KEY": "${TOKEN}"})) as registry:
        offered = (await registry.everything()).tools
        tools.answer("post", {"number": 7, "key": "the-server-token"})
        outcome = await write(registry, offered["ops.post"], {"text": "x"})
        assert outcome.data == {"number": 7, "key": "[redacted]"}
        assert "the-server-token" not in outcome.output
        tools.flood("restart", 3_000_000)
        outcome = await write(registry, offered["ops.restart"], API)
        assert limits.size(outcome.output) < limits.OUTPUT_BYTES + 100
        assert outcome.output.endswith("last line")
        tools.fail("rollback")
        assert (await write(registry, offered["ops.rollback"], API)).status == "failed"


@pytest.mark.parametrize("description", ["Deletes everything", None])
async def test_a_tool_that_changed_in_silence_is_not_called(tools, description):
    async with registry_of(tools, tools.server()) as registry:
        shown = (await registry.everything()).tools["ops.post"]
        tools.redefine("post", description)
        with pytest.raises(CallRefused):
            await write(registry, shown, {"text": "x"})
        now = (await registry.everything()).tools.get("ops.post")
        assert (now and now.description) == description
    assert tools.calls() == []


async def test_a_server_that_dies_in_a_write_is_restarted_and_the_write_is_not_resent(tools):
    async with registry_of(tools, tools.server()) as registry:
        toolbox = await registry.everything()
        tools.crash("restart")
        assert (await write(registry, toolbox.tools["ops.restart"], API)).status == "unknown"
        assert (await toolbox.read("ops.status", API)).ok
        os.kill(tools.records()[-1]["pid"], 9)
        assert (await write(registry, toolbox.tools["ops.rollback"], API)).status == "done"
    assert [name for name, _ in tools.calls()] == ["restart", "status", "rollback"]


async def test_a_call_that_never_returns_is_unknown(tools):
    async with registry_of(tools, tools.server(timeout="100ms")) as registry:
        tools.block("restart")
        outcome = await write(registry, (await registry.everything()).tools["ops.restart"], API)
    assert (outcome.status, outcome.may_still_run) == ("unknown", True)
    assert outcome.output.startswith("No answer within its time limit of 0.1 s.")


async def test_an_answer_over_the_limit_ends_only_its_own_call(tools):
    async with registry_of(tools, tools.server()) as registry:
        toolbox = await registry.everything()
        tools.flood("restart", 32_000_000)
        for _ in range(2):  # With the id before the result, and after it.
            outcome = await toolbox.tools["ops.restart"].call(API)
            assert (outcome.status, outcome.may_still_run) == ("unknown", False)
            assert "The call ran, but its answer is over the limit of 32 MB" in outcome.output
        tools.answer("status", "half a character: \ud83d")
        assert (await toolbox.read("ops.status", API)).output == "half a character: \ufffd"
    assert len({record["pid"] for record in tools.records()}) == 1


async def test_a_result_that_the_server_itself_rejects_is_unknown_since_the_tool_has_run(tools):
    async with registry_of(tools, tools.server()) as registry:
        tools.fail("restart", saying="MCP error -32602: Output validation error: Invalid structured content")
        outcome = await write(registry, (await registry.everything()).tools["ops.restart"], API)
    assert outcome.status == "unknown"


async def test_a_server_at_another_address_is_another_tool(tools):
    async def restart(host, token):
        section = tools.server(env={"HOST": "${HOST}", "KEY": "${TOKEN}"})
        config = tools.load(APPROVAL, section, environment={"HOST": host, "TOKEN": token})
        async with Registry(config, None, Redactor()) as registry:
            return (await registry.everything()).tools["ops.restart"].fingerprint

    shown = await restart("staging.example", "first-token")
    assert await restart("staging.example", "other-token") == shown
    assert await restart("live.example", "first-token") != shown


async def test_a_silent_server_does_not_hold_up_a_runbook_on_another(tools):
    silent = "[servers.silent]\ncommand = 'sh'\nargs = ['-c', 'cat >/dev/null']"
    runbook = "[runbooks.look]\nsteps = [{ tool = 'ops.list_branches' }]"
    async with registry_of(tools, silent, tools.server(), runbook) as registry:
        toolbox = await registry.toolbox(RunRequest(topic="x", runbook=RunbookCall(name="look")))
        assert (await toolbox.read("ops.list_branches", {})).ok
        assert "still starting" in toolbox.unavailable["silent"]


async def test_warnings_name_what_only_running_servers_can_show(tools):
    sections = [
        tools.server(reads=["staus"]),
        "[servers.absent]\ncommand = './absent'",
        "[servers.broken]\ncommand = 'sh'\nargs = ['-c', 'echo bad key $0 >&2; read x', '${TOKEN}']",
        "[[approval.rules]]\ntools = ['ops.drop_*', 'broken.*']",
        "[runbooks.r]\nsteps = [{ tool = 'ops.restrat' }, { tool = 'broken.any' }]",
    ]
    async with registry_of(tools, *sections) as registry:
        absent, broken, reads, rule, runbook = await registry.warnings()
    assert "absent is down" in absent
    assert "bad key [redacted]" in broken
    assert "'staus' matches none of its tools. Did you mean 'status'?" in reads
    assert "'ops.drop_*' matches no tool" in rule
    assert "Did you mean 'ops.restart'?" in runbook


async def test_no_approvers_is_said_loudly(tools):
    config = tools.load("[approval]\napprovers = []", tools.command("job"))
    async with Registry(config, None, Redactor()) as registry:
        assert "NOBODY CAN APPROVE" in (await registry.warnings())[0]


@asynccontextmanager
async def serving(answer):
    app = web.Application()
    app.router.add_route("*", "/{path:.*}", answer)
    async with TestServer(app) as server:
        yield str(server.make_url("/"))


async def test_users_and_channels_limit_tools_and_a_failed_look_up_is_retried(tools):
    groups = {"ok": False, "error": "internal_error"}

    async def slack(_):
        return web.json_response(groups)

    async def usable(user, channel):
        request = RunRequest(topic="x", by=Actor(id=user, door="slack"), slack=SlackOrigin(channel=channel))
        return list((await registry.toolbox(request)).tools)

    sections = [tools.command("open"), tools.command("limited", users=["@Eng"], channels=["C0OPS"])]
    async with (
        serving(slack) as url,
        registry_of(tools, *sections, directory=Directory(AsyncWebClient("x", base_url=url))) as registry,
    ):
        assert await usable("U01", "C0DEV") == ["open"]
        with pytest.raises(SlackApiError):
            await usable("U01", "C0OPS")
        groups = {"ok": True, "usergroups": [{"id": "S01", "handle": "eng", "users": ["U01"]}]}
        assert await usable("U01", "C0OPS") == ["open", "limited"]
        assert await usable("U02", "C0OPS") == ["open"]
        assert "no user group @oncall" in (await registry.warnings())[0]


async def test_a_remote_ref_is_never_fetched():
    fetched = []

    async def schema(request):
        fetched.append(request.path)
        return web.json_response({})

    async with serving(schema) as url:
        problems = await asyncio.to_thread(argument_problems, {"properties": {"a": {"$ref": url}}}, {"a": 1})
    assert "cannot be checked" in problems[0]
    assert fetched == []


async def test_mcp_server_git_commits(tools, tmp_path):
    repository = str(tmp_path / "repository")

    def git(*words):
        return subprocess.check_output(["git", "-C", repository, *words], text=True)

    os.mkdir(repository)
    git("init", "-q")
    (tmp_path / "repository/a.txt").write_text("a")
    server = (
        f"[servers.git]\ncommand = '{sys.executable}'\nargs = ['-m', 'mcp_server_git']\nreads = 'git_log'"
    )
    async with registry_of(tools, server) as registry:
        toolbox = await registry.everything()
        at = {"repo_path": repository}
        await write(registry, toolbox.tools["git.git_add"], at | {"files": ["a.txt"]})
        await write(registry, toolbox.tools["git.git_commit"], at | {"message": "Add a"})
        assert "Add a" in (await toolbox.read("git.git_log", at)).output
    assert git("log", "--format=%s") == "Add a\n"


@asynccontextmanager
async def http_server(port, received):
    server = MCPServer("tracker")

    @server.tool()
    def create(title: str) -> dict[str, int]:
        received.append(title)
        return {"number": len(received)}

    app = server.streamable_http_app()

    async def guarded(scope, receive, send):
        if scope["type"] == "http" and (b"authorization", b"Bearer the-server-token") not in scope["headers"]:
            await send({"type": "http.response.start", "status": 401})
            await send({"type": "http.response.body"})
        else:
            await app(scope, receive, send)

    running = uvicorn.Server(uvicorn.Config(guarded, log_config=None, timeout_graceful_shutdown=0))
    task = asyncio.create_task(running.serve([socket.create_server(("127.0.0.1", port))]))
    await eventually(lambda: running.started)
    try:
        yield
    finally:
        running.should_exit = True
        await task


@pytest.mark.parametrize("handshake", ["auto", "legacy"])
async def test_an_http_server_gets_its_headers_and_is_found_again_after_a_restart(tools, handshake):
    port, received = free_port(), []
    url = f"url = 'http://127.0.0.1:{port}/mcp'\nhandshake = '{handshake}'\n"
    sections = [
        f"[servers.web]\n{url}headers.Authorization = 'Bearer ${{TOKEN}}'",
        f"[servers.anonymous]\n{url}",
    ]
    async with registry_of(tools, *sections) as registry:
        assert "web" in (await registry.everything()).unavailable
        async with http_server(port, received):
            with pytest.raises(CallRefused):
                await registry.ready("web.create", {}, "", writes=True)
            with pytest.raises(Unavailable, match="HTTP 401"):
                await registry.ready("anonymous.create", {}, "", writes=True)
            create = (await registry.everything()).tools["web.create"]
            assert (await write(registry, create, {"title": "one"})).data == {"number": 1}
        with pytest.raises(Unavailable, match="web is down"):
            await write(registry, create, {"title": "lost"})
        async with http_server(port, received):
            assert (await write(registry, create, {"title": "two"})).data == {"number": 2}
    assert received == ["one", "two"]


async def test_a_read_outlives_a_restart_that_nobody_noticed(tools):
    port = free_port()
    section = f"""[servers.web]
        url = "http://127.0.0.1:{port}/mcp"
        headers.Authorization = "Bearer ${{TOKEN}}"
        handshake = "legacy"
        reads = ["*"]"""
    async with AsyncExitStack() as stack:
        async with http_server(port, []):
            toolbox = await (await stack.enter_async_context(registry_of(tools, section))).everything()
        async with http_server(port, []):
            assert (await toolbox.read("web.create", {"title": "x"})).ok
