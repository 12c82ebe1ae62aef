from contextlib import suppress

import pytest

from bot.slack import signals
from bot.slack.allowance import Allowance, OverLimit
from bot.slack.views.forms import refusal
from worker.workflow.state import budget

EVENTS_PER_REFUSAL = 20


def test_a_month_of_refused_clicks_and_cancels_leaves_a_run_room():
    allowance, passed = Allowance(signals.REFUSALS, signals.SECONDS_PER_REFUSAL, "Too many."), 0
    for now in range(0, 30 * 24 * 3600, 60):
        with suppress(OverLimit):
            allowance.take(now)
            passed += 1
    assert signals.REFUSALS < passed < budget.HISTORY_EVENTS * 0.6 / EVENTS_PER_REFUSAL / 2


def test_an_allowance_comes_back_with_time_and_is_not_saved_up():
    allowance = Allowance(2, 10, "Too many.")
    for now in (0, 100):
        allowance.take(now)
        allowance.take(now)
        with pytest.raises(OverLimit):
            allowance.take(now)


@pytest.mark.parametrize(
    ("reason", "marked"),
    [
        ("bounce cannot run: copies: 'service' is not of type 'integer'.", ["copies"]),
        ("bounce cannot run: hosts.1: 'type' is too short. copies: 0 is too small.", ["hosts"]),
        ("bounce cannot run: 'copies' is a required property.", ["copies"]),
        ("Temporal did not answer about the service.", []),
    ],
)
def test_a_runbooks_form_marks_only_a_field_that_is_at_fault(reason, marked):
    fields = [{"type": "input", "block_id": name} for name in ("service", "type", "hosts", "copies")]
    answer = refusal({"callback_id": "runbook", "title": {"text": "bounce"}, "blocks": fields}, reason)
    assert list(answer.get("errors", ())) == marked
    assert reason in str(answer)
