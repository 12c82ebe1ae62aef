"""`okayed doctor --channel`: the real Slack judges what okayed draws, and what it does with a message."""

import asyncio
import json
import uuid
from collections.abc import Awaitable, Callable
from functools import partial
from typing import Any, TypeVar

from slack_sdk.errors import SlackApiError

from okayed.cli.admin.checks import why_failed
from okayed.cli.admin.findings import Finding, fail, ok
from okayed.cli.admin.specimens import Specimens
from shared.slack.client import SLACK_FAILURES, error_code, is_rate_limit, may_pass, permalink, retry_after
from shared.slack.directory import Directory, Workspace
from shared.slack.messages import label_of, metadata, read_messages
from worker.thread.render.outline import Draft

T = TypeVar("T")
ATTEMPTS, LONGEST_WAIT_SECONDS = 6, 60
LATEST_MESSAGES = 100
CARDS = "cards and forms"
OUR_FAULT = "This is a fault in okayed, and not in your workspace: please report it."
INVITE = "Check the channel's id, and type `/invite @okayed` in it."
FIXES = {
    "channel_not_found": INVITE,
    "not_in_channel": INVITE,
    "is_archived": "Unarchive the channel, or name another.",
    "missing_scope": "Add the scopes that the app lacks, and reinstall it.",
    "invalid_blocks": OUR_FAULT,
    "block_mismatch": OUR_FAULT,
}
ASK_AN_ADMIN = "Runs need this. Ask a workspace admin whether a policy forbids it."


async def check_channel(directory: Directory, channel: str, command: str) -> list[Finding]:
    try:
        workspace = await directory.workspace()
    except SLACK_FAILURES as error:
        return [fail("channel", why_failed(error, "Check SLACK_BOT_TOKEN."))]
    specimens = Specimens(directory, workspace, channel, command)
    validated = await _validate(directory, specimens)
    return [*validated, *await _Trial(directory, workspace, channel).run(specimens)]


async def _patiently(call: Callable[[], Awaitable[T]]) -> T:
    """A call that was rate-limited did nothing, so it is safe to make again."""
    for attempt in range(1, ATTEMPTS):
        try:
            return await call()
        except SlackApiError as error:
            if not is_rate_limit(error) or retry_after(error) > LONGEST_WAIT_SECONDS:
                raise
            await asyncio.sleep(max(retry_after(error), attempt))
    return await call()


async def _validate(directory: Directory, specimens: Specimens) -> list[Finding]:
    names: dict[tuple[str, str], str] = {}  # Many records draw the same first message.
    for kind, drawn in (("blocks", specimens.messages()), ("view", specimens.views())):
        for name, sample in drawn:
            names.setdefault((kind, json.dumps(sample)), name)
    findings: list[Finding] = []
    for (kind, payload), name in names.items():
        try:
            # As a form, since the SDK's own method puts all of it in the URL.
            await _patiently(partial(directory.client.api_call, "blocks.validate", data={kind: payload}))
        except SLACK_FAILURES as error:
            if not (isinstance(error, SlackApiError) and error_code(error) == f"invalid_{kind}"):
                return [*findings, fail(CARDS, why_failed(error, "Its blocks.validate did not judge them."))]
            problems = error.response.get("errors") or ()
            where = "; ".join(f"{each.get('pointer')}: {each.get('message')}" for each in problems)
            findings.append(fail(CARDS, f"Slack refuses {name}: {where}. {OUR_FAULT}"))
    return findings or [ok(CARDS, f"Slack accepts all {len(names)} samples")]


class _Trial:
    """A run's thread, in small: a first message, and a card under it."""

    def __init__(self, directory: Directory, workspace: Workspace, channel: str) -> None:
        self._client, self._workspace, self._channel = directory.client, workspace, channel
        self._run = f"doctor-{uuid.uuid4()}"
        self._posted: list[str] = []

    async def run(self, specimens: Specimens) -> list[Finding]:
        findings = []
        try:
            findings.append(await self._tried("post", self._post(specimens.thread(is_open=True))))
            if findings[0].result == "ok":
                edited = specimens.thread(is_open=False)
                findings.append(edit := await self._tried("edit", self._edit(edited)))
                expected = edited if edit.result == "ok" else specimens.thread(is_open=True)
                findings.append(await self._tried("read back", self._read_back(expected)))
        finally:  # Also after Ctrl-C.
            deleted = [await self._delete_all()] if self._posted else []
        return [*findings, *deleted]

    async def _tried(self, check: str, work: Awaitable[str | None]) -> Finding:
        try:
            problem = await work
        except SLACK_FAILURES as error:
            problem = why_failed(error, FIXES.get(error_code(error), ASK_AN_ADMIN))
        return fail(check, problem) if problem else ok(check, f"works in {self._channel}")

    def _label(self, draft: Draft) -> dict[str, str]:
        return {"run": self._run, "key": draft.key, "digest": str(draft.digest)}

    def _content(self, draft: Draft) -> dict[str, Any]:
        label = metadata(**self._label(draft))
        return {"channel": self._channel, "text": draft.summary, "blocks": draft.blocks, "metadata": label}

    async def _post(self, drafts: list[Draft]) -> None:
        for draft in drafts:
            root = self._posted[0] if self._posted else None
            post = partial(self._client.chat_postMessage, unfurl_links=False, unfurl_media=False)
            try:
                reply = await _patiently(partial(post, thread_ts=root, **self._content(draft)))
            except (*SLACK_FAILURES, asyncio.CancelledError) as error:
                if not isinstance(error, SlackApiError) or may_pass(error):  # It may be there all the same.
                    self._posted += [ts for ts in await self._labels(root) if ts not in self._posted]
                raise
            self._posted.append(reply["ts"])

    async def _edit(self, drafts: list[Draft]) -> None:
        for ts, draft in zip(self._posted, drafts, strict=True):
            await _patiently(partial(self._client.chat_update, ts=ts, **self._content(draft)))

    async def _read_back(self, drafts: list[Draft]) -> str | None:
        root, card = self._posted
        found = [(await self._labels(None)).get(root), (await self._labels(root)).get(card)]
        if found == list(map(self._label, drafts)):
            return None
        return (
            "Slack did not give the messages back with their metadata, so after a crash okayed could post "
            "a message twice. Please report this."
        )

    async def _labels(self, thread_ts: str | None) -> dict[str, dict[str, str]]:
        """This trial's messages, by their ts."""
        read = partial(read_messages, self._client, self._channel, thread_ts, most=LATEST_MESSAGES)
        labels = {message["ts"]: label_of(message, self._workspace) for message in await _patiently(read)}
        return {ts: label for ts, label in labels.items() if label.get("run") == self._run}

    async def _delete_all(self) -> Finding:
        """The reply goes first, or Slack would keep a placeholder for the root."""
        finding = ok("delete", f"works in {self._channel}")
        for ts in reversed(self._posted):
            try:
                await _patiently(partial(self._client.chat_delete, channel=self._channel, ts=ts))
            except SLACK_FAILURES as error:
                link = permalink(self._workspace.url, self._channel, ts, self._posted[0])
                finding = fail("delete", f"{why_failed(error, ASK_AN_ADMIN)} Delete the test by hand: {link}")
        return finding
