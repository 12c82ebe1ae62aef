"""Making a plan, and reviewing one after guidance: by the model, from a runbook, or offline."""

from dataclasses import replace
from itertools import count
from operator import attrgetter

from shared import limits
from shared.errors import UserError
from shared.model.plan import Effect, Step, UnboundStep, with_dependents
from shared.model.record import Progress
from shared.text.plan import argument_lines
from worker import runbooks
from worker.agent import offline
from worker.agent.assignment import Assignment
from worker.agent.llm import replies
from worker.agent.llm.model import Model
from worker.agent.llm.replies import Action, ProposedStep, Reply
from worker.agent.sources import without_invented_links
from worker.config import Config
from worker.tools.binding import usual_after
from worker.tools.toolbox import Toolbox
from worker.workflow.jobs import Proposal, StepReport

QUESTIONS = 3
NOTES_BYTES = 25_000

RULES = f"""\
Plan the task. People read the plan and approve it once, and then exactly that is done.
The "plan" action gives the fewest steps that do the job, in order: at most {limits.STEPS}. Each names a \
"tool" and has a one-line "description". These tools always exist, and take no arguments:
- search: look something up, in the Slack conversation and with the read tools
- summarize: condense the results of earlier steps
- draft: write a text from the results of earlier steps
A final answer is written afterwards, so it needs no step. Add a "note" only to tell the approver \
something, such as a part of the task that no tool can do.
If the task is too vague to plan, use the "ask" action for one short question. Never ask what you can \
look up."""

TOOL_RULES = """\
A step with any other tool is one call, made exactly as you write it. A write can only be done as a step of \
a plan. Read first if you lack a name or a value, and plan as soon as you have them. Add \
"findings" to tell later steps what you read.
Writes run one at a time, each after the reads listed before it have succeeded. Only a step that needs \
more than that starts with an "id" (letters, digits and _), and may then have:
- "after": the ids of the steps that must succeed first, and whose results it sees.
- "references": arguments that only an earlier write will produce, such as a new issue's number, as \
{"argument", "step", "path"}. "path" is dotted, in that write's JSON result. "prefix" and "suffix" put \
text around the value.
- "open": arguments that cannot be written until earlier steps have run, as {"argument", "what"}. People \
must then approve again, so this is a last resort.
- "retry_for": for a read such as a health check, the seconds for which it is tried until it succeeds."""

REPLAN = """\
The steps above are the current plan. Give every step that is still to do. Never repeat a step that is \
done, nor reuse its id; new steps may come after it and refer to it. Leave out what was skipped. A write \
whose status is unknown may have happened: check before you plan it again. A finished \
read that a remaining write comes after is run again without being listed."""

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
    wanted = _still_to_do(work)
    if call and is_first:
        wanted = runbooks.not_yet_done(toolbox.bind(runbooks.expand(config, call, toolbox), []), finished)
    steps, left_out = _without_left_out(work, toolbox.bind(wanted, finished) if wanted else [])
    if work.model and work.steering:  # Guidance came before there was any plan.
        reports = [*work.brief.steps, *(StepReport(step=step, progress=Progress()) for step in steps)]
        brief = work.brief.model_copy(update={"steps": reports})
        return await _ask_model(replace(work, brief=brief), work.model, "plan")
    said = "".join(f"\n• {limits.shorten(words, 300)}" for words in work.steering[-5:])
    note = "\n".join(filter(None, [left_out, said and NOT_ACTED_ON + said])) or None
    return Proposal(kind="plan", steps=steps, text=note, author="runbook", terms=work.terms)


def _without_left_out(work: Assignment, steps: list[Step]) -> tuple[list[Step], str]:
    """What people dropped or skipped stays out, with all that needs it. Also gives a note that says so."""
    stay_out = work.brief.stay_out
    gone = with_dependents(steps, (step.id for step in steps if stay_out and step.call_id in stay_out))
    names = "; ".join(_label(step) for step in steps if step.id in gone)
    kept = [step for step in steps if step.id not in gone]
    return kept, names and f"Left out, as people chose before: {names}"


def _label(step: Step) -> str:
    """With its arguments, since a runbook describes every call of a tool alike."""
    arguments = limits.shorten(", ".join(argument_lines(step.arguments)), 100)
    return limits.shorten(step.description, 100) + (f" ({arguments})" if arguments else "")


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
    prompt = work.prompt(f"{RULES}\n\n{TOOL_RULES}" if research.index.tools else RULES)
    others = [replies.ASK] if len(brief.questions) < QUESTIONS else []
    if brief.steps:
        prompt.orders.append(REPLAN)
    if purpose == "review":
        prompt.orders.append(REVIEW)
        others.append(replies.KEEP)

    def actions() -> list[Action]:
        return [replies.plan(research.index.schemas(Effect.READ, Effect.WRITE)), *others]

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
            steps = _unbound(reply.steps, work, research.toolbox)
            bound = research.toolbox.bind(steps, finished) if steps else []
            proposal.steps, left_out = _without_left_out(work, bound)
            proposal.kind, proposal.text = "plan", "\n".join(filter(None, [reply.note, left_out])) or None
        return proposal

    return await research.until_decided(purpose, prompt, actions, accept)


def _unbound(proposed: list[ProposedStep], work: Assignment, toolbox: Toolbox) -> list[UnboundStep]:
    """With an id and an order for each step that gave none."""
    steps = [step.unbound() for step in proposed]
    _give_ids(steps, work)
    finished = [step.id for step in work.steps("done")]
    plain_reads: list[str] = []
    effects: dict[str, Effect] = {}
    for given, step in zip(proposed, steps, strict=True):
        effect = tool.effect if (tool := toolbox.tools.get(step.tool)) else Effect.MODEL
        if given.after is None:
            step.after = [*(finished if effect is Effect.MODEL else ()), *usual_after(effect, effects)]
        elif effect is Effect.WRITE:
            step.after += plain_reads  # They have no id by which `after` could have named them.
        if effect is Effect.READ and not given.id:
            plain_reads.append(step.id)
        effects[step.id] = effect
    return steps


def _give_ids(steps: list[UnboundStep], work: Assignment) -> None:
    """A step takes the id of the same call, or else of the same tool, so that a card can say what changed."""
    taken = {step.id for step in (*steps, *work.steps("done"))}
    old = {report.step.id: report.step for report in work.brief.steps}
    for likeness in map(attrgetter, ("call", "tool")):
        free = {id: likeness(was) for id, was in old.items() if id not in taken}
        for step in (step for step in steps if not step.id):
            wanted = likeness(step)
            step.id = next((id for id, like in free.items() if like == wanted and id not in taken), "")
            taken.add(step.id)
    fresh = (id for number in count(1) if (id := f"s{number}") not in taken and id not in old)
    for step in steps:
        step.id = step.id or next(fresh)
