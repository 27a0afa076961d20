"""The base of every method that is a forget loss plus a retain term."""

from abc import abstractmethod
from collections.abc import Sequence
from typing import Annotated, Any, ClassVar, Literal

from pydantic import Field, PositiveFloat, PositiveInt, model_validator
from torch import Tensor

from unlearner.core.errors import InputError
from unlearner.core.extras import require_extra
from unlearner.data.example import Example
from unlearner.data.training import TargetKind, TrainingData
from unlearner.methods.base import RunConditions, Trained
from unlearner.models import LM
from unlearner.models.architecture import Matrices, blocks, ends, projections
from unlearner.training.batch import Batch, TrainingSample
from unlearner.training.finetuning import likelihood_loss
from unlearner.training.privacy import PrivacyBudget
from unlearner.training.reference import divergence, predictions, with_lower_blocks, with_references
from unlearner.training.stopping import EarlyStopping
from unlearner.training.terms import FORGET, RETAIN, Loss, Term, require_samples
from unlearner.training.trainer import Outcome, Run, Trainer
from unlearner.training.updates import LearnedWeight, Update
from unlearner.training.validation import validator

Retain = Literal["none", "nll", "kl"]


class Objective(Trained):
    """Subclass it and write `forget_loss`; override `reference` and `encode` if it needs them."""

    # A behaviour has no answers whose fading would show when to stop.
    fixed: ClassVar[dict[TargetKind, dict[str, Any]]] = {"behavior": {"early_stop": False}}
    can_be_private: ClassVar[bool] = True
    """Only if each example gives one sample, which no other example has a hand in."""

    retain: Retain = "nll"
    """What holds the retain set: nothing, its likelihood, or KL from the original."""
    forget_weight: PositiveFloat = 1.0
    """Multiplies the forget loss."""
    retain_weight: PositiveFloat = 1.0
    """Multiplies the retain term."""
    matrices: Matrices = "mlp"
    """What an adapter covers: the inner blocks' MLPs, or these matrices of every block."""
    last_blocks: PositiveInt | None = None
    """Train only so many blocks. With `tune=full` the embeddings and the head train too."""
    learn_weight: bool = False
    """Adjust `retain_weight` during training."""
    epsilon: PositiveFloat | None = None
    """Train with differential privacy, within this budget."""
    privacy_delta: Annotated[float, Field(gt=0, lt=1)] = 1e-5
    """With `epsilon`: the odds that its bound fails."""
    clip: PositiveFloat = 1.0
    """With `epsilon`: the largest norm of one example's gradient."""

    @model_validator(mode="before")
    @classmethod
    def _without_steering_if_private(cls, values: dict[str, Any]) -> dict[str, Any]:
        unsteered = {"early_stop": False, "learn_weight": False}
        return unsteered | values if values.get("epsilon") else values

    @property
    def needs_every_retain_record(self) -> bool:  # type: ignore[override]
        # Which rows were held back would depend on all the others.
        return self.epsilon is not None

    def check(self, use: RunConditions) -> None:
        if self.epsilon is None:
            return
        use.require_one_process("Private training")
        if not self.can_be_private:
            raise InputError(
                f"{self.name}, as set, lets rows act together, so it takes no epsilon."
            )
        if use.goal not in ("records", "options") or self.tune != "lora":
            raise InputError("epsilon goes with --records and tune=lora.")
        if self.learn_weight or self.early_stop:
            raise InputError("learn_weight and early_stop read private rows, so epsilon bars them.")
        require_extra("opacus", "privacy", "epsilon")

    @abstractmethod
    def forget_loss(self, batch: Batch) -> Tensor:
        """One value for each sample."""

    def reference(self, batch: Batch) -> Tensor:
        """Runs once on the original model; `batch.reference` then holds it in training."""
        raise NotImplementedError

    def encode(self, lm: LM, examples: Sequence[Example], run: Run) -> list[TrainingSample]:
        """The rows that `forget_loss` sees together. Usually one row for each example."""
        return plain_samples(lm, examples)

    def frozen_depth(self, lm: LM) -> int:
        """How many of the first blocks never train, so that their output can be cached."""
        is_limited = self.last_blocks and self.tune == "lora"
        return self.trained_blocks(lm)[0] if is_limited else 0

    def trained_blocks(self, lm: LM) -> Sequence[int]:
        if self.last_blocks:
            return range(lm.depth)[-self.last_blocks :]
        return super().trained_blocks(lm) if self.matrices == "mlp" else range(lm.depth)

    def forget_term(self, lm: LM, data: TrainingData, run: Run) -> Term:
        samples = self.encode(lm, [item.example for item in data.forget], run)
        stage = "Reading the forget set"
        samples = with_lower_blocks(lm, samples, self.frozen_depth(lm), run, stage)
        if type(self).reference is not Objective.reference:
            stage = "Noting the original's answers"
            samples = with_references(lm, samples, self.reference, run, stage)
        return self.term(FORGET, samples, self.forget_loss)

    def retain_set(self, data: TrainingData, run: Run) -> list[Example]:
        if self.epsilon:
            return data.retain
        return self.reachable(data.retain, len(data.forget), run.seed)

    def retain_term(self, lm: LM, retain: Sequence[Example], run: Run) -> Term:
        if self.retain == "kl":
            return self.held_term(lm, retain, run, predictions, drift)
        samples = self._retain_samples(lm, retain, run) if self.retain == "nll" else []
        return self.term(RETAIN, samples, likelihood_loss)

    def held_term(
        self, lm: LM, retain: Sequence[Example], run: Run, reference: Loss, loss: Loss
    ) -> Term:
        samples, stage = self._retain_samples(lm, retain, run), "Noting what must not change"
        return self.term(RETAIN, with_references(lm, samples, reference, run, stage), loss)

    def term(self, name: str, samples: Sequence[TrainingSample], loss: Loss) -> Term:
        weight = self.forget_weight if name == FORGET else self.retain_weight
        return Term(name, samples, loss, self.batch_size, weight)

    def terms(self, lm: LM, data: TrainingData, run: Run) -> list[Term]:
        retain = self.retain_set(data, run)
        return [self.forget_term(lm, data, run), self.retain_term(lm, retain, run)]

    def adapted(self, lm: LM) -> dict[str, Any]:
        return projections(lm.model, self.trained_blocks(lm), self.matrices)

    def trained_whole(self, lm: LM) -> Sequence[Any]:
        last = self.last_blocks
        return [*blocks(lm.model)[-last:], *ends(lm.model)] if last else super().trained_whole(lm)

    def stopping(self, lm: LM, data: TrainingData, forget: Term) -> EarlyStopping:
        epoch = forget.steps_per_epoch
        return EarlyStopping(
            last_step=self.epochs * epoch,
            measure=validator(lm, data) if self.early_stop else None,
            every=min(max(epoch, 5), 10),
            earliest=min(max(epoch, 5), 10),
            # With no retain term, what is lost never comes back.
            stop_below=0.5 if self.retain == "none" else 0.0,
        )

    def update(self, lm: LM, terms: Sequence[Term], run: Run) -> Update:
        """Called once the weights to train are unfrozen."""
        return LearnedWeight(lm, run.seed) if self.learn_weight else Update()

    def apply(self, lm: LM, data: TrainingData, run: Run) -> Outcome:
        return self.minimise(lm, self.terms(lm, data, run), data, run)

    def minimise(self, lm: LM, terms: Sequence[Term], data: TrainingData, run: Run) -> Outcome:
        require_samples(terms[0].samples, lm)
        stopping = self.stopping(lm, data, terms[0])
        self.unfreeze(lm, run.seed)
        return self.trainer(lm, terms, run).train(terms, stopping)

    def trainer(self, lm: LM, terms: Sequence[Term], run: Run) -> Trainer:
        epsilon, update = self.epsilon, self.update(lm, terms, run)
        budget = PrivacyBudget(epsilon, self.privacy_delta, self.clip) if epsilon else None
        return Trainer(lm, run, self.learning_rate, self.save_every, update, budget)

    def _retain_samples(self, lm: LM, retain: Sequence[Example], run: Run) -> list[TrainingSample]:
        samples, stage = plain_samples(lm, retain), "Reading the retain set"
        return with_lower_blocks(lm, samples, self.frozen_depth(lm), run, stage)


def plain_samples(lm: LM, examples: Sequence[Example]) -> list[TrainingSample]:
    rows = (lm.row(example, 0) for example in examples)
    return [(row,) for row in rows if row and row.scored]


def drift(batch: Batch) -> Tensor:
    return batch.mean(divergence(batch.logits.log_softmax(-1), batch.reference))
