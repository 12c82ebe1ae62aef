"""The offline model: keyword search and the best-matching sentences. It quotes, and never writes its own."""

import re
from collections import Counter
from typing import NamedTuple

from shared.model.plan import Effect, Step
from worker.agent import keywords
from worker.agent.assignment import Assignment
from worker.agent.conversation import Post, Reading, name_authors
from worker.agent.sources import as_text, cite

MESSAGES = 12
SUMMARY_POINTS = 6
DRAFT_POINTS = 5
QUOTE_CHARS = 300
WORDS_SHOWN = 8
RELATED_TERMS = 2  # A message with none of the keywords still counts if it shares this many with the matches.
CANDIDATE_LINES = 2_000
NO_CONVERSATION = (
    "There was nothing to search: the offline model reads only the Slack conversation that a run starts in, "
    "and this run has none. Set OPENAI_MODEL to use a real model."
)
_SENTENCE_END = re.compile(r"(?<=[.!?])\s+|(?<=[。！？])|\n+")
_POINT = re.compile(r"^- (.+?)(?: \((\[.+\]\(\S+\))\))?$", re.MULTILINE)


class Point(NamedTuple):
    text: str  # Markdown.
    source: str = ""

    def __str__(self) -> str:
        return f"- {self.text} ({self.source})" if self.source else f"- {self.text}"


def plan(work: Assignment) -> list[Step]:
    sought = _sought(work)
    descriptions = {
        "search": f"Search this conversation for: {sought}" if sought else "Read the latest messages here",
        "summarize": "Pick out the sentences that matter most",
        "draft": "Put them together as a short draft",
    }
    done, earlier = {step.id for step in work.steps("done")}, {report.step.id for report in work.brief.steps}
    ids = [id for id in descriptions if id in earlier or not work.brief.dropped]
    return [
        Step(id=id, tool=id, effect=Effect.MODEL, description=descriptions[id], after=ids[:at][-1:])
        for at, id in enumerate(ids)
        if id not in done
    ]


async def think(work: Assignment, step: Step) -> str:
    if step.tool == "search":
        return await _search(work, step)
    points = _points(work)
    if not points:
        return f"There was nothing to {step.tool}: the earlier steps found nothing."
    if step.tool == "summarize":
        return "\n".join(map(str, _central(points, SUMMARY_POINTS, work)))
    return "> " + " ".join(_fullest_sentence(point) for point in _central(points, DRAFT_POINTS, work))


def answer(work: Assignment) -> str:
    outputs = {report.step.tool: report.progress.output or "" for report in work.brief.steps}
    search = outputs.get("search", "")
    if not (_POINT.search(search) and outputs.get("summarize")):
        return search
    sections = ["**Summary**", outputs["summarize"]]
    if outputs.get("draft"):
        sections += ["**Draft**", outputs["draft"]]
    return "\n\n".join(filter(None, [*sections, _POINT.sub("", search).strip()]))


def _sought(work: Assignment) -> str:
    steering = keywords.words("\n".join(work.steering))[-WORDS_SHOWN:]
    words = dict.fromkeys([*keywords.words(work.brief.request.topic)[:WORDS_SHOWN], *steering])
    return ", ".join(word[:40] for word in words)


async def _search(work: Assignment, step: Step) -> str:
    query = keywords.terms(step.description if work.brief.request.runbook else "") | keywords.terms(
        work.subject
    )
    reading = Reading(caveat=NO_CONVERSATION)
    points: list[Point] = []
    if conversation := work.conversation:
        reading = await conversation.read(query)
        origin = conversation.origin
        posts = _relevant(reading, query, _steered(work), origin.thread_ts if origin.shared_thread else None)
        await name_authors(conversation.directory, posts)
        points = [Point(_quote(post.text, query), cite(post)) for post in posts]
    if not points and work.brief.context:
        lines = work.brief.context.splitlines()[:CANDIDATE_LINES]
        found = keywords.best(keywords.scores(query, [keywords.terms(line) for line in lines]), MESSAGES)
        points = [Point(_quote(lines[at], query)) for at in sorted(found)]
    if points:
        return "\n".join([*map(str, points), "", reading.caveat if conversation else ""]).strip()
    if reading.caveat and not reading.posts:
        return reading.caveat
    nothing = f"Nothing in this conversation matches: {_sought(work)}." if query else "Nothing was said here."
    return f"{nothing} The offline model only matches keywords, so try other words. {reading.caveat}".strip()


def _steered(work: Assignment) -> set[str]:
    return keywords.terms("\n".join(work.steering))


def _relevant(reading: Reading, query: set[str], steered: set[str], own_thread: str | None) -> list[Post]:
    posts = reading.posts
    if not query:
        return ([post for post in posts if post.thread == own_thread] or posts)[-MESSAGES:]
    marks = [
        mark + extra + (post.thread == own_thread)
        for post, mark, extra in zip(posts, reading.marks(query), reading.marks(steered), strict=True)
    ]
    found = keywords.best(marks, MESSAGES)
    # A story goes on in other words: "rolled back the deploy" follows "checkout broke after the deploy".
    vocabulary = set().union(*(posts[at].terms for at in found))
    related = [
        shared if not mark and (shared := len(post.terms & vocabulary)) >= RELATED_TERMS else 0
        for post, mark in zip(posts, marks, strict=True)
    ]
    return [posts[at] for at in sorted(found + keywords.best(related, MESSAGES - len(found)))]


def _quote(text: str, query: set[str]) -> str:
    """A short message whole; of a long one, the sentences that match best."""
    sentences = [each.strip() for each in _SENTENCE_END.split(text) if each.strip()]
    marks = keywords.scores(query, [keywords.terms(each) for each in sentences])
    room = QUOTE_CHARS
    kept: list[int] = []
    for at in sorted(range(len(sentences)), key=lambda at: -marks[at]):
        if not kept or len(sentences[at]) <= room:
            kept.append(at)
            room -= len(sentences[at])
    *start, end = (sentences[at] for at in sorted(kept))
    quote = " ".join([*map(_stopped, start), end])
    return as_text(quote if room >= 0 else quote[:QUOTE_CHARS] + "…")


def _fullest_sentence(point: Point) -> str:
    sentences = filter(None, _SENTENCE_END.split(point.text))
    return _stopped(max(sentences, key=lambda sentence: len(keywords.terms(sentence))))


def _stopped(sentence: str) -> str:
    return sentence if sentence[-1] in ".!?:…。！？" else sentence + "."


def _points(work: Assignment) -> list[Point]:
    """What the earlier steps found: our own points, or the lines of a tool's output."""
    points = []
    for report in work.brief.steps:
        output = report.progress.output or ""
        if report.step.effect is Effect.MODEL:
            points += [Point(*match) for match in _POINT.findall(output)]
        else:
            points += [Point(_quote(line, set())) for line in output.splitlines() if line.strip()]
    return list({point.text: point for point in points[:CANDIDATE_LINES]}.values())


def _central(points: list[Point], count: int, work: Assignment) -> list[Point]:
    """How it began and how it stands, and between them what was asked about or is most talked of."""
    if len(points) <= count:
        return points
    terms = [keywords.terms(point.text) for point in points]
    recurring = [term for term, times in Counter(t for each in terms for t in each).items() if times > 1]
    steered, talked_of = keywords.scores(_steered(work), terms), keywords.scores(set(recurring), terms)
    asked = keywords.scores(keywords.terms(work.brief.request.topic), terms)
    middle = sorted(range(1, len(points) - 1), key=lambda at: (-steered[at], -asked[at] - talked_of[at]))
    return [points[at] for at in sorted([0, *middle[: count - 2], len(points) - 1])]
