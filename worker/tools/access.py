"""`users` and `channels`: who may use a tool or a runbook, and where."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Self

from shared.model.contract import Actor
from shared.slack.directory import Directory
from worker.config import Config
from worker.config.tools import Restricted, Runbook


@dataclass(frozen=True)
class Access:
    names: frozenset[str]  # The person's id, and their groups.
    channel: str | None

    @classmethod
    async def look_up(
        cls, by: Actor, channel: str | None, directory: Directory | None, wanted: Iterable[Restricted]
    ) -> Self:
        """Slack is asked only if a group decides something in `wanted`. Raises what Slack raises."""
        alone = cls(frozenset([by.id]), channel)
        groups_decide = any(
            alone._is_here(one) and not alone.allows(one) and any(u.startswith("@") for u in one.users or ())
            for one in wanted
        )
        if directory and by.door == "slack" and groups_decide:
            return cls(alone.names.union(await directory.groups_of(by.id)), channel)
        return alone

    def allows(self, what: Restricted) -> bool:
        return self._is_here(what) and (what.users is None or not self.names.isdisjoint(what.users))

    def _is_here(self, what: Restricted) -> bool:
        return what.channels is None or self.channel in what.channels


def parts_of(runbook: Runbook, config: Config) -> list[Restricted]:
    """All that a person must be allowed in order to run it."""
    return [runbook, *filter(None, (config.source_of(step.tool) for step in runbook.steps))]
