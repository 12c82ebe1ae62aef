import asyncio
import os

import pytest
import structlog

from okayed.embedded import temporal_binary
from shared.settings import Settings
from tests.support.agent import start_agent  # noqa: F401
from tests.support.browser import page  # noqa: F401
from tests.support.processes import processes  # noqa: F401
from tests.support.scenes import model, tools  # noqa: F401
from tests.support.slack import slack  # noqa: F401
from tests.support.stack import stack  # noqa: F401
from tests.support.temporal import client, release_ports, settings, temporal_server  # noqa: F401


def pytest_configure():
    """Keep the developer's own settings and proxies from the tests, and from the processes they start."""
    # Unconfigured, structlog takes seconds to draw a traceback, and on the event loop.
    plain = structlog.dev.ConsoleRenderer(exception_formatter=structlog.dev.plain_traceback)
    structlog.configure(processors=[structlog.contextvars.merge_contextvars, plain])
    proxies = [name for name in os.environ if name.lower().endswith("_proxy")]
    if proxies:
        asyncio.run(temporal_binary())  # The one download, which may need them.
    for name in [*proxies, *(name for name in os.environ if name.lower() in Settings.model_fields)]:
        del os.environ[name]


@pytest.fixture(scope="session", autouse=True)
def _ports():
    yield
    release_ports()
