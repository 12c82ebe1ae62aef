import asyncio
import os
import shutil
import socket
import sqlite3
import stat
import sys
from contextlib import closing, suppress
from datetime import timedelta

import aiohttp
import psutil
import pytest

from okayed.embedded import embedded_temporal, temporal_binary
from okayed.embedded.folder import Folder
from shared.errors import UserError
from shared.settings import Settings
from shared.temporal.connection import connect
from shared.temporal.namespace import retention
from tests.support.temporal import free_port

HOLD_A_SERVER = """
import asyncio, sys
from okayed.embedded import embedded_temporal
from shared.settings import Settings

async def main():
    async with embedded_temporal(Settings.model_validate_json(sys.argv[1]), ui=False) as server:
        print(server.pid, flush=True)
        await asyncio.Event().wait()

asyncio.run(main())
"""


@pytest.fixture
def own(tmp_path):
    return Settings(okayed_data_dir=tmp_path / "data", okayed_temporal_port=free_port())


async def start_run(settings, name):
    await (await connect(settings)).start_workflow("waits", id=name, task_queue="nobody")


async def has_run(settings, name):
    return (await (await connect(settings)).get_workflow_handle(name).describe()).workflow_type == "waits"


def is_alive(process):
    with suppress(psutil.NoSuchProcess):
        return process.is_running() and process.status() != psutil.STATUS_ZOMBIE
    return False


async def test_the_server_is_private_durable_and_out_of_reach_of_ctrl_c(temporal_server, client):
    folder = temporal_server.log.parent
    assert stat.S_IMODE(folder.stat().st_mode) == 0o700
    with closing(sqlite3.connect(folder / "temporal.db")) as database:
        assert database.execute("PRAGMA journal_mode").fetchone() == ("wal",)
    assert await retention(client) > timedelta(days=366)
    assert os.getsid(temporal_server.pid) != os.getsid(0)
    assert temporal_server.ui_url is None

    sockets = psutil.Process(temporal_server.pid).net_connections()
    listening = [each.laddr for each in sockets if each.status == psutil.CONN_LISTEN]
    assert {address.ip for address in listening} == {"127.0.0.1"}


async def test_the_http_api_refuses_every_host(temporal_server):
    async def status(http, port):
        with suppress(aiohttp.ClientError, TimeoutError):
            async with http.get(f"http://127.0.0.1:{port}/api/v1/namespaces") as answer:
                return answer.status

    sockets = psutil.Process(temporal_server.pid).net_connections()
    ports = [each.laddr.port for each in sockets if each.status == psutil.CONN_LISTEN]
    async with aiohttp.ClientSession(timeout=aiohttp.ClientTimeout(total=5)) as http:
        statuses = await asyncio.gather(*(status(http, port) for port in ports))
    assert 403 in statuses
    assert 200 not in statuses


async def test_an_orphan_is_replaced_and_its_runs_are_kept(own):
    holder = await asyncio.create_subprocess_exec(
        sys.executable, "-c", HOLD_A_SERVER, own.model_dump_json(), stdout=asyncio.subprocess.PIPE
    )
    orphan = psutil.Process(int(await holder.stdout.readline()))
    try:
        await start_run(own, "before")
        with pytest.raises(UserError, match=r"already running.*OKAYED_DATA_DIR"):
            async with embedded_temporal(own, ui=False):
                pass
        holder.kill()
        await holder.wait()
        assert is_alive(orphan)

        async with embedded_temporal(own, ui=True) as server:
            assert not is_alive(orphan)
            assert await has_run(own, "before")
            async with aiohttp.ClientSession() as http, http.get(server.ui_url) as page:
                assert page.status == 200
    finally:
        with suppress(ProcessLookupError):
            holder.kill()
        if is_alive(orphan):
            orphan.kill()


def test_neither_a_reused_pid_nor_the_server_of_another_folder_is_an_orphan(tmp_path, temporal_server):
    folder = Folder(tmp_path)
    for pid in (os.getpid(), temporal_server.pid):
        folder.pid_file.write_text(str(pid))
        assert folder.orphan() is None


async def test_backups_restore_as_the_docs_describe(own, tmp_path):
    def restored(name):
        return Settings(okayed_data_dir=tmp_path / name, okayed_temporal_port=free_port())

    live, stopped = restored("live"), restored("stopped")
    async with embedded_temporal(own, ui=False) as server:
        await start_run(own, "early")
        (live.okayed_data_dir / "temporal").mkdir(parents=True)
        with closing(sqlite3.connect(own.okayed_data_dir / "temporal/temporal.db")) as database:
            database.execute("VACUUM INTO ?", [str(live.okayed_data_dir / "temporal/temporal.db")])
        await start_run(own, "late")
    assert not psutil.pid_exists(server.pid)
    shutil.copytree(own.okayed_data_dir, stopped.okayed_data_dir)
    shutil.rmtree(own.okayed_data_dir)

    async def check(copy, kept):
        async with embedded_temporal(copy, ui=False):
            assert await has_run(copy, kept)
            await start_run(copy, "new")

    await asyncio.gather(check(live, "early"), check(stopped, "late"))


@pytest.mark.parametrize(("above", "fix"), [(0, "TEMPORAL_ADDRESS"), (1000, "TEMPORAL_UI=false")])
async def test_a_taken_port_is_an_error_that_names_the_fix(own, above, fix):
    with (
        socket.create_server(("127.0.0.1", own.okayed_temporal_port + above)),
        pytest.raises(UserError, match=f"OKAYED_TEMPORAL_PORT.*{fix}"),
    ):
        async with embedded_temporal(own, ui=True):
            pass


@pytest.mark.parametrize(
    ("name", "content", "error"),
    [("version", "1.99", r"written by Temporal 1\.99"), ("temporal.db", "garbage" * 99, "Restore a backup")],
    ids=["another version", "damaged"],
)
async def test_data_that_the_server_cannot_use_is_left_untouched(own, name, content, error):
    file = own.okayed_data_dir / "temporal" / name
    file.parent.mkdir(parents=True)
    file.write_text(content)
    with pytest.raises(UserError, match=error):
        async with embedded_temporal(own, ui=False):
            pass
    assert file.read_text() == content


@pytest.mark.skipif(sys.platform != "linux", reason="moves the cache folder with XDG_CACHE_HOME")
async def test_a_program_on_path_is_used_only_if_it_has_the_pinned_server(tmp_path, monkeypatch):
    program = tmp_path / "temporal"
    program.symlink_to(await temporal_binary())
    monkeypatch.setenv("PATH", str(tmp_path))
    monkeypatch.setenv("XDG_CACHE_HOME", "/dev/null")  # So that a download fails before it begins.
    assert await temporal_binary() == program

    program.unlink()
    program.write_text("#!/bin/sh\necho 'temporal version 1.4.1 (Server 1.28.0, UI 2.39.0)'\n")
    program.chmod(0o700)
    with pytest.raises(UserError, match=r"Could not fetch(.|\n)*1\.7\.0"):
        await temporal_binary()
