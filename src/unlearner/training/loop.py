"""The one training loop."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import torch

from unlearner.data.errors import RunError
from unlearner.data.progress import Tick
from unlearner.model import LM
from unlearner.model.adapters import trainable
from unlearner.training.supervisor import Supervisor
from unlearner.training.terms import Term

_LARGEST_GRADIENT = 1.0


@dataclass(frozen=True)
class Outcome:
    steps: int
    reason: str
    resumed_from_step: int = 0


def train(
    lm: LM,
    terms: Sequence[Term],
    supervisor: Supervisor,
    *,
    lr: float,
    seed: int,
    tick: Tick,
    after_step: Callable[[], None] = lambda: None,
) -> Outcome:
    """Minimise the terms' weighted mean losses over the weights that require gradients."""
    weights = trainable(lm)
    optimiser = torch.optim.AdamW(
        weights.values(), lr=lr, betas=(0.8, 0.98), weight_decay=0.0, fused=True
    )
    supervisor.begin(weights)
    step = 0
    while step < supervisor.last_step:
        optimiser.param_groups[0]["lr"] = lr * supervisor.pace(step)
        for term in terms:
            emphasis = supervisor.protection if term.protects else 1.0
            _accumulate(lm, term, step, seed, term.weight * emphasis)
        norm = torch.nn.utils.clip_grad_norm_(weights.values(), _LARGEST_GRADIENT)
        optimiser.step()
        optimiser.zero_grad()
        after_step()
        step += 1
        # Squaring overflows for weights that are finite but too large to compute with.
        if not (norm.isfinite() and torch.nn.utils.get_total_norm(weights.values()).isfinite()):
            raise RunError(
                f"Training diverged at step {step}, so no model was written. Try a lower lr."
            )
        if supervisor.review(step, weights):
            optimiser.state.clear()
        tick(step, supervisor.last_step)
    return Outcome(step, supervisor.reason)


def _accumulate(lm: LM, term: Term, step: int, seed: int, weight: float) -> None:
    """One pack at a time, so that memory does not grow with the batch."""
    lessons = term.batch(step, seed) if term.lessons else []
    for run in lm.passes(lessons):
        losses = term.loss(lm, [lessons[index] for index in run])
        (losses.sum() * (weight / len(lessons))).backward()
