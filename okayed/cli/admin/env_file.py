"""Changing some values in `.env.local`, and leaving every other line as it was."""

import os
import tempfile
from collections.abc import Mapping
from io import StringIO
from pathlib import Path

from dotenv.parser import parse_stream

from shared.errors import UserError


class EnvFile:
    def __init__(self, path: Path) -> None:
        self.path = path
        self._original = path.read_bytes().decode("utf-8-sig") if path.is_file() else ""
        self._values: dict[str, str] = {}
        self._doubtful: set[str] = set()

    def save(self, values: Mapping[str, str], *, checked: bool) -> None:
        """Unless the values were `checked`, those that they replace stay behind as comments."""
        self._values |= values
        self._doubtful = self._doubtful - set(values) if checked else self._doubtful | set(values)
        target = self.path.resolve()
        try:
            # Private from its creation, and swapped in whole.
            descriptor, temporary = tempfile.mkstemp(dir=target.parent, prefix=target.name)
            try:
                with open(descriptor, "wb") as file:
                    file.write(self._text().encode())
                    file.flush()
                    os.fsync(descriptor)
                os.replace(temporary, target)
            finally:
                Path(temporary).unlink(missing_ok=True)
        except OSError as error:
            raise UserError(
                f"{self.path} cannot be written ({error.strerror}). Run setup in a folder of your own."
            ) from None

    def _text(self) -> str:
        newline = "\r\n" if "\r\n" in self._original else "\n"
        original = self._original + (newline if self._original and not self._original.endswith("\n") else "")
        lines = {name: f"{name}={_quoted(value)}{newline}" for name, value in self._values.items()}
        pieces = []
        for binding in parse_stream(StringIO(original, newline="")):
            source, name = binding.original.string, (binding.key or "").upper()
            if name not in self._values:
                pieces.append(source)
                continue
            pieces.append(source[: len(source) - len(source.lstrip())])  # Blank lines before it.
            if name in self._doubtful and binding.value and binding.value != self._values[name]:
                pieces += (f"# {line}" for line in source.lstrip().splitlines(keepends=True))
            pieces.append(lines.pop(name, ""))
        return "".join([*pieces, *lines.values()])


def _quoted(value: str) -> str:
    return "'" + value.replace("\\", "\\\\").replace("'", "\\'") + "'"
