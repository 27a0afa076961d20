"""Methods that move hidden states: representation misdirection (RMU), and its variants."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from random import Random
from typing import Any, ClassVar, Literal

import numpy as np
import torch
from pydantic import NonNegativeInt, PositiveFloat, PositiveInt, field_validator
from torch import Tensor
from torch.nn.functional import cosine_similarity, normalize

from unlearner.core.errors import InputError
from unlearner.data.example import Example
from unlearner.data.training import TrainingData
from unlearner.methods.base import RunConditions
from unlearner.methods.objective import Objective
from unlearner.models import LM
from unlearner.models.architecture import text_config
from unlearner.models.budget import MemoryNeeds
from unlearner.training.reference import with_references
from unlearner.training.terms import Batch, Term, TrainingSample
from unlearner.training.trainer import Outcome, Run

_USUAL_DEPTH = 0.25
"""The paper steers block 7 of 32, which is about this share of the depth."""
_GROUP_DEPTHS = {"early": 0.2, "middle": 0.5, "late": 0.8}
"""The centre of each group of three blocks, as a share of the model's depth."""
_TEST_EVERY = 5
"""One text in this many is used to test the probes, and not to fit them."""


class RMU(Objective):
    """Steer one block's output on the forget text towards a fixed random vector."""

    name = "rmu"
    paper = "arXiv 2403.03218"
    usual_lr: ClassVar[dict[str, float]] = {"lora": 5e-3, "full": 2e-3}

    layer: NonNegativeInt | None = None
    """The block to steer, from 0. It and the two before it are trained. Default: 25% deep."""
    scale: PositiveFloat = 100.0
    """The vector's length. It must exceed that of the block's output, which varies by model."""
    retain: Literal["none", "nll", "kl", "activations"] = "activations"  # type: ignore[assignment]
    """As for other methods, or `activations`: the squared distance from the original's output."""
    matrices: ClassVar[str] = "down"  # type: ignore[assignment, misc]
    last_blocks: ClassVar[None] = None  # type: ignore[misc]

    def check(self, use: RunConditions) -> None:
        super().check(use)
        last = text_config(use.original.outline).num_hidden_layers - 1
        if self.layer is not None and self.layer > last:
            raise InputError(f"layer is {self.layer}, but the model's blocks are 0 to {last}.")

    def needs(self, outline: Any) -> MemoryNeeds:
        return MemoryNeeds(outline, is_frozen=self.tune == "lora")

    def states(self, batch: Batch) -> Tensor:
        """The output of the steered block, for each scored token."""
        return batch.lm.hidden_states(batch.rows, self.trained_blocks(batch.lm)[-1])[0]

    def target_length(self, batch: Batch) -> Tensor | float:
        return self.scale

    def forget_loss(self, batch: Batch) -> Tensor:
        states = self.states(batch)
        target = self.target_length(batch) * random_direction(states.shape[-1]).to(states)
        return batch.mean((states - target).square().mean(-1))

    def retain_term(self, lm: LM, retain: Sequence[Example], run: Run) -> Term:
        if self.retain != "activations":
            return super().retain_term(lm, retain, run)
        return self.reference_term(lm, retain, run, self.states, self.retain_loss)

    def frozen_depth(self, lm: LM) -> int:
        return self.trained_blocks(lm)[0]

    def trained_blocks(self, lm: LM) -> Sequence[int]:
        layer = int(_USUAL_DEPTH * lm.depth) if self.layer is None else self.layer
        return range(max(layer - 2, 0), layer + 1)

    def fully_trained(self, lm: LM) -> Sequence[Any]:
        return [getattr(matrix, "weight", matrix) for matrix in self.adapted_matrices(lm).values()]

    def retain_loss(self, batch: Batch) -> Tensor:
        return batch.mean((self.states(batch) - batch.reference).square().mean(-1))


class AdaptiveRMU(RMU):
    """RMU with the vector's length set by the block's original output, so it suits any model."""

    name = "adaptive-rmu"
    paper = "arXiv 2408.06223"

    scale: PositiveFloat = 2.0
    """The vector's length, as a multiple of the original output's."""
    retain_weight: PositiveFloat = 10.0

    def reference(self, batch: Batch) -> Tensor:
        return self.states(batch).norm(dim=-1, keepdim=True)

    def target_length(self, batch: Batch) -> Tensor:
        return self.scale * batch.reference


class CosineRMU(RMU):
    """Turn one block's output towards a random direction, with a retain weight that is learned."""

    name = "cosine-rmu"
    paper = "in the style of arXiv 2605.26454"

    epochs: PositiveInt = 2
    scale: ClassVar[float] = 1.0  # type: ignore[misc]
    learn_weight: bool = True

    def forget_loss(self, batch: Batch) -> Tensor:
        states = self.states(batch)
        target = random_direction(states.shape[-1]).to(states)
        return batch.mean(1 - cosine_similarity(states, target, dim=-1))

    def retain_loss(self, batch: Batch) -> Tensor:
        return batch.mean(1 - cosine_similarity(self.states(batch), batch.reference, dim=-1))


def random_direction(width: int) -> Tensor:
    """The same unit vector in every run. Its entries are uniform, as in the authors' code."""
    vector = torch.rand(width, generator=torch.Generator().manual_seed(0))
    return vector / vector.norm()


class ProbeDirection(CosineRMU):
    """In nine blocks, remove the part of the last token's state that a linear probe detects."""

    name = "probe-direction"
    can_be_private = False
    usual_lr: ClassVar[dict[str, float]] = {"lora": 3e-3, "full": 3e-4}

    epochs: PositiveInt = 1
    batch_size: PositiveInt = 8
    layer: ClassVar[None] = None  # type: ignore[misc]
    layers: str = "early,middle,late"
    """The groups of three blocks to train: those at 20%, 50% and 80% of the depth."""
    probe_texts: PositiveInt = 200
    """The maximum number of texts of each kind on which the probes are fitted and tested."""

    @field_validator("layers")
    @classmethod
    def _known_groups(cls, text: str) -> str:
        groups = text.lower().replace(",", " ").replace("+", " ").split()
        if not groups or set(groups) - set(_GROUP_DEPTHS):
            raise ValueError("choose among early, middle and late")
        return ",".join(groups)

    def trained_blocks(self, lm: LM) -> list[int]:
        centres = (int(_GROUP_DEPTHS[group] * lm.depth) for group in self.layers.split(","))
        return sorted({at + side for at in centres for side in (-1, 0, 1)} & set(range(lm.depth)))

    def states(self, batch: Batch) -> Tensor:
        return torch.stack(batch.lm.hidden_states(batch.rows, *self.trained_blocks(batch.lm)), 1)

    def encode(self, lm: LM, examples: Sequence[Example], run: Run) -> list[TrainingSample]:
        # The state after a text's last token is the one that predicts its end.
        rows = (lm.encode(example, finish=True) for example in examples if lm.fits(example))
        return [(row.only([len(row.scored) - 1]),) for row in rows if row.scored]

    def projection_loss(self, directions: Tensor, batch: Batch) -> Tensor:
        return (self.states(batch) * directions).sum(-1).square().mean(-1)

    def retain_loss(self, batch: Batch) -> Tensor:
        angles = 1 - cosine_similarity(self.states(batch), batch.reference, dim=-1)
        return batch.mean(angles.mean(-1))

    def apply(self, lm: LM, data: TrainingData, run: Run) -> Outcome:
        forget = [item.example for item in data.forget]
        neutral = [Example(completion=text) for text in data.neutral] or data.retain
        directions, accuracies = self.fit_probes(lm, forget, neutral, run)
        forgetting, retaining = self.terms(lm, data, run)
        forgetting = replace(forgetting, loss=partial(self.projection_loss, directions))
        outcome = self.minimise(lm, [forgetting, retaining], data, run)
        return replace(outcome, probe_accuracies=accuracies)

    def fit_probes(
        self, lm: LM, forget: Sequence[Example], neutral: Sequence[Example], run: Run
    ) -> tuple[Tensor, dict[int, float]]:
        """Return each block's unit direction, and its accuracy on held-out texts."""
        from sklearn.linear_model import LogisticRegression
        from sklearn.metrics import recall_score

        rng, states, is_forget_text, tested = Random(run.seed), [], [], []
        for is_forget, examples in ((True, forget), (False, neutral)):
            chosen = rng.sample(list(examples), min(len(examples), self.probe_texts))
            samples = self.encode(lm, chosen, run)
            if not samples:
                raise InputError("A probe needs texts of both the forget set and the retain set.")
            read = with_references(lm, samples, self.states, run, "Fitting the probes")
            states += [row.reference.load() for (row,) in read if row.reference]
            is_forget_text += [is_forget] * len(read)
            tested += [at % _TEST_EVERY == _TEST_EVERY - 1 for at in range(len(read))]
        features = torch.cat(states).double().numpy()
        labels, is_test, weights, accuracies = np.array(is_forget_text), np.array(tested), [], {}
        for at, block in enumerate(self.trained_blocks(lm)):
            probe = LogisticRegression(class_weight="balanced", fit_intercept=False, max_iter=1000)
            probe.fit(features[~is_test, at], labels[~is_test])
            weights.append(torch.from_numpy(probe.coef_[0]).float())
            if is_test.any():
                # Balanced accuracy, so that always guessing the larger class scores 0.5.
                truth, guesses = labels[is_test], probe.predict(features[is_test, at])
                accuracy = recall_score(truth, guesses, labels=np.unique(truth), average="macro")
                accuracies[block] = float(accuracy)
        return normalize(torch.stack(weights), dim=-1).to(lm.device), accuracies
