"""The one training loop."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

from unlearner.core.progress import Progress
from unlearner.models import LM
from unlearner.models.adapters import trainable
from unlearner.models.base_weights import BaseWeights
from unlearner.models.store import Store
from unlearner.training.gradients import Gradients, WeightedBatch
from unlearner.training.privacy import (
    PrivacyAccount,
    PrivacyBudget,
    PrivateGradients,
    poisson_batch,
    spend,
)
from unlearner.training.saves import TrainingState
from unlearner.training.stopping import EarlyStopping
from unlearner.training.terms import Term
from unlearner.training.updates import Update, finite_norm


@dataclass(frozen=True)
class Run:
    """What a method needs to know of the run that it is part of."""

    seed: int
    progress: Progress
    state_file: Path | None = None
    """Where training is saved as it goes. If the file exists, training resumes from it."""
    store: Store = field(default_factory=Store)
    base: BaseWeights | None = None
    """The model that the fine-tuning started from, for a method that uses it."""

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
    privacy: PrivacyAccount | None = None
    probe_accuracies: dict[int, float] = field(default_factory=dict)
    """By block, for a method that fits probes."""
    has_leaks: bool = False
    """Whether the method's own check still found a leak at the end."""

    @classmethod
    def of_parts(cls, parts: Sequence["Outcome"]) -> "Outcome":
        steps, resumed = (sum(p.steps for p in parts), sum(p.resumed_from_step for p in parts))
        return cls(steps, parts[-1].reason, resumed)


@dataclass(frozen=True)
class Trainer:
    lm: LM
    run: Run
    lr: float
    save_every: int
    update: Update = field(default_factory=Update)
    privacy: PrivacyBudget | None = None
    after_step: Callable[[int], None] | None = None

    def train(self, terms: Sequence[Term], stopping: EarlyStopping) -> Outcome:
        """Minimise the terms' weighted mean losses over the weights that require gradients."""
        lm, run, weights = self.lm, self.run, trainable(self.lm)
        terms = [term for term in terms if term.samples]
        optimiser = self.update.optimiser(weights, self.lr)
        spent = spend(self.privacy, terms, stopping.last_step) if self.privacy else None
        gradients = PrivateGradients(lm, weights, terms, spent) if spent else Gradients(lm, weights)
        stopping.remember(weights)
        state = TrainingState(
            weights, optimiser, stopping, {t.name: t.weight for t in terms}, lm.ranks
        )
        if run.state_file and lm.ranks.on_leader(run.state_file.exists):
            state.restore(run.state_file)
        first_step = state.step
        run.progress.advance("Training", state.step, stopping.last_step)
        while state.step < stopping.last_step:
            optimiser.param_groups[0]["lr"] = self.lr * stopping.pace(state.step)
            means = self.update.take(gradients, [self._batch(t, state) for t in terms], state)
            for term, mean in zip(terms, means, strict=True):
                if term.reweigh:
                    weight = state.term_weights[term.name]
                    state.term_weights[term.name] = term.reweigh(state.step, weight, mean)
            state.step += 1
            if self.after_step:
                self.after_step(state.step)
            if stopping.review(state.step, weights):
                optimiser.state.clear()
            if run.state_file and state.step % self.save_every == 0:
                state.save(run.state_file)
            run.progress.advance("Training", state.step, stopping.last_step)
        # The norm also overflows for weights that are finite but too large to compute with.
        finite_norm(list(weights.values()), state.step)
        reason = f"{stopping.reason} {self.update.account(state)}".strip()
        return Outcome(state.step, reason, first_step, spent)

    def _batch(self, term: Term, state: TrainingState) -> WeightedBatch:
        emphasis = state.stopping.retain_factor if term.protects else 1.0
        samples = poisson_batch(term) if self.privacy else term.batch(state.step, self.run.seed)
        return WeightedBatch(
            term.loss, samples, state.term_weights[term.name] * emphasis, term.name
        )
