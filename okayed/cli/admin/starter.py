"""The first okayed.toml."""

import json
from pathlib import Path

from shared.errors import UserError

TEXT = """\
## Tools, runbooks and who approves. `okayed doctor` checks this file; restart okayed after a change.
## To use an example, remove the # from its lines.

[approval]
## Who may approve a write: "@group", a member id, "api:NAME", "cli:LOGIN" or "requester".
APPROVERS

## An MCP server. Each of its tools is a write unless `reads` lists it.
# [servers.git]
# command = "uvx"
# args = ["mcp-server-git"]
# reads = ["git_status", "git_log", "git_diff*"]

## A program, run with no shell. `read = true` makes it a read.
# [commands.restart]
# description = "Restart a service"
# run = ["kubectl", "rollout", "restart", "deploy/{service}"]
# arguments.service = { enum = ["api", "web"] }

## A stricter rule for some writes.
# [[approval.rules]]
# tools = ["restart"]
# approvers = ["@sre"]
# quorum = 2

## A saved plan: run bounce service=api
# [runbooks.bounce]
# description = "Restart one service"
# arguments.service = { type = "string" }
# steps = [{ tool = "restart", arguments = { service = "{service}" } }]
"""


def write_starter(path: Path, approvers: list[str]) -> None:
    """With no approvers the line stays a comment, so that adding a write makes okayed ask for it."""
    line = f"approvers = {json.dumps(approvers, ensure_ascii=False)}"
    try:
        with path.open("x", encoding="utf-8") as file:
            file.write(TEXT.replace("APPROVERS", line if approvers else '# approvers = ["@oncall"]'))
    except OSError as error:
        raise UserError(
            f"{path} was not written ({error.strerror}). Put this under [approval] in it: {line}"
        ) from None
