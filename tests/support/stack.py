"""okayed whole, inside the test's process: worker, Slack bot and REST, on the session's Temporal server.

    async def test_something(stack):
        app = await stack(config=TOML, model=model)  # Stopped when the test ends.
        card = await app.start("Summarise the incident")
        await app.slack.requester.click(card, "Approve")
        record = await app.wait_for(app.run_id(card), "completed")

For real processes, see processes.py.
"""

from contextlib import AsyncExitStack

import pytest

from okayed.parts import pointed_at, running_parts
from shared.model.contract import RunRequest
from shared.temporal.connection import connect
from shared.temporal.errors import NoWorker
from shared.temporal.runs import Runs, new_id
from shared.text.redact import Redactor
from tests.support.slack import INCIDENTS, Slack
from tests.support.temporal import eventually, free_port


def run_id(message):
    """The id of the run that posted this message."""
    return message.raw["metadata"]["event_payload"]["run"]


class App:
    run_id = staticmethod(run_id)

    def __init__(self, settings, slack, runs):
        self.settings, self.slack, self.runs = settings, slack, runs
        self.url = f"http://127.0.0.1:{settings.http_port}"
        self._running = {}

    async def up(self, *parts):
        """Start any of "worker", "bot" and "api". Each has a Temporal client of its own."""
        for part in parts:
            stack = self._running[part] = AsyncExitStack()
            redactor = Redactor(self.settings.secrets())
            await stack.enter_async_context(running_parts(self.settings, [part], redactor))

    async def down(self, *parts):
        for part in parts or list(reversed(self._running)):
            await self._running.pop(part).aclose()

    async def start(self, task="Summarise the incident", *, verb="start", person=None, channel=INCIDENTS):
        """Type the command, and return the first card that asks for something."""
        earlier = {message.ts for message in self.slack.messages(channel)}
        await (person or self.slack.requester).command(f"{verb} {task}", channel=channel)

        def card():
            new = (message for message in self.slack.messages(channel) if message.ts not in earlier)
            return next((message for message in new if "Cancel" in message.buttons), None)

        return await self.slack.wait_for(card, "a card with buttons")

    async def start_run(self, topic="Summarise the incident", **fields):
        """Start a run through no door, and return its id."""
        await self.runs.start(RunRequest(topic=topic, **fields), workflow_id := new_id())
        return workflow_id

    async def wait_for(self, workflow_id, wanted, timeout=30):
        """The run's record, once it has this status, or this function of it is true."""
        last = None

        async def check():
            nonlocal last
            try:
                last = await self.runs.record(workflow_id)
            except NoWorker:  # A query can time out while a restarted worker takes the run over.
                return None
            return last if (wanted(last) if callable(wanted) else last.status == wanted) else None

        try:
            return await eventually(check, timeout)
        except AssertionError:
            raise AssertionError(f"Waited in vain for {wanted}. The record: {last!r}"[:6000]) from None


@pytest.fixture
async def stack(settings):
    """Call it to start okayed. `config` is the text of okayed.toml, and other keywords change settings."""
    async with AsyncExitStack() as cleanup:

        async def start(*, config=None, model=None, parts=("worker", "bot"), slack=None, **changes):
            slack = slack or await cleanup.enter_async_context(Slack())
            own = pointed_at(model.settings_for(settings) if model else settings, slack)
            own = own.model_copy(update={"http_port": free_port(), **changes})
            if config is not None:
                own.okayed_config.write_text(config)
            app = App(own, slack, Runs(await connect(own), own.temporal_task_queue))
            cleanup.push_async_callback(app.down)
            await app.up(*parts)
            if "bot" in parts and own.slack_mode == "socket":
                await slack.wait_for_bot()
            return app

        yield start
