"""How a step's batches become a change of weights."""

import math
from collections.abc import Sequence
from random import Random

import torch
from torch import Tensor
from torch.nn.utils import clip_grads_with_norm_, get_total_norm

from unlearner.core.errors import RunError
from unlearner.models import LM
from unlearner.models.distributed.sharding import whole
from unlearner.training.batch import Batch
from unlearner.training.gradients import Gradients, WeightedBatch
from unlearner.training.privacy import PrivateGradients
from unlearner.training.saves import TrainingState
from unlearner.training.terms import RETAIN

_SPREAD, _RATE, _MEMORY = 0.1, 1e-2, 0.9
_BOUNDS = (math.log(0.01), math.log(2000))

Adder = Gradients | PrivateGradients


class Update:
    """AdamW on the weighted sum of the terms."""

    def optimiser(self, weights: dict[str, Tensor], lr: float) -> torch.optim.Optimizer:
        return torch.optim.AdamW(
            weights.values(), lr=lr, betas=(0.8, 0.98), weight_decay=0.0, fused=True
        )

    def take(
        self, gradients: Adder, batches: Sequence[WeightedBatch], state: TrainingState
    ) -> list[float]:
        """Fill the gradients, call `descend`, and return each batch's mean loss before it."""
        means = gradients.add(batches)
        descend(state)
        return means

    def account(self, state: TrainingState) -> str:
        """A sentence for the report."""
        return ""


class LearnedWeight(Update):
    """REINFORCE on the logarithm of the retain term's weight (in the style of arXiv 2605.26454).

    The reward is the step's drop in the unweighted losses. The weighted total would only ever
    push the weight to zero.
    """

    def __init__(self, lm: LM, seed: int) -> None:
        self._lm, self._seed = lm, seed

    def take(
        self, gradients: Adder, batches: Sequence[WeightedBatch], state: TrainingState
    ) -> list[float]:
        if not any(batch.name == RETAIN for batch in batches):
            return super().take(gradients, batches, state)
        centre = math.log(state.term_weights[RETAIN])
        offset = Random(f"{self._seed} weight {state.step}").gauss(0, _SPREAD)
        tried = [
            b._replace(weight=b.weight * math.exp(offset)) if b.name == RETAIN else b
            for b in batches
        ]
        means = super().take(gradients, tried, state)
        reward, memo = sum(means) - sum(map(self._mean_loss, batches)), state.memo
        usual = memo.get("reward", reward)
        slope = (reward - usual) * offset / _SPREAD**2
        memo["reward"] = _MEMORY * usual + (1 - _MEMORY) * reward
        centre += _RATE * _adam_direction(memo, slope, state.step + 1)
        state.term_weights[RETAIN] = math.exp(min(max(centre, _BOUNDS[0]), _BOUNDS[1]))
        return means

    def account(self, state: TrainingState) -> str:
        return f"The keep weight ended at {state.term_weights.get(RETAIN, 0):.3g}."

    @torch.no_grad()
    def _mean_loss(self, batch: WeightedBatch) -> float:
        def total(some: list[int]) -> float:
            return float(batch.loss(Batch(self._lm, [batch.samples[at] for at in some])).sum())

        packs = list(self._lm.passes(batch.samples))
        return sum(value for _, value in self._lm.divided(packs, total)) / len(batch.samples)


def _adam_direction(memo: dict[str, float], slope: float, steps: int) -> float:
    memo["first"] = 0.9 * memo.get("first", 0.0) + 0.1 * slope
    memo["second"] = 0.999 * memo.get("second", 0.0) + 0.001 * slope**2
    size = math.sqrt(memo["second"] / (1 - 0.999**steps))
    return memo["first"] / (1 - 0.9**steps) / (size + 1e-8)


def descend(state: TrainingState) -> None:
    """One step of the optimiser, on gradients clipped to a norm of 1."""
    norm = finite_norm(
        [w.grad for w in state.weights.values() if w.grad is not None], state.step + 1
    )
    if norm.device.type in ("cpu", "cuda"):
        # A fused optimiser divides by this as it goes, which saves a pass over the gradients.
        state.optimiser.grad_scale = norm.clamp_min(1)  # type: ignore[attr-defined]
    else:
        # Not every version's MPS kernel reads `grad_scale`.
        clip_grads_with_norm_(list(state.weights.values()), 1.0, norm)
    state.optimiser.step()
    state.optimiser.zero_grad()


def finite_norm(tensors: list[Tensor], step: int) -> Tensor:
    if (norm := whole(get_total_norm(tensors))).isfinite():
        return norm
    raise RunError(f"Training diverged at step {step}, so no model was written. Try a lower lr.")
