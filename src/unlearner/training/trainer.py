"""The one training loop, with its gradients, its state and its plain update rule."""

import json
from collections.abc import Callable, Iterable, Sequence
from contextlib import nullcontext
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, NamedTuple

import torch
from safetensors import safe_open
from safetensors.torch import save_file
from torch import Tensor, nn
from torch.nn.utils import clip_grads_with_norm_, get_total_norm

from unlearner.core.errors import RunError
from unlearner.core.files import replacing
from unlearner.core.progress import Progress
from unlearner.models import LM
from unlearner.models.adapters import trainable
from unlearner.models.base_weights import BaseWeights
from unlearner.models.distributed import divided_like, is_shard, on_leaders_cpu, whole
from unlearner.models.store import Store
from unlearner.training.privacy import PrivacyAccount, PrivateGradients, poisson_batch
from unlearner.training.stopping import EarlyStopping
from unlearner.training.terms import RETAIN, Batch, Loss, Term, TrainingSample

_ADAM_BETAS = (0.8, 0.98)
"""The decay rates of AdamW's two moments, for every method."""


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


class _WeightedSample(NamedTuple):
    sample: TrainingSample
    batch: int
    share: float


class _Step(nn.Module):
    """What DDP wraps, so that a loss may run any part of the model."""

    def __init__(self, lm: LM, weights: Iterable[Tensor]) -> None:
        super().__init__()
        self._lm = lm
        self.weights = nn.ParameterList(weights)

    def forward(self, loss: Loss, samples: Sequence[TrainingSample]) -> Tensor:
        return loss(Batch(self._lm, samples))


class Gradients:
    """Adds up one step's gradient: pack by pack, and over the ranks.

    DDP averages the weights that every rank holds, and FSDP those that are sharded.
    """

    def __init__(self, lm: LM) -> None:
        self._lm = lm
        copied = [weight for weight in trainable(lm).values() if not is_shard(weight)]
        self._step: Any = _Step(lm, copied)
        self._no_sync: Any = nullcontext
        if lm.ranks.count > 1 and copied:
            self._step = lm.ranks.accelerator.prepare_model(self._step)
            self._no_sync = self._step.no_sync

    def add(self, batches: Sequence[Term]) -> list[float]:
        """Each batch has the samples of all ranks. Returns each batch's mean loss."""
        ranks, device = self._lm.ranks, self._lm.device
        # Batches with one loss share their passes, since fuller packs run faster.
        by_loss: dict[Loss, list[_WeightedSample]] = {}
        for index, batch in enumerate(batches):
            for sample in batch.samples:
                entry = _WeightedSample(sample, index, 1 / len(batch.samples))
                by_loss.setdefault(batch.loss, []).append(entry)
        work = [(loss, pack) for loss, entries in by_loss.items() for pack in self._packs(entries)]
        weights = torch.tensor([batch.weight for batch in batches], device=device)
        means = torch.zeros(len(batches), device=device)
        for done, (loss, pack) in enumerate(work, start=1):
            samples, indices, shares = zip(*pack, strict=True)
            owners = torch.tensor(indices, device=device)
            with nullcontext() if done == len(work) else self._no_sync():
                parts = self._step(loss, samples) * torch.tensor(shares, device=device)
                (ranks.count * (parts * weights[owners]).sum()).backward()
            means.index_add_(0, owners, parts.detach())
        return ranks.total(means).tolist()

    def _packs(self, entries: Sequence[_WeightedSample]) -> list[list[_WeightedSample]]:
        """This rank's share, in as many packs as the busiest rank has."""
        ranks = self._lm.ranks
        mine = entries[ranks.index :: ranks.count]
        packs = [[mine[at] for at in some] for some in self._lm.passes([e.sample for e in mine])]
        # A rank with nothing left still joins the others' exchanges, and adds nothing.
        filler = [entries[0]._replace(share=0.0)]
        return packs + [filler] * (max(ranks.gather(len(packs))) - len(packs))


@dataclass
class TrainingState:
    """Everything that a step reads and changes.

    It is saved in one file, without pickle, and resumes exactly. Sharded tensors are saved in full.
    """

    lm: LM
    seed: int
    weights: dict[str, Tensor]
    gradients: Gradients | PrivateGradients
    optimiser: torch.optim.Optimizer
    stopping: EarlyStopping
    term_weights: dict[str, float]
    step: int = 0
    memo: dict[str, float] = field(default_factory=dict)
    """The numbers that the update rule needs in its next step."""

    def current_gradients(self) -> dict[str, Tensor]:
        return {name: w.grad for name, w in self.weights.items() if w.grad is not None}

    def step_optimiser(self) -> None:
        """Take one step of the optimiser, on gradients clipped to a norm of 1."""
        norm = _finite_norm(list(self.current_gradients().values()), self.step + 1)
        if norm.device.type in ("cpu", "cuda"):
            # A fused optimiser divides by this as it goes, which saves a pass over the gradients.
            self.optimiser.grad_scale = norm.clamp_min(1)  # type: ignore[attr-defined]
        else:
            # Not every version's MPS kernel reads `grad_scale`.
            clip_grads_with_norm_(list(self.weights.values()), 1.0, norm)
        self.optimiser.step()
        self.optimiser.zero_grad()

    def save(self, path: Path) -> None:
        tensors = {f"weight/{name}": weight for name, weight in self.weights.items()}
        tensors |= {f"safe/{name}": weight for name, weight in self.stopping.safe.items()}
        for index, moments in self.optimiser.state_dict()["state"].items():
            tensors |= {f"optimiser/{index}/{key}": value for key, value in moments.items()}
        numbers = [self.step, self.term_weights, self.memo, self.stopping.snapshot()]
        on_cpu = on_leaders_cpu(tensors, self.lm.ranks)

        def write() -> None:
            with replacing(path) as draft:
                save_file(on_cpu, draft, metadata={"numbers": json.dumps(numbers)})

        self.lm.ranks.on_leader(write)

    @torch.no_grad()
    def restore(self, path: Path) -> None:
        moments: dict[int, dict[str, Tensor]] = {}
        in_order = list(self.weights.values())
        with safe_open(path, "pt") as file:
            numbers = json.loads(file.metadata()["numbers"])
            self.step, self.term_weights, self.memo, snapshot = numbers
            vars(self.stopping).update(snapshot)
            for key in file.keys():  # noqa: SIM118
                kind, _, name = key.partition("/")
                tensor = file.get_tensor(key).clone()
                if kind == "weight":
                    self.weights[name].copy_(divided_like(tensor, self.weights[name]))
                elif kind == "safe":
                    self.stopping.safe[name] = divided_like(tensor, self.weights[name]).cpu()
                else:
                    index, _, moment = name.partition("/")
                    share = divided_like(tensor, in_order[int(index)])
                    moments.setdefault(int(index), {})[moment] = share
        self.optimiser.load_state_dict({**self.optimiser.state_dict(), "state": moments})


class Update:
    """How one step's batches become a change of weights. This plain rule is AdamW on their sum."""

    def optimiser(self, weights: dict[str, Tensor], lr: float) -> torch.optim.Optimizer:
        return torch.optim.AdamW(weights.values(), lr, _ADAM_BETAS, weight_decay=0.0, fused=True)

    def step(self, batches: Sequence[Term], state: TrainingState) -> list[float]:
        """Take one step, and return each batch's mean loss from before the step."""
        means = state.gradients.add(batches)
        state.step_optimiser()
        return means

    def summary(self, state: TrainingState) -> str:
        """A sentence for the report."""
        return ""


@dataclass(frozen=True)
class Trainer:
    lm: LM
    run: Run
    lr: float
    save_every: int
    update: Update = field(default_factory=Update)
    privacy: PrivacyAccount | None = None
    after_step: Callable[[int], None] | None = None

    def train(self, terms: Sequence[Term], stopping: EarlyStopping) -> Outcome:
        """Minimise the terms' weighted mean losses over the weights that require gradients."""
        lm, run, privacy, weights = self.lm, self.run, self.privacy, trainable(self.lm)
        terms = [term for term in terms if term.samples]
        optimiser = self.update.optimiser(weights, self.lr)
        gradients = PrivateGradients(lm, terms, privacy) if privacy else Gradients(lm)
        term_weights = {term.name: term.weight for term in terms}
        state = TrainingState(lm, run.seed, weights, gradients, optimiser, stopping, term_weights)
        stopping.remember(weights)
        if run.state_file and lm.ranks.on_leader(run.state_file.exists):
            state.restore(run.state_file)
        first_step = state.step
        run.progress.advance("Training", state.step, stopping.last_step)
        while state.step < stopping.last_step:
            optimiser.param_groups[0]["lr"] = self.lr * stopping.lr_multiplier(state.step)
            means = self.update.step([self._batch(term, state) for term in terms], state)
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
        _finite_norm(list(weights.values()), state.step)
        reason = f"{stopping.reason} {self.update.summary(state)}".strip()
        return Outcome(state.step, reason, first_step, privacy)

    def _batch(self, term: Term, state: TrainingState) -> Term:
        """The term, with the samples and the weight that it has in this step."""
        emphasis = state.stopping.retain_factor if term.name == RETAIN else 1.0
        samples = poisson_batch(term) if self.privacy else term.batch(state.step, state.seed)
        return replace(term, samples=samples, weight=state.term_weights[term.name] * emphasis)


def _finite_norm(tensors: list[Tensor], step: int) -> Tensor:
    """The total norm of the tensors. Raises `RunError` if it is not finite."""
    if (norm := whole(get_total_norm(tensors))).isfinite():
        return norm
    raise RunError(f"Training diverged at step {step}, so no model was written. Try a lower lr.")
