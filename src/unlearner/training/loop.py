"""The one training loop."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import torch

from unlearner.data.errors import RunError
from unlearner.data.progress import Progress
from unlearner.model import LM
from unlearner.model.adapters import trainable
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
    supervisor.begin(weights)
    state = State(weights, optimiser, supervisor, {term.name: term.weight for term in terms})
    if run.state_file and run.state_file.exists():
        state.restore(run.state_file)
    first_step = state.step
    run.progress.advance("Training", state.step, supervisor.last_step)
    while state.step < supervisor.last_step:
        optimiser.param_groups[0]["lr"] = lr * supervisor.pace(state.step)
        for term in terms:
            _accumulate(lm, term, state, run.seed)
        norm = torch.nn.utils.clip_grad_norm_(weights.values(), _LARGEST_GRADIENT)
        optimiser.step()
        optimiser.zero_grad()
        state.step += 1
        # The norm also overflows for weights that are finite but too large to compute with.
        if not (norm.isfinite() and torch.nn.utils.get_total_norm(weights.values()).isfinite()):
            raise RunError(
                f"Training diverged at step {state.step}, so no model was written. Try a lower lr."
            )
        if supervisor.review(state.step, weights):
            optimiser.state.clear()
        if run.state_file and state.step % save_every == 0:
            state.save(run.state_file)
        run.progress.advance("Training", state.step, supervisor.last_step)
    return Outcome(state.step, supervisor.reason, first_step)


def _accumulate(lm: LM, term: Term, state: State, seed: int) -> None:
    """One pack at a time, so that memory does not grow with the batch."""
    lessons = term.batch(state.step, seed) if term.lessons else []
    weight = state.term_weights[term.name]
    emphasis = state.supervisor.protection if term.protects else 1.0
    mean = 0.0
    for run in lm.passes(lessons):
        share = term.loss(lm, [lessons[index] for index in run]).sum() / len(lessons)
        (share * (weight * emphasis)).backward()
        mean += share.item()
    if term.reweigh:
        state.term_weights[term.name] = term.reweigh(state.step, weight, mean)
