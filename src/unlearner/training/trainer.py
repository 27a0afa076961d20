"""The one training loop."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

import torch
from torch.nn.utils import get_total_norm

from unlearner.core.errors import RunError
from unlearner.core.progress import Progress
from unlearner.models import LM
from unlearner.models.adapters import trainable
from unlearner.models.distributed.sharding import whole
from unlearner.models.store import Store
from unlearner.training.gradients import Gradients, Weighted
from unlearner.training.privacy import Budget, PrivateGradients, Spent, poisson_batch, spend
from unlearner.training.saves import State
from unlearner.training.stopping import EarlyStopping
from unlearner.training.terms import Term
from unlearner.training.updates import Update

_LARGEST_GRADIENT = 1.0


@dataclass(frozen=True)
class Run:
    """What a method needs to know of the run that it is part of."""

    seed: int
    progress: Progress
    state_file: Path | None = None
    """Where training is saved as it goes. If the file exists, training resumes from it."""
    store: Store = field(default_factory=Store)

    def part(self, index: int) -> "Run":
        """For a method that trains several times. Each time is saved, and resumed, on its own."""
        if not index or not self.state_file:
            return self
        return replace(self, state_file=self.state_file.with_suffix(f".{index}.safetensors"))


@dataclass(frozen=True)
class Outcome:
    steps: int
    reason: str
    resumed_from_step: int = 0
    privacy: Spent | None = None
    probe_accuracies: dict[int, float] = field(default_factory=dict)
    """By block, for a method that fits probes."""

    @classmethod
    def of_parts(cls, parts: Sequence["Outcome"]) -> "Outcome":
        steps, resumed = (sum(p.steps for p in parts), sum(p.resumed_from_step for p in parts))
        return cls(steps, parts[-1].reason, resumed)


def train(
    lm: LM,
    terms: Sequence[Term],
    stopping: EarlyStopping,
    run: Run,
    *,
    lr: float,
    save_every: int,
    update: Update | None = None,
    privacy: Budget | None = None,
) -> Outcome:
    """Minimise the terms' weighted mean losses over the weights that require gradients."""
    weights, update = trainable(lm), update or Update()
    terms = [term for term in terms if term.samples]
    optimiser = update.optimiser(weights, lr)
    spent = spend(privacy, terms, stopping.last_step) if privacy else None
    gradients = PrivateGradients(lm, weights, terms, spent) if spent else Gradients(lm, weights)
    stopping.begin(weights)
    term_weights = {term.name: term.weight for term in terms}
    state = State(weights, optimiser, stopping, term_weights, lm.ranks)
    if run.state_file and lm.ranks.on_leader(run.state_file.exists):
        state.restore(run.state_file)
    first_step = state.step

    def weighted(term: Term) -> Weighted:
        emphasis = stopping.protection if term.protects else 1.0
        samples = poisson_batch(term) if spent else term.batch(state.step, run.seed)
        return Weighted(term.loss, samples, state.term_weights[term.name] * emphasis, term.name)

    run.progress.advance("Training", state.step, stopping.last_step)
    while state.step < stopping.last_step:
        optimiser.param_groups[0]["lr"] = lr * stopping.pace(state.step)
        means = update.take(gradients, list(map(weighted, terms)), state, lambda: _step(state))
        for term, mean in zip(terms, means, strict=True):
            if term.reweigh:
                weight = state.term_weights[term.name]
                state.term_weights[term.name] = term.reweigh(state.step, weight, mean)
        state.step += 1
        if stopping.review(state.step, weights):
            optimiser.state.clear()
        if run.state_file and state.step % save_every == 0:
            state.save(run.state_file)
        run.progress.advance("Training", state.step, stopping.last_step)
    # The norm also overflows for weights that are finite but too large to compute with.
    _require_finite(whole(get_total_norm(list(weights.values()))), state.step)
    reason = f"{stopping.reason} {update.account(state)}".strip()
    return Outcome(state.step, reason, first_step, spent)


def _step(state: State) -> None:
    norm = whole(get_total_norm([w.grad for w in state.weights.values() if w.grad is not None]))
    _require_finite(norm, state.step + 1)
    # A fused optimiser divides by this as it goes, which saves a pass over the gradients.
    state.optimiser.grad_scale = (norm / _LARGEST_GRADIENT).clamp_min(1)  # type: ignore[attr-defined]
    state.optimiser.step()
    state.optimiser.zero_grad()


def _require_finite(norm: torch.Tensor, step: int) -> None:
    if not norm.isfinite():
        raise RunError(
            f"Training diverged at step {step}, so no model was written. Try a lower lr."
        )
