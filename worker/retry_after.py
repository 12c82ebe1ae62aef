"""How long an HTTP server asks its client to wait."""

from collections.abc import Mapping
from contextlib import suppress
from datetime import UTC, datetime
from email.utils import parsedate_to_datetime


def seconds_to_wait(headers: Mapping[str, str]) -> float | None:
    with suppress(ValueError, TypeError):
        if milliseconds := headers.get("retry-after-ms"):
            return float(milliseconds) / 1000
        if (value := headers.get("retry-after", ""))[:1].isdigit():
            return float(value)
        return (parsedate_to_datetime(value) - datetime.now(UTC)).total_seconds()
    return None
