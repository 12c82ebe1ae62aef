"""A server's list of tools, mended so that one odd entry spoils no other."""

import json
from typing import Any

import mcp_types as types
from mcp.client import ClientSession, MCPMessage, SendNext
from mcp_types.methods import validate_server_result
from pydantic import ValidationError

FLAW = "okayed/flaw"  # In a tool's `_meta`: what is wrong with its definition.


async def mend_listing(message: MCPMessage[ClientSession], call_next: SendNext) -> dict[str, Any]:
    """Client middleware. The library checks a page as a whole, and would refuse all of it."""
    page = await call_next(message)
    if message.method != "tools/list" or not isinstance(listed := page.get("tools"), list):
        return page
    named = [tool for tool in listed if isinstance(tool, dict) and isinstance(tool.get("name"), str)]
    version = message.context.protocol_version or ""
    return page | {"tools": [_checked(_trimmed(tool), page, version) for tool in named]}


def _trimmed(tool: dict[str, Any]) -> dict[str, Any]:
    """Only what okayed uses, with the omissions filled in whose meaning is plain."""
    schema = tool.get("inputSchema") or {}
    if isinstance(schema, dict):
        # Go writes an empty list or map as null, and PHP an empty map as a list.
        empty: list[object] = [("required", None), ("properties", None), ("properties", [])]
        schema = {key: value for key, value in schema.items() if (key, value) not in empty}
        schema.setdefault("type", "object")
    return {key: tool.get(key) for key in ("name", "description", "annotations")} | {"inputSchema": schema}


def _checked(tool: dict[str, Any], page: dict[str, Any], version: str) -> dict[str, Any]:
    try:
        types.Tool.model_validate_json(json.dumps(tool))
        validate_server_result("tools/list", version, page | {"tools": [tool]})
    except ValidationError as error:
        first = error.errors()[0]
        where = ".".join(map(str, first["loc"])).removeprefix("tools.0.")
        flaw = f"{where}: {first['msg']}".removeprefix(": ")
        return {"name": tool["name"], "inputSchema": {"type": "object"}, "_meta": {FLAW: flaw}}
    return tool
