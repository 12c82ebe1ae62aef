"""The buttons on a run's cards: the worker draws them, and the bot hears them."""

from enum import StrEnum

from shared.model.contract import Choice, Name
from shared.wire import Wire, encode

# The `event_type` of the metadata on each of a run's messages. Its payload has `run`, `key` and `digest`.
MESSAGE_EVENT = "okayed_message"


class Action(StrEnum):
    """An `action_id`. It must be unique in its block, so a pause's buttons are `resolve:CHOICE`."""

    APPROVE = "approve"
    REJECT = "reject"  # Opens a form.
    GUIDE = "guide"  # Opens a form; also answers the planner's question.
    DROP = "drop"  # Opens a form.
    CANCEL = "cancel"
    RESOLVE = "resolve"
    AGAIN = "again"  # On a run that failed, expired or was cancelled: starts another that takes it up.


class Button(Wire):
    """A button's `value`: exactly what the clicker was looking at."""

    run: Name
    revision: int | None = None
    pause: int | None = None
    choice: Choice | None = None

    def __str__(self) -> str:
        return encode(self).decode()
