"""What a run knows before it plans: the thread that it was asked in, and the run that it follows."""

import asyncio
from contextlib import suppress
from typing import Any

from aiohttp import ClientResponse
from temporalio.exceptions import ApplicationError
from yarl import URL

from shared import limits
from shared.errors import UserError
from shared.model.contract import RunRequest, SlackOrigin
from shared.model.record import Record
from shared.slack.client import SLACK_FAILURES
from shared.slack.directory import Directory
from shared.slack.messages import PAGE, read_messages
from shared.temporal.errors import NoWorker, RunNotFound, TemporalDown
from shared.temporal.runs import Runs
from shared.text.redact import Redactor
from shared.wire import encode
from worker.agent.conversation import WAIT_SECONDS, name_authors, posts_of, why_unread
from worker.tools.tool import parsed
from worker.workflow.jobs import SAFE_ERROR, Background, StepReport

PAUSES = (0, 0.25, 1)  # Before each attempt at reading the thread.
THREAD_MESSAGES = 3_000
SNIPPETS = 5
SNIPPET_BYTES = 30_000
FILE_ORIGINS = (URL("https://files.slack.com"), URL("https://files.slack-gov.com"))
VOUCHED = " (outcome unknown, but a person said that it went through)"
ATTEMPTS_REMEMBERED = 20  # How far back a chain of "plan again" is followed.


async def recall(
    request: RunRequest, directory: Directory | None, runs: Runs, redact: Redactor
) -> Background:
    background, parts = Background(), {}
    origin = request.slack
    if directory and origin and origin.shared_thread and request.by.door == "slack":
        parts["thread"] = await _thread_so_far(directory, origin, redact)
    if request.follows:
        try:
            parts["run"] = await _earlier_run(request, request.follows, runs, background)
        except (NoWorker, TemporalDown) as error:
            raise ApplicationError(f"The earlier run could not be read. {error}", type=SAFE_ERROR) from None
    fitted = limits.share(redact.json(parts), limits.CONTEXT_BYTES - 200)  # Less the notices of cuts.
    background.context = "\n\n".join(filter(None, fitted.values()))
    return background


async def _thread_so_far(directory: Directory, origin: SlackOrigin, redact: Redactor) -> str:
    for pause in PAUSES:
        await asyncio.sleep(pause)
        try:
            workspace = await asyncio.wait_for(directory.workspace(), WAIT_SECONDS)
            if not origin.is_in(workspace.team_id, workspace.enterprise_id):
                return "The thread that this was asked in is in another workspace."
            reading = read_messages(directory.client, origin.channel, origin.thread_ts, most=THREAD_MESSAGES)
            messages = await asyncio.wait_for(reading, WAIT_SECONDS * THREAD_MESSAGES // PAGE)
            break
        except SLACK_FAILURES as error:
            why = why_unread(error)
    else:
        return f"The thread that this was asked in could not be read: {why}. Say so if it matters."
    posts = posts_of(messages, origin, workspace, redact)
    files = [file for message in messages for file in message.get("files", ())]
    texts = [file for file in files if _is_text(file)][-SNIPPETS:]
    snippets, _ = await asyncio.gather(
        asyncio.gather(*(_snippet(directory, file) for file in texts)), name_authors(directory, posts)
    )
    entries = [f"{post.author}, {post.time}, {post.link}\n{post.text}" for post in posts]
    entries += [f"File {file.get('name', '')} was not read." for file in files if file not in texts]
    if len(messages) >= THREAD_MESSAGES:
        entries.append(f"Messages after the first {len(messages):,} were not read.")
    if not (entries or snippets):
        return ""
    parts = {"said": "\n\n".join(["The thread so far:", *entries]), "files": redact("\n\n".join(snippets))}
    return "\n\n".join(limits.share(parts, limits.CONTEXT_BYTES).values()).strip()


def _is_text(file: dict[str, Any]) -> bool:
    return file.get("mode") == "snippet" or str(file.get("mimetype")).startswith(
        ("text/", "application/json")
    )


async def _snippet(directory: Directory, file: dict[str, Any]) -> str:
    client, name = directory.client, file.get("name", "")
    with suppress(*SLACK_FAILURES, ValueError):
        url = URL(file.get("url_private", ""))
        # The bot's token goes with this request, so it goes only to Slack, and follows no redirect.
        if client.session and url.origin() in (*FILE_ORIGINS, URL(client.base_url).origin()):
            headers = {"Authorization": f"Bearer {client.token}"}
            async with (
                asyncio.timeout(WAIT_SECONDS),
                client.session.get(url, headers=headers, allow_redirects=False, proxy=client.proxy) as reply,
            ):
                # Without the files:read scope, Slack sends its sign-in page.
                if reply.status == 200 and reply.content_type != "text/html":
                    return f"File {name}:\n{await _start_of(reply)}"
    return f"File {name} could not be downloaded. Its preview:\n{file.get('preview') or '(none)'}"


async def _start_of(reply: ClientResponse) -> str:
    try:
        raw, cut = await reply.content.readexactly(SNIPPET_BYTES), True
    except asyncio.IncompleteReadError as whole:
        raw, cut = whole.partial, False
    encoding = "utf-16" if raw[:2] in (b"\xff\xfe", b"\xfe\xff") else "utf-8-sig"
    text = raw.decode(encoding, errors="replace").replace("\r\n", "\n")
    # The last word goes too: it may be half of a secret, which the redactor would not know.
    return f"{''.join(text.rsplit(maxsplit=1)[:-1])}\n[… the rest of the file is cut …]" if cut else text


async def _earlier_run(request: RunRequest, run_id: str, runs: Runs, background: Background) -> str:
    try:
        record = await runs.record(run_id)
    except RunNotFound:
        if request.again:
            raise _forgotten(run_id) from None
        return "This follows an earlier run, whose record is no longer kept."
    if request.slack and request.slack.channel != (record.request.slack and record.request.slack.channel):
        raise UserError(
            "The earlier run was in another conversation. Follow it up there, or start a new run."
        )
    if not request.again:
        return _describe(record)
    if not record.status.is_end:
        raise UserError("The earlier run is still going. Let it finish or cancel it, then plan again.")
    attempts = await _attempts(record, runs)
    # An attempt that ended before it had a plan finished nothing, and must not hide the one before it.
    known = next((n for n, attempt in enumerate(attempts) if attempt.plan), len(attempts) - 1)
    _carry_over(attempts[known], attempts, background)
    return "\n\n".join(map(_describe, reversed(attempts[: known + 1])))


def _forgotten(run_id: str) -> UserError:
    return UserError(
        f"Temporal no longer has run {run_id}, so what it already did is not known. "
        "Check what was done, then start a new run."
    )


async def _attempts(record: Record, runs: Runs) -> list[Record]:
    """This run and those that it took up, newest first."""
    attempts = [record]
    while (last := attempts[-1].request).again and last.follows:
        if any(attempt.workflow_id == last.follows for attempt in attempts):
            break
        is_known = any(attempt.plan for attempt in attempts)
        if is_known and len(attempts) >= ATTEMPTS_REMEMBERED:
            break
        try:
            attempts.append(await runs.record(last.follows))
        except RunNotFound:
            if is_known:
                break
            raise _forgotten(last.follows) from None
    return attempts


def _carry_over(planned: Record, attempts: list[Record], background: Background) -> None:
    vouched = {w.step_id for w in planned.writes if w.vouched_by and w.outcome == "unknown"}
    for step in planned.plan.steps if planned.plan else ():
        if (progress := planned.progress[step.id]).status == "done":
            if step.writes and progress.data is None:  # Not in a record of format 1, nor if it did not fit.
                progress.data = parsed(progress.output or "")
            if step.id in vouched:
                step = step.model_copy(update={"description": step.description + VOUCHED})
            background.finished.append(StepReport(step=step, progress=progress))
    ran = [report.step for report in background.finished if report.step.writes]
    for attempt in attempts:
        ran += [attempt.step(w.revision, w.step_id) for w in attempt.writes if w.outcome != "failed"]
    background.attempted = list({step.call: step for step in ran}.values())


def _describe(record: Record) -> str:
    lines = [f"The earlier run ({record.status}). Its task:", record.request.topic]
    if record.ending and record.ending.reason:
        lines.append(f"Why it ended: {record.ending.reason}")
    lines += [f"Guidance that it got: {entry.text}" for entry in record.guidance if not entry.withdrawn]
    lines += [f"A plan was rejected: {b.feedback}" for ask in record.asks for b in ask.votes if b.feedback]
    for step in record.plan.steps if record.plan else ():
        lines.append(f"Step {step.id} ({step.tool}, {record.progress[step.id].status}): {step.description}")
    for write in record.writes:
        tool, arguments = record.step(write.revision, write.step_id).tool, encode(record.arguments(write))
        progress = record.progress.get(write.step_id)
        said = write.detail or (progress and progress.output) or ""
        lines.append(f"Write ({write.outcome}): {tool} {limits.clip(f'{arguments.decode()} {said}', 2_000)}")
    if record.final_answer:
        lines += ["Its answer:", record.final_answer]
    return "\n".join(lines)
