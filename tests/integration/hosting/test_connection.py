import asyncio
import shlex
import subprocess
import sys
import uuid
from datetime import timedelta
from types import SimpleNamespace

import pytest
from temporalio.api.operatorservice.v1 import ListSearchAttributesRequest
from temporalio.api.workflowservice.v1 import RegisterNamespaceRequest
from temporalio.service import RPCError, RPCStatusCode

from okayed.embedded import temporal_binary
from okayed.outages import connect_when_up
from shared.errors import UserError
from shared.settings import Settings, load_settings
from shared.temporal import search
from shared.temporal.connection import connect
from shared.temporal.namespace import answers, ensure_search_attributes, retention
from tests.support.gateway import SERVER_NAME, gateway, write_certificates
from tests.support.temporal import free_port

EXPECTED_TYPES = {key.name: key.indexed_value_type for key in search.ALL}


@pytest.fixture
def trust(tmp_path):
    write_certificates(tmp_path)
    return {"temporal_tls_ca": tmp_path / "ca.pem", "temporal_tls_server_name": SERVER_NAME}


@pytest.fixture
async def bare_namespace(client, settings):
    request = RegisterNamespaceRequest(namespace=f"bare-{uuid.uuid4()}")
    request.workflow_execution_retention_period.FromTimedelta(timedelta(days=3))
    await client.workflow_service.register_namespace(request)
    return await connect(settings.model_copy(update={"temporal_namespace": request.namespace}))


def has_many_xs(sent):
    """HTTP/2 Huffman-codes headers. X is the eight bits 11111100, so a run of them is one repeated byte."""
    return any(bytes([(0xFCFC >> shift) & 0xFF]) * 22 in sent for shift in range(8))


async def attribute_types(client):
    request = ListSearchAttributesRequest(namespace=client.namespace)
    return dict((await client.operator_service.list_search_attributes(request)).custom_attributes)


async def test_an_api_key_travels_as_a_bearer_token_inside_tls(temporal_server, tmp_path, trust):
    sent = bytearray()

    def record(chunk):
        sent.extend(chunk)
        return chunk

    async with gateway(temporal_server.address, tmp_path, rewrite=record) as address:
        client = await connect(Settings(temporal_address=address, temporal_api_key="X" * 24, **trust))
        assert await retention(client) > timedelta(days=366)
    assert has_many_xs(sent)


async def test_an_api_key_alone_turns_tls_on(temporal_server):
    with pytest.raises(UserError, match="TEMPORAL_TLS=false"):
        await connect(Settings(temporal_address=temporal_server.address, temporal_api_key="key"))


async def test_mutual_tls_needs_the_client_certificate(temporal_server, tmp_path, trust):
    mine = {"temporal_tls_cert": tmp_path / "client.pem", "temporal_tls_key": tmp_path / "client.key"}
    async with gateway(temporal_server.address, tmp_path, wants_certificate=True) as address:
        client = await connect(Settings(temporal_address=address, **trust, **mine))
        assert await retention(client) > timedelta(days=366)
        with pytest.raises(UserError, match="TEMPORAL_TLS_CERT"):
            await connect(Settings(temporal_address=address, **trust))


@pytest.mark.parametrize("form", ["PATH", "DATA"])
async def test_temporals_standard_variables_connect(temporal_server, tmp_path, trust, monkeypatch, form):
    sent = bytearray()

    def record(chunk):
        sent.extend(chunk)
        return chunk

    monkeypatch.chdir(tmp_path)
    files = {"SERVER_CA_CERT": "ca.pem", "CLIENT_CERT": "client.pem", "CLIENT_KEY": "client.key"}
    async with gateway(temporal_server.address, tmp_path, wants_certificate=True, rewrite=record) as address:
        lines = [f"TEMPORAL_ADDRESS={address}", f"TEMPORAL_TLS_SERVER_NAME={SERVER_NAME}"]
        for name, file in files.items():
            value = file if form == "PATH" else (tmp_path / file).read_text()
            lines.append(f'TEMPORAL_TLS_{name}_{form}="{value}"')
        (tmp_path / ".env").write_text("\r\n".join([*lines, "TEMPORAL_GRPC_META_X_PROXY=" + "X" * 24]))
        assert await retention(await connect(load_settings())) > timedelta(days=366)
    assert has_many_xs(sent)


@pytest.mark.parametrize(
    ("change", "fix"),
    [
        ({"temporal_tls_ca": None}, "set TEMPORAL_TLS_CA"),
        ({"temporal_tls_server_name": None}, "set TEMPORAL_TLS_SERVER_NAME"),
        ({"temporal_tls": False}, "set TEMPORAL_TLS=true"),
        ({"temporal_tls_ca": "missing.pem"}, "TEMPORAL_TLS_CA cannot be read"),
        ({"temporal_tls_ca": "/dev/null"}, "TEMPORAL_TLS_CA is not in PEM format"),
    ],
)
async def test_a_wrong_tls_setting_is_named_and_not_waited_out(temporal_server, tmp_path, trust, change, fix):
    async with gateway(temporal_server.address, tmp_path) as address:
        with pytest.raises(UserError, match=fix):
            await connect_when_up(Settings(temporal_address=address, **trust | change))


async def test_an_absent_server_is_an_error_that_names_the_fix():
    port = free_port()
    with pytest.raises(UserError, match=f"localhost:{port}. Start it with `okayed`"):
        await connect(Settings(okayed_temporal_port=port))
    with pytest.raises(UserError, match="Nothing answers there"):
        await connect_when_up(Settings(temporal_address=f"127.0.0.1:{port}", temporal_wait=0.1))


def test_cryptography_is_not_imported_without_a_key():
    code = (
        "import sys; from shared.temporal.connection import Settings, data_converter;"
        "data_converter(Settings()); print('cryptography' in sys.modules)"
    )
    assert subprocess.check_output([sys.executable, "-c", code], text=True) == "False\n"


async def test_racing_processes_all_get_the_search_attributes(bare_namespace):
    await asyncio.gather(*(ensure_search_attributes(bare_namespace) for _ in range(4)))
    assert await attribute_types(bare_namespace) == EXPECTED_TYPES
    assert await retention(bare_namespace) == timedelta(days=3)


async def test_where_the_operator_api_is_refused_the_printed_command_does_it(bare_namespace):
    async def refuse(*args, **kwargs):
        raise RPCError("Request unauthorized.", RPCStatusCode.PERMISSION_DENIED, b"")

    # The real server behind a client whose operator calls are refused, as Temporal Cloud refuses them.
    limited = SimpleNamespace(
        namespace=bare_namespace.namespace,
        service_client=bare_namespace.service_client,
        count_workflows=bare_namespace.count_workflows,
        operator_service=SimpleNamespace(add_search_attributes=refuse),
    )
    with pytest.raises(UserError, match=r"tcld .* OkayedWaitingFor=KeywordList") as refusal:
        await ensure_search_attributes(limited)

    [command] = [line for line in str(refusal.value).splitlines() if line.startswith("  temporal ")]
    process = await asyncio.create_subprocess_exec(await temporal_binary(), *shlex.split(command)[1:])
    assert await process.wait() == 0
    assert await attribute_types(bare_namespace) == EXPECTED_TYPES
    await ensure_search_attributes(limited)


async def test_an_unknown_namespace_is_named(settings):
    client = await connect(settings.model_copy(update={"temporal_namespace": "misspelt"}))
    with pytest.raises(UserError, match=r"'misspelt'.*TEMPORAL_NAMESPACE"):
        await ensure_search_attributes(client)
    assert not await answers(client)
