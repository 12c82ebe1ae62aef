"""What an activity's exception becomes. It is stored in the run's history, so it must hold no secret."""

import time
from typing import Any

import structlog
from prometheus_client import Histogram
from temporalio import activity
from temporalio.exceptions import ApplicationError, ApplicationErrorCategory
from temporalio.worker import (
    ActivityInboundInterceptor,
    ActivityOutboundInterceptor,
    ExecuteActivityInput,
    Interceptor,
)

from shared.errors import UserError
from shared.text.redact import Redactor
from worker.workflow.jobs import SAFE_ERROR

log = structlog.get_logger()
ACTIVITY_SECONDS = Histogram("okayed_activity_seconds", "Time spent in activities", ["activity", "outcome"])


class SafeFailures(Interceptor):
    def __init__(self, redactor: Redactor) -> None:
        self._redactor = redactor

    def intercept_activity(self, next: ActivityInboundInterceptor) -> ActivityInboundInterceptor:
        return _SafeActivity(next, self._redactor)


class _LastHeartbeat(ActivityOutboundInterceptor):
    details: tuple[Any, ...] = ()

    def heartbeat(self, *details: Any) -> None:
        self.details = details
        super().heartbeat(*details)


class _SafeActivity(ActivityInboundInterceptor):
    def __init__(self, next: ActivityInboundInterceptor, redactor: Redactor) -> None:
        super().__init__(next)
        self._redactor = redactor

    def init(self, outbound: ActivityOutboundInterceptor) -> None:
        self._heartbeat = _LastHeartbeat(outbound)
        super().init(self._heartbeat)

    async def execute_activity(self, input: ExecuteActivityInput) -> Any:
        info, started, outcome = activity.info(), time.monotonic(), "error"
        structlog.contextvars.bind_contextvars(run_id=info.workflow_id, activity=info.activity_type)
        try:
            result = await self.next.execute_activity(input)
            outcome = "ok"
            return result
        except Exception as error:
            failure = self._safe(error)
        finally:
            ACTIVITY_SECONDS.labels(info.activity_type, outcome).observe(time.monotonic() - started)
        raise failure  # Out here, it carries no chain of causes.

    def _safe(self, error: Exception) -> ApplicationError:
        message, kind, is_final, delay = "See the worker's log.", type(error).__name__, False, None
        if isinstance(error, UserError):
            message, kind, is_final = str(error), SAFE_ERROR, True
        elif isinstance(error, ApplicationError):
            message, kind = error.message, error.type or kind
            is_final, delay = error.non_retryable, error.next_retry_delay
        else:
            log.exception("activity_crashed")
        log.info("activity_failed", kind=kind, will_retry=not is_final)
        return ApplicationError(
            self._redactor(message),
            *self._heartbeat.details,  # How far it got, such as the tokens that it spent.
            type=kind,
            non_retryable=is_final,
            next_retry_delay=delay,
            category=ApplicationErrorCategory.BENIGN,  # Or the SDK would log people's words.
        )
