"""How a step's batches become a change of weights."""

import math
from collections.abc import Callable, Sequence
from random import Random
from typing import Protocol

import torch
from torch import Tensor

from unlearner.models import LM
from unlearner.training.gradients import Weighted
from unlearner.training.saves import State

_SPREAD, _RATE, _MEMORY = 0.1, 1e-2, 0.9
_BOUNDS = (math.log(0.01), math.log(2000))


class Adder(Protocol):
    def add(self, batches: Sequence[Weighted]) -> list[float]: ...


class Update:
    """AdamW on the weighted sum of the terms."""

    def optimiser(self, weights: dict[str, Tensor], lr: float) -> torch.optim.Optimizer:
        return torch.optim.AdamW(
            weights.values(), lr=lr, betas=(0.8, 0.98), weight_decay=0.0, fused=True
        )

    def take(
        self, gradients: Adder, batches: Sequence[Weighted], state: State, step: Callable[[], None]
    ) -> list[float]:
        """Fill the gradients, call `step`, and return each batch's mean loss before it."""
        means = gradients.add(batches)
        step()
        return means

    def account(self, state: State) -> str:
        """A sentence for the report."""
        return ""


class LearnedWeight(Update):
    """REINFORCE on the logarithm of the keep term's weight (in the style of arXiv 2605.26454).

    The reward is the step's drop in the unweighted losses. The weighted total would only ever
    push the weight to zero.
    """

    def __init__(self, lm: LM, seed: int) -> None:
        self._lm, self._seed = lm, seed

    def take(
        self, gradients: Adder, batches: Sequence[Weighted], state: State, step: Callable[[], None]
    ) -> list[float]:
        if not any(batch.name == "keep" for batch in batches):
            return super().take(gradients, batches, state, step)
        centre = math.log(state.term_weights["keep"])
        offset = Random(f"{self._seed} weight {state.step}").gauss(0, _SPREAD)
        tried = [
            b._replace(weight=b.weight * math.exp(offset)) if b.name == "keep" else b
            for b in batches
        ]
        means = super().take(gradients, tried, state, step)
        reward, memo = sum(means) - sum(map(self._mean_loss, batches)), state.memo
        usual = memo.get("reward", reward)
        slope = (reward - usual) * offset / _SPREAD**2
        memo["reward"] = _MEMORY * usual + (1 - _MEMORY) * reward
        centre += _RATE * _adam_direction(memo, slope, state.step + 1)
        state.term_weights["keep"] = math.exp(min(max(centre, _BOUNDS[0]), _BOUNDS[1]))
        return means

    def account(self, state: State) -> str:
        return f"The keep weight ended at {state.term_weights.get('keep', 0):.3g}."

    @torch.no_grad()
    def _mean_loss(self, batch: Weighted) -> float:
        def total(some: list[int]) -> float:
            return float(batch.loss(self._lm, [batch.samples[at] for at in some]).sum())

        packs = list(self._lm.passes(batch.samples))
        return sum(value for _, value in self._lm.divided(packs, total)) / len(batch.samples)


def _adam_direction(memo: dict[str, float], slope: float, steps: int) -> float:
    memo["first"] = 0.9 * memo.get("first", 0.0) + 0.1 * slope
    memo["second"] = 0.999 * memo.get("second", 0.0) + 0.001 * slope**2
    size = math.sqrt(memo["second"] / (1 - 0.999**steps))
    return memo["first"] / (1 - 0.9**steps) / (size + 1e-8)
