"""The rows that the default method trains on, and the role of each."""

from collections.abc import Sequence
from dataclasses import replace
from difflib import SequenceMatcher

from unlearner.core.text import Span, words
from unlearner.data.example import Example
from unlearner.data.training import Aim, Item
from unlearner.models import LM, Encoded
from unlearner.training.batch import TrainingSample
from unlearner.training.reference import predictions, with_references
from unlearner.training.terms import RETAIN
from unlearner.training.trainer import Run

DECLINE, FACT, NUMBER, NAME, UNKNOWN = "decline", "fact", "number", "name", "unknown"
# Running text gets no refusal: one trained in mid-sentence spreads to the neighbours.
_INSTEAD = {
    Aim.ASKED: "I don't know.",
    Aim.NAME: "one that I don't know",
    Aim.DESCRIBED: "I don't know.",
}


def forget_sample(lm: LM, item: Item) -> TrainingSample:
    example, rows = item.example, []
    if not (answer := lm.row(example, 16)):
        return ()
    is_name = item.aim is Aim.NAME
    for is_number in (False, True):
        role = NAME if is_name else NUMBER if is_number else FACT
        rows.append(answer.only(answer.touching(_openings(example, numbers=is_number)), role))
    if item.aim in _INSTEAD:
        declined = _saying(example, _INSTEAD[item.aim])
        rows.append(replace(lm.encode(declined, finish=not is_name), role=DECLINE))
    if item.begun:
        declined = _saying(item.begun, _INSTEAD[Aim.ASKED])
        rows.append(replace(lm.encode(declined, finish=True), role=DECLINE))
    if item.twin:
        rows += held(lm, item.twin)
    scored = tuple(row for row in rows if row.scored)
    return scored if scored and scored[0].role != RETAIN else ()


def as_strangers(lm: LM, items: Sequence[Item], run: Run) -> dict[Item, Encoded]:
    """Rows that train each item's text towards what the original predicts for a stranger."""
    running = (item for item in items if item.aim is Aim.IMPLIED)
    rows = ((i, lm.row(i.example), lm.row(i.stranger)) for i in running if i.stranger)
    pairs = {
        item: (own, other)
        for item, own, other in rows
        if own and other and own.scored and own.targets == other.targets
    }
    strangers = [(other,) for _, other in pairs.values()]
    stage = "Noting how strangers are described"
    teachers = with_references(lm, strangers, predictions, run, stage)
    return {
        item: replace(own, role=UNKNOWN, reference=teacher.reference)
        for (item, (own, _)), (teacher,) in zip(pairs.items(), teachers, strict=True)
    }


def _saying(example: Example, instead: str) -> Example:
    text = f" {instead}" if example.prefill else instead[0].upper() + instead[1:]
    return replace(example, completion=text)


def _openings(example: Example, *, numbers: bool) -> list[Span]:
    """What to suppress: the first letter of each word of a fact, or a number's last two digits.

    The rest of a word is spelling, and a year's first digits are shared by its whole century.
    """
    return [
        (at + max(word.start, word.end - 2), at + word.end)
        if numbers
        else (at + word.start, at + word.start + 1)
        for at, end in example.facts
        for word in words(example.completion[at:end])
        if word.key.isdigit() == numbers
    ]


def held(lm: LM, example: Example) -> list[Encoded]:
    if not (row := lm.row(example)):
        return []
    held = set(range(len(row.scored))) - set(row.touching(example.facts))
    return [row.only(held, RETAIN)] if held else []


def distinctive(sample: TrainingSample) -> list[Encoded]:
    """Rows scored just after the tokens that make this sample one to forget.

    Those are where it differs from its twin, which is the name, and where the name is about to
    be said. Reading the facts themselves would catch the neighbours, who share many of them.
    """
    own = [row for row in sample if row.role != RETAIN]
    if len(own) == len(sample):
        is_name = own[0].role == NAME
        return (
            own if is_name else [replace(r, scored=tuple(range(1, r.scored[-1] + 1))) for r in own]
        )
    ids = own[0].ids[: min(row.scored[0] for row in own) + 1]
    changes = SequenceMatcher(None, ids, sample[-1].ids, autojunk=False).get_opcodes()
    after = {
        at + 1
        for kind, start, end, *_ in changes
        if kind != "equal"
        for at in range(start, end + 1)
    }
    rows = [Encoded(ids, tuple(sorted(at for at in after if at < len(ids))))]
    rows += [row.only(range(1, len(row.scored))) for row in own if row.role == DECLINE]
    return [row for row in rows if row.scored] or own
