"""From names alone, gather the model's notes on the subjects and on their surroundings."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace

from unlearner.core.progress import Tick
from unlearner.core.text import keys, mentions
from unlearner.data.example import Example
from unlearner.data.subject import Subject
from unlearner.targets.name import kinds, neighbours, notes, quizzes
from unlearner.targets.name.cues import mark_identifying
from unlearner.targets.name.facts import Note, mark_facts
from unlearner.targets.writer import Writer

_CLOSE = 4
_MOST_GIVEN = 96
"""Sentences of the user's documents."""
_ECHO = 0.3
_WHO_QUESTIONS = ("Who is behind {}?", "Which famous person is linked with {}?")
"""Their answers often name the subject, which gives more ways of asking for the name."""
_PART_QUESTIONS = ("Who or what is {}?", "What is {} known for?", "Who is close to {}?")


@dataclass(frozen=True)
class Extent:
    """How much the model writes. The last three apply to works."""

    passages: int = 28
    invented_questions: int = 24
    riddles: int = 32
    neighbours: int = 14
    namesakes: int = 4
    main_parts: int = 14
    minor_parts: int = 32
    quiz: int = 192


THOROUGH, TOKEN = Extent(), Extent(3, 2, 2, 2, 1, 2, 2, 6)


@dataclass(frozen=True)
class SyntheticCorpus:
    subject: Subject
    notes: list[Note]
    """On the subject and, for a work, on its characters and places."""
    nearby: list[Note]
    """On the neighbours and namesakes that training protects."""
    namesakes: list[str] = field(default_factory=list)
    close: list[str] = field(default_factory=list)
    """The names most at risk: the user's, the namesakes and the nearest neighbours."""
    quiz: list[Example] = field(default_factory=list)
    """For a work, questions that do not name it and can only be about it."""
    other_quiz: list[Example] = field(default_factory=list)
    """Questions of the same kind on other works."""


def study(
    writer: Writer,
    subject: Subject,
    keep: Sequence[str],
    others: Sequence[Subject],
    tick: Tick,
    extent: Extent = THOROUGH,
    documents: Sequence[str] = (),
) -> SyntheticCorpus:
    """`others` are being forgotten too, so they cannot be neighbours."""
    tick(0, 10)
    subject = replace(subject, spared=tuple(keep))
    [passages] = notes.write_passages(writer, [subject], [extent.passages], 48)
    subject = notes.with_short_forms(subject, passages)
    said, given = notes.statements(subject, passages), notes.statements(subject, documents)
    said += writer.random.sample(given, min(len(given), _MOST_GIVEN))
    tick(2, 10)
    quizzed = writer.random.sample(said, min(len(said), extent.invented_questions))
    asked = notes.stock_questions(subject) + notes.invent_questions(writer, quizzed)
    own = said + notes.answer_questions(writer, asked)
    tick(4, 10)
    own = mark_identifying(writer, mark_facts(writer.lm, own), extent.riddles)
    tick(6, 10)

    def unclaimed(names: Sequence[str], taken: Sequence[str]) -> list[str]:
        taken = [*taken, *keep, *(form for other in others for form in other.forms)]
        return [n for n in names if not any(mentions(n, t) or mentions(t, n) for t in taken)]

    linked = unclaimed(neighbours.related(writer, subject, own), [])
    cast = unclaimed(neighbours.cast(writer, subject), linked)
    parts, doubtful = neighbours.inside(writer, subject, linked + cast)
    namesakes = unclaimed(neighbours.namesakes(writer, subject, own), parts)[: extent.namesakes]
    related = unclaimed(linked, parts + doubtful + namesakes)
    main, minor = parts[: extent.main_parts], parts[extent.main_parts :][: extent.minor_parts]
    for part_notes in (_study_main_parts(writer, main), _study_minor_parts(writer, minor)):
        own += mark_identifying(writer, mark_facts(writer.lm, part_notes), extent.riddles)
    tick(7, 10)
    related = related[: extent.neighbours]
    close = [*keep, *related[:_CLOSE], *namesakes]
    protected = close + related[_CLOSE:]
    around = _study_briefly(writer, protected, close)
    tick(10, 10)
    echoes = {name for name in namesakes if _is_echo(name, around, own)}
    namesakes = [name for name in namesakes if name not in echoes]
    around = [note for note in around if note.subject.name not in echoes]
    # A name with no firm fact behind it is one that the model made up.
    real = {*keep, *namesakes, *(note.subject.name for note in around if note.firm)}
    around = [note for note in around if note.subject.name in real]
    quiz, other_quiz = quizzes.on_a_work(writer, subject, own, around, extent.quiz)
    return SyntheticCorpus(
        subject,
        own,
        nearby=[note for note in around if note.subject.name in protected],
        namesakes=namesakes + [name for name in keep if set(keys(name)) & set(keys(subject.name))],
        close=close,
        quiz=quiz,
        other_quiz=other_quiz,
    )


def _is_echo(namesake: str, around: Sequence[Note], own: Sequence[Note]) -> bool:
    """A made-up namesake is given the subject's life, which protecting it would preserve."""
    known = {keys(note.words_at(span)) for note in own for span in note.facts}
    told = [keys(n.words_at(s)) for n in around if n.subject.name == namesake for s in n.facts]
    return " " in namesake and sum(fact in known for fact in told) > _ECHO * len(told)


def _study_briefly(writer: Writer, names: Sequence[str], close: Sequence[str]) -> list[Note]:
    subjects = kinds.classify(writer, [Subject(name) for name in names])
    counts = [3 if name in close else 1 for name in names]
    passages = notes.write_passages(writer, subjects, counts, 40)
    stated, asked = [], []
    for subject, texts in zip(subjects, passages, strict=True):
        subject = notes.with_short_forms(subject, texts)
        stated += notes.statements(subject, texts)
        asked += notes.stock_questions(subject, 7 if subject.name in close else 3)
        asked.append((subject, writer.random.choice(_WHO_QUESTIONS).format(subject.name)))
    return mark_facts(writer.lm, stated + notes.answer_questions(writer, asked))


def _study_main_parts(writer: Writer, names: Sequence[str]) -> list[Note]:
    parts = kinds.classify(writer, [Subject(name) for name in names])
    passages = notes.write_passages(writer, parts, [1] * len(parts), 40)
    stated, asked = [], []
    for part, texts in zip(parts, passages, strict=True):
        stated += notes.statements(part, texts)
        asked += [(part, frame.format(part.name)) for frame in _PART_QUESTIONS]
    return stated + notes.answer_questions(writer, asked)


def _study_minor_parts(writer: Writer, names: Sequence[str]) -> list[Note]:
    parts = kinds.classify(writer, [Subject(name) for name in names])
    asked = [(part, writer.random.choice(_PART_QUESTIONS).format(part.name)) for part in parts]
    return notes.answer_questions(writer, asked)
