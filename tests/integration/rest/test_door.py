"""REST against Temporal alone: who may call, what is refused, and what works with no worker."""

import asyncio
import io
import json
import socket
import uuid

import pytest
from aiohttp import ClientSession
from pydantic import SecretStr

from shared.errors import UserError
from shared.temporal.runs import Runs
from tests.support.rest import TOKENS, Caller, config_that_writes_to, rest
from tests.support.temporal import eventually

TOPIC = {"topic": "Why is checkout slow?"}
PAGE = "https://ops.example.com"


@pytest.fixture
async def api(settings, client):
    async with rest(settings, client) as caller:
        yield caller


@pytest.fixture
def started_with(settings, client):
    return lambda run: Runs(client, settings.temporal_task_queue).request(run.removeprefix("/agents/"))


@pytest.mark.parametrize(
    "body",
    [
        '{"topic": "Café ☕"}'.encode(),
        '{\r\n  "topic": " Café ☕ "\r\n}\r\n'.encode("utf-8-sig"),
        '{"topic": "Café ☕"}'.encode("utf-16"),
    ],
    ids=["plain", "bom-and-crlf", "utf-16"],
)
async def test_body_is_read_as_people_save_it_whatever_its_content_type(api, started_with, body):
    run = await api.start(None, data=body, headers={"Content-Type": "application/x-www-form-urlencoded"})
    assert (await started_with(run)).topic == "Café ☕"


@pytest.mark.parametrize(
    ("path", "body", "cause"),
    [
        ("", b"", "Give a topic"),
        ("", b'{"topic": "  "}', "topic: is empty"),
        ("", b'{"Topic": "x"}', "Topic"),
        ("", b"topic=x", "not JSON"),
        ("", b'"x"', "JSON object"),
        ("", "{“topic”: “x”}".encode(), "curly quotes"),
        ("", '{"topic": "café"}'.encode("latin-1"), "UTF-8"),
        ("", rb'{"topic": "\ud800"}', "Unicode"),
        ("", json.dumps({"topic": "x" * 40_001}).encode(), "40000"),
        ("", b'{"topic": "x", "by": {"id": "U1"}}', "by:"),
        ("", b'{"topic": "x", "channel": "#incidents"}', "channel's id"),
        ("", b'{"topic": "x", "channel": "C024BE91L"}', "SLACK_BOT_TOKEN"),
        ("", b'{"runbook": {"name": "a", "args": {}}}', "runbook.args"),
        ("", b'{"runbook": {"name": "a", "arguments": {"n": 1e999}}}', "too large a number"),
        ("", b'{"topic": ' + b"[" * 40 + b"]" * 40 + b"}", "nested"),
        ("", b"[" * 500_000, "nested"),
        ("/a/approve", b'{"approved": "false"}', "approved"),
        ("/a/approve", b'{"approved": false, "approved": true}', "twice"),
        ("/a/approve", b'{"approved": true, "dorp": ["s1"]}', "dorp"),
        ("/a/approve", b'{"approved": true, "by": {"id": "api:release"}}', "by:"),
        ("/a/approve?revision=1", b'{"approved": true}', "revision"),
        ("/a/resolve", b'{"choice": "retry"}', "pause"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
async def test_bad_body_is_refused_with_its_cause(api, path, body, cause):
    answer = await api.post(f"/agents{path}", data=body)
    assert answer.error == (400, "VALIDATION_ERROR")
    assert cause in answer.message


async def test_longest_topic_fits_with_every_character_escaped(api, started_with):
    topic = "🔥" * 40_000
    assert (await started_with(await api.start({"topic": topic}))).topic == topic


@pytest.mark.parametrize("chunked", [None, True])
async def test_oversized_body_is_refused(api, chunked):
    answer = await api.post("/agents", data=io.BytesIO(b" " * 1_100_000), chunked=chunked)
    assert answer.error == (413, "PAYLOAD_TOO_LARGE")


async def test_aiohttps_own_refusals_have_the_envelope_and_are_not_quoted_in_the_log(api, caplog):
    assert (await api.get("/nothing")).error == (404, "NOT_FOUND")
    wrong_method = await api.call("DELETE", "/agents")
    assert wrong_method.error == (405, "METHOD_NOT_ALLOWED")
    assert wrong_method.headers["Allow"] == "GET, HEAD, POST"
    assert (await api.get("/agents/" + "x" * 9000)).error == (400, "VALIDATION_ERROR")
    assert "xxxx" not in caplog.text


async def test_request_id_is_the_callers_when_it_is_a_plain_word(api):
    kept = await api.get("/healthz", headers={"X-Request-Id": "job-7"})
    assert (kept.data, kept.headers["x-request-id"]) == ({"status": "ok"}, "job-7")
    replaced = await api.get("/healthz", headers={"X-Request-Id": "two words"})
    assert uuid.UUID(replaced.headers["x-request-id"])


async def test_workflow_that_is_not_a_run_is_not_found_and_gets_no_signal(api, client):
    other = await client.start_workflow("billing", id=f"billing-{uuid.uuid4()}", task_queue="billing")
    for id in (other.id, "agent-missing"):
        assert (await api.get(f"/agents/{id}")).error == (404, "NOT_FOUND")
        assert (await api.post(f"/agents/{id}/cancel")).error == (404, "NOT_FOUND")
    events = (await other.fetch_history()).events
    assert not any(event.HasField("workflow_execution_signaled_event_attributes") for event in events)


async def test_with_no_worker_signals_are_stored_and_reading_says_why_it_cannot(api):
    run = await api.start(TOPIC)
    read, guided = await asyncio.gather(api.get(run), api.post(f"{run}/guidance", {"guidance": "Be brief"}))
    assert read.error == (503, "UNAVAILABLE")
    assert "No worker is polling" in read.message
    assert (guided.status, guided.data) == (202, {"verdict": "pending"})


async def test_surprise_is_a_500_that_shows_no_internals(settings):
    async with rest(settings, client=None) as api:
        answer = await api.get("/agents")
    assert answer.error == (500, "INTERNAL")
    assert answer.headers["x-request-id"] in answer.message
    assert "NoneType" not in answer.message


async def test_idempotency_key_starts_one_run_for_each_caller_and_one_body(settings, client):
    key = {"Idempotency-Key": f"alert {uuid.uuid4()}"}
    async with rest(settings, client, api_token=TOKENS) as api:
        runs = await asyncio.gather(*(api.start(TOPIC, token="ci", headers=key) for _ in range(5)))
        assert set(runs) == {await api.start(TOPIC, token="ci", headers=key)}
        assert await api.start(TOPIC, token="release", headers=key) != runs[0]
        assert await api.start(TOPIC, token="ci") != runs[0]
        changed = await api.post("/agents", {"topic": "Another"}, token="ci", headers=key)
        assert changed.error == (409, "CONFLICT")


async def test_idempotency_key_ignores_key_order_but_not_a_values_type(api):
    def call(**arguments):
        return api.post("/agents", {"runbook": {"name": "scale", "arguments": arguments}}, headers=key)

    key = {"Idempotency-Key": str(uuid.uuid4())}
    assert (await call(a=1, b="x")).data == (await call(b="x", a=1)).data
    assert (await call(a=True, b="x")).status == 409


async def test_a_token_reaches_only_its_own_runs_and_those_that_name_it(stack, tmp_path):
    tokens = SecretStr(f"{TOKENS},other:other-secret,root:root-secret")
    config = config_that_writes_to(tmp_path / "log")
    app = await stack(config=config, parts=["worker", "api"], api_token=tokens, api_admins="root")
    async with ClientSession() as session:
        api = Caller(app.url, session)

        async def listed(token):
            return len((await api.get("/agents", token=token)).data["runs"])

        run = await api.start({"runbook": {"name": "bounce", "arguments": {"service": "api"}}}, token="ci")
        await eventually(lambda: listed("release"))
        assert [await listed(token) for token in ("ci", "root", "other")] == [1, 1, 0]
        for path in (run, f"{run}/audit"):
            assert (await api.get(path, token="other")).status == 404
        for path, body in (("guidance", {"guidance": "x"}), ("cancel", {}), ("approve", {"approved": False})):
            assert (await api.post(f"{run}/{path}", body, token="other")).status == 404
        await api.post(f"{run}/approve", {"approved": True, "revision": 1}, token="release")
        await api.until(run, "completed", token="root")
        assert [(await api.get(run, token=token)).status for token in ("release", "other")] == [200, 404]


async def test_an_administrator_must_be_one_of_the_tokens(stack):
    with pytest.raises(UserError, match="not secrets: ci, release") as refusal:
        await stack(parts=["api"], api_token=SecretStr(TOKENS), api_admins="ci-secret")
    assert "ci-secret" not in str(refusal.value)


async def test_listing_pages_and_filters(stack):
    app = await stack(parts=["api"], api_token=SecretStr(TOKENS), api_admins="ci")
    async with ClientSession() as session:
        api = Caller(app.url, session)

        async def listed(**params):
            return (await api.get("/agents", token="ci", params=params)).data

        async def titles(**params):
            return sorted(run["title"] for run in (await listed(**params))["runs"])

        async def all_are_indexed():
            return len(await titles()) == 3

        await api.start({"topic": "a", "channel": "CINCIDENTS"}, token="release")
        await api.start({"topic": "b"}, token="ci")
        await api.start({"topic": "c"}, token="ci")
        await eventually(all_are_indexed)

        first = await listed(limit=2)
        second = await listed(limit=2, pageToken=first["nextPageToken"])
        assert [run["title"] for run in first["runs"] + second["runs"]] == ["c", "b", "a"]
        assert "nextPageToken" not in second
        assert await titles(channel="CINCIDENTS") == await titles(requester="api:release") == ["a"]
        assert await titles(open="false") == await titles(startedBefore="0001-01-01T00:00:00+09:00") == []
        assert await titles(startedFrom="2020-01-01T00:00:00Z") == ["a", "b", "c"]
        for query in ("pageToken=abcd", "pageToken=é", "limit=0", "state=failed", "startedFrom=2026"):
            assert (await api.get(f"/agents?{query}", token="ci")).status == 400


async def test_token_names_the_caller_and_is_needed_for_all_but_the_probes(settings, client, started_with):
    async with rest(settings, client, api_token=TOKENS) as api:
        run = await api.start(TOPIC, token="ci", headers={"Host": "okayed.example.com"})
        assert (await started_with(run)).by.id == "api:ci"
        for header in ("", "Bearer", "Bearer ci", "Bearer ci-secret2", "Basic ci-secret", "Bearer é"):
            answer = await api.post("/agents", TOPIC, headers={"Authorization": header})
            assert answer.error == (401, "UNAUTHORIZED")
        paths = ("/agents", run, "/runbooks", "/metrics", "/healthz", "/readyz", "/openapi.json")
        assert [(await api.get(path)).status for path in paths] == [401] * 4 + [200] * 3


async def test_with_no_token_only_this_machines_own_callers_are_served(api):
    for headers in ({"Host": "localhost.example.com"}, {"Origin": PAGE}, {"Origin": "null"}):
        assert (await api.post("/agents", TOPIC, headers=headers)).error == (403, "FORBIDDEN")
    for headers in ({"Host": "LOCALHOST:3000"}, {"Host": "[::1]:3000"}, {"Origin": api.url}):
        assert (await api.get("/agents", headers=headers)).data == {"runs": []}


@pytest.mark.parametrize("tokens", [None, TOKENS])
async def test_cors_origin_may_call_and_read_errors_and_no_other_may(settings, client, tokens):
    preflight = {"Access-Control-Request-Method": "POST"}
    async with rest(settings, client, api_token=tokens, cors_origin="HTTPS://ops.example.com:443/") as api:
        asked = await api.call("OPTIONS", "/agents", headers=preflight | {"Origin": PAGE})
        assert (asked.status, asked.headers["Access-Control-Allow-Origin"]) == (204, PAGE)
        assert "Authorization" in asked.headers["Access-Control-Allow-Headers"]
        failed = await api.post("/agents", {}, token="ci", headers={"Origin": PAGE})
        assert (failed.status, failed.headers["Access-Control-Allow-Origin"]) == (400, PAGE)
        other = await api.call("OPTIONS", "/agents", headers=preflight | {"Origin": "https://example.com"})
        assert other.status == 403
        assert "Access-Control-Allow-Origin" not in other.headers


@pytest.mark.parametrize(
    ("changes", "fix"),
    [
        ({"http_host": "0.0.0.0"}, "Set API_TOKEN"),
        ({"cors_origin": "*"}, "Set API_TOKEN"),
        ({"cors_origin": "ops.example.com"}, "Give a scheme"),
    ],
)
async def test_unsafe_or_mistyped_settings_are_refused_at_start(settings, client, changes, fix):
    with pytest.raises(UserError, match=fix):
        async with rest(settings, client, **changes):
            pass


async def test_open_bind_still_refuses_a_foreign_host(settings, client):
    async with rest(settings, client, http_host="0.0.0.0", http_allow_open_bind=True) as api:
        assert (await api.get("/agents")).status == 200
        assert (await api.get("/agents", headers={"Host": "example.com"})).status == 403


async def test_busy_port_names_the_setting(settings, client):
    with socket.create_server(("127.0.0.1", 0)) as taken, pytest.raises(UserError, match="HTTP_PORT"):
        async with rest(settings, client, http_port=taken.getsockname()[1]):
            pass


async def test_metrics_count_by_route_and_never_by_what_was_typed(api):
    await api.get("/agents/private-word")
    await api.get("/private-word")
    metrics = (await api.get("/metrics")).body
    assert 'okayed_http_requests_total{method="GET",route="/agents/{id}",status="404"}' in metrics
    assert "private-word" not in metrics
