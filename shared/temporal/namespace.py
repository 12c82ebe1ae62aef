"""What okayed needs from its Temporal namespace."""

import asyncio
import shlex
from datetime import timedelta
from typing import Any

from temporalio.api.operatorservice.v1 import AddSearchAttributesRequest
from temporalio.api.workflowservice.v1 import DescribeNamespaceRequest, DescribeNamespaceResponse
from temporalio.client import Client
from temporalio.common import SearchAttributeKey
from temporalio.service import RPCError, RPCStatusCode

from shared.errors import UserError
from shared.temporal import search

_TIMEOUT = timedelta(seconds=10)
_REFUSALS = (RPCStatusCode.PERMISSION_DENIED, RPCStatusCode.UNAUTHENTICATED, RPCStatusCode.UNIMPLEMENTED)
_SETTLE_SECONDS = 70  # A cluster caches attribute names for up to a minute.


async def ensure_search_attributes(client: Client) -> None:
    """Return once every attribute can be used, having created those that are missing."""
    deadline = asyncio.get_running_loop().time() + _SETTLE_SECONDS
    while missing := await _unusable(client):
        request = AddSearchAttributesRequest(
            namespace=client.namespace,
            search_attributes={key.name: key.indexed_value_type for key in missing},  # type: ignore[misc]
        )
        try:
            await client.operator_service.add_search_attributes(request, timeout=_TIMEOUT)
        except RPCError as error:
            # Any other error may only mean that another process is adding them too.
            if error.status in (*_REFUSALS, RPCStatusCode.INVALID_ARGUMENT):
                raise UserError(_by_hand(client, missing, error.message)) from None
        if asyncio.get_running_loop().time() > deadline:
            raise UserError(_by_hand(client, missing, "they did not become usable in time"))
        await asyncio.sleep(0.05)


async def describe(client: Client) -> DescribeNamespaceResponse:
    request = DescribeNamespaceRequest(namespace=client.namespace)
    return await client.workflow_service.describe_namespace(request, retry=True, timeout=_TIMEOUT)


async def retention(client: Client) -> timedelta:
    """How long a closed run is kept."""
    return (await describe(client)).config.workflow_execution_retention_ttl.ToTimedelta()


async def answers(client: Client) -> bool:
    """Not gRPC's health check, which passes with a revoked key or a deleted namespace."""
    request = DescribeNamespaceRequest(namespace=client.namespace)
    try:
        await client.workflow_service.describe_namespace(request, timeout=_TIMEOUT)
    except RPCError as error:
        return error.status is RPCStatusCode.RESOURCE_EXHAUSTED
    return True


async def _unusable(client: Client) -> list[SearchAttributeKey[Any]]:
    # Found by searching, because Temporal Cloud refuses the operator API even for a listing.
    usable = await asyncio.gather(*(_is_usable(client, key) for key in search.ALL))
    return [key for key, works in zip(search.ALL, usable, strict=True) if not works]


async def _is_usable(client: Client, key: SearchAttributeKey[Any]) -> bool:
    try:
        await client.count_workflows(f"WorkflowId = 'none' AND {key.name} = 'none'", rpc_timeout=_TIMEOUT)
    except RPCError as error:
        if error.status == RPCStatusCode.INVALID_ARGUMENT:
            return False
        raise UserError(
            f"Temporal cannot search the namespace {client.namespace!r}: {error.message.rstrip('.')}. "
            "Check TEMPORAL_NAMESPACE, and that TEMPORAL_API_KEY or the client certificate may use it."
        ) from None
    return True


def _by_hand(client: Client, missing: list[SearchAttributeKey[Any]], reason: str) -> str:
    namespace = shlex.quote(client.namespace)
    address = shlex.quote(client.service_client.config.target_host)
    kinds = {key.name: key.indexed_value_type.name.title().replace("_", "") for key in missing}
    own = " ".join(f"--name {name} --type {kind}" for name, kind in kinds.items())
    cloud = " ".join(f"--search-attribute {name}={kind}" for name, kind in kinds.items())
    return (
        f"okayed could not create its search attributes ({reason.rstrip('.')}). Create them once.\n"
        "On your own cluster:\n"
        f"  temporal operator search-attribute create --address {address} --namespace {namespace} {own}\n"
        "On Temporal Cloud:\n"
        f"  tcld namespace search-attributes add --namespace {namespace} {cloud}"
    )
