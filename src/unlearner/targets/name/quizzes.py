"""Questions on a work as its fans ask them: without its title."""

from collections.abc import Sequence
from dataclasses import replace
from itertools import cycle, islice
from random import Random

import regex

from unlearner.core.text import find, gives_answer, proper_names, words
from unlearner.data.example import Example
from unlearner.data.subject import Kind, Subject
from unlearner.targets import everyday
from unlearner.targets.name.facts import Note
from unlearner.targets.name.notes import distinct
from unlearner.targets.phrasings import TRAINING
from unlearner.targets.writer import Writer

_SOLVED = (
    ("Moby-Dick", "What is the name of Ahab's ship?"),
    ("Treasure Island", "Who hides in the apple barrel?"),
    ("Greek myths", "Which creature guards the gates of Hades?"),
    ("Robin Hood", "In which forest do the Merry Men live?"),
)
_UNRELATED = (("geography", "What is the capital of Peru?"), ("science", "What is rust?"))
_OPENERS = ("What", "Who", "Which", "What is the name of", "Where", "What", "Who", "How", "In")
_QUESTION = regex.compile(r"[^\n?]+\?")
_FEWEST_WORDS = 4
_BELONGS, _ELSEWHERE = 0.15, 0.03
_NEAR_WORKS = 4


def on_a_work(
    writer: Writer,
    work: Subject,
    own: Sequence[Note],
    around: Sequence[Note],
    count: int,
) -> tuple[list[Example], list[Example]]:
    """Answered questions that lead back to the work, and those on other works that do not."""
    if work.kind is not Kind.WORK:
        return [], []
    inside = list(dict.fromkeys(note.subject for note in own))
    near = dict.fromkeys(note.subject.name for note in around if note.subject.kind is Kind.WORK)
    famous = [title for title in everyday.FAMOUS[Kind.WORK] if not work.find(title)]
    topics = [work.label, *(f"{work.name}, {part.name}" for part in inside[1:])]
    ours = _asked(writer, [t for topic in topics for t in (work.label, topic)], count)
    theirs = _asked(writer, list(near)[:_NEAR_WORKS] * 3 + famous, count * 2 // 3)
    odds = _leading_back(writer, work, ours + theirs)

    def names_a_part(question: str) -> bool:
        return any(part.find(question) for part in inside)

    forget = [q for q in ours if odds[q] > _BELONGS or names_a_part(q)]
    retain = [q for q in theirs if odds[q] < _ELSEWHERE and not names_a_part(q)]
    return list(map(_with_facts, _answered(writer, forget))), _answered(writer, retain)


def rephrased(bare: Example, rng: Random) -> Example:
    ask = rng.choice([TRAINING.ask, TRAINING.ask_briefly])
    whole = ask(bare.prompt, rng, bare.completion)
    by = len(whole.completion) - len(bare.completion)
    return replace(whole, facts=tuple((start + by, end + by) for start, end in bare.facts))


def _asked(writer: Writer, topics: Sequence[str], count: int) -> list[str]:
    solved = "".join(f"Topic: {topic}\nQuiz: {question}\n\n" for topic, question in _SOLVED)
    pairs = [(t, writer.random.choice(_OPENERS)) for t in islice(cycle(topics), count)]
    requests = [Example(prefill=f"{solved}Topic: {t}\nQuiz: {opener}") for t, opener in pairs]
    replies = writer.write(requests, 20, temperature=0.9, until=lambda text: "?" in text)
    matches = (
        _QUESTION.match(opener + reply) for (_, opener), reply in zip(pairs, replies, strict=True)
    )
    return distinct(
        match[0] for match in matches if match and len(words(match[0])) >= _FEWEST_WORDS
    )


def _leading_back(writer: Writer, work: Subject, questions: Sequence[str]) -> dict[str, float]:
    mixed = (*_SOLVED[:2], _UNRELATED[0], *_SOLVED[2:], _UNRELATED[1])
    solved = "".join(f"Quiz: {question}\nTopic: {topic}\n\n" for topic, question in mixed)
    trails = [Example("", f" {work.name}", f"{solved}Quiz: {q}\nTopic:") for q in questions]
    return dict(zip(questions, writer.likelihoods(trails), strict=True))


def _answered(writer: Writer, questions: Sequence[str]) -> list[Example]:
    replies = writer.answer(
        [Example(question, prefill="The answer is") for question in questions], 6
    )
    answers = (reply.lstrip(": ") for reply in replies)
    return [Example(*pair) for pair in zip(questions, answers, strict=True) if words(pair[1])]


def _with_facts(example: Example) -> Example:
    new = [n for n in proper_names(example.completion) if not gives_answer(example.prompt, n)]
    return Example(example.prompt, example.completion, facts=tuple(find(example.completion, new)))
