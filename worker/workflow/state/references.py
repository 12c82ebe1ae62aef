"""Copying a value from one write's result into a later step's argument."""

from pydantic import JsonValue

from shared.model.plan import Reference
from shared.model.record import Progress
from shared.text.redact import REDACTED
from shared.wire import as_typed

VALUE_CHARS = 2_000


class MissingValue(Exception):
    pass


def copy_value(reference: Reference, source: Progress, number: int) -> JsonValue:
    """One short value, never a list or an object: the card promised no more than that."""
    output, data = source.output, source.data
    value = data if reference.path or isinstance(data, int | float | str) else output and output.strip()
    for key in reference.path.split(".") if reference.path else ():
        if isinstance(value, list) and key.isdecimal() and int(key) < len(value):
            value = value[int(key)]
        else:
            value = value.get(key) if isinstance(value, dict) else None
    what = f"{reference.path or 'the output'} of step {number}"
    if value is None or value == "":
        raise MissingValue(f"It did not run: it needs {what}, and that step gave no such value.")
    text = as_typed(value)
    if isinstance(value, list | dict) or len(text) > VALUE_CHARS:
        raise MissingValue(f"It did not run: {what} is not one value of up to {VALUE_CHARS:,} characters.")
    if REDACTED in text:
        raise MissingValue(f"It did not run: {what} holds a secret, which a run never keeps.")
    return reference.prefix + text + reference.suffix if reference.prefix or reference.suffix else value
