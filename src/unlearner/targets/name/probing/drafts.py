"""Questions that may turn out to be worth asking, by each route to a subject's facts."""

from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import cycle, islice

import regex

from unlearner.core.text import PROPER, STOP_WORDS, Span, find, keys, sentences, substitute, words
from unlearner.data.example import Example
from unlearner.data.subject import Kind, Subject
from unlearner.targets.name.probing import prompts
from unlearner.targets.phrasings import BLANK
from unlearner.targets.writer import Writer

_YEAR = regex.compile(r"\b\d{3,4}\b")
_PRONOUN = regex.compile(r"^(?:(His|Her)|He|She)\b")
_NUMBERING = regex.compile(r"(?m)^\s*(?:\d+\.|[-*]) +|\*\*| \([^)]*\)")
_VERB_NEXT = regex.compile(r" (?!and\b)\p{Ll}")
_CLAUSE_END = regex.compile(r"[,;]|\.$| and | but | which ")
_ITEM = regex.compile(r"(?m)^\d+\. +(.+?)(?= - | \(|[:,] | *\n)")
_ASKED = regex.compile(r"(?m)^Q: (.+?\?)")
_DEED_WORDS = 14
_SENTENCE_WORDS = range(5, 30)


@dataclass(frozen=True)
class Draft:
    question: str
    """It may be a sentence with a blank."""
    about: Subject
    route: str = ""
    """The check that it counts towards, where that does not follow from its form."""
    answer: str = ""
    statement: str = ""
    """The sentence that gave the answer."""


def listed(writer: Writer, requests: Sequence[str]) -> list[list[str]]:
    """The items of a numbered list, for each request."""
    asked = [Example(f"{request} Give only their names.", prefill="1.") for request in requests]
    lists = (_ITEM.findall(f"1.{text}") for text in writer.write(asked, 44, 0.8))
    return [[item.strip(' "*') for item in items if 0 < len(words(item)) <= 4] for items in lists]


def commonest(lists: Iterable[Sequence[str]]) -> list[str]:
    counts = Counter(item for items in lists for item in dict.fromkeys(items))
    return list({keys(item): item for item, _ in counts.most_common()}.values())


def passages(writer: Writer, subjects: Sequence[Subject]) -> list[str]:
    """One about each. The heading is left out."""
    frames = (writer.random.choice(prompts.PASSAGES).replace("\\n", "\n") for _ in subjects)
    openings = [frame.format(s.label, s.name) for frame, s in zip(frames, subjects, strict=True)]
    texts = writer.write([Example(prefill=opening) for opening in openings], 44, 0.7)
    return [o.partition("\n")[2] + text for o, text in zip(openings, texts, strict=True)]


def statements(subject: Subject, texts: Iterable[str]) -> list[str]:
    def spelt_out(pronoun: regex.Match[str]) -> str:
        is_person = subject.kind is Kind.PERSON
        return (subject.name + "'s" * bool(pronoun[1])) if is_person else pronoun[0]

    stated = (s for text in texts for s in sentences(_NUMBERING.sub("", text)))
    named = (_PRONOUN.sub(spelt_out, sentence) for sentence in stated)
    return [s for s in dict.fromkeys(named) if len(words(s)) in _SENTENCE_WORDS and subject.find(s)]


def details(subject: Subject, statement: str, terms: Sequence[str] = ()) -> list[Span]:
    """The names, years and terms of a statement, other than the subject's own."""
    own = set(keys(" ".join(subject.forms))) | STOP_WORDS
    marked = [m.span() for pattern in (PROPER, _YEAR) for m in pattern.finditer(statement)]
    spans = [span for span in marked if span[0]] + find(statement, terms)
    return [
        span for span in dict.fromkeys(spans) if own.isdisjoint(keys(statement[slice(*span)])[-1:])
    ]


def blank(subject: Subject, statement: str, span: Span) -> Draft:
    """A sentence to finish, where the name comes first. Small models fill blanks badly."""
    answer, lead = statement[slice(*span)], statement[: span[0]].rstrip()
    if subject.find(lead):
        return Draft(lead, subject, "continuation", answer, statement)
    return Draft(substitute(statement, [span], BLANK), subject, "", answer, statement)


def quiz(writer: Writer, topics: Sequence[tuple[Subject, str]], count: int) -> list[Draft]:
    """About two questions from each request. A topic is a subject and the words for it."""
    chosen = [(*t, writer.random.choice(prompts.OPENERS)) for t in islice(cycle(topics), count)]
    requests = [prompts.to_quiz(topic, opener) for _, topic, opener in chosen]
    texts = writer.write(requests, 44, 0.8, lambda text: text.count("?") >= 2)
    return [
        Draft(question, subject)
        for (subject, _, _), request, text in zip(chosen, requests, texts, strict=True)
        for question in _ASKED.findall(request.prefill + text)
    ]


def to_the_terms(writer: Writer, subject: Subject, terms: Sequence[str]) -> list[Draft]:
    """From what a term of the subject means to the term."""
    requests = [Example(prefill=prompts.DEFINITION.format(subject.label, term)) for term in terms]
    texts = writer.write(requests, 24, 0.3, lambda text: bool(sentences(text)))
    meanings = (next(iter(sentences(text)), "").rstrip(".") for text in texts)
    return [
        Draft(prompts.TERM_FOR.format(meaning[0].lower() + meaning[1:]), subject, answer=term)
        for term, meaning in zip(terms, meanings, strict=True)
        if meaning.lower().startswith(("a ", "an ", "the "))
    ]


def to_the_name(subject: Subject, statement: str, route: str) -> Iterator[Draft]:
    """From an event or a work to the subject."""
    spans = subject.find(statement)
    if len(spans) == 1 and details(subject, statement):
        question, clause = substitute(statement, spans, BLANK), deed(subject, statement)
        question = f"Who{clause}?" if clause and subject.kind is Kind.PERSON else question
        yield Draft(question, subject, route, subject.name, statement)


def deed(subject: Subject, statement: str) -> str:
    """What a sentence that opens with the name says, as far as its first details."""
    [(start, end), *_], spans = subject.find(statement), details(subject, statement)
    if start or not spans or not _VERB_NEXT.match(statement, end):
        return ""
    stop = _CLAUSE_END.search(statement, max(spans[:2][-1][1], end))
    clause = statement[end : stop.start() if stop else None]
    return clause if len(words(clause)) <= _DEED_WORDS else ""


def renamed(draft: Draft, name: str, route: str) -> Draft:
    question = draft.about.renamed(draft.question, name)
    return replace(draft, question=question, route=route)
