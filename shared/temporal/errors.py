"""Why a call on a run fails."""

from shared.errors import UserError
from shared.model.contract import Status


class RunNotFound(UserError):
    def __init__(self, workflow_id: str) -> None:
        super().__init__(
            f"There is no run {workflow_id[:80]}. Check the id; Temporal forgets runs past its retention."
        )


class RunEnded(UserError):
    def __init__(self, status: Status) -> None:
        super().__init__(f"This run has already ended ({status}), so nothing was changed.")
        self.status = status


class NoWorker(UserError):
    def __init__(self, task_queue: str) -> None:
        super().__init__(f"No worker is polling the task queue {task_queue}. Start one with `okayed worker`.")


class WorkerFailing(NoWorker):
    def __init__(self) -> None:
        UserError.__init__(self, "A worker is running, but cannot open this run. Its log says why.")


class TemporalDown(UserError):
    def __init__(self) -> None:
        super().__init__(
            "Temporal did not answer. Try again in a moment; `okayed doctor` checks the connection."
        )
