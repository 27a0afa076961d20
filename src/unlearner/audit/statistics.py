"""Intervals for counts."""

from unlearner.report.schema import Share


def share(count: int, total: int) -> Share:
    # It takes half a second to import, which a run without an audit is spared.
    from scipy.stats import binomtest

    if not total:
        return Share(count=0, total=0, low=0.0, high=1.0)
    low, high = binomtest(count, total).proportion_ci(0.95, method="wilson")
    return Share(count=count, total=total, low=low, high=high)
