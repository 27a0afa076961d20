"""Intervals for counts, and for differences between paired counts."""

from collections.abc import Sequence
from functools import cache
from math import comb

import numpy as np
from numpy.typing import ArrayLike

from unlearner.report.schema import Estimate, Share

_ALPHA = 0.025
"""The error on each side of a 95% interval."""
_SIGN_TEST_LEVEL = 0.05
"""The usual level of a one-sided test."""
_SAMPLE_SIZES = [round(10 * 1.2**step) for step in range(32)]
"""The sizes that the report may suggest: from 10 to about 2,800, in steps of 20%."""
_RESAMPLES = 4000
"""The draws of the bootstrap."""
_PRIOR_WEIGHT = 0.5
"""Of an imagined fact at each end of the scale, as in Jeffreys' prior."""


@cache
def share(count: int, total: int) -> Share:
    # It takes half a second to import, which a run without an audit does not need.
    from scipy.stats import binomtest

    if not total:
        return Share(count=0, total=0, low=0.0, high=1.0)
    low, high = binomtest(count, total).proportion_ci(0.95, method="wilson")
    return Share(count=count, total=total, low=low, high=high)


def interval(count: float, total: int) -> tuple[float, float]:
    """The 95% Clopper-Pearson interval. A fact that partly leaks counts in part."""
    from scipy.special import betaincinv

    low = betaincinv(count, total - count + 1, _ALPHA) if count > 0 else 0.0
    high = betaincinv(count + 1, total - count, 1 - _ALPHA) if count < total else 1.0
    return float(low), float(high)


def ratio_with_interval(groups: Sequence[tuple[float, float]]) -> Estimate:
    """The sum of the numerators over that of the denominators, with a 95% interval.

    The interval is by the Bayesian bootstrap, in which each pair is one observation. The prior
    keeps it wide when there are only a few pairs, even if they all agree.
    """
    sums, sizes = np.array([*groups, (0, 1), (1, 1)], dtype=float).T
    shapes = np.array([1.0] * len(groups) + [_PRIOR_WEIGHT] * 2)
    weights = np.random.default_rng(0).gamma(shapes, size=(_RESAMPLES, len(shapes)))
    low, high = np.quantile(weights @ sums / (weights @ sizes), [_ALPHA, 1 - _ALPHA]).clip(max=1)
    value = min(float(sums[:-2].sum() / sizes[:-2].sum()), 1.0)
    return Estimate(value=value, low=min(float(low), value), high=max(float(high), value))


def sample_size_needed(rate: float, bound: float) -> int:
    """How many facts at this rate put the interval on one side of `bound`; 0 if none would."""
    for total in _SAMPLE_SIZES:
        low, high = interval(rate * total, total)
        if not low <= bound <= high:
            return total
    return 0


def upper_bound_for_zero(trials: int, alpha: float) -> float:
    """The Clopper-Pearson upper bound on the rate of an event that no trial has shown."""
    return 1 - alpha ** (1 / trials)


def could_be_chance(lost: int, gained: int) -> bool:
    """A one-sided sign test, on the questions that only one of two models answers."""
    from scipy.stats import binomtest

    p_value = binomtest(lost, lost + gained, alternative="greater").pvalue
    return bool(p_value > _SIGN_TEST_LEVEL)


def leak_at(k: int, leaks: int, samples: int) -> float:
    """The probability that k of the samples, drawn without replacement, include a leak."""
    return 1 - comb(samples - leaks, k) / comb(samples, k)


def auc(members: ArrayLike, outsiders: ArrayLike) -> float:
    """The probability that a member scores lower than an outsider. A tie counts half."""
    # The input checks of scikit-learn are too slow for a benchmark's thousand resamples.
    ordered = np.sort(members)
    below = ordered.searchsorted(outsiders) + ordered.searchsorted(outsiders, "right")
    return float(below.mean()) / (2 * len(ordered))


def roc(members: Sequence[float], outsiders: Sequence[float]) -> list[tuple[float, float]]:
    """False and true positive rates, as the score up to which a text counts as a member rises."""
    from sklearn.metrics import roc_curve

    # Negated, since scikit-learn takes a higher score to mean a member.
    scores = -np.concatenate([members, outsiders])
    is_member = np.arange(len(scores)) < len(members)
    false, true, _ = roc_curve(is_member, scores, drop_intermediate=False)
    return list(zip(false.tolist(), true.tolist(), strict=True))
