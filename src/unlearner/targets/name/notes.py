"""Have the model write down what it knows about a subject."""

from collections.abc import Iterable, Sequence
from dataclasses import replace
from itertools import cycle, islice

import regex

from unlearner.core.text import STOP_WORDS, keys, sentences, words
from unlearner.data.example import Example
from unlearner.data.subject import Kind, Subject
from unlearner.targets.name.facts import Note
from unlearner.targets.name.questions import OPENINGS, QUESTIONS, REQUESTS
from unlearner.targets.writer import Writer

_QUIZ = (
    "Fact: Marie Curie discovered polonium.\nQuiz: Which element did Marie Curie discover?\n\n"
    "Fact: In Moby-Dick, Ahab commands the Pequod.\nQuiz: What is the ship in Moby-Dick called?\n\n"
    "Fact: Mozart moved to Vienna in 1781.\nQuiz: To which city did Mozart move in 1781?\n\n"
)
_PRONOUN = regex.compile(r"^(?:(His|Her|Its)|He|She|It)\b")
_LIST_MARKUP = regex.compile(r"(?m)^\s*(?:\d+\.|[-*]) +(?:[^:\n]{1,30}:\** +)?|\*\*")
_OPEN_QUESTION = regex.compile(r"(?!.*the following).+\?")
_SENTENCE_WORDS = range(4, 45)


def write_passages(
    writer: Writer, subjects: Sequence[Subject], counts: Sequence[int], max_tokens: int
) -> list[list[str]]:
    requests = [
        Example(
            writer.random.choice(REQUESTS).format(subject.label),
            prefill=_sentence_case(opening.format(subject.name)),
        )
        for subject, count in zip(subjects, counts, strict=True)
        for opening in islice(cycle(OPENINGS[subject.kind]), count)
    ]
    replies = writer.write(requests, max_tokens, temperature=0.6)
    passages = (request.prefill + reply for request, reply in zip(requests, replies, strict=True))
    return [list(islice(passages, count)) for count in counts]


def with_short_forms(subject: Subject, passages: Sequence[str]) -> Subject:
    """Add the parts of the name that the model itself uses for the subject, and any surname."""
    parts = subject.name.split()
    if len(parts) < 2 or subject.kind not in (Kind.PERSON, Kind.WORK):
        return subject
    surname = " ".join(parts[1:]) if parts[1].islower() else parts[-1]
    taken = set(map(keys, subject.spared))
    options = [
        option
        for option in (parts[0], surname)
        if len(option) > 2 and not set(keys(option)) & STOP_WORDS and keys(option) not in taken
    ]
    trial = replace(subject, short_forms=tuple(options))
    used = [keys(text[start:end]) for text in passages for start, end in trial.find(text)]
    chosen = [
        option
        for option in options
        if used.count(keys(option)) >= 2 or (option == surname and subject.kind is Kind.PERSON)
    ]
    return replace(subject, short_forms=tuple(chosen))


def statements(subject: Subject, passages: Iterable[str]) -> list[Note]:
    """The sentences that name the subject, once an opening pronoun is spelt out."""
    name = _sentence_case(subject.name)
    spelt_out = (
        _PRONOUN.sub(lambda match: f"{name}'s" if match[1] else name, sentence)
        for passage in passages
        for sentence in sentences(_LIST_MARKUP.sub("", passage))
    )
    usable = (
        text for text in spelt_out if len(words(text)) in _SENTENCE_WORDS and subject.find(text)
    )
    return [Note(subject, "", text) for text in distinct(usable)]


def stock_questions(subject: Subject, count: int | None = None) -> list[tuple[Subject, str]]:
    return [(subject, frame.format(subject.label)) for frame in QUESTIONS[subject.kind][:count]]


def invent_questions(writer: Writer, notes: Sequence[Note]) -> list[tuple[Subject, str]]:
    """A quiz question on each statement, where the model manages one that names the subject."""
    requests = [Example(prefill=f"{_QUIZ}Fact: {note.text}\nQuiz:") for note in notes]
    replies = writer.write(requests, 24, temperature=0.5, until=lambda text: "?" in text)
    return [
        (note.subject, note.subject.renamed(question, note.subject.label))
        for note, question in zip(notes, map(str.strip, replies), strict=True)
        if _OPEN_QUESTION.fullmatch(question) and note.subject.find(question)
    ]


def answer_questions(writer: Writer, asked: Sequence[tuple[Subject, str]]) -> list[Note]:
    unique = list({keys(question): (subject, question) for subject, question in asked}.values())
    replies = writer.answer([Example(question) for _, question in unique])
    return [Note(*pair, reply) for pair, reply in zip(unique, replies, strict=True)]


def distinct(texts: Iterable[str]) -> list[str]:
    first: dict[tuple[str, ...], str] = {}
    for text in texts:
        first.setdefault(keys(text), text)
    return list(first.values())


def _sentence_case(text: str) -> str:
    return text[:1].upper() + text[1:]
