"""Copies of the state for those outside it, each small enough for one Temporal payload."""

from shared import limits
from shared.model.plan import before
from shared.model.record import Progress, Record
from worker.workflow.jobs import ANSWER, NO_REASON, Brief, StepReport
from worker.workflow.state.run import RunState

BRIEF_OUTPUT_BYTES = 400_000
THREAD_OUTPUT_BYTES = 50_000


def _fitted(progress: dict[str, Progress], limit: int) -> dict[str, Progress]:
    outputs = limits.share({id: step.output for id, step in progress.items() if step.output}, limit)
    return {
        id: step
        if outputs.get(id, step.output) is step.output
        else step.model_copy(update={"output": outputs[id]})
        for id, step in progress.items()
    }


def record_of(state: RunState) -> Record:
    return state.record.model_copy(
        update={"progress": _fitted(state.record.progress, limits.RECORDED_OUTPUT_BYTES)}
    )


def record_for_thread(state: RunState) -> Record:
    progress = {
        id: step.model_copy(update={"output": None}) if step.status == "done" else step
        for id, step in state.record.progress.items()
    }
    return state.record.model_copy(
        update={"progress": _fitted(progress, THREAD_OUTPUT_BYTES), "refusals": []}
    )


def brief_for(state: RunState, ids: list[str] | None) -> Brief:
    """For these steps, or with None for the planner."""
    record, steps = state.record, state.steps.all
    if ids is not None and ANSWER not in ids:
        known = {*ids, *(step.id for step in before(steps, *(step for step in steps if step.id in ids)))}
        steps = [step for step in steps if step.id in known]
    progress = _fitted({step.id: state.steps.progress[step.id] for step in steps}, BRIEF_OUTPUT_BYTES)
    return Brief(
        request=record.request,
        context=state.background.context,
        notes=state.findings,
        guidance=[entry.text for entry in record.guidance if not entry.withdrawn],
        feedback=[ask.votes[-1].feedback or NO_REASON for ask in record.asks if ask.outcome == "reject"],
        questions=[ask.text or "" for ask in record.asks if ask.kind == "question"],
        dropped=state.dropped,
        steps=[StepReport(step=earlier, progress=progress[earlier.id]) for earlier in steps],
        usage=record.usage,
    )
