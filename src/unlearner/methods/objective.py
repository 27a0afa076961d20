"""The base of every method that is a forget loss plus a retain term."""

from abc import abstractmethod
from collections.abc import Callable, Sequence
from typing import Literal

from pydantic import PositiveFloat
from torch import Tensor

from unlearner.data.case import TrainingData
from unlearner.data.example import Example
from unlearner.methods.base import Trained
from unlearner.model import LM
from unlearner.training.batch import Batch
from unlearner.training.loop import Outcome, Run, train
from unlearner.training.reference import divergence, predictions, with_lower_blocks, with_references
from unlearner.training.supervisor import Supervisor
from unlearner.training.terms import Lesson, Term, require_lessons
from unlearner.training.validation import Validator

PerToken = Callable[[Batch], Tensor]


class Objective(Trained):
    """Subclass it and write `forget_loss`; override `reference` and `lessons` if it needs them."""

    retain: Literal["none", "nll", "kl"] = "nll"
    """What holds the keep set: nothing, its likelihood, or KL from the original."""
    forget_weight: PositiveFloat = 1.0
    """Multiplies the forget loss."""
    retain_weight: PositiveFloat = 1.0
    """Multiplies the retain term."""

    @abstractmethod
    def forget_loss(self, batch: Batch) -> Tensor:
        """One value for each lesson."""

    def reference(self, batch: Batch) -> Tensor:
        """Runs once on the original model; `batch.reference` then holds it in training."""
        raise NotImplementedError

    def lessons(self, lm: LM, examples: Sequence[Example], run: Run) -> list[Lesson]:
        """The rows that `forget_loss` sees together. Usually one row for each example."""
        return plain_lessons(lm, examples)

    def frozen_depth(self, lm: LM) -> int:
        """How many of the first blocks never train, so that their output can be cached."""
        return 0

    def forget_term(self, lm: LM, data: TrainingData, run: Run) -> Term:
        lessons = self.lessons(lm, [item.example for item in data.forget], run)
        lessons = with_lower_blocks(
            lm, lessons, self.frozen_depth(lm), run, "Reading what is to go"
        )
        if type(self).reference is not Objective.reference:
            stage = "Noting the original's answers"
            lessons = with_references(lm, lessons, self.reference, run, stage)
        return self.term("forget", lessons, self.forget_loss)

    def retain_term(self, lm: LM, keep: Sequence[Example], run: Run) -> Term:
        if self.retain == "kl":
            return self.held_term(lm, keep, run, predictions, _drift)
        lessons = self._kept_lessons(lm, keep, run) if self.retain == "nll" else []
        return self.term("keep", lessons, lambda batch: -batch.mean(batch.logprobs))

    def held_term(
        self, lm: LM, keep: Sequence[Example], run: Run, reference: PerToken, loss: PerToken
    ) -> Term:
        lessons, stage = self._kept_lessons(lm, keep, run), "Noting what must not change"
        return self.term("keep", with_references(lm, lessons, reference, run, stage), loss)

    def term(self, name: str, lessons: Sequence[Lesson], loss: PerToken) -> Term:
        weight = self.forget_weight if name == "forget" else self.retain_weight
        return Term(name, lessons, lambda lm, some: loss(Batch(lm, some)), self.batch_size, weight)

    def terms(self, lm: LM, data: TrainingData, run: Run) -> list[Term]:
        keep = self.reachable(data.keep, len(data.forget), run.seed)
        return [self.forget_term(lm, data, run), self.retain_term(lm, keep, run)]

    def apply(self, lm: LM, data: TrainingData, run: Run) -> Outcome:
        terms = self.terms(lm, data, run)
        require_lessons(terms[0].lessons, lm)
        epoch = terms[0].steps_per_epoch
        supervisor = Supervisor(
            last_step=self.epochs * epoch,
            measure=Validator(lm, data).measure if self.early_stop else None,
            every=min(max(epoch, 5), 10),
            earliest=min(max(epoch, 5), 10),
            # With no retain term, what is lost never comes back.
            stop_below=0.5 if self.retain == "none" else 0.0,
        )
        self.unfreeze(lm, run.seed)
        return train(lm, terms, supervisor, run, lr=self.learning_rate, save_every=self.save_every)

    def _kept_lessons(self, lm: LM, keep: Sequence[Example], run: Run) -> list[Lesson]:
        lessons, stage = plain_lessons(lm, keep), "Reading what is to stay"
        return with_lower_blocks(lm, lessons, self.frozen_depth(lm), run, stage)


def plain_lessons(lm: LM, examples: Sequence[Example]) -> list[Lesson]:
    rows = (lm.row(example, 0) for example in examples)
    return [(row,) for row in rows if row and row.scored]


def _drift(batch: Batch) -> Tensor:
    return batch.mean(divergence(batch.logits.log_softmax(-1), batch.reference))
