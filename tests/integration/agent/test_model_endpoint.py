import subprocess
import sys
from datetime import UTC, datetime, timedelta
from email.utils import format_datetime

import pytest
from temporalio.exceptions import ApplicationError

from shared.errors import UserError
from shared.settings import Settings
from tests.support.model import KEY, Gate, Raw, completion, http_error
from tests.support.temporal import free_port
from worker.agent.llm.model import check_model
from worker.workflow.jobs import SAFE_ERROR


@pytest.mark.parametrize(
    ("reply", "advice"),
    [
        (http_error(401, f"Incorrect API key provided: {KEY[:12]}***"), "OPENAI_API_KEY"),
        (Raw([{"error": {"message": "API key not valid"}}], 400), "refused the key"),
        (http_error(403, f"{KEY} may not use it"), "what OPENAI_API_KEY may use"),
        (http_error(429, type="insufficient_quota"), "quota is spent"),
        (http_error(429, code="credit_balance_exhausted"), "quota is spent"),
        (http_error(404, code="model_not_found"), "no model scripted"),
        (http_error(400, code="context_length_exceeded"), "Lower OPENAI_PROMPT_CHARS"),
        (http_error(400, "request exceeds the available context size"), "Lower OPENAI_PROMPT_CHARS"),
        (http_error(400, f"Unsupported parameter, for {KEY}"), "Unsupported parameter"),
        (completion(None, refusal="I will not"), "refused: I will not"),
        (completion("", finish_reason="content_filter"), "content filter"),
        (completion("Half a", finish_reason="length"), "OPENAI_MAX_TOKENS"),
        (Raw("<html>Welcome</html>"), "OPENAI_BASE_URL"),
    ],
)
async def test_a_lasting_failure_says_what_to_do_and_holds_no_key(start_agent, model, reply, advice):
    model.queue("draft", reply)
    with pytest.raises(UserError, match=advice) as caught:
        await (await start_agent(model)).think("draft")
    assert KEY[:12] not in str(caught.value)
    assert (caught.value.__cause__, caught.value.__context__) == (None, None)
    assert len(model.requests) == 1


@pytest.mark.parametrize(
    ("reply", "wait"),
    [
        (http_error(429, f"Slow down, {KEY}", retry_after=7), 7),
        (Raw({}, 429, {"retry-after-ms": "250", "retry-after": "1"}), 0.25),
        (http_error(503, retry_after=10**9), 900),
        (http_error(503, retry_after=format_datetime(datetime(2999, 1, 1, tzinfo=UTC), usegmt=True)), 900),
        (http_error(500, retry_after="soon"), None),
        (http_error(200, "Upstream failed"), None),
        (completion(""), None),
    ],
)
async def test_a_passing_failure_is_left_to_temporal_with_its_wait(start_agent, model, reply, wait):
    model.queue("draft", reply)
    with pytest.raises(ApplicationError) as caught:
        await (await start_agent(model)).think("draft")
    error = caught.value
    assert (error.type, error.non_retryable, error.__context__) == (SAFE_ERROR, False, None)
    assert error.next_retry_delay == (wait and timedelta(seconds=wait))
    assert KEY not in error.message
    assert len(model.requests) == 1


async def test_a_silent_endpoint_times_out(start_agent, model):
    model.queue("draft", Gate())
    with pytest.raises(ApplicationError, match="OPENAI_TIMEOUT"):
        await (await start_agent(model, openai_timeout=0.05)).think("draft")


async def test_tokens_are_estimated_when_none_are_reported(start_agent, model):
    model.queue("draft", completion("word " * 4_000, tokens=None))
    assert 4_000 < (await (await start_agent(model)).think("draft")).usage.tokens < 6_000


async def test_secrets_go_neither_to_the_model_nor_out_of_it(start_agent, model):
    model.queue("draft", f"<think>hm</think>It is {KEY}")
    result = await (await start_agent(model)).think("draft", context=KEY, guidance=[KEY])
    assert KEY not in model.requests[0].text
    assert result.output == "It is [redacted]"


async def test_settings_shape_the_request(start_agent, model):
    extra = {"temperature": 0, "response_format": {"type": "json_object"}}
    agent = await start_agent(
        model, openai_max_tokens=99, openai_max_tokens_field="max_tokens", openai_extra_body=extra
    )
    await agent.plan()
    await agent.think("draft")
    plan, draft = (request.body | {"messages": None} for request in model.requests)
    assert draft == {"model": "scripted", "messages": None, "max_tokens": 99, "temperature": 0}
    assert plan == draft | extra


async def test_the_check_makes_a_real_call(model):
    settings = model.settings_for(Settings())
    assert "scripted gave valid JSON" in await check_model(settings)
    nowhere = settings.model_copy(update={"openai_base_url": f"http://127.0.0.1:{free_port()}/v1"})
    with pytest.raises(UserError, match="could not be reached"):
        await check_model(nowhere)
    assert "offline model" in await check_model(Settings())


def test_openai_is_not_imported_until_a_model_is_set():
    code = "import sys, worker.agent.activities; sys.exit('openai' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", code]).returncode == 0
