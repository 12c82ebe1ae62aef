"""Running the embedded server. The Temporal SDK is imported late, while the server boots."""

import asyncio
import json
import logging
import os
import socket
import subprocess
import time
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress
from datetime import timedelta
from pathlib import Path
from typing import NoReturn

import psutil

from okayed.embedded.binary import temporal_binary
from okayed.embedded.disk import disk_problem
from okayed.embedded.folder import Folder, claim
from shared.errors import UserError
from shared.settings import Settings
from shared.tasks import alongside

RETENTION = timedelta(days=3650)
UI_PORT_OFFSET = 1000
_START_SECONDS = 60
_STOP_SECONDS = 5
_RETRY_SECONDS = 3

log = logging.getLogger(__name__)  # structlog is slow to import.

_DYNAMIC_CONFIG = {
    # Most of a run's latency on a default server is these two.
    "history.transferProcessorMaxPollRPS": 1000,
    "system.enableActivityEagerExecution": True,
    # A reply finds its run by search, so searches must be fresh and never throttled.
    "history.visibilityProcessorMaxPollRPS": 1000,
    "frontend.namespaceRPS.visibility": 10_000,
    # The defaults protect a shared cluster from one tenant. Here they would only slow a burst of runs.
    "frontend.rps": 100_000,
    "frontend.namespaceRPS": 100_000,
    "history.rps": 100_000,
    "matching.rps": 100_000,
    # One partition: there is one host, and a task in a partition with no poller waits to be forwarded.
    "matching.numTaskqueueReadPartitions": 1,
    "matching.numTaskqueueWritePartitions": 1,
    # The default is 1. A second query during a workflow task is refused, and its client waits a second.
    "history.MaxBufferedQueryCount": 100,
    # A worker that stops is then no longer listed as polling, so a door can say so at once.
    "frontend.enableCancelWorkerPollsOnShutdown": True,
    # The HTTP API cannot be switched off, and would take an approval from any web page.
    "frontend.httpAllowedHosts": ["none.invalid"],
    "frontend.enableServerVersionCheck": False,
}


class EmbeddedServer:
    _process: subprocess.Popen[bytes] | None = None

    def __init__(self, folder: Folder, settings: Settings, *, host: str, ui: bool) -> None:
        self._folder, self._settings, self._host = folder, settings, host
        self._reachable = "127.0.0.1" if host == "0.0.0.0" else host
        self._port = settings.okayed_temporal_port
        self._ui_port = self._port + UI_PORT_OFFSET if ui else None
        self.address = f"{self._reachable}:{self._port}"
        self.ui_url = f"http://{self._reachable}:{self._ui_port}" if ui else None
        self.log = folder.log

    @property
    def pid(self) -> int | None:
        return self._process.pid if self._process else None

    async def start(self) -> None:
        folder, program = self._folder, await temporal_binary()
        if orphan := folder.orphan():
            await kill_orphan(orphan)
        if problem := disk_problem(self._settings.okayed_data_dir):
            raise UserError(problem)
        _require_free(
            self._host, self._port, "To use the Temporal server that is there, set TEMPORAL_ADDRESS."
        )
        if self._ui_port:
            _require_free(self._host, self._ui_port, "To do without the Web UI, set TEMPORAL_UI=false.")
        folder.forget_members()
        self._process = _spawn(program, folder, self._settings, host=self._host, ui=bool(self._ui_port))
        folder.pid_file.write_text(str(self._process.pid))
        await _until_listening(self._process, folder, self._reachable, self._ui_port or self._port)

    async def keep_running(self) -> NoReturn:
        """A write that is running has nowhere else to record its outcome."""
        while True:
            assert self._process
            while (code := self._process.poll()) is None:  # noqa: ASYNC110
                await asyncio.sleep(0.1)
            log.warning(
                "The embedded Temporal server stopped (%s), and is started again. Its errors are kept in %s.",
                code,
                self._folder.previous_log,
            )
            while not await self._start_again():  # noqa: ASYNC110
                await asyncio.sleep(_RETRY_SECONDS)

    async def stop(self) -> None:
        if process := self._process:
            process.terminate()
            try:
                with suppress(subprocess.TimeoutExpired):
                    await asyncio.to_thread(process.wait, _STOP_SECONDS)
            finally:
                process.kill()
                process.wait()

    async def _start_again(self) -> bool:
        try:
            await self.start()
        except (UserError, OSError) as error:
            log.error("The embedded Temporal server is down, and will be tried again. %s", error)
            await self.stop()
            return False
        return True


@asynccontextmanager
async def embedded_temporal(
    settings: Settings, *, ui: bool, host: str = "127.0.0.1"
) -> AsyncIterator[EmbeddedServer]:
    """Keep the server running for the length of the block, which starts once it is ready for runs.

    On a usual start the server is spawned before this first suspends. A caller that enters it in a task
    and yields once can do its own slow imports during the boot.
    """
    with claim(settings.okayed_data_dir) as folder:
        server = EmbeddedServer(folder, settings, host=host, ui=ui)
        try:
            await server.start()
            await _prepare_namespace(server.address, settings.temporal_namespace)
            with alongside(server.keep_running()):
                yield server
        finally:
            await server.stop()


def _require_free(host: str, port: int, alternative: str) -> None:
    try:
        socket.create_server((host, port)).close()
    except OSError as error:
        raise UserError(
            f"The embedded Temporal server cannot listen on {host}:{port} ({os.strerror(error.errno or 0)}). "
            f"Stop what is using that port, or set OKAYED_TEMPORAL_PORT to another. {alternative}"
        ) from None


def _spawn(
    program: Path, folder: Folder, settings: Settings, *, host: str, ui: bool
) -> subprocess.Popen[bytes]:
    command = [
        *(str(program), "server", "start-dev", "--disable-config-file", "--disable-config-env"),
        *("--ip", host, "--port", str(settings.okayed_temporal_port)),
        *("--namespace", settings.temporal_namespace, "--db-filename", str(folder.database)),
        *("--sqlite-pragma", "journal_mode=WAL", "--sqlite-pragma", "synchronous=FULL"),
        *("--log-level", "error"),
        *(() if ui else ("--headless",)),
        *(f"--dynamic-config-value={key}={json.dumps(value)}" for key, value in _DYNAMIC_CONFIG.items()),
    ]
    inherited = {name: os.environ[name] for name in ("HOME", "TMPDIR", "USER") if name in os.environ}
    if folder.log.exists():
        folder.log.replace(folder.previous_log)
    with folder.log.open("wb") as output:
        return subprocess.Popen(
            command,
            stdin=subprocess.DEVNULL,
            stdout=output,
            stderr=output,
            env={**inherited, "TEMPORAL_VERSION_CHECK_DISABLED": "true"},
            start_new_session=True,  # Ctrl-C must not reach it while the worker is still draining.
        )


async def _until_listening(process: subprocess.Popen[bytes], folder: Folder, host: str, port: int) -> None:
    deadline = time.monotonic() + _START_SECONDS
    while process.poll() is None and time.monotonic() < deadline:
        with suppress(OSError):
            socket.create_connection((host, port), timeout=1).close()
            return
        await asyncio.sleep(0.01)
    last_words = folder.log.read_text(errors="replace").strip()[-500:]
    raise UserError(f"The embedded Temporal server did not start. {folder.log} ends with:\n{last_words}")


async def _prepare_namespace(address: str, namespace: str) -> None:
    from temporalio.api.workflowservice.v1 import UpdateNamespaceRequest

    from shared.temporal.connection import connect
    from shared.temporal.namespace import ensure_search_attributes, retention

    client, deadline = None, time.monotonic() + _START_SECONDS
    while not client:
        try:
            client = await connect(Settings(temporal_address=address, temporal_namespace=namespace))
        except UserError:  # Its port opens a moment before it answers.
            if time.monotonic() > deadline:
                raise
            await asyncio.sleep(0.02)
    # Only the server's own default is replaced, so that a retention chosen by the operator stays.
    if await retention(client) == timedelta(days=1):
        request = UpdateNamespaceRequest(namespace=namespace)
        request.config.workflow_execution_retention_ttl.FromTimedelta(RETENTION)
        await client.workflow_service.update_namespace(request, retry=True)
    await ensure_search_attributes(client)


async def kill_orphan(orphan: psutil.Process) -> None:
    # Whatever it acknowledged is already on disk, and a graceful stop would take seconds.
    with suppress(psutil.NoSuchProcess):
        orphan.kill()
        while orphan.status() != psutil.STATUS_ZOMBIE or orphan.num_threads() > 1:  # noqa: ASYNC110
            await asyncio.sleep(0.01)
