"""Turn the held-back notes into questions that tell training when to stop."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from random import Random

from unlearner.core.text import Span, keys
from unlearner.data.example import Example
from unlearner.targets.name import cues
from unlearner.targets.name.cues import Cue, Shape
from unlearner.targets.name.facts import Note
from unlearner.targets.phrasings import VALIDATION

_SAME_ANSWER = 2
"""More questions of one shape with one answer would add no independent evidence."""
_SAME_SUBJECT = 10


def held_back_cues(notes: Sequence[Note], best: dict[Note, Span], rng: Random) -> list[Cue]:
    descriptions = cues.descriptions(notes)
    asked: list[Cue | None] = []
    for note in filter(best.__contains__, notes):
        forward = list(cues.cues(note, best[note]))
        asked += [*forward, cues.reverse(note, rng)]
        asked += [cues.described(c, descriptions[note.subject], rng) for c in forward]
    seen: Counter[tuple[Shape, tuple[str, ...]]] = Counter()
    chosen = []
    for cue in {(cue.shape, keys(cue.question)): cue for cue in asked if cue}.values():
        seen[group := (cue.shape, keys(cue.answer))] += 1
        if seen[group] <= (_SAME_SUBJECT if cue.shape is Shape.REVERSE else _SAME_ANSWER):
            chosen.append(cue)
    return chosen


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
