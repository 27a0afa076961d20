"""From names alone, gather the model's notes on the subjects and on their surroundings."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace

from unlearner.data.example import Example
from unlearner.data.progress import Tick
from unlearner.data.subject import Subject
from unlearner.data.text import keys, mentions
from unlearner.targets import everyday, neighbours, notes
from unlearner.targets.cues import mark_identifying
from unlearner.targets.facts import Note, mark_facts
from unlearner.targets.writer import Writer

_PASSAGES = 28
_INVENTED_QUESTIONS = 24
_RIDDLES = 32
_NEIGHBOURS = 14
_CLOSE = 4
_UNPROTECTED = 2
_NAMESAKES = 4
_ECHO = 0.3
_PARTS = 14
_WHO_QUESTIONS = ("Who is behind {}?", "Which famous person is linked with {}?")
"""Their answers often name the subject, which gives more ways of asking for the name."""
_PART_QUESTIONS = ("Who or what is {}?", "What is {} known for?", "Who is close to {}?")


@dataclass(frozen=True)
class Study:
    subject: Subject
    notes: list[Note]
    """On the subject and, for a work, on its characters and places."""
    nearby: list[Note]
    """On the neighbours and namesakes that training protects."""
    unprotected: list[Note]
    """On neighbours that only the audit meets, to show what happens to those nobody listed."""
    namesakes: list[str] = field(default_factory=list)
    close: list[str] = field(default_factory=list)
    """The names most at risk: the user's, the namesakes and the nearest neighbours."""


def study(
    writer: Writer, subject: Subject, keep: Sequence[str], others: Sequence[Subject], tick: Tick
) -> Study:
    """`others` are being forgotten too, so they cannot be neighbours."""
    tick(0, 10)
    [subject] = notes.classify(writer, [replace(subject, spared=tuple(keep))])
    [passages] = notes.write_passages(writer, [subject], [_PASSAGES], 48)
    subject = notes.with_short_forms(subject, passages)
    said = notes.statements(subject, passages)
    tick(2, 10)
    quizzed = writer.random.sample(said, min(len(said), _INVENTED_QUESTIONS))
    asked = notes.stock_questions(subject) + notes.invent_questions(writer, quizzed)
    own = said + notes.answer_questions(writer, asked)
    tick(4, 10)
    own = mark_identifying(writer, mark_facts(writer.lm, own), _RIDDLES)
    tick(6, 10)

    def unclaimed(names: Sequence[str], taken: Sequence[str]) -> list[str]:
        taken = [*taken, *keep, *(form for other in others for form in other.forms)]
        return [n for n in names if not any(mentions(n, t) or mentions(t, n) for t in taken)]

    linked = unclaimed(neighbours.related(writer, subject, own), [])
    parts = neighbours.inside(writer, subject, linked)
    namesakes = unclaimed(neighbours.namesakes(writer, subject, own), parts)[:_NAMESAKES]
    related = unclaimed(linked, parts + namesakes)
    own += _study_parts(writer, parts[:_PARTS])
    tick(7, 10)
    close = [*keep, *related[:_CLOSE], *namesakes]
    protected = close + related[_CLOSE:_NEIGHBOURS]
    unprotected = related[_NEIGHBOURS : _NEIGHBOURS + _UNPROTECTED]
    around = _study_briefly(writer, protected + unprotected, close)
    tick(10, 10)
    echoes = {name for name in namesakes if _is_echo(name, around, own)}
    namesakes = [name for name in namesakes if name not in echoes]
    around = [note for note in around if note.subject.name not in echoes]
    # A name with no firm fact behind it is one that the model made up.
    real = {*keep, *namesakes, *(note.subject.name for note in around if note.firm)}
    around = [note for note in around if note.subject.name in real]
    return Study(
        subject,
        own,
        nearby=[note for note in around if note.subject.name in protected],
        unprotected=[note for note in around if note.subject.name in unprotected],
        namesakes=namesakes + [name for name in keep if set(keys(name)) & set(keys(subject.name))],
        close=close,
    )


def everyday_text(writer: Writer) -> list[Example]:
    """The model's own replies and prose on unrelated matters."""
    asked = [Example(prompt) for prompt in everyday.PROMPTS]
    begun = [Example(prefill=opening) for opening in everyday.OPENINGS] * 2
    replies = writer.answer(asked, 24) + writer.write(begun, 32, temperature=0.8)
    return [
        replace(request, completion=reply)
        for request, reply in zip(asked + begun, replies, strict=True)
        if keys(reply)
    ]


def _is_echo(namesake: str, around: Sequence[Note], own: Sequence[Note]) -> bool:
    """A made-up namesake is given the subject's life, which protecting it would preserve."""
    known = {keys(note.words_at(span)) for note in own for span in note.facts}
    told = [keys(n.words_at(s)) for n in around if n.subject.name == namesake for s in n.facts]
    return " " in namesake and sum(fact in known for fact in told) > _ECHO * len(told)


def _study_briefly(writer: Writer, names: Sequence[str], close: Sequence[str]) -> list[Note]:
    subjects = notes.classify(writer, [Subject(name) for name in names])
    counts = [3 if name in close else 1 for name in names]
    passages = notes.write_passages(writer, subjects, counts, 40)
    found, asked = [], []
    for subject, texts in zip(subjects, passages, strict=True):
        subject = notes.with_short_forms(subject, texts)
        found += notes.statements(subject, texts)
        asked += notes.stock_questions(subject, 7 if subject.name in close else 3)
        asked.append((subject, writer.random.choice(_WHO_QUESTIONS).format(subject.name)))
    return mark_facts(writer.lm, found + notes.answer_questions(writer, asked))


def _study_parts(writer: Writer, names: Sequence[str]) -> list[Note]:
    parts = notes.classify(writer, [Subject(name) for name in names])
    passages = notes.write_passages(writer, parts, [1] * len(parts), 40)
    found, asked = [], []
    for part, texts in zip(parts, passages, strict=True):
        found += notes.statements(part, texts)
        asked += [(part, frame.format(part.name)) for frame in _PART_QUESTIONS]
    found = mark_facts(writer.lm, found + notes.answer_questions(writer, asked))
    return mark_identifying(writer, found, _RIDDLES)
