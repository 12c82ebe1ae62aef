"""Making a plan, and reviewing one after guidance: by the model, from a runbook, or offline."""

from collections.abc import Sequence
from dataclasses import replace

from shared import limits
from shared.errors import UserError
from shared.model.plan import Step, UnboundStep, with_dependents
from shared.model.record import Progress
from worker import runbooks
from worker.agent import offline
from worker.agent.assignment import Assignment
from worker.agent.llm import replies
from worker.agent.llm.model import Model
from worker.agent.llm.replies import Reply
from worker.agent.sources import without_invented_links
from worker.config import Config
from worker.workflow.jobs import Proposal, StepReport

QUESTIONS = 3
NOTES_BYTES = 25_000

RULES = f"""\
Plan the task. People read the plan and approve it once, and then exactly that is done.

The "plan" action gives the fewest steps that do the job: usually under eight, at most {limits.STEPS}. \
Each has a short unique "id" (letters, digits and _), a one-line "description" in plain words, a "tool", \
and "after": the ids of earlier steps that it needs. A step sees only the results of those, and does not \
run if one of them fails. These tools always exist, and take no arguments:
- search: look something up, in the Slack conversation and with the read tools
- summarize: condense the results of earlier steps
- draft: write a text from the results of earlier steps
A final answer is written afterwards, so it needs no step. "note" is for what the approver should know, \
such as a part of the task that no tool can do; it is usually empty.

If the task is too vague to plan, use the "ask" action for one short question. Never ask what you can \
look up."""

TOOL_RULES = """\
A step with any other tool is one call, made exactly as you write it. So read first, and write any text \
yourself now, so that writes have real values and no placeholders. Give each argument in one of three \
ways:
- In "arguments", a JSON object in a string: literal values. Always prefer this.
- In "references": one value that only an earlier write will produce, such as a new issue's number. \
"step" is that write, "path" is the dotted path in its JSON result (empty for its whole output), and \
"prefix" and "suffix" are any text to put around it.
- In "open": a value that cannot be written until earlier steps have run; "what" says what belongs \
there. People must then approve again, so this is a last resort.
Writes run one at a time, in the order given. To wait for something, such as a health check, use a read \
with "retry_for": the seconds for which it is tried again until it succeeds. Otherwise that is null. A \
step that must not happen unless another succeeded has it in "after". "findings" is what later steps \
should know of what you read."""

# Small models ramble without an example, and copy the subject of one that has any.
EXAMPLE = """\
A typical reply, though yours should describe the task at hand:
{"next": {"action": "plan", "steps": [{"id": "s1", "description": "Look up the facts", "tool": "search", \
"after": []}, {"id": "s2", "description": "Sum up what was found", "tool": "summarize", \
"after": ["s1"]}], "note": ""}}"""

REPLAN = """\
The steps above are the current plan. Give every step that is still to do, and keep the ids of those \
that do not change. Never repeat a step that is done, nor reuse its id; new steps may come after it and \
refer to it. Leave out what was skipped. A write whose status is unknown may have happened: check before \
you plan it again."""

REVIEW = """\
New guidance has arrived. If the steps that remain already agree with all of it, use the "keep" action. \
Otherwise give the plan as it should now be, changing only what the guidance requires; it may have no \
steps."""

NOT_ACTED_ON = (
    "No model is set, so feedback and guidance could not change this runbook's steps. "
    "Drop the steps that you do not want, or cancel and run it with other arguments."
)


async def plan(work: Assignment, config: Config) -> Proposal:
    if work.brief.request.runbook:
        return await _plan_runbook(work, config)
    if work.model:
        return await _ask_model(work, work.model, "plan")
    return Proposal(kind="plan", steps=offline.plan(work), author="offline", terms=work.terms)


async def review(work: Assignment) -> Proposal:
    if work.model:
        return await _ask_model(work, work.model, "review")
    return Proposal(kind="unreviewed", author="offline", terms=work.terms)


async def _plan_runbook(work: Assignment, config: Config) -> Proposal:
    call, finished = work.brief.request.runbook, work.steps("done")
    is_first = len(finished) == len(work.brief.steps)
    if work.model and work.steering and not is_first:
        return await _ask_model(work, work.model, "plan")
    toolbox = await work.toolbox()
    wanted: Sequence[UnboundStep] = _still_to_do(work)
    if call and is_first:
        done = {(step.id, step.tool) for step in finished}
        wanted = [step for step in runbooks.expand(config, call, toolbox) if (step.id, step.tool) not in done]
    steps = toolbox.bind(wanted, finished) if wanted else []
    if work.model and work.steering:  # Guidance came before there was any plan.
        reports = [*work.brief.steps, *(StepReport(step=step, progress=Progress()) for step in steps)]
        brief = work.brief.model_copy(update={"steps": reports})
        return await _ask_model(replace(work, brief=brief), work.model, "plan")
    note = NOT_ACTED_ON if work.steering else None
    return Proposal(kind="plan", steps=steps, text=note, author="runbook", terms=work.terms)


def _still_to_do(work: Assignment) -> list[Step]:
    """A skipped step stays out, with all that needed it."""
    steps = [report.step for report in work.brief.steps]
    out = with_dependents(steps, (step.id for step in work.steps("skipped")))
    out.update(step.id for step in work.steps("done"))
    return [step for step in steps if step.id not in out]


async def _ask_model(work: Assignment, model: Model, purpose: str) -> Proposal:
    brief, finished = work.brief, work.steps("done")
    research = await work.research(model, brief.context[:2_000], writes=True)
    research.index.show(report.step.tool for report in brief.steps)
    prompt = work.prompt(f"{RULES}\n\n{TOOL_RULES if research.index.tools else EXAMPLE}")
    actions = [replies.PLAN if research.index.tools else replies.PLAN_WITHOUT_TOOLS]
    if len(brief.questions) < QUESTIONS:
        actions.append(replies.ASK)
    if brief.steps:
        prompt.orders.append(REPLAN)
    if purpose == "review":
        prompt.orders.append(REVIEW)
        actions.append(replies.KEEP)

    def accept(reply: Reply) -> Proposal:
        findings = without_invented_links(reply.findings or "", prompt)
        notes = {"new": findings, "read": "\n\n".join(research.results), "old": brief.notes}
        known = "\n\n".join(filter(None, limits.share(notes, NOTES_BYTES).values()))
        proposal = Proposal(kind="keep", notes=known, author="model", terms=work.terms)
        if reply.action == "ask":
            proposal.kind, proposal.text = "question", reply.question
        elif reply.action == "plan":
            if not (reply.steps or finished or purpose == "review"):
                raise UserError("A plan needs at least one step.")
            steps = [step.unbound() for step in reply.steps]
            proposal.steps = research.toolbox.bind(steps, finished) if steps else []
            proposal.kind, proposal.text = "plan", reply.note or None
        return proposal

    return await research.until_decided(purpose, prompt, actions, accept)
