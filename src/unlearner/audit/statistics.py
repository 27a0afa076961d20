"""Intervals for counts."""

from scipy.stats import binomtest

from unlearner.report.schema import Share


def share(count: int, total: int) -> Share:
    if not total:
        return Share(count=0, total=0, low=0.0, high=1.0)
    low, high = binomtest(count, total).proportion_ci(0.95, method="wilson")
    return Share(count=count, total=total, low=low, high=high)
