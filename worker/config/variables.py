"""`${VAR}`, and which of the configuration's values are secrets."""

import os
import re
from collections.abc import Callable, Mapping
from itertools import pairwise
from pathlib import Path
from typing import Any
from urllib.parse import unquote

from shared.environment import read_env_file
from shared.settings import is_setting
from worker.config import placeholders
from worker.config.tools import Command, Server

_VARIABLE = re.compile(r"\$(\$?)\{(?:(env|input):)?([\w-]+?)(?::-([^}]*))?\}")
_SECRET_NAME = re.compile(
    r"(?i)token|secret|passw|passphrase|credential|cookie|authorization|(key|auth|pass|pwd|_pat|dsn)s?$"
)
_SECRET_SHAPE = re.compile(r"\b(?:xox[a-z]-|xapp-|gh[pousr]_|github_pat_|glpat-|sk-|AKIA)[\w-]{12,}")
_URL_PASSWORD = re.compile(r"://[^/\s:@]*:([^/\s]+)@")
_ADDRESS = re.compile(r"(?i)://|\b(host|server)=")
_ASSIGNMENT = re.compile(r"([\w-]+)=([^\s&]+)")
_PLAIN_HEADER = re.compile(r"(?i)accept.*|content-type|user-agent|.*-version")
_COMMON = re.compile(
    r"(?i)true|false|(en|dis)abled|default|production|staging|development|localhost|127\.0\.0\.1|warning"
    r"|read-?only|[a-z]{2}-[a-z]+-\d"
)
_SHORT = 8  # Under a name that does not suggest a secret.


def workspace_of(folder: Path) -> Path:
    """An editor keeps its file in .vscode/ or .cursor/, below the folder that it means."""
    return folder.parent if folder.name in (".vscode", ".cursor") else folder


class Variables:
    """Expands variables, and notes every secret that it sees."""

    def __init__(self, environment: Mapping[str, str]) -> None:
        self._environment = environment
        self.secrets: set[str] = set()
        self.credentials: set[str] = set()  # The secrets that say who is calling, and not where.
        self.inputs: set[str] = set()  # Values that would be secrets, but for being declared no password.
        self.problems: list[str] = []
        self._declared: dict[str, dict[str, Any]] = {}

    def declare_inputs(self, inputs: object) -> None:
        """What an editor would prompt for."""
        listed = inputs if isinstance(inputs, list) else []
        self._declared = {str(one.get("id")): one for one in listed if isinstance(one, dict)}

    def expand_tool(self, table: dict[str, Any], where: str, folder: Path) -> dict[str, Any]:
        workspace = workspace_of(folder)
        places = {"workspaceFolder": str(workspace), "userHome": str(Path.home())}
        expanded = dict(table)
        for key in table.keys() & {"command", "args", "run", "env", "envFile", "cwd", "url", "headers"}:
            quote = placeholders.escape if key == "run" else str
            expanded[key] = self._expand(table[key], f"{where}.{key}", places, quote)
        if isinstance(cwd := expanded.get("cwd", "."), str):
            expanded["cwd"] = os.path.normpath(
                (folder if "cwd" in table else workspace) / os.path.expanduser(cwd)
            )
        return expanded

    def from_file(self, path: Path, where: str) -> dict[str, str]:
        """An `envFile` is often okayed's own .env, whose tokens and keys are not for a server."""
        if not path.is_file():
            self.problems.append(f"{where}: there is no file {path}. Create it, or remove the key.")
        values = {
            name: value
            for name, value in read_env_file(path).items()
            if not (is_setting(name) and value == self._environment.get(name))
        }
        for name, value in values.items():
            self.note(name, value)
        return values

    def note_literals(self, tool: Server | Command) -> None:
        words = tool.run if isinstance(tool, Command) else [*tool.args, tool.url or ""]
        headers = tool.headers if isinstance(tool, Server) else {}
        named = [*tool.env.items(), *((flag, word) for flag, word in pairwise(words) if flag[:2] == "--")]
        for text in (*words, *tool.env.values(), *headers.values()):
            named += _ASSIGNMENT.findall(text)
            named += [("token", token) for token in _SECRET_SHAPE.findall(text)]
            for password in _URL_PASSWORD.findall(text):
                named += [("password", password), ("password", unquote(password))]
            named += [("token", token) for token in re.findall(r"(?i)\b(?:bearer|basic) +(\S{8,})", text)]
        for name, value in named:
            if _SECRET_NAME.search(name) and not re.match(r"--|\{[\w-]+\}$", value):
                self.note(name, value)
        for name, value in headers.items():
            if not _PLAIN_HEADER.fullmatch(name) and value not in self.inputs:
                self.note(name, value)

    def note(self, name: str, value: str, *, password: bool = True) -> None:
        looks_like_path = value.startswith(("/", "~/", "./", "../"))
        if _SECRET_NAME.search(name):
            # A random key can start with a slash too.
            harmless = looks_like_path and (os.path.exists(value) or bool(re.search(r"^[~.]|\.\w+$", value)))
        else:
            harmless = looks_like_path or len(value) < _SHORT
        if not value or harmless or _COMMON.fullmatch(value):
            return
        if not password and not _SECRET_NAME.search(name):
            self.inputs.add(value)
            return
        # A log takes a private key one line at a time.
        self.secrets |= {value, *re.findall(r"(?m)^[\w+/=]{20,}(?=\r?$)", value)}
        if _SECRET_NAME.search(name) and not _ADDRESS.search(value):
            self.credentials.add(value)

    def _expand(self, value: Any, where: str, places: dict[str, str], quote: Callable[[str], str]) -> Any:
        def replace(found: re.Match[str]) -> str:
            escaped, kind, name, fallback = found.groups()
            if escaped:
                return quote(found[0][1:])
            if name in places:
                return quote(places[name])
            declared = {}
            if kind == "input":
                declared = self._declared.get(name, {})
                name = name.upper().replace("-", "_")
            default = declared.get("default") if fallback is None else None
            if given := self._environment.get(name) or (default and str(default)):
                self.note(name, given, password=not declared or bool(declared.get("password")))
                return quote(given)
            if fallback is None:
                self.problems.append(
                    f"{where}: {name} is not set. Set it in the environment or in .env, "
                    f"or give a default: ${{{name}:-value}}."
                )
            return fallback or ""

        if isinstance(value, dict):
            return {key: self._expand(item, f"{where}.{key}", places, quote) for key, item in value.items()}
        if isinstance(value, list):
            return [self._expand(item, where, places, quote) for item in value]
        return _VARIABLE.sub(replace, value) if isinstance(value, str) else value
