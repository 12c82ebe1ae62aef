"""Everything that one activity has to work with."""

from collections.abc import Awaitable, Callable
from dataclasses import dataclass
from functools import partial

from shared.model.plan import Step
from shared.model.record import StepStatus
from worker.agent.conversation import Conversation
from worker.agent.llm.model import Model
from worker.agent.llm.prompt import Prompt, briefed
from worker.agent.research import Research, ToolIndex
from worker.tools.toolbox import Toolbox
from worker.workflow.jobs import NO_REASON, Brief, Terms


@dataclass
class Assignment:
    brief: Brief
    terms: Terms
    instructions: str
    model: Model | None  # None when no model is set.
    conversation: Conversation | None
    toolbox: Callable[..., Awaitable[Toolbox]]  # `Registry.toolbox`. It may wait for servers.
    tell: Callable[[str | None, str], None]  # What a step, or with None the planner, is looking at.
    step_id: str | None = None

    @property
    def subject(self) -> str:
        """Everything that people have said the run is about."""
        return "\n".join([self.brief.request.topic, *self.steering])

    @property
    def steering(self) -> list[str]:
        """Feedback and guidance that say something."""
        return [text for text in self.brief.feedback if text != NO_REASON] + self.brief.guidance

    def steps(self, *statuses: StepStatus) -> list[Step]:
        return [report.step for report in self.brief.steps if report.progress.status in statuses]

    def prompt(self, rules: str) -> Prompt:
        return briefed(self.brief, self.instructions, rules)

    async def research(self, model: Model, focus: str, *, writes: bool) -> Research:
        toolbox = await self.toolbox(approved=not writes)
        index = ToolIndex(toolbox, f"{focus}\n{self.subject}", writes=writes)
        return Research(model, toolbox, index, self.conversation, partial(self.tell, self.step_id))
