"""Calls to Slack, with each way of failing sorted by what can be done about it."""

from collections.abc import Iterator
from contextlib import contextmanager

from slack_sdk.errors import SlackApiError

from shared.slack.client import SLACK_FAILURES, error_code, is_rate_limit, may_pass, retry_after
from worker.thread.sync.rate_limits import QueuePlace, RateLimiter

# The call did nothing, and will work once an admin has seen to the token, the network or the plan.
LOCKED_OUT = {"invalid_auth", "not_authed", "token_revoked", "token_expired", "account_inactive"}
LOCKED_OUT |= {"accesslimited", "message_limit_exceeded"}
BAD_CONTENT = {
    "invalid_blocks",
    "invalid_blocks_format",
    "msg_blocks_too_long",
    "msg_too_long",
    "block_mismatch",
    "invalid_arguments",
    "invalid_attachments",  # Slack's word for a table that it will not take.
}
FORBIDDEN = ("restricted_action", "cannot_reply_to_message", "messages_tab_disabled")
INVITE = "Invite me to the channel with /invite, or ask me here."
LOST = {
    "not_in_channel": f"I am not in the channel. {INVITE}",
    "channel_not_found": f"I cannot see that conversation. {INVITE}",
    "is_archived": "The channel is archived. Unarchive it, or ask in another.",
    "is_inactive": "The channel is archived. Unarchive it, or ask in another.",
    "thread_not_found": "The thread's first message was deleted. Ask again to start a new thread.",
    "ext_shared": "The channel is shared with another organisation. Ask in one that is not.",
}


class TryLater(Exception):
    """Slack may take this call another time. With `maybe_done`, it may also have taken this one."""

    def __init__(self, why: str, seconds: float | None = None, *, maybe_done: bool = False) -> None:
        super().__init__(why)
        self.seconds = seconds
        self.maybe_done = maybe_done


class SlackRefused(Exception):
    """Slack turned this call down, and did nothing."""

    def __init__(self, code: str) -> None:
        super().__init__(code)
        self.code = code

    @property
    def why_lost(self) -> str | None:
        """None unless it is known to mean that nothing can be posted there: a lost thread ends a run."""
        if self.code.startswith(FORBIDDEN):
            return (
                f"Slack does not let me post there ({self.code}). "
                "Ask a workspace admin to allow it, or ask in another channel."
            )
        return LOST.get(self.code)


@contextmanager
def calling(limiter: RateLimiter, lane: str, place: QueuePlace | None = None) -> Iterator[None]:
    """`lane` names what Slack counts the call against. Nothing is sent on it until Retry-After has passed."""
    if wait := limiter.wait_for(lane, place):
        raise TryLater("ratelimited", wait)
    try:
        yield
    except SLACK_FAILURES as error:
        code = error_code(error)
        if not isinstance(error, SlackApiError):
            raise TryLater(code, maybe_done=True) from None
        if is_rate_limit(error):
            limiter.close(lane, retry_after(error))
            raise TryLater("ratelimited", limiter.wait_for(lane, place)) from None
        if may_pass(error) or code in LOCKED_OUT:
            raise TryLater(code, maybe_done=code not in LOCKED_OUT) from None
        raise SlackRefused(code) from None
