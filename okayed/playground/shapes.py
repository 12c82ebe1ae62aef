"""Checks for JSON shapes. Every Slack call passes through them, so they are plain closures, not a schema."""

from collections.abc import Callable
from typing import Any

Check = Callable[[Any, str], None]


class Misshapen(Exception):
    def __init__(self, problem: str, pointer: str) -> None:
        super().__init__(f"{problem} [json-pointer:{pointer}]")


def string(most: int = 10**6, least: int = 1) -> Check:
    def check(value: Any, at: str) -> None:
        if not isinstance(value, str):
            raise Misshapen("must provide a string", at)
        if not least <= len(value) <= most:
            raise Misshapen(f"must be {least} to {most} characters, not {len(value)}", at)

    return check


def number(least: float, most: float, kinds: tuple[type, ...] = (int,)) -> Check:
    def check(value: Any, at: str) -> None:
        if type(value) not in kinds or not least <= value <= most:
            raise Misshapen(f"must be a number from {least} to {most}", at)

    return check


def one_of(*allowed: object) -> Check:
    def check(value: Any, at: str) -> None:
        if value not in allowed:
            raise Misshapen(f"must be one of {allowed}", at)

    return check


def array(item: Check, most: int = 10**6, least: int = 1) -> Check:
    def check(value: Any, at: str) -> None:
        if not isinstance(value, list):
            raise Misshapen("must provide an array", at)
        if not least <= len(value) <= most:
            raise Misshapen(f"must have {least} to {most} items, not {len(value)}", at)
        for index, child in enumerate(value):
            item(child, f"{at}/{index}")

    return check


def shape(*required: str, **fields: Check) -> Check:
    def check(value: Any, at: str) -> None:
        if not isinstance(value, dict):
            raise Misshapen("must provide an object", at)
        for key in required:
            if key not in value:
                raise Misshapen(f"missing required field: {key}", at)
        for key, child in value.items():
            if key in fields:
                fields[key](child, f"{at}/{key}")
            elif key != "type":
                raise Misshapen(f"invalid additional property: {key}", at)

    return check


def typed(**kinds: Check) -> Check:
    def check(value: Any, at: str) -> None:
        if not isinstance(value, dict):
            raise Misshapen("must provide an object", at)
        if (kind := str(value.get("type"))) not in kinds:
            raise Misshapen(f"unsupported type: {kind} (expected {', '.join(kinds)})", at)
        kinds[kind](value, at)

    return check
