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
from unlearner.training.terms import FORGET
from unlearner.training.trainer import Outcome, Run

_CENTRES = {"early": 0.2, "middle": 0.5, "late": 0.8}
_HELD_OUT = 5
"""One text in so many."""


class ProbeDirection(CosineRMU):
    """Remove, in nine blocks, the part of the last token's state that a probe reads."""

    name = "probe-direction"
    can_be_private = False
    usual_lr: ClassVar[dict[str, float]] = {"lora": 3e-3, "full": 3e-4}

    epochs: PositiveInt = 1
    batch_size: PositiveInt = 8
    layer: ClassVar[None] = None  # type: ignore[misc]
    layers: str = "early,middle,late"
    """Which groups of three blocks: those at 20%, 50% and 80% of the depth."""
    probe_texts: PositiveInt = 200
    """The most texts of each kind that the probes are fitted and tested on."""

    @field_validator("layers")
    @classmethod
    def _known_groups(cls, text: str) -> str:
        groups = text.lower().replace(",", " ").replace("+", " ").split()
        if not groups or set(groups) - set(_CENTRES):
            raise ValueError("choose among early, middle and late")
        return ",".join(groups)

    def trained_blocks(self, lm: LM) -> list[int]:
        centres = (int(_CENTRES[group] * lm.depth) for group in self.layers.split(","))
        return sorted({at + side for at in centres for side in (-1, 0, 1)} & set(range(lm.depth)))

    def states(self, batch: Batch) -> Tensor:
        return torch.stack(batch.lm.hidden_states(batch.rows, *self.trained_blocks(batch.lm)), 1)

    def encode(self, lm: LM, examples: Sequence[Example], run: Run) -> list[TrainingSample]:
        # The state after a text's last token is the one that predicts its end.
        rows = (lm.encode(example, finish=True) for example in examples if lm.fits(example))
        return [(row.only([len(row.scored) - 1]),) for row in rows if row.scored]

    def along(self, directions: Tensor, batch: Batch) -> Tensor:
        return (self.states(batch) * directions).sum(-1).square().mean(-1)

    def distance(self, batch: Batch) -> Tensor:
        angles = 1 - cosine_similarity(self.states(batch), batch.reference, dim=-1)
        return batch.mean(angles.mean(-1))

    def apply(self, lm: LM, data: TrainingData, run: Run) -> Outcome:
        forget = [item.example for item in data.forget]
        neutral = [Example(completion=text) for text in data.neutral] or data.retain
        directions, accuracies = self.probes(lm, forget, neutral, run)
        samples = self.forget_term(lm, data, run).samples
        forgetting = self.term(FORGET, samples, partial(self.along, directions))
        retaining = self.retain_term(lm, self.retain_set(data, run), run)
        outcome = self.minimise(lm, [forgetting, retaining], data, run)
        return replace(outcome, probe_accuracies=accuracies)

    def probes(
        self, lm: LM, forget: Sequence[Example], neutral: Sequence[Example], run: Run
    ) -> tuple[Tensor, dict[int, float]]:
        """Each block's unit direction, and its accuracy on texts that it was not fitted to."""
        from sklearn.linear_model import LogisticRegression
        from sklearn.metrics import recall_score

        rng, states, kinds, tested = Random(run.seed), [], [], []
        for is_forget, examples in ((True, forget), (False, neutral)):
            some = rng.sample(list(examples), min(len(examples), self.probe_texts))
            samples = self.encode(lm, some, run)
            if not samples:
                raise InputError("A probe needs texts of both the forget set and the retain set.")
            read = with_references(lm, samples, self.states, run, "Fitting the probes")
            states += [row.reference.load() for (row,) in read if row.reference]
            kinds += [is_forget] * len(read)
            tested += [at % _HELD_OUT == _HELD_OUT - 1 for at in range(len(read))]
        features = torch.cat(states).double().numpy()
        labels, held, weights, accuracies = np.array(kinds), np.array(tested), [], {}
        for at, block in enumerate(self.trained_blocks(lm)):
            probe = LogisticRegression(class_weight="balanced", fit_intercept=False, max_iter=1000)
            probe.fit(features[~held, at], labels[~held])
            weights.append(torch.from_numpy(probe.coef_[0]).float())
            if held.any():
                # The mean of the classes' accuracies, so that guessing the commoner scores 0.5.
                truth, guesses = labels[held], probe.predict(features[held, at])
                accuracy = recall_score(truth, guesses, labels=np.unique(truth), average="macro")
                accuracies[block] = float(accuracy)
        return normalize(torch.stack(weights), dim=-1).to(lm.device), accuracies
