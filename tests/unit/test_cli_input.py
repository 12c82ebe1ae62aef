from datetime import UTC, datetime
from typing import get_args

import pytest

from okayed.cli.parser import CHOICES, STATUSES
from okayed.cli.runs.client import me
from okayed.cli.runs.dates import time_range
from shared.errors import UserError
from shared.model.contract import Choice, Status


def test_the_parser_offers_the_contract_s_choices_and_every_listed_status():
    assert get_args(Choice) == CHOICES
    assert set(STATUSES) == set(Status) - {Status.SYNTHESIZING}


def test_a_date_is_a_whole_day_in_utc():
    assert time_range("2026-03-31", "2026-03-31") == (
        datetime(2026, 3, 31, tzinfo=UTC),
        datetime(2026, 4, 1, tzinfo=UTC),
    )


@pytest.mark.parametrize("text", ["2026-03-31T09:00+02:00", "2026-03-31 07:00", " 2026-03-31t07:00:00z "])
def test_a_time_is_utc_unless_it_has_an_offset(text):
    assert time_range(None, text) == (None, datetime(2026, 3, 31, 7, tzinfo=UTC))


@pytest.mark.parametrize("text", ["01/02/2026", "yesterday", "", "2026-02-30", "9999-12-31", "0001-01-01"])
def test_a_date_is_never_guessed(text):
    with pytest.raises(UserError, match="--until takes a date"):
        time_range(None, text)


def test_a_backward_range_is_refused():
    with pytest.raises(UserError, match="Swap them"):
        time_range("2026-03-02", "2026-03-01")


@pytest.mark.parametrize(
    ("login", "name"), [("deploy", "cli:deploy"), ("CORP\\on call$", "cli:CORP_on_call_"), ("é" * 300, None)]
)
def test_any_login_makes_a_valid_name(monkeypatch, login, name):
    monkeypatch.setenv("LOGNAME", login)
    assert me().id == (name or "cli:" + "é" * 100)
