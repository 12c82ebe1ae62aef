"""Real `okayed` processes, each with a clean environment and a folder of its own."""

import asyncio
import os
import re
import sys
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from signal import SIGKILL, SIGTERM

import psutil
import pytest
from pydantic import SecretStr
from pydantic_core import to_json

from tests.support.temporal import eventually, free_port

OKAYED = str(Path(sys.executable).with_name("okayed"))


def env_of(settings):
    """The variables that give these settings."""

    def text(value):
        if isinstance(value, SecretStr):
            return value.get_secret_value()
        return to_json(value).decode() if isinstance(value, dict | bool) else str(value)

    changed = ((name, getattr(settings, name)) for name in settings.model_fields_set)
    return {name.upper(): text(value) for name, value in changed if value is not None}


@dataclass
class Finished:
    code: int
    out: str
    err: str


class Server:
    def __init__(self, process, log):
        self.process, self.pid, self._log = process, process.pid, log

    @property
    def output(self):
        return self._log.read_text()

    @property
    def playground_link(self):
        return re.search(r"http://\S+#key=\S+", self.output)[0]

    async def ready(self):
        def is_ready():
            assert self.process.returncode is None, self.output
            return "okayed is ready" in self.output

        await eventually(is_ready, 90)
        return self

    def signal(self, number):
        self.process.send_signal(number)

    async def stop(self, number=SIGTERM):
        self.signal(number)
        return await self.process.wait()

    async def kill(self, *, children=False):
        """kill -9. An embedded Temporal server is a child."""
        doomed = psutil.Process(self.pid).children() if children else ()
        await self.stop(SIGKILL)  # First, or it would start its server again.
        for child in doomed:
            with suppress(psutil.NoSuchProcess):
                child.kill()


class Processes:
    """`okayed` runs its own Temporal server. Add `env_of(settings)` to `env` to share the session's."""

    def __init__(self, folder):
        self.folder = folder
        self.env = {
            "OKAYED_DATA_DIR": str(folder / "data"),
            "OKAYED_TEMPORAL_PORT": str(free_port()),
            "OKAYED_PLAYGROUND_PORT": str(free_port()),
            "HTTP_PORT": str(free_port()),
        }
        self._servers = []

    async def serve(self, *arguments, wait=True, **env):
        log = self.folder / f"okayed-{len(self._servers)}.log"
        with log.open("wb") as file:
            process = await self._spawn([OKAYED, *arguments], env, stdout=file, stderr=file)
        self._servers.append(server := Server(process, log))
        return await server.ready() if wait else server

    async def run(self, *arguments, program=OKAYED, stdin="", **env):
        pipe = asyncio.subprocess.PIPE
        process = await self._spawn([program, *arguments], env, stdin=pipe, stdout=pipe, stderr=pipe)
        try:
            out, err = await asyncio.wait_for(process.communicate(stdin.encode()), 90)
        finally:
            if process.returncode is None:
                process.kill()
        return Finished(process.returncode, out.decode(), err.decode())

    async def close(self):
        for number, server in enumerate(self._servers):
            if server.process.returncode is None:
                await server.kill(children=True)
            print(
                f"--- okayed process {number} ---\n{server.output[-4000:]}"
            )  # pytest shows it on a failure.

    async def _spawn(self, command, env, stdin=asyncio.subprocess.DEVNULL, **streams):
        env = {**os.environ, **self.env, **env}
        return await asyncio.create_subprocess_exec(
            *command, cwd=self.folder, env=env, stdin=stdin, **streams
        )


@pytest.fixture
async def processes(tmp_path):
    started = Processes(tmp_path)
    yield started
    await started.close()
