"""Values to and from Temporal payloads: plain JSON, which Temporal's own CLI and Web UI read and write."""

from collections.abc import Sequence
from functools import lru_cache
from itertools import zip_longest
from typing import Any

from pydantic import TypeAdapter
from pydantic_core import from_json
from temporalio.api.common.v1 import Payload
from temporalio.converter import (
    BinaryNullPayloadConverter,
    CompositePayloadConverter,
    EncodingPayloadConverter,
    JSONProtoPayloadConverter,
)

from shared.wire import encode

# What a signal handler gets in place of a payload that cannot be read. No signal takes a list.
UNREADABLE = ["unreadable payload"]

_UNTYPED = (None, object, Any)


class WireConverter(CompositePayloadConverter):
    def __init__(self) -> None:
        # The Web UI's built-in queries are answered in protobuf.
        super().__init__(BinaryNullPayloadConverter(), JSONProtoPayloadConverter(), _Json())

    def from_payloads(self, payloads: Sequence[Payload], type_hints: list[type] | None = None) -> list[Any]:
        return [self._read(payload, hint) for payload, hint in zip_longest(payloads, type_hints or ())]

    def _read(self, payload: Payload, hint: Any) -> Any:
        try:
            return super().from_payloads([payload], [hint])[0]
        except (KeyError, RuntimeError, ValueError):
            # The SDK drops a signal whose payload raises. Its handler should refuse it, on the record.
            if hint in _UNTYPED:
                return list(UNREADABLE)
            raise


class _Json(EncodingPayloadConverter):
    @property
    def encoding(self) -> str:
        return "json/plain"

    def to_payload(self, value: Any) -> Payload:
        return Payload(metadata={"encoding": b"json/plain"}, data=encode(value))

    def from_payload(self, payload: Payload, type_hint: Any = None) -> Any:
        if type_hint in _UNTYPED:
            return from_json(payload.data, allow_inf_nan=False)
        return _adapter(type_hint).validate_json(payload.data)


# Bounded, since a class that the sandbox imports afresh is a new type in every run.
@lru_cache(maxsize=256)
def _adapter(hint: Any) -> TypeAdapter[Any]:
    return TypeAdapter(hint)
