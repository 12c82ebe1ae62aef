"""Reading okayed.toml, and the `mcpServers` JSON files of other programs."""

import json
import os
import re
import tomllib
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from pydantic import ValidationError
from pydantic_core import ErrorDetails

from shared.errors import UserError
from shared.model.plan import REQUESTER
from shared.text.redact import Redactor
from worker.config.fields import suggest
from worker.config.model import Config
from worker.config.tools import Command, Server
from worker.config.variables import Variables

# Ours, by the names that other programs use. Their other keys, such as autoApprove, decide nothing here.
_JSON_KEYS = {key: key for key in ("command", "args", "env", "cwd", "url", "headers")} | {
    "serverUrl": "url",
    "httpUrl": "url",
    "disabledTools": "hide",
    "excludeTools": "hide",
}
_FIXES = {
    "missing": "is required. Add it.",
    "list_type": 'should be a list, such as ["one", "two"].',
    "dict_type": "should be a table of keys and values.",
    "string_type": "should be text, in quotes.",
    "bool_type": "should be true or false, without quotes.",
    "int_type": "should be a whole number, without quotes.",
    "too_short": "is empty. Add at least one entry.",
}


def load_config(path: Path, environment: Mapping[str, str]) -> Config:
    """With no file there are no tools, unless OKAYED_CONFIG asked for one."""
    if not path.exists() and not environment.get("OKAYED_CONFIG"):
        return Config()
    path = path.absolute()
    variables = Variables(environment)
    if path.suffix.lower() == ".json":
        document = {"approval": {"approvers": [REQUESTER]}, "servers": _json_servers(path, variables)}
    else:
        document = _toml_document(path, variables)
    if variables.problems:
        raise _refusal(path, variables.problems)
    try:
        config = Config.model_validate(document)
    except ValidationError as error:
        raise _refusal(path, [Redactor(variables.secrets)(_explain(one)) for one in error.errors()]) from None
    tools: list[Server | Command] = [*config.servers.values(), *config.commands.values()]
    for tool in tools:
        variables.note_literals(tool)
    config.secrets.extend(sorted(variables.secrets))
    config.credentials.extend(sorted(variables.credentials))
    return config


def _toml_document(path: Path, variables: Variables) -> dict[str, Any]:
    try:
        document = tomllib.loads(text := _read(path))
    except tomllib.TOMLDecodeError as error:
        raise _syntax_error(path, "TOML", error, text) from None
    own = document.get("servers", {})
    imported: dict[str, Any] = {}
    if isinstance(named := document.get("mcp_servers"), str):
        imported = _json_servers(path.parent / os.path.expanduser(named), variables)
    for kind in ("servers", "commands"):
        tables = document.get(kind)
        for name, table in tables.items() if isinstance(tables, dict) else ():
            if not isinstance(table, dict):
                continue
            tables[name] = variables.expand_tool(table, f"{kind}.{name}", path.parent)  # type: ignore[index]
            if kind == "servers" and name in imported:
                own[name] = imported[name] | {key: own[name][key] for key in table}
            elif kind == "servers" and named and table.keys().isdisjoint(("command", "url")):
                variables.problems.append(f"servers.{name}: not in {named}. {suggest(name, imported)}")
    return document | {"servers": imported | own} if isinstance(own, dict) else document


def _json_servers(path: Path, variables: Variables) -> dict[str, Any]:
    try:
        document = json.loads(text := _read(path))
    except json.JSONDecodeError as error:
        raise _syntax_error(path, "JSON", error, text) from None
    entries = document.get("mcpServers", document.get("servers")) if isinstance(document, dict) else None
    if not isinstance(entries, dict) or not all(isinstance(entry, dict) for entry in entries.values()):
        raise UserError(f'{path} should hold {{"mcpServers": {{"NAME": {{"command": "..."}}}}}}.')
    servers = {}
    for given, entry in entries.items():
        if entry.get("disabled"):
            continue
        name = re.sub(r"[^A-Za-z0-9_-]+", "-", given).strip("-")
        if name in servers:
            variables.problems.append(f"{path.name}: two servers would be called {name!r}. Rename one.")
        if ours := entry.keys() & {"reads", "users", "channels"}:
            variables.problems.append(
                f"{path.name}: {given}.{min(ours)} belongs in okayed.toml, under [servers.{name}]."
            )
        table = {_JSON_KEYS[key]: value for key, value in entry.items() if key in _JSON_KEYS and value}
        if entry.get("type") == "sse":
            table["transport"] = "sse"
        servers[name] = variables.expand_tool(table, f"{path.name}: {given}", path.parent)
    return servers


def _read(path: Path) -> str:
    try:
        return path.read_text(encoding="utf-8-sig")
    except OSError as error:
        raise UserError(
            f"Cannot read {path}: {error.strerror}. Check the path and its permissions."
        ) from None
    except UnicodeDecodeError:
        raise UserError(f"{path} is not UTF-8 text. Save it as UTF-8.") from None


def _syntax_error(path: Path, language: str, error: Exception, text: str) -> UserError:
    fix = "Correct it there."
    if not text.strip():
        fix = "It is empty."
    elif text.lstrip().startswith("```"):
        fix = "Remove the ``` lines around it."
    elif re.search(r"[=:\[,{]\s*[“”‘’]", text):
        fix = "Replace its curly quotes with straight ones."
    elif "\N{NO-BREAK SPACE}" in text:
        fix = "Replace its no-break spaces with ordinary ones."
    elif language == "JSON":
        fix = "Correct it there. JSON has no comments, and no comma after a last entry."
    return UserError(f"{path} is not valid {language}: {error}. {fix}")


def _explain(problem: ErrorDetails) -> str:
    # People count a file's rules and steps from one.
    key = "".join(f"[{p + 1}]" if isinstance(p, int) else f".{p}" for p in problem["loc"] if p != "[key]")
    fix = _FIXES.get(problem["type"], problem["msg"].removeprefix("Value error, ").removeprefix("Input "))
    return f"{key[1:]}: {fix}" if key else fix


def _refusal(path: Path, problems: list[str]) -> UserError:
    lines = "\n".join(problems).splitlines()
    return UserError("\n- ".join([f"{path} needs fixing:", *lines[:20]]))
