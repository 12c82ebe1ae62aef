"""Variables as the user gave them. Files are never copied into `os.environ`, which tools would inherit."""

import os
from collections.abc import Collection, Mapping
from io import StringIO
from pathlib import Path

from dotenv.parser import parse_stream

from shared.errors import UserError


def load_environment(*, any_case: Collection[str] = ()) -> dict[str, str]:
    """The environment over `.env.local` over `.env`. An empty value does not hide one further down.

    The lower-case names in `any_case` are found however they were typed, and returned in upper case.
    """
    merged: dict[str, str] = {}
    for layer in (read_env_file(Path(".env")), read_env_file(Path(".env.local")), os.environ):
        for typed, value in layer.items():
            name = typed.upper() if typed.lower() in any_case else typed
            if value or name not in merged:
                merged[name] = value
    return merged


def read_env_file(path: Path) -> Mapping[str, str]:
    """Empty if there is no such file."""
    try:
        text = path.read_text(encoding="utf-8-sig")
    except (FileNotFoundError, IsADirectoryError):  # A virtual environment is often called .env.
        return {}
    except OSError as error:
        raise UserError(f"{path} cannot be read ({error.strerror}). Check its permissions.") from None
    except UnicodeDecodeError:
        raise UserError(f"{path} is not UTF-8 text. Save it again as UTF-8.") from None

    # The parser alone: dotenv's loaders expand `${...}` inside secrets, and skip a line they cannot read.
    values = {}
    for binding in parse_stream(StringIO(text)):
        source = binding.original.string
        line = binding.original.line + source[: len(source) - len(source.lstrip())].count("\n")
        if binding.error or (binding.key and (binding.value is None or not binding.key.isascii())):
            raise UserError(f"{path}, line {line}: write it as NAME=value, with any quotes closed.")
        if binding.key and binding.value is not None:
            if binding.value.startswith(("“", "‘", "„")):
                raise UserError(f"{path}, line {line}: replace the curly quotes with straight ones.")
            values[binding.key] = binding.value
    return values
