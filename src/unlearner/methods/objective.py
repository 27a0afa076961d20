"""The base class of every method that minimises a forget loss plus a retain loss."""

from abc import abstractmethod
from collections.abc import Sequence
from typing import Annotated, Any, ClassVar, Literal

from pydantic import Field, PositiveFloat, PositiveInt, model_validator
from torch import Tensor

from unlearner.core.errors import InputError, require_extra
from unlearner.data.example import Example
from unlearner.data.training import TargetKind, TrainingData
from unlearner.methods.base import RunConditions, Trained
from unlearner.models import LM
from unlearner.models.architecture import Matrices, blocks, ends, projections
from unlearner.training.learned_weight import LearnedWeight
from unlearner.training.privacy import spend
from unlearner.training.reference import kl_loss, predictions, with_lower_blocks, with_references
from unlearner.training.stopping import EarlyStopping, validator
from unlearner.training.terms import (
    FORGET,
    RETAIN,
    Batch,
    Loss,
    Term,
    TrainingSample,
    likelihood_loss,
    plain_samples,
    require_samples,
)
from unlearner.training.trainer import Outcome, Run, Trainer, Update

Retain = Literal["none", "nll", "kl"]

_MIN_VALIDATION_INTERVAL = 5
"""In steps. Validation runs once an epoch, but would dominate the time of a very short epoch."""
_MAX_VALIDATION_INTERVAL = 10
"""In steps. In a long epoch, training would otherwise continue long after it has succeeded."""
_MIN_RETAINED_WITHOUT_RETAIN_LOSS = 0.5
"""Training stops below this share of the retain probes, because nothing would restore them."""


class Objective(Trained):
    """Subclass it and write `forget_loss`. Override `reference` and `encode` if needed."""

    # A behaviour has no answers to validate, so early stopping could not tell when to stop.
    fixed: ClassVar[dict[TargetKind, dict[str, Any]]] = {"behavior": {"early_stop": False}}
    can_be_private: ClassVar[bool] = True
    """True only if each example gives one sample, which depends on no other example."""
    can_learn_weight: ClassVar[bool] = True
    """False for a method that balances the two losses in its own way."""
    needs_one_process: ClassVar[bool] = False

    retain: Retain = "nll"
    """The retain loss: none, the negative log-likelihood, or KL from the original."""
    forget_weight: PositiveFloat = 1.0
    """Multiplies the forget loss."""
    retain_weight: PositiveFloat = 1.0
    """Multiplies the retain loss."""
    matrices: Matrices = "mlp"
    """The matrices that get an adapter: the inner blocks' MLPs, or those named in every block."""
    last_blocks: PositiveInt | None = None
    """Train only this many blocks. With `tune=full`, the embeddings and the head train too."""
    learn_weight: bool = False
    """Adjust `retain_weight` during training."""
    epsilon: PositiveFloat | None = None
    """Train with differential privacy, within this budget."""
    privacy_delta: Annotated[float, Field(gt=0, lt=1)] = 1e-5
    """With `epsilon`: the probability that the privacy guarantee fails."""
    clip: PositiveFloat = 1.0
    """With `epsilon`: the largest norm of one example's gradient."""

    @model_validator(mode="before")
    @classmethod
    def _defaults_for_private_training(cls, values: dict[str, Any]) -> dict[str, Any]:
        turned_off = {"early_stop": False, "learn_weight": False}
        return turned_off | values if values.get("epsilon") else values

    @property
    def needs_every_retain_record(self) -> bool:  # type: ignore[override]
        # The choice of rows to reserve would depend on all other rows, which breaks the guarantee.
        return self.epsilon is not None

    def check(self, use: RunConditions) -> None:
        if self.needs_one_process:
            use.require_one_process(self.name)
        if self.learn_weight and not self.can_learn_weight:
            raise InputError(f"{self.name} balances its own losses, so it takes no learn_weight.")
        if self.epsilon is None:
            return
        use.require_one_process("Private training")
        if not self.can_be_private:
            raise InputError(f"{self.name} combines rows as it is set, so it takes no epsilon.")
        if use.goal not in ("records", "options") or self.tune != "lora":
            raise InputError("epsilon goes with --records and tune=lora.")
        if self.learn_weight or self.early_stop:
            raise InputError("learn_weight and early_stop read private rows. Turn them off.")
        require_extra("opacus", "privacy", "epsilon")

    @abstractmethod
    def forget_loss(self, batch: Batch) -> Tensor:
        """Return the loss to minimise, as one value for each sample.

        Args:
            batch: Some forget samples, with the outputs of the model that is being trained.
        """

    def reference(self, batch: Batch) -> Tensor:
        """Return what the loss needs from the original, with one entry for each scored token.

        It runs once, before training. `forget_loss` then finds the result in `batch.reference`.

        Args:
            batch: Some forget samples, with the outputs of the original model.
        """
        raise NotImplementedError

    def encode(self, lm: LM, examples: Sequence[Example], run: Run) -> list[TrainingSample]:
        """Turn the forget examples into samples. By default, each sample is one row.

        Args:
            lm: The original model, with its tokenizer.
            examples: The forget set.
            run: The run's seed and progress.
        """
        return plain_samples(lm, examples)

    def frozen_depth(self, lm: LM) -> int:
        """The number of first blocks that are never trained, so that their output can be cached."""
        is_limited = self.last_blocks and self.tune == "lora"
        return self.trained_blocks(lm)[0] if is_limited else 0

    def trained_blocks(self, lm: LM) -> Sequence[int]:
        if self.last_blocks:
            return range(lm.depth)[-self.last_blocks :]
        return super().trained_blocks(lm) if self.matrices == "mlp" else range(lm.depth)

    def forget_term(self, lm: LM, data: TrainingData, run: Run) -> Term:
        samples = self.encode(lm, [item.example for item in data.forget], run)
        samples = self.with_frozen_blocks(lm, samples, run)
        if type(self).reference is not Objective.reference:
            samples = with_references(lm, samples, self.reference, run, "Scoring the forget set")
        return self.term(FORGET, samples, self.forget_loss)

    def retain_set(self, data: TrainingData, run: Run) -> list[Example]:
        if self.epsilon:
            return data.retain
        return self.retain_subset(data.retain, len(data.forget), run.seed)

    def retain_term(self, lm: LM, retain: Sequence[Example], run: Run) -> Term:
        if self.retain == "kl":
            return self.reference_term(lm, retain, run, predictions, kl_loss)
        samples = plain_samples(lm, retain) if self.retain == "nll" else []
        return self.term(RETAIN, self.with_frozen_blocks(lm, samples, run), likelihood_loss)

    def reference_term(
        self, lm: LM, retain: Sequence[Example], run: Run, reference: Loss, loss: Loss
    ) -> Term:
        """A retain term whose `loss` compares the model with the original's cached `reference`."""
        samples = self.with_frozen_blocks(lm, plain_samples(lm, retain), run)
        samples = with_references(lm, samples, reference, run, "Scoring the retain set")
        return self.term(RETAIN, samples, loss)

    def term(self, name: str, samples: Sequence[TrainingSample], loss: Loss) -> Term:
        weight = self.forget_weight if name == FORGET else self.retain_weight
        return Term(name, samples, loss, self.batch_size, weight)

    def terms(self, lm: LM, data: TrainingData, run: Run) -> list[Term]:
        retain = self.retain_set(data, run)
        return [self.forget_term(lm, data, run), self.retain_term(lm, retain, run)]

    def adapted_matrices(self, lm: LM) -> dict[str, Any]:
        return projections(lm.model, self.trained_blocks(lm), self.matrices)

    def fully_trained(self, lm: LM) -> Sequence[Any]:
        last = self.last_blocks
        return [*blocks(lm.model)[-last:], *ends(lm.model)] if last else super().fully_trained(lm)

    def stopping(self, lm: LM, data: TrainingData, forget: Term) -> EarlyStopping:
        every = min(max(forget.steps_per_epoch, _MIN_VALIDATION_INTERVAL), _MAX_VALIDATION_INTERVAL)
        return EarlyStopping(
            last_step=self.epochs * forget.steps_per_epoch,
            measure=validator(lm, data) if self.early_stop else None,
            every=every,
            earliest=every,
            stop_below=_MIN_RETAINED_WITHOUT_RETAIN_LOSS if self.retain == "none" else 0.0,
        )

    def update(self, lm: LM, terms: Sequence[Term], run: Run) -> Update:
        """The update rule. It is created after the weights to train are unfrozen."""
        return LearnedWeight() if self.learn_weight else Update()

    def apply(self, lm: LM, data: TrainingData, run: Run) -> Outcome:
        return self.minimise(lm, self.terms(lm, data, run), data, run)

    def minimise(self, lm: LM, terms: Sequence[Term], data: TrainingData, run: Run) -> Outcome:
        require_samples(terms[0].samples, lm)
        stopping = self.stopping(lm, data, terms[0])
        self.unfreeze(lm, run.seed)
        return self.train(lm, terms, stopping, run)

    def train(self, lm: LM, terms: Sequence[Term], stopping: EarlyStopping, run: Run) -> Outcome:
        update, privacy = self.update(lm, terms, run), None
        if self.epsilon:
            privacy = spend(self.epsilon, self.privacy_delta, self.clip, terms, stopping.last_step)
        trainer = Trainer(lm, run, self.learning_rate, self.save_every, update, privacy)
        return trainer.train(terms, stopping)

    def with_frozen_blocks(
        self, lm: LM, samples: list[TrainingSample], run: Run
    ) -> list[TrainingSample]:
        """The samples, with the cached output of the blocks that are not trained."""
        return with_lower_blocks(lm, samples, self.frozen_depth(lm), run, "Reading the rows")
