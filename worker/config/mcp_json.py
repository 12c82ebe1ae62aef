"""The servers in another program's JSON file. A key that could restrict one is honoured or refused."""

import os
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from shared.errors import UserError
from worker.config.fields import matches, suggest
from worker.config.files import COMMENT_KEYS, read_json
from worker.config.variables import Variables, workspace_of

Table = dict[str, Any]

# Our keys, by the names that other programs use.
_OURS = (
    {key: key for key in ("command", "args", "env", "envFile", "cwd", "url", "headers")}
    | dict.fromkeys(("serverUrl", "httpUrl", "baseUrl"), "url")
    | {"working_directory": "cwd"}
    | dict.fromkeys(("disabledTools", "disabled_tools", "excludeTools", "hide"), "hide")
    | dict.fromkeys(("includeTools", "enabledTools", "enabled_tools", "allowedTools", "tools"), "only")
)
_OFF_WHEN = {"disabled": True, "enabled": False, "isActive": False}
# These describe a server, or say how the other program itself reaches it, waits for it and asks its user.
_DECIDE_NOTHING = {
    *("name", "displayName", "id", "title", "description", "comment", "note", "notes", "version", "tags"),
    *("icon", "iconPath", "logoUrl", "provider", "providerUrl", "reference", "homepage"),
    *("gallery", "fromGalleryId", "source", "registry", "registryUrl", "installSource", "installedAt"),
    *("type", "transport", "transportType", "auth", "authProviderType", "oauth", "oauthScopes"),
    *("dev", "watchPaths", "alwaysLoad", "autoStart", "start_on_launch"),
    *("timeout", "initTimeout", "networkTimeout", "longRunning"),
    *("autoApprove", "alwaysAllow", "disabledAutoApproveTools", "trust", "isTrusted", "trustedAt"),
}
# Restrictions that stand outside the servers' entries, in terms that only the other program knows.
_FOREIGN = (
    *("excludeTools", "includeTools", "disabledTools", "tools.exclude", "permissions.deny"),
    *("allowMCPServers", "excludeMCPServers", "allowedMcpServers", "deniedMcpServers"),
    *("disabledMcpServers", "disabledMcpjsonServers"),
)
_EDITOR_VARIABLE = re.compile(r"\$\{(?:/|(?:config|command|workspaceFolder):\w[^}]*|input:[\w-]*\.[^}]*)\}")


def imported_servers(path: Path, variables: Variables) -> dict[str, Table | None]:
    """Each server as a `[servers]` table, or None if the file switches it off."""
    document = read_json(path)
    entries = document.get("mcpServers", document.get("servers")) if isinstance(document, dict) else None
    if not isinstance(entries, dict) or not all(isinstance(entry, dict) for entry in entries.values()):
        raise UserError(f'{path} should hold {{"mcpServers": {{"NAME": {{"command": "..."}}}}}}.')
    problems = [
        f"{key} is a restriction that okayed cannot apply. Copy the servers to a file without it, "
        "and use `hide` in okayed.toml."
        for key in _FOREIGN
        if _at(document, key)
    ]
    allowed, excluded = _at(document, "mcp.allowed"), _at(document, "mcp.excluded") or []
    if not (_are_names(allowed or []) and _are_names(excluded)):
        raise UserError(f"{path}: mcp.allowed and mcp.excluded should be lists of servers' names.")
    variables.declare_inputs(document.get("inputs"))
    servers: dict[str, Table | None] = {}
    for given, entry in entries.items():
        name = re.sub(r"[^A-Za-z0-9_-]+", "-", given).strip("-")
        switched_off = any(entry.get(key) is off for key, off in _OFF_WHEN.items())
        if switched_off or given in excluded or (allowed is not None and given not in allowed):
            servers.setdefault(name, None)
            continue
        if servers.get(name):
            problems.append(f"two servers would be called {name!r}. Rename one.")
        if found := [f"{given}.{problem}" for problem in _problems(entry, name)]:
            problems += found
            servers[name] = None
        else:
            servers[name] = _expanded(_table(entry), f"{path.name}: {given}", path.parent, variables)
    variables.problems += [f"{path.name}: {problem}" for problem in problems]
    return servers


def combined(table: Table, more: Table) -> Table:
    """`more` over `table`, except that a tool which either keeps back stays back."""
    both = table | more
    for key in table.keys() & more.keys() & {"hide", "only"}:
        first, second = ([names] if isinstance(names, str) else names for names in (table[key], more[key]))
        if _are_names(second):  # Anything else is left for validation to refuse.
            names = [*first, *second]
            both[key] = [n for n in names if key == "hide" or (matches(n, first) and matches(n, second))]
    return both


def _table(entry: Table) -> Table:
    table: Table = {"transport": "sse"} if entry.get("type") == "sse" else {}
    for key, value in entry.items():
        if (ours := _OURS.get(key)) and (value or (ours == "only" and value is not None)):
            table = combined(table, {ours: value})
    return table


def _expanded(table: Table, where: str, folder: Path, variables: Variables) -> Table:
    table = variables.expand_tool(table, where, folder)
    if (named := table.pop("envFile", None)) and "command" in table:
        path = workspace_of(folder) / os.path.expanduser(str(named))
        values = variables.from_file(path, f"{where}.envFile")
        if isinstance(env := table.get("env", {}), dict):
            table["env"] = values | env
    return table


def _problems(entry: Table, name: str) -> Iterator[str]:
    urls = [key for key, value in entry.items() if _OURS.get(key) == "url" and value]
    for key, value in entry.items():
        if value is None or key in _DECIDE_NOTHING or key.startswith(COMMENT_KEYS):
            continue
        if key in _OFF_WHEN:
            if not isinstance(value, bool):
                yield f"{key} should be true or false, without quotes."
        elif key == "sandboxEnabled":
            if value:
                yield f"{key}: okayed has no sandbox. Remove it, or make `command` start one."
        elif key in ("reads", "only", "users", "channels"):
            yield f"{key} belongs in okayed.toml, under [servers.{name}]."
        elif key not in _OURS:
            known = suggest(key, [*_OURS, *_OFF_WHEN])
            yield f"{key} is unknown to okayed, and may restrict the server. Correct or remove it. {known}"
        elif _OURS[key] in ("hide", "only") and not (isinstance(value, str) or _are_names(value)):
            yield f'{key} should be a list of tools\' names, such as ["one", "two"].'
        elif key in urls and value != entry[urls[0]]:
            yield f"{key} and {urls[0]} give two addresses. Remove one."
        elif found := _EDITOR_VARIABLE.search(str(value)):
            yield f"{key}: only an editor can fill in {found[0]}. Write its value, or use ${{NAME}}."


def _at(document: Any, path: str) -> Any:
    for key in path.split("."):
        document = document.get(key) if isinstance(document, dict) else None
    return document


def _are_names(value: object) -> bool:
    return isinstance(value, list) and all(isinstance(item, str) for item in value)
