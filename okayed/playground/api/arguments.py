"""A call's arguments, read alike from a query string, a form or JSON."""

import json
import re
from collections.abc import Sequence
from typing import Any, TypeVar

from okayed.playground.errors import ApiError
from okayed.playground.text import Json

T = TypeVar("T")


class Arguments(dict[str, Any]):
    def text(self, name: str) -> str:
        value = self.get(name)
        if value is not None and not isinstance(value, str):
            raise ApiError("invalid_arguments", f"{name} must be a string")
        return value or ""

    def need(self, name: str) -> str:
        if not (value := self.text(name)):
            raise ApiError("invalid_arguments", f"missing required field: {name}")
        return value

    def flag(self, name: str, default: bool = False) -> bool:
        return default if self.get(name) is None else self[name] in (True, "1", "true")

    def ts(self, name: str) -> str | None:
        if (value := self.text(name)) and not re.fullmatch(r"\d+\.\d{6}", value):
            raise ApiError(f"invalid_{name}")
        return value or None

    def number(self, name: str, default: float, error: str = "invalid_arguments") -> float:
        try:
            return float(self.get(name) or 0) or default
        except (ValueError, TypeError):
            raise ApiError(error, f"{name} must be a number") from None

    def json(self, name: str, error: str = "invalid_arguments") -> Any:
        value = self.get(name)
        try:
            return json.loads(value) if isinstance(value, str) else value
        except ValueError:
            raise ApiError(error, f"{name} is not JSON") from None

    def page(self, items: Sequence[T], default: int, most: int) -> tuple[Sequence[T], Json]:
        """The page that `cursor` and `limit` ask for, and the reply's paging fields."""
        if not re.fullmatch(r"at:\d+", cursor := self.text("cursor") or "at:0"):
            raise ApiError("invalid_cursor")
        start = int(cursor[3:])
        end = start + max(1, min(int(self.number("limit", default)), most))
        more = end < len(items)
        return items[start:end], {
            "has_more": more,
            "response_metadata": {"next_cursor": f"at:{end}" if more else ""},
        }
