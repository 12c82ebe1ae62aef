"""The person behind a request: how to answer them privately, and how every error is worded."""

import re
import uuid
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass
from time import monotonic

import structlog
from slack_sdk.webhook.async_client import AsyncWebhookClient

from bot.slack.allowance import OverLimit
from bot.slack.context import SlackContext
from shared.errors import UserError
from shared.slack import blocks
from shared.slack.client import SLACK_FAILURES, Block, escape
from shared.slack.decoding import words_in
from shared.slack.names import named

UNUSABLE = "That cannot be used:"
PREVIEW_CHARS = 300
QUIET_SECONDS = 30  # Between telling someone that they are over a limit, and telling them again.
# Leaves room for the reason, so that the longest text fits the five uses of a response URL.
RETURNED_WEIGHT = 8_400

log = structlog.get_logger(__name__)


class SlackDown(UserError):
    def __init__(self, question: str) -> None:
        super().__init__(f"Slack did not tell me {question}, so nothing was done. Try again in a moment.")


def worded(error: Exception) -> str:
    """What to tell a person. A surprise is logged, and they get only its reference."""
    if isinstance(error, UserError):
        return str(error)
    reference = uuid.uuid4().hex[:8]
    log.error("slack request failed", reference=reference, exc_info=error)
    return (
        "Something went wrong on my side. Try again; if it keeps happening, "
        f"give whoever runs okayed the reference {reference}."
    )


def sentence(words: str) -> Block:
    """An error as literal text, with what it puts in backticks shown as code."""
    parts = re.split(r"`([^`\n]+)`", words)
    return blocks.line(*(blocks.text(part, code=True) if n % 2 else part for n, part in enumerate(parts)))


@dataclass
class Interaction:
    context: SlackContext
    user: str
    channel: str | None = None
    thread_ts: str | None = None  # Where a private answer shows. Only a thread that has replies.
    team: str | None = None  # Their own, when Slack says.
    response_url: str | None = None
    trigger_id: str | None = None
    typed: str = ""  # Handed back if it cannot be used.

    async def report(self, error: Exception) -> None:
        if isinstance(error, OverLimit):
            told_at = self.context.over_limit_at.get(key := (self.user, error.args))
            if told_at is not None and monotonic() - told_at < QUIET_SECONDS:
                return
            self.context.over_limit_at.put(key, monotonic())
        await self.refuse(worded(error))

    async def refuse(self, reason: str) -> None:
        content = [sentence(reason)]
        if self.typed:
            pieces = blocks.paginate([blocks.rich(blocks.box(self.typed))], RETURNED_WEIGHT)
            content += [blocks.context("You wrote:"), *(block for piece in pieces for block in piece)]
        await self.show(content)

    async def tell(self, words: str) -> None:
        """Our own words, in mrkdwn."""
        await self.show([blocks.section(words)])

    async def show(self, content: Iterable[Block]) -> None:
        for page in blocks.paginate(content):
            preview = escape(await named(self.context.directory, words_in(page[0])[:PREVIEW_CHARS]))
            if not await self._privately(preview, page):
                await self.direct(preview, page)

    async def replace(self, words: str) -> None:
        """Overwrite the private message whose button they clicked."""
        await self._respond(words, [blocks.section(words)], replace=True)

    async def direct(self, preview: str, page: list[Block]) -> None:
        await self.context.slack.chat_postMessage(
            channel=self.user, text=preview, blocks=page, unfurl_links=False, unfurl_media=False
        )

    async def _privately(self, preview: str, page: list[Block]) -> bool:
        # A response URL works where the bot is not a member, but only chat.postEphemeral names a thread.
        if not self.thread_ts and await self._respond(preview, page):
            return True
        if self.channel:
            with suppress(*SLACK_FAILURES):
                await self.context.slack.chat_postEphemeral(
                    channel=self.channel, user=self.user, thread_ts=self.thread_ts, text=preview, blocks=page
                )
                return True
        return bool(self.thread_ts) and await self._respond(preview, page)

    async def _respond(self, preview: str, page: list[Block], *, replace: bool = False) -> bool:
        if self.response_url:
            hook = AsyncWebhookClient(
                self.response_url, session=self.context.slack.session, retry_handlers=[]
            )
            with suppress(*SLACK_FAILURES):
                answer = await hook.send(
                    text=preview,
                    blocks=page,
                    response_type="ephemeral",
                    replace_original=replace,
                    unfurl_links=False,
                    unfurl_media=False,
                )
                return answer.status_code == 200
        return False
