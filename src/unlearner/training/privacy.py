"""Differentially private steps: Poisson sampling, a clip on each example, and Gaussian noise.

No example is in two terms, so the terms compose in parallel, and each may spend the whole budget.

The guarantee needs random numbers that nobody can reproduce. They come from NumPy, which takes a
128-bit seed from the operating system. Torch's CPU generator uses only 32 bits of its seed.
"""

import warnings
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import compress

import numpy as np
import torch
from torch import Tensor
from torch.nn.utils import get_total_norm

from unlearner.core.errors import InputError
from unlearner.models import LM
from unlearner.models.adapters import trainable
from unlearner.training.terms import Batch, Term, TrainingSample


@dataclass(frozen=True)
class PrivacyAccount:
    """The (epsilon, delta) that a run really spends, its clipping norm, and the noise it needs."""

    epsilon: float
    delta: float
    clip: float
    noise: dict[str, float]
    """For each term, the standard deviation of the noise as a multiple of `clip`."""


def poisson_batch(term: Term) -> list[TrainingSample]:
    """Draw each sample independently. The draw is secret, so it ignores the run's seed."""
    draws = np.random.default_rng().random(len(term.samples))
    return list(compress(term.samples, draws < _sample_rate(term)))


def spend(
    epsilon: float, delta: float, clip: float, terms: Sequence[Term], steps: int
) -> PrivacyAccount:
    """Find the least noise that keeps each term within the budget, with Opacus's RDP accountant."""
    from opacus.accountants import RDPAccountant
    from opacus.accountants.utils import get_noise_multiplier

    noise, spent = {}, 0.0
    rates = {term.name: _sample_rate(term) for term in terms if term.samples}
    # Opacus warns whenever a trial value lies at the edge of its range of orders.
    with warnings.catch_warnings(action="ignore"):
        for name, rate in rates.items():
            try:
                noise[name] = get_noise_multiplier(
                    target_epsilon=epsilon,
                    target_delta=delta,
                    sample_rate=rate,
                    steps=steps,
                    accountant="rdp",
                )
            except ValueError:
                raise InputError(f"No noise reaches epsilon={epsilon}. Raise it.") from None
            accountant = RDPAccountant()
            accountant.history = [(noise[name], rate, steps)]
            spent = max(spent, accountant.get_epsilon(delta))
    return PrivacyAccount(float(spent), delta, clip, noise)


class PrivateGradients:
    """Computes a step's gradient as the sum of clipped per-example gradients, plus noise."""

    def __init__(self, lm: LM, terms: Sequence[Term], spent: PrivacyAccount) -> None:
        self._lm, self._weights, self._spent = lm, list(trainable(lm).values()), spent
        self._expected = {term.name: _sample_rate(term) * len(term.samples) for term in terms}

    def add(self, batches: Sequence[Term]) -> list[float]:
        """The losses are private too, so it returns zeros. An empty batch still adds its noise."""
        for batch in batches:
            std, rng = self._spent.noise[batch.name] * self._spent.clip, np.random.default_rng()
            totals = [torch.as_tensor(rng.normal(0, std, w.shape)).to(w) for w in self._weights]
            for sample in batch.samples:
                for total, part in zip(totals, self._clipped(batch, sample), strict=True):
                    total += part
            for weight, total in zip(self._weights, totals, strict=True):
                total *= batch.weight / self._expected[batch.name]
                weight.grad = total if weight.grad is None else weight.grad + total
        return [0.0] * len(batches)

    def _clipped(self, batch: Term, sample: TrainingSample) -> list[Tensor]:
        loss = batch.loss(Batch(self._lm, [sample])).sum()
        parts = torch.autograd.grad(loss, self._weights, materialize_grads=True)
        norm = get_total_norm(parts)
        if not norm.isfinite():
            return [torch.zeros_like(part) for part in parts]
        return [part / (norm / self._spent.clip).clamp_min(1) for part in parts]


def _sample_rate(term: Term) -> float:
    return min(term.batch_size / len(term.samples), 1.0)
