"""Unlearning along the directions that linear probes find."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from random import Random
from typing import ClassVar

import numpy as np
import torch
from pydantic import PositiveInt, field_validator
from torch import Tensor
from torch.nn.functional import cosine_similarity, normalize

from unlearner.core.errors import InputError
from unlearner.data.example import Example
from unlearner.data.training import TrainingData
from unlearner.methods.representation.rmu import CosineRMU
from unlearner.models import LM
from unlearner.training.batch import Batch, TrainingSample
from unlearner.training.reference import with_references
from unlearner.training.trainer import Outcome, Run

_GROUP_DEPTHS = {"early": 0.2, "middle": 0.5, "late": 0.8}
"""The centre of each group of three blocks, as a share of the model's depth."""
_TEST_EVERY = 5
"""One text in this many is used to test the probes, and not to fit them."""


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
