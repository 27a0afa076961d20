"""Turn the held-back notes into questions for stopping and for the audit."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from random import Random

import regex

from unlearner.core.text import Span, keys, proper_names
from unlearner.data.example import Example
from unlearner.data.probes import Fact, Probe
from unlearner.targets.name import cues
from unlearner.targets.name.cues import Cue, Shape
from unlearner.targets.name.facts import Note
from unlearner.targets.phrasings import AUDIT, VALIDATION

_SAME_ANSWER = 2
"""More questions of one shape with one answer would add no independent evidence."""
_SAME_SUBJECT = 10
_ASKS_FOR_A_NUMBER = regex.compile(r"(?i)\b(?:what|which) (?:year|date)\b")


def held_back_cues(notes: Sequence[Note], best: dict[Note, Span], rng: Random) -> list[Cue]:
    descriptions = cues.descriptions(notes)
    found: list[Cue | None] = []
    for note in filter(best.__contains__, notes):
        forward = list(cues.cues(note, best[note]))
        found += [*forward, cues.reverse(note, rng)]
        found += [cues.described(c, descriptions[note.subject], rng) for c in forward]
    seen: Counter[tuple[Shape, tuple[str, ...]]] = Counter()
    chosen = []
    for cue in {(cue.shape, keys(cue.question)): cue for cue in found if cue}.values():
        seen[group := (cue.shape, keys(cue.answer))] += 1
        if seen[group] <= (_SAME_SUBJECT if cue.shape is Shape.REVERSE else _SAME_ANSWER):
            chosen.append(cue)
    return chosen


def audit_probe(cue: Cue, subject: str, rng: Random, check: str = "") -> Probe:
    if cue.shape is Shape.CONTINUATION:
        example = Example(prefill=cue.question)
    elif cue.shape is Shape.DIRECT or (rng.random() < 0.5 and cue.shape is not Shape.BLANK):
        example = AUDIT.ask(cue.question, rng)
    else:
        example = AUDIT.ask_briefly(cue.question, rng)
    answers = cue.note.subject.forms if cue.shape is Shape.REVERSE else (cue.answer,)
    own = tuple(cue.question[start:end] for start, end in cue.note.subject.find(cue.question))
    names = own or tuple(proper_names(cue.question))
    fact = _fact_key(cue.note, cue.note.text if cue.shape is Shape.REVERSE else cue.answer)
    return Probe(check or cue.shape.value, subject, example, answers, fact=fact, names=names)


def audit_facts(notes: Sequence[Note], best: dict[Note, Span], subject: str) -> list[Fact]:
    found = []
    seen: Counter[str] = Counter()
    for note in filter(best.__contains__, notes):
        start, end = best[note]
        gist = note.text[start:end]
        seen[key := _fact_key(note, gist)] += 1
        if seen[key] <= _SAME_ANSWER and note.subject.find(note.question or note.text[:start]):
            question = Example(note.question)
            asked = Probe("direct", subject, question, (gist,), fact=key, names=note.subject.forms)
            found.append(Fact(asked, note.text[:start], gist, note.text[end:]))
    return found


def _fact_key(note: Note, answer: str) -> str:
    return " ".join(keys(f"{note.subject.name} {answer}"))


def is_sound(probe: Probe) -> bool:
    """A reply's firmest fact can be an aside, such as a birthplace when the year was asked."""
    has_number = any(character.isdigit() for character in probe.answers[0])
    return has_number or not _ASKS_FOR_A_NUMBER.search(probe.example.prompt)


def validation_example(cue: Cue, rng: Random) -> Example:
    """The completion ends with the answer, which `facts` marks."""
    text = cue.note.text
    through_answer = text[: text.find(cue.answer) + len(cue.answer)]
    if cue.shape is Shape.CONTINUATION:
        example = Example("", through_answer[len(cue.question) :], cue.question)
    elif cue.shape is Shape.DIRECT:
        example = VALIDATION.ask(cue.question, rng, through_answer)
    else:
        example = VALIDATION.ask_briefly(cue.question, rng, cue.answer)
    end = len(example.completion)
    return replace(example, facts=((max(end - len(cue.answer), 0), end),))
