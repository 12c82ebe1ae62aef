import asyncio

import aiohttp
import pytest

from shared.errors import UserError
from shared.health import serve_health
from tests.support.temporal import free_port


async def up():
    return True


async def down():
    return False


async def broken():
    raise ConnectionError


async def get(port, path):
    async with aiohttp.ClientSession() as http, http.get(f"http://127.0.0.1:{port}{path}") as answer:
        return answer.status, await answer.text()


async def test_a_healthy_process_is_ready_and_has_metrics():
    port = free_port()
    async with serve_health("127.0.0.1", port, {"temporal": up}):
        assert await get(port, "/readyz") == (200, '{"data": {"status": "ok"}}')
        assert "python_info{" in (await get(port, "/metrics"))[1]


async def test_readiness_names_what_is_down_broken_or_silent_while_the_process_stays_alive():
    port = free_port()
    checks = {"temporal": up, "slack": down, "worker": broken, "socket": asyncio.Event().wait}
    async with serve_health("127.0.0.1", port, checks):
        status, body = await get(port, "/readyz")
        assert (await get(port, "/healthz"))[0] == 200
    assert status == 503
    assert "Not ready: slack, worker, socket." in body


async def test_a_taken_port_names_the_setting():
    port = free_port()
    async with serve_health("127.0.0.1", port, {}):
        with pytest.raises(UserError, match="METRICS_PORT"):
            async with serve_health("127.0.0.1", port, {}):
                pass
