"""Unlearning along the directions that linear probes find."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from random import Random
from typing import Any, ClassVar, Literal

import numpy as np
import torch
from pydantic import PositiveInt, field_validator
from torch import Tensor
from torch.nn.functional import cosine_similarity, normalize

from unlearner.core.errors import InputError
from unlearner.data.example import Example
from unlearner.data.logistic import fit_logistic
from unlearner.data.training import TrainingData
from unlearner.methods.representation.cosine_rmu import CosineRMU
from unlearner.models import LM
from unlearner.models.layers import depth, down_projections, states_by_layer
from unlearner.training.batch import Batch
from unlearner.training.reference import with_lower_blocks, with_references
from unlearner.training.terms import TrainingSample
from unlearner.training.trainer import Outcome, Run

_CENTRES = {"early": 0.2, "middle": 0.5, "late": 0.8}
_HELD_OUT = 5
"""One text in so many."""


class ProbeDirection(CosineRMU):
    """Remove, in nine blocks, the part of the last token's state that a probe reads."""

    name: ClassVar[str] = "probe-direction"
    usual_lr: ClassVar[dict[str, float]] = {"lora": 5e-4, "full": 5e-5}

    layer: Literal[None] = None
    """Not used: see `layers`."""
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

    @property
    def can_be_private(self) -> bool:
        return False

    def blocks(self, lm: LM) -> list[int]:
        centres = (int(_CENTRES[group] * depth(lm)) for group in self.layers.split(","))
        return sorted({at + side for at in centres for side in (-1, 0, 1)} & set(range(depth(lm))))

    def states(self, batch: Batch) -> Tensor:
        return states_by_layer(batch.lm, batch.rows, self.blocks(batch.lm))

    def frozen_depth(self, lm: LM) -> int:
        return self.blocks(lm)[0]

    def adapted(self, lm: LM) -> dict[str, Any]:
        return down_projections(lm, self.blocks(lm))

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
        going = [item.example for item in data.forget]
        neutral = [Example(completion=text) for text in data.neutral] or data.retain
        directions, accuracies = self.probes(lm, going, neutral, run)
        samples = self.encode(lm, going, run)
        samples = with_lower_blocks(
            lm, samples, self.frozen_depth(lm), run, "Reading what is to go"
        )
        keep = self.reachable(data.retain, len(going), run.seed)
        forget = self.term("forget", samples, partial(self.along, directions))
        outcome = self.minimise(lm, [forget, self.retain_term(lm, keep, run)], data, run)
        return replace(outcome, probe_accuracies=accuracies)

    def probes(
        self, lm: LM, going: Sequence[Example], neutral: Sequence[Example], run: Run
    ) -> tuple[Tensor, dict[int, float]]:
        """Each block's unit direction, and its accuracy on texts that it was not fitted to."""
        rng, states, kinds, tested = Random(run.seed), [], [], []
        for is_going, examples in ((True, going), (False, neutral)):
            some = rng.sample(list(examples), min(len(examples), self.probe_texts))
            samples = self.encode(lm, some, run)
            if not samples:
                raise InputError("A probe needs texts to forget and texts to keep.")
            read = with_references(lm, samples, self.states, run, "Fitting the probes")
            states += [row.reference.load() for (row,) in read if row.reference]
            kinds += [is_going] * len(read)
            tested += [at % _HELD_OUT == _HELD_OUT - 1 for at in range(len(read))]
        features, labels, held = torch.cat(states).numpy(), np.array(kinds), np.array(tested)
        weights, accuracies = [], {}
        for at, block in enumerate(self.blocks(lm)):
            probe = fit_logistic(features[~held, at], labels[~held], has_bias=False)
            weights.append(torch.from_numpy(probe.weights).float())
            if held.any():
                accuracies[block] = probe.accuracy(features[held, at], labels[held])
        return normalize(torch.stack(weights), dim=-1).to(lm.device), accuracies
