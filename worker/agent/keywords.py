"""Keyword ranking, for messages, sentences and tools. It needs no dictionary, and no spaces between words."""

import math
import re
import unicodedata
from collections import Counter
from collections.abc import Collection, Sequence

_KATAKANA, _HAN = "ァ-ヺー", "々㐀-鿿"
_WORD = re.compile(rf"[{_KATAKANA}]{{2,}}|[{_HAN}]{{2,}}|[^\W_ぁ-ヿ{_HAN}]{{2,}}")
_NOT_WORDS = re.compile(r"https?://\S+|@[UW][A-Z0-9]+|['’](?:s|t|re|ve|ll)\b")
_ENDING = re.compile(r"(?<=\w{3})(?:ing|ed|es|e|(?<!s)s)$")
_COMMON = """
a about after again all also am an and any are as at be been before being but by can could did didn do does
doesn don for from had has have he her here his how if in into is isn it its just let me more my no not now
of on only or our out over she should so some than that the their them then there these they this those to
too up us very was we were what when where which while who why will with would you your
"""
_ASKING = """
please summarise summarize summary recap draft write tell give find search look explain describe show make
focus mention include happened happening going anyone anything something say said tldr tl dr catch sum
many much far whats today channel conversation thread discussion message messages
要約 作成 下書 説明 検索 会話 スレッド チャンネル
"""
_IGNORED = frozenset((_COMMON + _ASKING).split())


def words(text: str) -> list[str]:
    """The words that say what `text` is about, each once, in order."""
    plain = unicodedata.normalize("NFKC", _NOT_WORDS.sub(" ", text)).casefold()
    return [word for word in dict.fromkeys(_WORD.findall(plain)) if word not in _IGNORED]


def terms(text: str) -> set[str]:
    """What is matched: stems or, in scripts that run words together, overlapping pieces."""
    found: set[str] = set()
    for word in words(text):
        if size := 3 if "ァ" <= word[0] <= "ー" else 2 if "㐀" <= word[0] <= "鿿" else 0:
            found.update(word[start : start + size] for start in range(max(len(word) - size, 0) + 1))
        else:
            found.add(_ENDING.sub("", word))
    return found


def scores(query: Collection[str], documents: Sequence[set[str]]) -> list[float]:
    """How well each document's terms match. Rare terms count for more, and long documents for less."""
    matches = [document.intersection(query) for document in documents]
    spread = Counter(term for match in matches for term in match)
    return [
        math.fsum(math.log(1 + len(documents) / spread[term]) for term in match)
        / math.log(10 + len(document))
        for match, document in zip(matches, documents, strict=True)
    ]


def best(marks: Sequence[float], count: int) -> list[int]:
    """The places of the highest marks above zero, best first. Of equals, the later wins."""
    return sorted((at for at, mark in enumerate(marks) if mark), key=lambda at: (-marks[at], -at))[:count]
