"""Trouble on demand, and Slack's own rate limits."""

import math
import time
from dataclasses import dataclass
from fnmatch import fnmatchcase
from random import Random
from typing import TypedDict, Unpack

TIER_2, TIER_3, TIER_4 = 20, 50, 100  # Calls a minute.
POSTS_A_MINUTE, POST_BURST = 300, 10


class When(TypedDict, total=False):
    times: int | None  # How often it strikes; None is until it is stopped.
    skip: int  # Matching calls to let through first.
    probability: float


@dataclass
class Fault:
    kind: str
    pattern: str
    value: float | str
    times: int | None = None
    skip: int = 0
    probability: float = 1
    hits: int = 0

    def stop(self) -> None:
        self.times = 0


class Faults:
    """Each fault lasts until `stop()` or `clear()`, unless `times` is given.

    `method` is a pattern such as "chat.*". Posts to a response_url count as the method "response_url".
    """

    def __init__(self, seed: int = 0) -> None:
        self.random = Random(seed)
        self._faults: list[Fault] = []

    def delay(self, seconds: float, method: str = "*", **when: Unpack[When]) -> Fault:
        """Wait before the call takes effect."""
        return self._add(Fault("delay", method, seconds, **when))

    def delay_reply(self, seconds: float, method: str = "*", **when: Unpack[When]) -> Fault:
        """Wait after the call has taken effect."""
        return self._add(Fault("delay_reply", method, seconds, **when))

    def rate_limit(self, method: str = "*", retry_after: int = 1, **when: Unpack[When]) -> Fault:
        return self._add(Fault("rate_limit", method, retry_after, **when))

    def outage(self, method: str = "*", status: int = 503, **when: Unpack[When]) -> Fault:
        return self._add(Fault("outage", method, status, **when))

    def error(self, code: str, method: str = "*", **when: Unpack[When]) -> Fault:
        """Answer `ok: false`, as a workspace policy would: `restricted_action`, `file_uploads_disabled`."""
        return self._add(Fault("error", method, code, **when))

    def lose_reply(self, method: str = "*", **when: Unpack[When]) -> Fault:
        """Carry the call out, then hang up."""
        return self._add(Fault("lose_reply", method, 1, **when))

    def duplicate_events(self, copies: int = 3, event: str = "*", **when: Unpack[When]) -> Fault:
        return self._add(Fault("duplicate", event, copies, **when))

    def lose_first_delivery(self, event: str = "*", **when: Unpack[When]) -> Fault:
        return self._add(Fault("lose_delivery", event, 1, **when))

    def drop_socket(self, envelope: str = "*", **when: Unpack[When]) -> Fault:
        """Cut the socket just after it carries an `events_api`, `interactive` or `slash_commands`."""
        return self._add(Fault("drop_socket", envelope, 1, **when))

    def delay_pong(self, seconds: float, **when: Unpack[When]) -> Fault:
        return self._add(Fault("delay_pong", "*", seconds, **when))

    def clear(self) -> None:
        self._faults.clear()

    def strike(self, kind: str, name: str) -> float | str:
        """The value of the first fault of this kind that strikes now, or 0."""
        for fault in self._faults:
            if fault.kind != kind or not fnmatchcase(name, fault.pattern):
                continue
            if fault.skip:
                fault.skip -= 1
            elif (
                fault.times is None or fault.hits < fault.times
            ) and self.random.random() < fault.probability:
                fault.hits += 1
                return fault.value
        return 0

    def _add(self, fault: Fault) -> Fault:
        self._faults.append(fault)
        return fault


class RateLimits:
    def __init__(self) -> None:
        self._buckets: dict[str, tuple[float, float]] = {}

    def retry_after(self, method: str, per_minute: int, channel: str) -> int:
        """Count one call and return 0, or return the seconds to wait."""
        if method == "chat.postMessage" and (wait := self._take(channel, 1, POST_BURST)):
            return wait
        return self._take(method, per_minute / 60, per_minute)

    def _take(self, key: str, per_second: float, burst: int) -> int:
        now = time.monotonic()
        tokens, then = self._buckets.get(key, (burst, now))
        tokens = min(burst, tokens + (now - then) * per_second)
        if tokens < 1:
            return math.ceil((1 - tokens) / per_second)
        self._buckets[key] = (tokens - 1, now)
        return 0
