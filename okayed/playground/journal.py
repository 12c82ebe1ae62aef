"""The state file: one JSON line per change, so a write is one append and only the last can be cut short."""

import json
import os
import re
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import Any

import structlog

from shared.errors import UserError

log = structlog.get_logger(__name__)
_private = partial(os.open, mode=0o600)


class Journal:
    def __init__(self, path: Path) -> None:
        self._unsaved = bytearray()
        try:
            self.records = _read(path)
            _replace(path, b"".join(_line(*key, value) for key, value in self.records.items()))
            self._file = path.open("ab", buffering=0)
        except OSError as error:
            raise UserError(
                f"The playground cannot keep its state in {path} ({error.strerror}). "
                "Set OKAYED_DATA_DIR to a folder that you can write to, on a disk with room."
            ) from None

    def write(self, kind: str, key: str, value: object) -> None:
        """Store a record, or delete it when `value` is None."""
        self._unsaved += _line(kind, key, value)
        self._save()

    def close(self) -> None:
        self._save()
        self._file.close()

    def _save(self) -> None:
        """What the disk has no room for is kept, and goes first next time, so a line is never left half."""
        try:
            while self._unsaved:
                del self._unsaved[: self._file.write(self._unsaved)]
        except OSError as error:
            log.warning("playground_state_is_unsaved", file=self._file.name, reason=error.strerror)


def _line(kind: str, key: str, value: object) -> bytes:
    return json.dumps([kind, key, value]).encode() + b"\n"


def _read(path: Path) -> dict[tuple[str, str], Any]:
    records = {}
    for line in path.read_bytes().splitlines() if path.exists() else ():
        # A whole record may follow a torn one on its line.
        for start in re.finditer(rb'\["', line):
            with suppress(ValueError):
                kind, key, value = json.loads(line[start.start() :])
                records[kind, key] = value
                break
        else:
            log.warning("playground_record_is_damaged", file=str(path))
    return {key: value for key, value in records.items() if value is not None}


def _replace(path: Path, content: bytes) -> None:
    path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
    whole = path.with_name(path.name + ".new")
    try:
        with open(whole, "wb", opener=_private) as file:
            file.write(content)
        whole.replace(path)
    finally:
        whole.unlink(missing_ok=True)
