"""A configuration file's text as data, or what is wrong with it."""

import re
import tomllib
from collections import Counter
from pathlib import Path
from typing import Any

import rapidjson

from shared.errors import UserError

COMMENT_KEYS = ("_", "//", "#", "$")  # How people leave a note in JSON.


def read_toml(path: Path) -> dict[str, Any]:
    try:
        return tomllib.loads(text := _read(path))
    except tomllib.TOMLDecodeError as error:
        raise _syntax_error(path, "TOML", str(error), text) from None


def read_json(path: Path) -> Any:
    """With comments and trailing commas, as editors write it."""
    try:
        return _Decoder(parse_mode=rapidjson.PM_COMMENTS | rapidjson.PM_TRAILING_COMMAS)(text := _read(path))
    except (ValueError, RecursionError) as error:
        cause = str(error).rstrip(".")
        if found := re.fullmatch(r"Parse error at offset (\d+): (.*)", cause):
            line = text.encode().count(b"\n", 0, int(found[1])) + 1
            cause = f"{found[2]} (at line {line})"
        raise _syntax_error(path, "JSON", cause, text) from None


class _Decoder(rapidjson.Decoder):
    """Refuses a key that is given twice, since the second would undo the first in silence."""

    def start_object(self) -> list[tuple[str, Any]]:
        return []

    def end_object(self, pairs: list[tuple[str, Any]]) -> dict[str, Any]:
        for key, count in Counter(key for key, _ in pairs).items():
            if count > 1 and not key.startswith(COMMENT_KEYS):
                raise ValueError(f"the key {key!r} is given twice in one object")
        return dict(pairs)


def _read(path: Path) -> str:
    try:
        return path.read_text(encoding="utf-8-sig")
    except OSError as error:
        raise UserError(
            f"Cannot read {path}: {error.strerror}. Check the path and its permissions."
        ) from None
    except UnicodeDecodeError:
        raise UserError(f"{path} is not UTF-8 text. Save it as UTF-8.") from None


def _syntax_error(path: Path, language: str, cause: str, text: str) -> UserError:
    fix = "Correct it there."
    if not text.strip():
        fix = "It is empty."
    elif text.lstrip().startswith("```"):
        fix = "Remove the ``` lines around it."
    elif re.search(r"[=:\[,{]\s*[“”‘’]", text):
        fix = "Replace its curly quotes with straight ones."
    elif "\N{NO-BREAK SPACE}" in text:
        fix = "Replace its no-break spaces with ordinary ones."
    return UserError(f"{path} is not valid {language}: {cause}. {fix}")
