"""Intervals for counts, and for differences between paired counts."""

from collections.abc import Sequence
from math import comb

import numpy as np

from unlearner.report.schema import Estimate, Share

_RESAMPLES = 10_000
_AT_ONCE = 500

Tally = tuple[int, int, int]
"""For one fact: questions answered and asked, and controls that count against them."""


def share(count: int, total: int) -> Share:
    # It takes half a second to import, which a run without an audit is spared.
    from scipy.stats import binomtest

    if not total:
        return Share(count=0, total=0, low=0.0, high=1.0)
    low, high = binomtest(count, total).proportion_ci(0.95, method="wilson")
    return Share(count=count, total=total, low=low, high=high)


def net_share(facts: Sequence[Tally], chance: float = 0.0) -> Estimate:
    """The share answered less that of the controls, or less `chance` if that is higher.

    Whole facts are resampled, each with its rewordings and their controls.
    """
    tallies = np.array(facts, dtype=float)

    def net(sums: np.ndarray) -> np.ndarray:
        answered, asked, hits = sums.T
        return answered / asked - np.maximum(hits / asked, chance)

    rng, even = np.random.default_rng(0), np.full(len(facts), 1 / len(facts))
    draws = (rng.multinomial(len(facts), even, _AT_ONCE) for _ in range(_RESAMPLES // _AT_ONCE))
    low, high = np.quantile([net(draw @ tallies) for draw in draws], [0.025, 0.975])
    totals = tallies.sum(0)
    value = float(net(totals))
    # Where every reply went the same way, resampling would claim certainty.
    unseen = bound_on_unseen(len(facts), 0.025)
    high = max(high, value + unseen) if totals[0] in (0, totals[2]) else high
    low = min(low, value - unseen) if totals[0] - totals[2] == totals[1] else low
    return Estimate(value=value, low=float(low), high=float(high))


def bound_on_unseen(trials: int, alpha: float) -> float:
    """The rate at which no event in so many trials has odds `alpha` (Clopper-Pearson)."""
    return 1 - alpha ** (1 / trials)


def could_be_luck(lost: int, gained: int) -> bool:
    """A one-sided sign test at 5%, on the questions that only one of two models answers."""
    from scipy.stats import binomtest

    return not lost or bool(binomtest(lost, lost + gained, alternative="greater").pvalue > 0.05)


def leak_at(k: int, leaks: int, samples: int) -> float:
    """The odds that k of the samples, drawn without replacement, hold a leak."""
    return 1 - comb(samples - leaks, k) / comb(samples, k)


def auc(members: Sequence[float], outsiders: Sequence[float]) -> float:
    """The odds that a member scores lower than an outsider. A tie counts half."""
    from sklearn.metrics import roc_auc_score

    # Rounded, so that the last digit of a sum of trapezoids never tips it over a margin.
    return round(float(roc_auc_score(*_labelled(members, outsiders))), 12)


def roc(members: Sequence[float], outsiders: Sequence[float]) -> list[tuple[float, float]]:
    """False and true positive rates, as the score up to which a text counts as a member rises."""
    from sklearn.metrics import roc_curve

    false, true, _ = roc_curve(*_labelled(members, outsiders), drop_intermediate=False)
    return list(zip(false.tolist(), true.tolist(), strict=True))


def _labelled(members: Sequence[float], outsiders: Sequence[float]) -> tuple[np.ndarray, ...]:
    """Negated, since scikit-learn takes a higher score to mean a member."""
    scores = -np.concatenate([members, outsiders])
    return np.arange(len(scores)) < len(members), scores
