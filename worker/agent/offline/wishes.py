"""Whether quoting can give what was asked. The few things that it can give are listed, and not the rest."""

import re

_CLAUSE_END = re.compile(r"[.!?;,:](?:\s+|$)|[\n。！？]|\s(?:and|then|but)\s")
_POLITENESS = re.compile(
    r"^(?:(?:hi|hey|hello|ok|okay|so|and|also|now|just|please|pls|thanks|(?:can|could|would|will) you)\b\s*)+"
)
_GIVE_ME = r"(?:(?:draft|write|prepare|give|make|i need|a|an|quick|short|status)(?: \w+){0,4} )?"
_UPDATE = re.compile(rf"{_GIVE_ME}(?:an|status|short|customer) update\b|(?:a )?draft$")
_QUESTION = re.compile(
    r"(?:what|who|when|where|which|how (?:many|much|long|often|bad)|is|are|was|were|did|does|has|have|any)"
    r"(?:s|one|thing)?\b"
)
_QUOTING = re.compile(
    r"(?:summari[sz]e|sum|recap|catch|find|search|look|list|quote|focus|mention|include|the|its)\b"
    rf"|{_GIVE_ME}(?:summary|recap|tl;?dr)\b|(?:tell|show|say)(?: me| us)? (?:about|what|who|when|how)\b"
    r"|.*(?:要約|まとめ|検索)"
)
# These ask for judgement or for new words, however the clause begins.
_THINKING = re.compile(
    r"\b(?:why|should|would|could|will|think|best|next|means?|how to|to do|(?:can|do) (?:i|we)|post-?mortem"
    r"|(?:as|like) an?|(?:in|into) (?:\w+(?:ish|ese|ian)|french|german|dutch|korean|hindi|arabic|greek))\b"
)


def can_be_quoted(asked: str) -> bool:
    return all(
        not _THINKING.search(clause) and any(kind.match(clause) for kind in (_UPDATE, _QUESTION, _QUOTING))
        for clause in _clauses(asked)
    )


def wants_draft(asked: str) -> bool:
    """A draft of quotes must not pose as the translation or the postmortem that was asked for."""
    return can_be_quoted(asked) or any(map(_UPDATE.match, _clauses(asked)))


def is_question(asked: str) -> bool:
    return can_be_quoted(asked) and all(map(_QUESTION.match, _clauses(asked)))


def _clauses(asked: str) -> list[str]:
    plain = re.sub(r"[`*_\"“”]", "", asked.casefold())
    clauses = (_POLITENESS.sub("", " ".join(clause.split())) for clause in _CLAUSE_END.split(plain))
    return list(filter(None, clauses))
