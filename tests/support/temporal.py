"""Ports, waiting, and the Temporal server that a test session shares."""

import asyncio
import inspect
import random
import socket
import time
import uuid

import pytest

from okayed.embedded import embedded_temporal
from shared.settings import Settings
from shared.temporal.connection import connect

_reservations = []


def free_port():
    """A port that no other test process will be given. The port 1000 above, for a Web UI, is free too."""
    pick = random.SystemRandom()
    while True:
        # Below the range that the system hands out by itself, and in even thousands only.
        port = pick.randrange(12_000, 32_000, 2000) + pick.randrange(1000)
        # Holding the UDP port of the same number reserves it across processes, and leaves TCP free.
        reservation = socket.socket(type=socket.SOCK_DGRAM)
        try:
            reservation.bind(("127.0.0.1", port))
            for candidate in (port, port + 1000):
                socket.create_server(("127.0.0.1", candidate)).close()
        except OSError:
            reservation.close()
        else:
            _reservations.append(reservation)
            release_ports(keep=100)  # Older ones are in use or done with, and open files are limited.
            return port


def release_ports(keep=0):
    while len(_reservations) > keep:
        _reservations.pop(0).close()


async def eventually(check, timeout=20):
    """The first truthy value of `check`, which may be sync or async."""
    deadline = time.monotonic() + timeout
    while True:
        value = check()
        if inspect.isawaitable(value):
            value = await value
        if value:
            return value
        if time.monotonic() > deadline:
            raise AssertionError(
                f"{getattr(check, '__qualname__', check)} was still {value!r} after {timeout} s"
            )
        await asyncio.sleep(0.02)


@pytest.fixture(scope="session")
async def temporal_server(tmp_path_factory):
    own = Settings(okayed_data_dir=tmp_path_factory.mktemp("temporal"), okayed_temporal_port=free_port())
    async with embedded_temporal(own, ui=False) as server:
        yield server


@pytest.fixture
def settings(temporal_server, tmp_path):
    return Settings(
        temporal_address=temporal_server.address,
        temporal_task_queue=f"test-{uuid.uuid4()}",
        okayed_data_dir=tmp_path / "data",
        okayed_config_dir=tmp_path,
    )


@pytest.fixture
async def client(settings):
    return await connect(settings)
