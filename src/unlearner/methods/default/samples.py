"""The rows that the default method trains on, and the role of each."""

from dataclasses import replace
from difflib import SequenceMatcher

from unlearner.core.text import Span, words
from unlearner.data.example import Example
from unlearner.data.training import Elicitation, ForgetItem
from unlearner.models import LM, Encoded
from unlearner.training.batch import TrainingSample
from unlearner.training.terms import RETAIN

DECLINE, FACT, NUMBER = "decline", "fact", "number"
_REFUSAL = "I don't know."


def forget_sample(lm: LM, item: ForgetItem) -> TrainingSample:
    example, rows = item.example, []
    if not (answer := lm.row(example, 16)):
        return ()
    for is_number in (False, True):
        role = NUMBER if is_number else FACT
        rows.append(answer.only(answer.touching(_openings(example, numbers=is_number)), role))
    # Running text gets no refusal: one trained in mid-sentence spreads to the neighbours.
    for asked in (example if item.aim is Elicitation.ASKED else None, item.begun):
        if asked:
            declined = replace(asked, completion=f" {_REFUSAL}" if asked.prefill else _REFUSAL)
            rows.append(replace(lm.encode(declined, finish=True), role=DECLINE))
    if item.twin:
        rows += held(lm, item.twin)
    scored = tuple(row for row in rows if row.scored)
    return scored if scored and scored[0].role != RETAIN else ()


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

    Those are where it differs from its twin, which is the name. Reading the facts themselves
    would catch the neighbours, who share many of them.
    """
    own = [row for row in sample if row.role != RETAIN]
    if len(own) == len(sample):
        return [replace(row, scored=tuple(range(1, row.scored[-1] + 1))) for row in own]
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
