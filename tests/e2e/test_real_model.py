"""Whole runs on a real model. docs/models.md says how to run them."""

import os

import pytest

from tests.support.processes import env_of
from tests.support.slack import ONCALL
from tests.support.tools import APPROVAL

URL = os.environ.get("OKAYED_TEST_MODEL_URL")
PATIENCE = 600
pytestmark = [
    pytest.mark.skipif(
        not URL, reason="opt_in: set OKAYED_TEST_MODEL_URL and OKAYED_TEST_MODEL to a local model"
    ),
    pytest.mark.timeout(2 * PATIENCE),
]


@pytest.fixture
def carry_out(stack, processes):
    """Takes a task from the command to its last message, on a real worker process."""

    async def run(task, config=""):
        app = await stack(
            config=config,
            parts=["bot"],
            openai_base_url=URL,
            openai_model=os.environ["OKAYED_TEST_MODEL"],
            openai_extra_body={"temperature": 0},
            openai_max_tokens=1_500,
            openai_max_tokens_field="max_tokens",
            openai_prompt_chars=16_000,
        )
        await processes.serve("worker", **env_of(app.settings))
        app.slack.patience = PATIENCE
        await app.slack.person(ONCALL).command(f"start {task}")
        root = await app.slack.wait_for_message()
        record = await app.wait_for(
            app.run_id(root), lambda record: record.open_ask or record.ending, PATIENCE
        )
        assert record.plan, record.ending or record.open_ask
        await app.slack.oncall.click(await app.slack.wait_for_message(button="Approve"), "Approve")
        record = await app.wait_for(app.run_id(root), lambda record: record.status.is_end, PATIENCE)
        last = await app.slack.wait_for_message("tokens", under=root)
        print(app.slack.thread_text(root))
        assert (record.status, record.plan.author) == ("completed", "model"), record.ending
        assert record.usage.tokens > 0
        assert record.final_answer
        return last

    return run


async def test_a_run_with_no_tools_completes(carry_out):
    await carry_out("Summarise the checkout incident and draft a status update")


async def test_a_write_takes_its_argument_from_a_read(carry_out, tools):
    tools.answer("queue_depths", "emails 3\nbilling 48210\nthumbnails 0")
    config = (
        APPROVAL
        + tools.command("queue_depths", description="List each queue and how many messages wait", read=True)
        + tools.command("pause_queue", "queue", description="Pause a queue")
        + tools.command("purge_queue", "queue", description="Delete every message in a queue")
    )
    last = await carry_out("Pause whichever queue is backed up", config)
    assert tools.calls()[0] == ("queue_depths", {})
    assert [call for call in tools.calls() if call[0] != "queue_depths"] == [
        ("pause_queue", {"queue": "billing"})
    ]
    assert 'pause_queue queue = "billing"' in last.text.partition("Receipt")[2]
