"""A full data disk: a small file system of the test's own, or a limit on the size of files."""

import asyncio
import json
import os
import resource
import shutil
import subprocess

import aiohttp
import pytest

from okayed.embedded.disk import disk_problem
from okayed.playground.journal import Journal
from tests.support.processes import OKAYED, Server
from tests.support.temporal import eventually

# The mount is seen by this one command, and ends with it.
ON_A_SMALL_DISK = ["unshare", "-rm", "sh", "-c", 'mount -t tmpfs -o size=8m small data && exec "$@"', "sh"]


def test_a_disk_with_room_has_no_problem_even_before_its_folder_exists(tmp_path):
    assert disk_problem(tmp_path / "not" / "yet") is None


@pytest.fixture
def _small_disk(processes):
    (processes.folder / "data").mkdir()
    if not shutil.which("unshare") or subprocess.call([*ON_A_SMALL_DISK, "true"], cwd=processes.folder):
        pytest.skip("This machine does not let a process mount a file system of its own.")


@pytest.mark.usefixtures("_small_disk")
async def test_a_full_disk_is_logged_and_fails_readiness_until_there_is_room(processes, settings):
    env = os.environ | processes.env | {"TEMPORAL_TASK_QUEUE": settings.temporal_task_queue}
    env["OKAYED_TEMPORAL_PORT"] = settings.temporal_address.partition(":")[2]
    with (log := processes.folder / "log").open("wb") as file:
        process = await asyncio.create_subprocess_exec(
            *ON_A_SMALL_DISK, OKAYED, "api", cwd=processes.folder, env=env, stdout=file, stderr=file
        )

    async def readiness():
        async with aiohttp.request("GET", f"http://127.0.0.1:{env['HTTP_PORT']}/readyz") as answer:
            return await answer.text()

    server = Server(process, log)
    try:
        await server.ready()
        filler = os.open(f"/proc/{process.pid}/cwd/data/filler", os.O_WRONLY | os.O_CREAT)
        os.write(filler, bytes(7 * 2**20))
        assert "Not ready: disk." in await readiness()
        await eventually(lambda: f"{env['OKAYED_DATA_DIR']} is full" in server.output)
        os.ftruncate(filler, 0)
        os.close(filler)
        assert '"ok"' in await readiness()
    finally:
        if process.returncode is None:
            await server.kill()


@pytest.mark.usefixtures("_small_disk")
async def test_doctor_names_a_full_disk(processes):
    program, *mounting = ON_A_SMALL_DISK
    script = 'head -c 7000000 /dev/zero > data/filler && exec "$0" doctor --json'
    doctor = await processes.run(*mounting, "sh", "-c", script, OKAYED, program=program)
    disk = next(check for check in json.loads(doctor.out)["checks"] if check["check"] == "disk")
    assert disk["result"] == "fail"
    assert f"{processes.env['OKAYED_DATA_DIR']} is full" in disk["detail"]


def test_the_playgrounds_state_is_made_whole_once_there_is_room(tmp_path):
    journal, texts = Journal(path := tmp_path / "state"), {key: key * 700_000 for key in "abc"}
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (2**20, limits[1]))
    try:
        for key, text in texts.items():
            journal.write("file", key, text)
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert path.stat().st_size == 2**20
    journal.close()
    assert {key: text for _, key, text in map(json.loads, path.read_text().splitlines())} == texts
