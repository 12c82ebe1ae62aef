"""What a run takes from the one that it follows, or takes up again."""

from shared import limits
from shared.errors import UserError
from shared.model.contract import RunRequest
from shared.model.record import Record
from shared.temporal.errors import RunNotFound
from shared.temporal.runs import Runs
from shared.wire import encode
from worker.tools.tool import parsed
from worker.workflow.jobs import Background, StepReport

VOUCHED = " (outcome unknown, but a person said that it went through)"
ATTEMPTS_REMEMBERED = 20  # How far back a chain of "plan again" is followed.


async def earlier_run(request: RunRequest, run_id: str, runs: Runs, background: Background) -> str:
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
        background.earlier_answer = limits.clip(record.final_answer or "", limits.OUTPUT_BYTES)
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
    return "\n".join(lines)
