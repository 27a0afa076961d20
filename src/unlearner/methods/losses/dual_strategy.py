"""Hierarchical dual-strategy unlearning."""

from collections.abc import Sequence
from dataclasses import replace
from random import Random
from typing import Annotated, ClassVar, Literal

import torch
from pydantic import BeforeValidator, NonNegativeFloat, PositiveFloat, PositiveInt
from torch import Tensor
from torch.nn.functional import softplus

from unlearner.core.errors import InputError
from unlearner.data.example import Example
from unlearner.data.training import TrainingData
from unlearner.methods.base import Rank, RunConditions
from unlearner.methods.losses.hierarchy import Hierarchy, derive_terms, read_terms
from unlearner.methods.objective import Objective
from unlearner.models import LM, Encoded
from unlearner.models.adapters import trainable
from unlearner.training.batch import Batch, TrainingSample
from unlearner.training.projection import GradientProjection, Projected
from unlearner.training.reference import with_lower_blocks
from unlearner.training.sensitivity import embedding_gradients, fisher
from unlearner.training.stopping import EarlyStopping
from unlearner.training.terms import FORGET, RETAIN, Term
from unlearner.training.trainer import Run
from unlearner.training.updates import Update

_MOST_RATIO = 10.0
"""Otherwise the tokens that no retain row holds would outweigh all others."""
_SHARE, _COOLING_SHARE = 0.001, 0.3
_STEP_LENGTHS = {"lora": 1.0, "full": 0.05}

ByLevel = Annotated[
    tuple[NonNegativeFloat, NonNegativeFloat, NonNegativeFloat, NonNegativeFloat],
    BeforeValidator(lambda value: value.split(",") if isinstance(value, str) else value),
]


class DualStrategy(Objective):
    """Weigh tokens by their concept, and steer a masked forget gradient clear of the retain set."""

    name = "dual-strategy"
    paper = "in the style of arXiv 2511.19498"
    usual_lr: ClassVar[dict[str, float]] = {"lora": 1.5e-2, "full": 1e-4}

    epochs: PositiveInt = 5
    batch_size: PositiveInt = 8
    forget_weight: PositiveFloat = 3.0
    rank: Rank | None = None  # type: ignore[assignment]
    """The adapter's rank. Left out, it is the one nearest to 0.1% of the parameters."""
    last_blocks: PositiveInt | None = 8
    floor: NonNegativeFloat = 6.0
    """A row's ascent eases off once its tokens' log-probability is below minus this. 0: never."""
    optimiser: Literal["adam", "sgd"] = "adam"
    """`sgd` keeps the projection exact, and `lr` is then a step's length."""
    term_list: str = ""
    """A file with the columns `term` and `level` (1 to 4). Left out, levels come from the data."""
    preserve: ByLevel = (1.0, 0.8, 0.6, 0.2)
    """For each level, how strongly it is retained."""
    forget: ByLevel = (0.1, 0.3, 0.7, 1.0)
    """For each level, how strongly it is forgotten."""
    geometry: bool = True
    """Mask the forget gradient by Fisher values, and project it."""
    token_weights: bool = True
    """Weigh tokens by their level and their gradients."""
    fisher_rows: PositiveInt = 16
    """Rows of each set that the Fisher values are taken from."""

    @property
    def learning_rate(self) -> float:
        return self.lr or (_STEP_LENGTHS if self.optimiser == "sgd" else self.usual_lr)[self.tune]

    def check(self, use: RunConditions) -> None:
        super().check(use)
        use.require_one_process(self.name)
        if self.learn_weight:
            raise InputError(f"{self.name} has its own update, so it takes no learn_weight.")
        if self.term_list:
            read_terms(self.term_list)

    def forget_loss(self, batch: Batch) -> Tensor:
        # Without a floor the rows that are already lost take over each step, and wreck the rest.
        logprobs = _weighted_logprobs(batch)
        return softplus(logprobs + self.floor) if self.floor else logprobs

    def stopping(self, lm: LM, data: TrainingData, forget: Term) -> EarlyStopping:
        stopping = super().stopping(lm, data, forget)
        return replace(stopping, cool_down=int(_COOLING_SHARE * stopping.last_step))

    def terms(self, lm: LM, data: TrainingData, run: Run) -> list[Term]:
        forget = [item.example for item in data.forget]
        retain = self.retain_set(data, run)
        terms = read_terms(self.term_list, run.progress.warn) if self.term_list else {}
        # Whatever is taken from many private rows at once would have to be charged to the budget.
        if not self.term_list and not self.epsilon:
            terms = derive_terms(forget, data.retain)
        hierarchy, ratios = Hierarchy(terms), {}
        if self.token_weights and not self.epsilon:
            ratios = _gradient_ratios(lm, forget, retain[: len(forget)])

        def encode(
            examples: Sequence[Example], by_level: ByLevel, factors: dict[int, float]
        ) -> list[TrainingSample]:
            samples: list[TrainingSample] = []
            for example in examples:
                if (row := lm.row(example, 0)) and row.scored:
                    levels = hierarchy.levels(row, example.completion)
                    weights = [
                        by_level[level - 1] * factors.get(token, 1) if self.token_weights else 1
                        for level, token in zip(levels, row.targets, strict=True)
                    ]
                    values = torch.tensor([weights, levels], dtype=torch.float32).T
                    samples.append((replace(row, reference=run.store.put(values)),))
            return with_lower_blocks(lm, samples, self.frozen_depth(lm), run, "Reading the rows")

        forgetting = self.term(FORGET, encode(forget, self.forget, ratios), self.forget_loss)
        if self.retain != "nll":
            return [forgetting, self.retain_term(lm, retain, run)]
        retained = encode(retain, self.preserve, {})
        return [forgetting, self.term(RETAIN, retained, lambda batch: -_weighted_logprobs(batch))]

    def adapter_rank(self, lm: LM) -> int:
        each = sum(sum(matrix.weight.shape) for matrix in self.adapted(lm).values())
        return self.rank or max(round(_SHARE * lm.model.num_parameters() / each), 1)

    def update(self, lm: LM, terms: Sequence[Term], run: Run) -> Update:
        return Projected(self._treatments(lm, terms, run), by_adam=self.optimiser == "adam")

    def _treatments(self, lm: LM, terms: Sequence[Term], run: Run) -> dict[str, GradientProjection]:
        weights = trainable(lm)
        if not self.geometry:
            return dict.fromkeys(weights, GradientProjection())
        if self.epsilon:
            return dict.fromkeys(weights, self._treatment(1.0, 3))
        fishers = []
        for term in terms:
            rows = [row for (row,) in term.samples]
            rows = Random(run.seed).sample(rows, min(len(rows), self.fisher_rows))
            has_levels = term.name == FORGET or self.retain == "nll"
            fishers.append(fisher(lm, weights, rows, [_levels(row, has_levels) for row in rows]))
        forget, retain = fishers
        by_level = {
            level: forget.by_group.get(level, 0) + retain.by_group.get(level, 0)
            for level in sorted({*forget.by_group, *retain.by_group}, reverse=True)
        }
        treatments = {}
        for at, name in enumerate(weights):
            own, total = forget.values[name], forget.values[name] + retain.values[name]
            # An adapter's first factor has no gradient while its second is still zero.
            mask = torch.where(total > 0, own / total, 0.5)
            level = max(by_level, key=lambda level: float(by_level[level][at]))  # type: ignore[index]
            treatments[name] = self._treatment(mask, level)
        return treatments

    def _treatment(self, mask: Tensor | float, level: int) -> GradientProjection:
        return GradientProjection(mask, self.preserve[level - 1], self.forget[level - 1])


def _weighted_logprobs(batch: Batch) -> Tensor:
    """`batch.reference` holds each token's weight, and then its level."""
    weights = batch.reference[:, 0]
    return batch.sum(weights * batch.logprobs) / batch.sum(weights).clamp_min(1e-8)


def _levels(row: Encoded, are_stored: bool) -> Tensor:
    if are_stored and row.reference:
        return row.reference.load()[:, 1].long()
    return torch.ones(len(row.scored), dtype=torch.long)


def _gradient_ratios(
    lm: LM, forget: Sequence[Example], retain: Sequence[Example]
) -> dict[int, float]:
    # With its end marked, an answer's last token is read as well.
    sizes, usual = (
        embedding_gradients(lm, [lm.encode(e, finish=True) for e in examples if lm.fits(e)])
        for examples in (forget, retain)
    )
    return {t: min(size / (usual.get(t, 0) + 1e-8), _MOST_RATIO) for t, size in sizes.items()}
