"""An update rule that learns the weight of the retain term during training."""

import math
from collections.abc import Sequence
from dataclasses import replace
from random import Random

import torch

from unlearner.models import LM
from unlearner.training.terms import RETAIN, Batch, Term
from unlearner.training.trainer import TrainingState, Update

_EXPLORATION_STD = 0.1
"""The standard deviation of the random offset that each step adds to the log of the weight."""
_POLICY_LR = 1e-2
"""Adam's learning rate for the log of the weight."""
_BASELINE_DECAY = 0.9
"""The decay of the moving average of the reward, which is REINFORCE's baseline."""
_LOG_WEIGHT_RANGE = (math.log(0.01), math.log(2000))
"""The learned weight stays between 0.01 and 2,000."""


class LearnedWeight(Update):
    """Learns the log of the retain term's weight by REINFORCE (in the style of arXiv 2605.26454).

    The reward is the step's drop in the unweighted losses. A reward from the weighted total would
    only push the weight towards zero.
    """

    def step(self, batches: Sequence[Term], state: TrainingState) -> list[float]:
        if RETAIN not in state.term_weights:
            return super().step(batches, state)
        offset = Random(f"{state.seed} weight {state.step}").gauss(0, _EXPLORATION_STD)
        factor, memo = math.exp(offset), state.memo
        tried = [replace(b, weight=b.weight * factor) if b.name == RETAIN else b for b in batches]
        means = super().step(tried, state)
        reward = sum(means) - sum(_mean_loss(state.lm, batch) for batch in batches)
        baseline = memo.get("reward", reward)
        gradient = (reward - baseline) * offset / _EXPLORATION_STD**2
        memo["reward"] = _BASELINE_DECAY * baseline + (1 - _BASELINE_DECAY) * reward
        log_weight = math.log(state.term_weights[RETAIN])
        log_weight += _POLICY_LR * _adam_direction(memo, gradient, state.step + 1)
        low, high = _LOG_WEIGHT_RANGE
        state.term_weights[RETAIN] = math.exp(min(max(log_weight, low), high))
        return means

    def summary(self, state: TrainingState) -> str:
        return f"The keep weight ended at {state.term_weights.get(RETAIN, 0):.3g}."


@torch.no_grad()
def _mean_loss(lm: LM, batch: Term) -> float:
    def total(some: list[int]) -> float:
        return float(batch.loss(Batch(lm, [batch.samples[at] for at in some])).sum())

    packs = list(lm.passes(batch.samples))
    return sum(value for _, value in lm.divided(packs, total)) / len(batch.samples)


def _adam_direction(memo: dict[str, float], gradient: float, steps: int) -> float:
    """Adam's update for one number, with the usual betas. `memo` stores the moments."""
    memo["first"] = 0.9 * memo.get("first", 0.0) + 0.1 * gradient
    memo["second"] = 0.999 * memo.get("second", 0.0) + 0.001 * gradient**2
    size = math.sqrt(memo["second"] / (1 - 0.999**steps))
    return memo["first"] / (1 - 0.9**steps) / (size + 1e-8)
