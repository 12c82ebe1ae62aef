import json
from urllib.parse import quote, quote_plus

import pytest

from shared.text.redact import Redactor

SECRET = 'sk/é "a+b"&\\9'


@pytest.mark.parametrize(
    "spelling",
    [
        SECRET,
        json.dumps(SECRET)[1:-1],
        json.dumps(SECRET, ensure_ascii=False)[1:-1],
        json.dumps(json.dumps(SECRET)[1:-1])[1:-1],
        json.dumps(SECRET)[1:-1].replace("/", "\\/"),
        quote(SECRET),
        quote(SECRET, safe="").lower(),
        quote_plus(SECRET),
    ],
)
def test_a_secret_is_hidden_however_it_is_spelt(spelling):
    assert Redactor([SECRET])(f"bad key {spelling}, {spelling}.") == "bad key [redacted], [redacted]."


def test_overlapping_secrets_leave_nothing_of_each_other():
    assert Redactor(["abcdef", "abcdefgh", "efghijkl"])("<abcdefghijkl>") == "<[redacted]>"


def test_placeholders_do_not_garble_text():
    assert Redactor(["", "x", "none"])("none of the text") == "none of the text"


def test_nested_json_is_copied_with_keys_and_values_hidden():
    redactor = Redactor([])
    redactor.add(["hunter2", "12345678"])
    value = {"hunter2": [{"a": "is hunter2"}, 12345678, 1, None, True]}
    assert redactor.json(value) == {"[redacted]": [{"a": "is [redacted]"}, "[redacted]", 1, None, True]}
    assert "hunter2" in value
