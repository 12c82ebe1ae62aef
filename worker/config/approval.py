"""`[approval]`: who must approve a write."""

from collections.abc import Mapping
from typing import Annotated, Self

from pydantic import Field, JsonValue, StrictBool, model_validator

from shared.model.plan import REQUESTER, Requirement
from worker.config.conditions import Match, match
from worker.config.fields import Channels, Count, Names, People, Seconds, Section, matches
from worker.config.placeholders import text_of
from worker.workflow.jobs import Terms

_DEFAULT = Terms()


class Rule(Section):
    name: Annotated[str, Field(max_length=100)] | None = None
    tools: Annotated[Names, Field(min_length=1)]
    when: dict[str, JsonValue] = Field(default_factory=dict)
    approvers: People | None = None
    quorum: Count = 1
    exclude_requester: StrictBool = False
    escalate_after: Seconds | None = None
    escalate_to: People = Field(default_factory=list)

    @model_validator(mode="after")
    def _is_whole(self) -> Self:
        if bool(self.escalate_after) != bool(self.escalate_to):
            raise ValueError("escalate_after and escalate_to go together. Give both or neither.")
        for name, wanted in self.when.items():
            options = wanted if isinstance(wanted, list) else [wanted]
            if not options or any(isinstance(option, list | dict) for option in options):
                raise ValueError(f'when.{name} should be a value or a list of them, such as ["api", "web"].')
        return self

    @property
    def label(self) -> str:
        conditions = " and ".join(f"{name} is {text_of(wanted)}" for name, wanted in self.when.items())
        return self.name or ", ".join(self.tools) + (f" when {conditions}" if conditions else "")

    def covers(self, tool: str) -> bool:
        return matches(tool.casefold(), map(str.casefold, self.tools))


class AutoApproval(Section):
    channels: Channels = Field(default_factory=list)
    runbooks: Names = Field(default_factory=list)

    def covers_runbook(self, name: str) -> bool:
        return matches(name.casefold(), map(str.casefold, self.runbooks))


class Approval(Section):
    approvers: People | None = None
    remind_after: Seconds = _DEFAULT.remind_after
    expire_after: Seconds = _DEFAULT.expire_after
    expire_reads_after: Seconds = _DEFAULT.expire_reads_after
    auto_approve_reads: AutoApproval = AutoApproval()
    rules: list[Rule] = Field(default_factory=list)

    @model_validator(mode="after")
    def _rules_can_be_met(self) -> Self:
        for rule in self.rules:
            need = self.requirement(rule)
            names = {*need.approvers, *need.escalate_to} - ({REQUESTER} if rule.exclude_requester else set())
            if len(names) < rule.quorum and not any(name.startswith("@") for name in names):
                raise ValueError(
                    f"the rule for {rule.label} can never be met: its quorum is {rule.quorum}, and "
                    f"{len(names)} of its approvers can count. Add approvers, or lower the quorum."
                )
            if rule.escalate_after and rule.escalate_after >= self.expire_after:
                raise ValueError(
                    f"the rule for {rule.label} would escalate only after the plan has expired. "
                    "Make its escalate_after shorter than expire_after."
                )
        return self

    def requirement(self, rule: Rule) -> Requirement:
        return Requirement(
            approvers=(self.approvers or []) if rule.approvers is None else rule.approvers,
            quorum=rule.quorum,
            exclude_requester=rule.exclude_requester,
            escalate_after=rule.escalate_after,
            escalate_to=rule.escalate_to,
            rule=rule.label,
        )

    def needs(self, tool: str, arguments: Mapping[str, JsonValue]) -> list[Requirement]:
        """What a write with these literal arguments needs."""
        found = [(rule, match(rule.when, arguments)) for rule in self.rules if rule.covers(tool)]
        needs = [self.requirement(rule) for rule, how in found if how is not Match.NO]
        # A rule can ask less than the default. So one that only might apply adds to the default, and
        # leaving out an argument gains nothing. A rule among default approvers already includes it.
        default = self.approvers or []
        if all(how is not Match.YES for _, how in found) and not any(
            {*need.approvers, *need.escalate_to} <= set(default) for need in needs
        ):
            needs.append(Requirement(approvers=default))
        return needs
