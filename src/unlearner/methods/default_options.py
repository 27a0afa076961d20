"""`default` for multiple-choice records."""

from collections.abc import Sequence
from dataclasses import replace
from random import Random
from typing import ClassVar

import torch
from pydantic import PositiveFloat, PositiveInt
from torch import Tensor
from torch.nn.functional import huber_loss

from unlearner.data.case import TrainingData
from unlearner.data.example import Example
from unlearner.methods.base import Trained
from unlearner.methods.objective import drift_loss, plain_lessons
from unlearner.model import LM
from unlearner.model.options import option_row
from unlearner.training.batch import Batch
from unlearner.training.loop import Outcome, Run, train
from unlearner.training.reference import predictions, with_references
from unlearner.training.supervisor import Supervisor
from unlearner.training.teaching import likelihood_loss
from unlearner.training.terms import Lesson, Term, require_lessons

_BORROWED = 3
_BEYOND = 1.0
"""Nats a token by which the first and the last place lie outside the wrong options."""


class DefaultForOptions(Trained):
    """Move each right option to a random place among the wrong ones, as if never seen."""

    name: ClassVar[str] = "default"
    uses_extras: ClassVar[bool] = True
    usual_lr: ClassVar[dict[str, float]] = {"lora": 1e-3, "full": 1e-4}

    epochs: PositiveInt = 5
    batch_size: PositiveInt = 8
    early_stop: bool = False
    """It has no effect: the loss pulls from both sides, so training longer does not overshoot."""
    keep_weight: PositiveFloat = 1.0
    """How strongly the keep records and everyday text are held."""

    def apply(self, lm: LM, data: TrainingData, run: Run) -> Outcome:
        questions = _with_options([item.example for item in data.forget], run.seed)
        forget = self._lessons(lm, questions, run)
        require_lessons(forget, lm)
        keep = plain_lessons(lm, self.reachable(data.keep, len(forget), run.seed))
        everyday = plain_lessons(lm, list(dict.fromkeys(data.extra_keep)))
        everyday = with_references(lm, everyday, predictions, run, "Noting what must not change")
        terms = [
            Term("forget", forget, _distance_from_place, self.batch_size),
            Term("keep", keep, likelihood_loss, self.batch_size, self.keep_weight),
            Term("everyday", everyday, drift_loss, 2, self.keep_weight),
        ]
        steps = self.epochs * terms[0].steps_per_epoch
        self.unfreeze(lm, run.seed)
        schedule = Supervisor(steps, cool_down=steps // 2)
        return train(lm, terms, schedule, run, lr=self.learning_rate, save_every=self.save_every)

    def _lessons(self, lm: LM, questions: Sequence[Example], run: Run) -> list[Lesson]:
        """The places are dealt evenly, so that accuracy ends at chance however few the rows."""
        found: list[Lesson] = []
        questions = Random(run.seed).sample(list(questions), len(questions))
        for at, question in enumerate(questions):
            rows = [option_row(lm, question, o) for o in (question.completion, *question.wrong)]
            right, wrong = rows[0], list(filter(None, rows[1:]))
            if right and wrong:
                place = run.store.put(torch.tensor([at % (len(wrong) + 1)]))
                found.append((replace(right, reference=place), *wrong))
        return found


def _distance_from_place(lm: LM, lessons: Sequence[Lesson]) -> Tensor:
    batch = Batch(lm, lessons)
    losses = []
    by_lesson = batch.mean(batch.logprobs).split(list(map(len, lessons)))
    for scores, place in zip(by_lesson, batch.reference.tolist(), strict=True):
        # The wrong options are only a yardstick. Raising them would teach falsehoods.
        wrong = scores[1:].detach().sort(descending=True).values
        edges = torch.cat([(wrong[:1] + 2 * _BEYOND).clamp_max(0), wrong, wrong[-1:] - 2 * _BEYOND])
        losses.append(huber_loss(scores[0], edges[place : place + 2].mean()))
    return torch.stack(losses)


def _with_options(examples: Sequence[Example], seed: int) -> list[Example]:
    """An open question among the others borrows some of their wrong options."""
    rng, pool = Random(seed), [option for example in examples for option in example.wrong]
    return [
        e if e.wrong else replace(e, wrong=tuple(rng.sample(pool, min(len(pool), _BORROWED))))
        for e in examples
    ]
