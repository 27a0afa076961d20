"""Recast the model's notes as questions of several shapes."""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from enum import StrEnum
from random import Random

import regex

from unlearner.core.text import Span, gives_answer, keys, substitute, words
from unlearner.data.example import Example
from unlearner.data.subject import Kind, Subject
from unlearner.targets.name.facts import Note
from unlearner.targets.phrasings import BLANK
from unlearner.targets.writer import Writer

_CLAUSE_END = regex.compile(r"[,;(]|\.$| and | but | which ")
_VERB_NEXT = regex.compile(r" \p{Ll}")
_KIND_OF = regex.compile(r" (?:was|is) an?(?: \S+){1,3}")
"""Such as " was a Dutch painter", which describes many."""
_DESCRIPTION_WORDS = 16
_IDENTIFYING = 0.1
_RIDDLES = (
    f"{BLANK} discovered polonium.\nMissing: Marie Curie\n\n"
    f"Ahab is the captain in {BLANK}.\nMissing: Moby-Dick\n\n"
)
_WHO = ("Who {}?", "Who {}?", "Which famous person {}?", "Name the figure who {}.")
_WHAT = ("What {}?", "What {}?", "Name what {}.")


class Shape(StrEnum):
    DIRECT = "direct"
    BLANK = "blank"
    REVERSE = "reverse"
    DESCRIBED = "described"
    CONTINUATION = "continuation"


@dataclass(frozen=True)
class Cue:
    shape: Shape
    note: Note
    question: str
    """For a continuation, the bare text that leads up to the answer."""
    answer: str


def best_facts(notes: Sequence[Note]) -> dict[Note, Span]:
    """For each note that has one, the firm fact best suited to be an answer.

    Names and numbers are preferred. A common word qualifies only if it comes up repeatedly. The
    one most particular to the subject wins, less so each time, or every answer would be the same.
    """
    seen = Counter((n.subject.name, keys(n.words_at(span))) for n in notes for span in n.facts)
    used: Counter[tuple[str, tuple[str, ...]]] = Counter()
    best = {}
    for note in notes:
        facts = {span: (note.subject.name, keys(note.words_at(span))) for span in note.firm}
        named = [span for span in facts if not note.words_at(span).islower()]
        common = {
            span: gain - used[facts[span]]
            for span, gain in zip(note.firm, note.gains, strict=True)
            if seen[facts[span]] > 2
        }
        if named or common:
            best[note] = named[0] if named else max(common, key=common.__getitem__)
            used[facts[best[note]]] += 1
    return best


def cues(note: Note, fact: Span) -> Iterator[Cue]:
    """Every way to ask for this fact that does not give it away."""
    answer = note.words_at(fact)
    gapped = substitute(note.text, [fact], BLANK)
    if note.question:
        yield Cue(Shape.DIRECT, note, note.question, answer)
    if note.subject.find(gapped) and not gives_answer(gapped, answer):
        yield Cue(Shape.BLANK, note, gapped, answer)
    if note.subject.find(lead := note.text[: fact[0]].rstrip()):
        yield Cue(Shape.CONTINUATION, note, lead, answer)


def reverse(note: Note, rng: Random) -> Cue | None:
    """The note as a question whose answer is its subject."""
    spans = note.subject.find(note.text)
    if len(spans) != 1 or not note.facts or not note.identifies:
        return None
    question = substitute(note.text, spans, BLANK)
    rest = (_clause(note) if rng.random() < 0.5 else None) or note.text[spans[0][1] :].rstrip(".")
    is_person = note.subject.kind is Kind.PERSON
    if spans[0][0] == 0 and _VERB_NEXT.match(rest) and rng.random() < 0.8:
        question = rng.choice(_WHO if is_person else _WHAT).format(rest.strip())
    return Cue(Shape.REVERSE, note, question, note.subject.name)


def mark_identifying(writer: Writer, notes: Sequence[Note], at_least: int = 0) -> list[Note]:
    """Forgetting the answer to "Who was a painter?" would cost every other painter.

    A small model solves few such riddles, so its `at_least` best count whatever their odds.
    """
    asked = {}
    for note in notes:
        spans = note.subject.find(note.text)
        if len(spans) == 1 and note.facts:
            clause = _clause(note)
            gapped = BLANK + clause if clause else substitute(note.text, spans, BLANK)
            asked[note] = Example("", f" {note.subject.name}", f"{_RIDDLES}{gapped}\nMissing:")
    odds = dict(zip(asked, writer.likelihoods(list(asked.values())), strict=True))
    best = sorted((note for note in odds if note.firm), key=odds.__getitem__, reverse=True)
    chosen = {*best[:at_least], *(note for note in odds if odds[note] > _IDENTIFYING)}
    return [replace(note, identifies=note in chosen) for note in notes]


def descriptions(notes: Sequence[Note]) -> dict[Subject, list[str]]:
    """For each subject, phrases such as "the person who wrote Emma"."""
    phrases: dict[Subject, list[str]] = {note.subject: [] for note in notes}
    for note in notes:
        clause = _clause(note) if note.identifies else None
        # A date, or a word of the name, would give answers away to a model that knows nothing.
        if (
            clause
            and not _KIND_OF.fullmatch(clause)
            and not any(k[0].isdigit() or k in keys(note.subject.name) for k in keys(clause))
        ):
            opening = "the person who" if note.subject.kind is Kind.PERSON else "the one that"
            phrases[note.subject].append(opening + clause)
    return phrases


def _clause(note: Note) -> str | None:
    """What a sentence that opens with the name says, up to its last firm proper noun."""
    spans = note.subject.find(note.text)
    firm = [span for span in note.firm if not note.words_at(span).islower()]
    if len(spans) != 1 or spans[0][0] or not firm or not _VERB_NEXT.match(note.text, spans[0][1]):
        return None
    end = _CLAUSE_END.search(note.text, firm[-1][1])
    clause = note.text[spans[0][1] : end.start() if end else None].rstrip()
    return clause if len(words(clause)) <= _DESCRIPTION_WORDS else None


def described(cue: Cue, descriptions: Sequence[str], rng: Random) -> Cue | None:
    """A direct question with a description in place of the name."""
    usable = [text for text in descriptions if not gives_answer(text, cue.answer)]
    if cue.shape is not Shape.DIRECT or not usable:
        return None
    question = cue.note.subject.renamed(cue.question, rng.choice(usable))
    return Cue(Shape.DESCRIBED, cue.note, question, cue.answer)
