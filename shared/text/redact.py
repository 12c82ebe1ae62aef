"""Taking known secrets out of text before it is shown, logged or stored."""

import json
from collections.abc import Iterable, Iterator
from typing import Any, TypeVar, cast
from urllib.parse import quote, quote_plus

REDACTED = "[redacted]"
# Anything shorter is a placeholder such as "none" or "EMPTY", and hiding it would garble ordinary words.
SHORTEST_SECRET = 6

T = TypeVar("T")


class Redactor:
    def __init__(self, secrets: Iterable[str] = ()) -> None:
        self._forms: frozenset[str] = frozenset()
        self.add(secrets)

    def add(self, secrets: Iterable[str]) -> None:
        long_enough = (secret for secret in map(str.strip, secrets) if len(secret) >= SHORTEST_SECRET)
        self._forms |= {form for secret in long_enough for form in _spellings(secret)}

    def __call__(self, text: str) -> str:
        # All are found before any is replaced, so that secrets which overlap leave nothing of each other.
        spans = sorted(span for form in self._forms if form in text for span in _spans(form, text))
        pieces: list[str] = []
        done = 0
        for start, end in spans:
            if start >= done:
                pieces += (text[done:start], REDACTED)
            done = max(done, end)
        return "".join([*pieces, text[done:]])

    def json(self, value: T) -> T:
        """A copy of nested JSON with every key and value redacted."""
        return cast(T, self._walk(value))

    def _walk(self, value: Any) -> Any:
        if isinstance(value, str):
            return self(value)
        if isinstance(value, dict):
            return {self._walk(key): self._walk(item) for key, item in value.items()}
        if isinstance(value, list | tuple):
            return [self._walk(item) for item in value]
        return REDACTED if isinstance(value, int) and str(value) in self._forms else value


def _spans(form: str, text: str) -> Iterator[tuple[int, int]]:
    end = 0
    while (start := text.find(form, end)) >= 0:
        end = start + len(form)
        yield start, end


def _spellings(secret: str) -> set[str]:
    escaped = json.dumps(secret)[1:-1]
    forms = {secret, repr(secret)[1:-1], escaped, json.dumps(escaped)[1:-1]}
    forms.add(json.dumps(secret, ensure_ascii=False)[1:-1])
    forms.add(escaped.replace("/", r"\/"))  # As PHP writes JSON.
    forms.add(escaped.replace("&", r"\u0026").replace("<", r"\u003c").replace(">", r"\u003e"))  # As Go does.
    raw = secret.encode(errors="surrogateescape")
    for url in (quote(raw), quote(raw, safe=""), quote_plus(raw)):
        head, *escapes = url.split("%")
        forms |= {url, "%".join([head, *(part[:2].lower() + part[2:] for part in escapes)])}
    return forms
