"""Update rules: how the batches of one step become a change of weights."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from random import Random

import torch
from torch import Tensor
from torch.nn.utils import clip_grads_with_norm_, get_total_norm

from unlearner.core.errors import RunError
from unlearner.models import LM
from unlearner.models.distributed import whole
from unlearner.training.batch import Batch
from unlearner.training.gradients import Gradients, WeightedBatch
from unlearner.training.privacy import PrivateGradients
from unlearner.training.saves import TrainingState
from unlearner.training.terms import FORGET, RETAIN

_ADAM_BETAS = (0.8, 0.98)
"""The decay rates of AdamW's two moments, for every method."""
_EXPLORATION_STD = 0.1
"""The standard deviation of the random offset that each step adds to the log of the weight."""
_POLICY_LR = 1e-2
"""Adam's learning rate for the log of the weight."""
_BASELINE_DECAY = 0.9
"""The decay of the moving average of the reward, which is REINFORCE's baseline."""
_LOG_WEIGHT_RANGE = (math.log(0.01), math.log(2000))
"""The learned weight stays between 0.01 and 2,000."""

AnyGradients = Gradients | PrivateGradients


class Update:
    """The plain rule: AdamW on the weighted sum of the terms."""

    def optimiser(self, weights: dict[str, Tensor], lr: float) -> torch.optim.Optimizer:
        return torch.optim.AdamW(weights.values(), lr, _ADAM_BETAS, weight_decay=0.0, fused=True)

    def take(
        self, gradients: AnyGradients, batches: Sequence[WeightedBatch], state: TrainingState
    ) -> list[float]:
        """Take one step, and return each batch's mean loss from before the step."""
        means = gradients.add(batches)
        _optimiser_step(state)
        return means

    def account(self, state: TrainingState) -> str:
        """A sentence for the report."""
        return ""


class LearnedWeight(Update):
    """Learns the log of the retain term's weight by REINFORCE (in the style of arXiv 2605.26454).

    The reward is the step's drop in the unweighted losses. A reward from the weighted total would
    only push the weight towards zero.
    """

    def __init__(self, lm: LM, seed: int) -> None:
        self._lm, self._seed = lm, seed

    def take(
        self, gradients: AnyGradients, batches: Sequence[WeightedBatch], state: TrainingState
    ) -> list[float]:
        if not any(batch.name == RETAIN for batch in batches):
            return super().take(gradients, batches, state)
        log_weight = math.log(state.term_weights[RETAIN])
        offset = Random(f"{self._seed} weight {state.step}").gauss(0, _EXPLORATION_STD)
        tried = [
            b._replace(weight=b.weight * math.exp(offset)) if b.name == RETAIN else b
            for b in batches
        ]
        means = super().take(gradients, tried, state)
        reward, memo = sum(means) - sum(map(self._mean_loss, batches)), state.memo
        baseline = memo.get("reward", reward)
        gradient = (reward - baseline) * offset / _EXPLORATION_STD**2
        memo["reward"] = _BASELINE_DECAY * baseline + (1 - _BASELINE_DECAY) * reward
        log_weight += _POLICY_LR * _adam_direction(memo, gradient, state.step + 1)
        low, high = _LOG_WEIGHT_RANGE
        state.term_weights[RETAIN] = math.exp(min(max(log_weight, low), high))
        return means

    def account(self, state: TrainingState) -> str:
        return f"The keep weight ended at {state.term_weights.get(RETAIN, 0):.3g}."

    @torch.no_grad()
    def _mean_loss(self, batch: WeightedBatch) -> float:
        def total(some: list[int]) -> float:
            return float(batch.loss(Batch(self._lm, [batch.samples[at] for at in some])).sum())

        packs = list(self._lm.passes(batch.samples))
        return sum(value for _, value in self._lm.divided(packs, total)) / len(batch.samples)


@dataclass(frozen=True)
class GradientProjection:
    """How one matrix's forget gradient is masked, projected and scaled."""

    mask: Tensor | float = 1.0
    preserve: float = 0.0
    """The share of its component along the retain gradient that is removed."""
    strength: float = 1.0

    def applied(self, forget: Tensor, retain: Tensor) -> Tensor:
        masked = self.mask * forget
        along = (masked * retain).sum() / (retain.square().sum() + 1e-12)
        return self.strength * (masked - self.preserve * along * retain)


class ProjectedUpdate(Update):
    """Removes from the forget gradient the component that would harm the retain set."""

    def __init__(self, projections: Mapping[str, GradientProjection], *, use_adam: bool) -> None:
        self._projections, self._use_adam = projections, use_adam

    def optimiser(self, weights: dict[str, Tensor], lr: float) -> torch.optim.Optimizer:
        if self._use_adam:
            return super().optimiser(weights, lr)
        return torch.optim.SGD(weights.values(), lr=lr, fused=True)

    def take(
        self, gradients: AnyGradients, batches: Sequence[WeightedBatch], state: TrainingState
    ) -> list[float]:
        means, by_term = [], {}
        for batch in batches:
            means += gradients.add([batch])
            by_term[batch.name] = _gradients(state)
            state.optimiser.zero_grad()
        for name, forget in by_term[FORGET].items():
            retain = by_term.get(RETAIN, {}).get(name, torch.zeros_like(forget))
            state.weights[name].grad = retain + self._projections[name].applied(forget, retain)
        # A memorised row's gradient is almost zero, so only its direction is used.
        parts = list(_gradients(state).values())
        length = get_total_norm(parts).clamp_min(1e-12)
        for gradient in parts:
            gradient /= length
        _optimiser_step(state)
        return means


def _gradients(state: TrainingState) -> dict[str, Tensor]:
    return {name: weight.grad for name, weight in state.weights.items() if weight.grad is not None}


def _adam_direction(memo: dict[str, float], gradient: float, steps: int) -> float:
    """Adam's update for one number, with the usual betas. `memo` stores the moments."""
    memo["first"] = 0.9 * memo.get("first", 0.0) + 0.1 * gradient
    memo["second"] = 0.999 * memo.get("second", 0.0) + 0.001 * gradient**2
    size = math.sqrt(memo["second"] / (1 - 0.999**steps))
    return memo["first"] / (1 - 0.9**steps) / (size + 1e-8)


def _optimiser_step(state: TrainingState) -> None:
    """Take one step of the optimiser, on gradients clipped to a norm of 1."""
    norm = finite_norm(list(_gradients(state).values()), state.step + 1)
    if norm.device.type in ("cpu", "cuda"):
        # A fused optimiser divides by this as it goes, which saves a pass over the gradients.
        state.optimiser.grad_scale = norm.clamp_min(1)  # type: ignore[attr-defined]
    else:
        # Not every version's MPS kernel reads `grad_scale`.
        clip_grads_with_norm_(list(state.weights.values()), 1.0, norm)
    state.optimiser.step()
    state.optimiser.zero_grad()


def finite_norm(tensors: list[Tensor], step: int) -> Tensor:
    """The total norm of the tensors. Raises `RunError` if it is not finite."""
    if (norm := whole(get_total_norm(tensors))).isfinite():
        return norm
    raise RunError(f"Training diverged at step {step}, so no model was written. Try a lower lr.")
