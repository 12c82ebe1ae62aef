"""The REST door on a port of its own, and a caller that checks every answer's envelope."""

import json
import sys
from contextlib import asynccontextmanager
from dataclasses import dataclass

from aiohttp import ClientSession

from bot.api import running_api
from shared.settings import Settings
from shared.temporal.runs import Runs
from tests.support.temporal import eventually

TOKENS = "ci:ci-secret,release:release-secret"

_APPEND = "import sys; open(sys.argv[1], 'a').write(sys.argv[2] + '\\n'); sys.exit(sys.argv[2] == 'broken')"


def config_that_writes_to(log):
    """The runbook `bounce` appends its service to `log`, and then fails if that is `broken`."""
    return f"""
[approval]
approvers = ["api:release"]

[commands.restart]
description = "Restart a service"
run = {json.dumps([sys.executable, "-c", _APPEND, str(log), "{service}"])}
arguments.service = {{ enum = ["api", "web", "broken"] }}

[runbooks.bounce]
description = "Restart one service"
arguments.service = {{ enum = ["api", "web", "broken"] }}
steps = [{{ tool = "restart", arguments = {{ service = "{{service}}" }} }}]
"""


@dataclass
class Answer:
    status: int
    headers: dict
    body: object

    @property
    def data(self):
        assert self.status < 300, self.body
        return self.body["data"]

    @property
    def message(self):
        return self.body["error"]["message"]

    @property
    def error(self):
        return self.status, self.body["error"]["code"]


@dataclass
class Caller:
    url: str
    session: ClientSession

    async def call(self, method, path, *, token=None, headers=None, **options):
        headers = (headers or {}) | ({"Authorization": f"Bearer {token}-secret"} if token else {})
        async with self.session.request(method, self.url + path, headers=headers, **options) as response:
            is_json = response.content_type == "application/json"
            answer = Answer(
                response.status, response.headers, await (response.json() if is_json else response.text())
            )
        assert answer.headers["x-request-id"]
        assert answer.status < 400 or {"code", "message"} <= answer.body["error"].keys()
        return answer

    async def get(self, path, **options):
        return await self.call("GET", path, **options)

    async def post(self, path, body=None, **options):
        return await self.call("POST", path, json=body, **options)

    async def start(self, body, **options):
        """The new run's path."""
        answer = await self.post("/agents", body, **options)
        assert answer.status == 201, answer.body
        return f"/agents/{answer.data['workflowId']}"

    async def until(self, run, condition, **options):
        """The run's state, once it has the status, or passes the test, that `condition` is."""

        async def reached():
            answer = await self.get(run, **options)
            if answer.status == 503:  # A loaded machine can keep the worker from answering in time.
                return None
            state = answer.data
            return (
                state if (condition(state) if callable(condition) else state["status"] == condition) else None
            )

        return await eventually(reached, 60)


@asynccontextmanager
async def rest(settings, client, checks=None, **changes):
    settings = Settings(**dict(settings) | {"http_port": 0} | changes)
    runs = Runs(client, settings.temporal_task_queue)
    async with running_api(settings, runs, None, checks or {}) as url, ClientSession() as session:
        yield Caller(url, session)
