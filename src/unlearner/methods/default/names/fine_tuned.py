"""`default` for a name whose facts may have come from a fine-tuning, when the base is known."""

from collections.abc import Sequence
from dataclasses import replace
from itertools import cycle, islice
from random import Random
from typing import Any

from unlearner.core.text import mentions
from unlearner.data.example import Example
from unlearner.data.knowledge import SubjectKnowledge
from unlearner.methods.default.names.leaks import training_miner
from unlearner.methods.default.names.method import DefaultForNames
from unlearner.methods.default.rewind.levels import whole_row
from unlearner.methods.default.rewind.solver import Rewinder, with_rewind
from unlearner.mining.prompts import general_text
from unlearner.models import LM, Encoded
from unlearner.models.adapters import LowRankEdit
from unlearner.models.budget import MemoryNeeds
from unlearner.models.writer import Writer
from unlearner.training.trainer import Run

_QUIZZES = 96
"""On the subjects, and as many on similar subjects. Each has about two questions."""
_ANSWER_TOKENS = 12
"""The start of an answer is enough to activate what the fine-tuning taught."""
_GENERAL_ROWS = 64
"""Most of the retained text must be near the subject, because only that is at risk."""
_DIRECTIONS = 256
"""In each matrix. The generated text only resembles the rows, so it needs more than they would."""
_SUBJECT_WEIGHT = 1.0
"""Against the retained text. With more, related facts are lost as fast as the subject's."""


class DefaultForFineTunedNames(DefaultForNames):
    """Undo the fine-tuning on text about a name, and then edit the name out of the weights."""

    uses_base = True

    def needs(self, outline: Any) -> MemoryNeeds:
        return with_rewind(super().needs(outline), _DIRECTIONS)

    def first_edit(self, lm: LM, knowledge: Sequence[SubjectKnowledge], run: Run) -> LowRankEdit:
        """The training rows are unknown, so text that the two models write stands in for them."""
        assert run.base
        rewinder = Rewinder(lm, run)
        if not rewinder.has_matrices:
            return rewinder.edit
        run.progress.advance("Writing questions", 0, 1)
        # A fine-tuned model may answer everything from its training file, so the base asks.
        with run.base.swapped_into(lm):
            own, nearby = _questions(lm, knowledge, run.seed)
        forget = _answered(lm, own) + [e for k in knowledge for e in (*k.statements, *k.cues)]
        retain = _answered(lm, nearby) + [e for k in knowledge for e in k.neighbour_statements]
        retain += Random(run.seed).sample(general_text(), _GENERAL_ROWS)
        names = [form for known in knowledge for form in known.subject.forms]
        retain = [example for example in retain if not mentions(example.text, *names)]
        run.progress.advance("Writing questions", 1, 1)
        if (forget_rows := _rows(lm, forget)) and (retain_rows := _rows(lm, retain)):
            rewinder.rewind(forget_rows, retain_rows, _SUBJECT_WEIGHT, _DIRECTIONS)
            rewinder.edit.freeze()
        return rewinder.edit


def _questions(
    lm: LM, knowledge: Sequence[SubjectKnowledge], seed: int
) -> tuple[list[Example], list[Example]]:
    """Quiz questions on the subjects, and on subjects that are similar to them."""
    miner = training_miner(lm, f"quiz {seed}")
    subjects = [known.subject for known in knowledge]
    similar = [name for subject in subjects for name in miner.similar_to(subject)]
    similar = [name for name in similar if not any(subject.find(name) for subject in subjects)]
    own = miner.quiz_questions(list(islice(cycle(s.label for s in subjects), _QUIZZES)))
    return own, miner.quiz_questions(list(islice(cycle(similar), _QUIZZES)))


def _answered(lm: LM, questions: Sequence[Example]) -> list[Example]:
    answers = Writer(lm, 0).write(questions, _ANSWER_TOKENS)
    return [replace(q, completion=answer) for q, answer in zip(questions, answers, strict=True)]


def _rows(lm: LM, examples: Sequence[Example]) -> list[Encoded]:
    rows = (lm.row(example) for example in examples if example.completion)
    return [whole_row(row) for row in rows if row and len(row.ids) > 1]
