"""The one training loop."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path

import torch
from torch.nn.utils import get_total_norm

from unlearner.data.errors import RunError
from unlearner.data.progress import Progress
from unlearner.model import LM
from unlearner.model.adapters import trainable
from unlearner.model.sharding import whole
from unlearner.model.store import Store
from unlearner.training.gradients import Gradients, Weighted
from unlearner.training.saves import State
from unlearner.training.supervisor import Supervisor
from unlearner.training.terms import Term

_LARGEST_GRADIENT = 1.0


@dataclass(frozen=True)
class Run:
    """What a method needs to know of the run that it is part of."""

    seed: int
    progress: Progress
    state_file: Path | None = None
    """Where training is saved as it goes. If the file exists, training resumes from it."""
    store: Store = field(default_factory=Store)


@dataclass(frozen=True)
class Outcome:
    steps: int
    reason: str
    resumed_from_step: int = 0


def train(
    lm: LM,
    terms: Sequence[Term],
    supervisor: Supervisor,
    run: Run,
    *,
    lr: float,
    save_every: int,
) -> Outcome:
    """Minimise the terms' weighted mean losses over the weights that require gradients."""
    weights = trainable(lm)
    optimiser = torch.optim.AdamW(
        weights.values(), lr=lr, betas=(0.8, 0.98), weight_decay=0.0, fused=True
    )
    gradients = Gradients(lm, weights)
    supervisor.begin(weights)
    term_weights = {term.name: term.weight for term in terms}
    state = State(weights, optimiser, supervisor, term_weights, lm.ranks)
    if run.state_file and lm.ranks.on_leader(run.state_file.exists):
        state.restore(run.state_file)
    first_step = state.step
    run.progress.advance("Training", state.step, supervisor.last_step)
    while state.step < supervisor.last_step:
        optimiser.param_groups[0]["lr"] = lr * supervisor.pace(state.step)
        _accumulate(gradients, terms, state, run.seed)
        norm = whole(get_total_norm([w.grad for w in weights.values() if w.grad is not None]))
        _require_finite(norm, state.step + 1)
        # The fused optimiser divides by this as it goes, which saves a pass over the gradients.
        optimiser.grad_scale = (norm / _LARGEST_GRADIENT).clamp_min(1)  # type: ignore[attr-defined]
        optimiser.step()
        optimiser.zero_grad()
        state.step += 1
        if supervisor.review(state.step, weights):
            optimiser.state.clear()
        if run.state_file and state.step % save_every == 0:
            state.save(run.state_file)
        run.progress.advance("Training", state.step, supervisor.last_step)
    # The norm also overflows for weights that are finite but too large to compute with.
    _require_finite(whole(get_total_norm(list(weights.values()))), state.step)
    return Outcome(state.step, supervisor.reason, first_step)


def _accumulate(gradients: Gradients, terms: Sequence[Term], state: State, seed: int) -> None:
    def weighted(term: Term) -> Weighted:
        emphasis = state.supervisor.protection if term.protects else 1.0
        weight = state.term_weights[term.name] * emphasis
        return Weighted(term.loss, term.batch(state.step, seed), weight)

    active = [term for term in terms if term.lessons]
    means = gradients.add(list(map(weighted, active)))
    for term, mean in zip(active, means, strict=True):
        if term.reweigh:
            weight = state.term_weights[term.name]
            state.term_weights[term.name] = term.reweigh(state.step, weight, mean)


def _require_finite(norm: torch.Tensor, step: int) -> None:
    if not norm.isfinite():
        raise RunError(
            f"Training diverged at step {step}, so no model was written. Try a lower lr."
        )
