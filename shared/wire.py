"""The one JSON shape that crosses every boundary: camelCase, with unset keys left out."""

from collections.abc import Iterator
from contextlib import contextmanager

from pydantic import BaseModel, ConfigDict, JsonValue, ValidationError
from pydantic.alias_generators import to_camel
from pydantic_core import to_json

from shared.errors import UserError


class Wire(BaseModel):
    model_config = ConfigDict(
        alias_generator=to_camel, validate_by_name=True, serialize_by_alias=True, hide_input_in_errors=True
    )


def encode(value: object) -> bytes:
    return to_json(value, exclude_none=True)


def as_typed(value: JsonValue) -> str:
    """As a person would type it: text as it is, and anything else as JSON."""
    return value if isinstance(value, str) else encode(value).decode()


def problems(error: ValidationError) -> list[tuple[str, str]]:
    """Each bad key and why, without its value."""
    return [
        (".".join(map(str, problem["loc"])), problem["msg"].removeprefix("Value error, "))
        for problem in error.errors()
    ]


def explain(error: ValidationError) -> str:
    return "; ".join(f"{key}: {why}" if key else why for key, why in problems(error)[:10])


@contextmanager
def checking_input(opening: str) -> Iterator[None]:
    """A person's input that a model refuses is their mistake, and not a surprise."""
    try:
        yield
    except ValidationError as error:
        raise UserError(f"{opening} {explain(error)}.") from None
