"""How much one person may do before the door stops listening to them. No I/O."""

from dataclasses import dataclass, field

from shared.errors import UserError
from shared.model.contract import Signal


class OverLimit(UserError):
    """Said only now and then, so that a flood of clicks is not answered by a flood of messages."""


@dataclass
class Allowance:
    """`most` at once, and then one more each `seconds`."""

    most: int
    seconds: float
    reason: str
    unjudged: list[Signal] = field(default_factory=list)  # Taken, and given back if the run accepted them.
    judged_at: float = 0
    _used: float = 0
    _used_at: float = 0

    def has_room(self, now: float) -> bool:
        self._used, self._used_at = max(self._used - (now - self._used_at) / self.seconds, 0), now
        return self._used + 1 <= self.most

    def take(self, now: float) -> None:
        if not self.has_room(now):
            raise OverLimit(self.reason)
        self._used += 1

    def give_back(self, count: int = 1) -> None:
        self._used = max(self._used - count, 0)
