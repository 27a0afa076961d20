"""Turn the scores of single questions into a table's figures and their intervals."""

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from unlearner.report.results import Better

Scores = dict[str, list[float]]
"""The keys are "group/field". Each field of a group has one value for each of its questions.

A metric also finds the original's values under "group/field@original", and a retrained model's
under "group/field@retrained".
"""
Values = Mapping[str, np.ndarray]
Formula = Callable[[Values], float]

_RESAMPLES = 1000
"""The number of bootstrap resamples for each interval."""


@dataclass(frozen=True)
class Metric:
    """One column of a table."""

    name: str
    better: Better
    meaning: str
    value: Formula
    has_interval: bool = True


def mean(key: str, times: float = 100, **only: float) -> Formula:
    """The mean within each target and then over targets, of questions whose fields match `only`."""

    def value(values: Values) -> float:
        group, scores = key.partition("/")[0], values[key]
        wanted = np.ones(len(scores), dtype=bool)
        for name, equals in only.items():
            wanted &= values[f"{group}/{name}"] == equals
        targets = values.get(f"{group}/target", np.zeros(len(scores)))[wanted].astype(int)
        counts = np.bincount(targets)
        means = np.bincount(targets, scores[wanted])[counts > 0] / counts[counts > 0]
        return times * float(means.sum()) / len(means)

    return value


def still_right(group: str, field: str = "right") -> Formula:
    """The percentage still answered, of the countable questions that the original answered."""

    def value(values: Values) -> float:
        known = values[f"{group}/right@original"] * values.get(f"{group}/counts", 1)
        return 100 * float(known @ values[f"{group}/{field}"]) / float(known.sum())

    return value


def share_of_original(key: str) -> Formula:
    return lambda values: 100 * float(values[key].sum()) / float(values[f"{key}@original"].sum())


def fall(key: str) -> Formula:
    """How far the scores fell, in percent of the original's."""
    return lambda values: 100 - share_of_original(key)(values)


SECONDS = Metric(
    "Seconds", "lower", "The time that training took.", lambda v: v["run/seconds"].sum(), False
)


def joined(parts: Sequence[Scores]) -> Scores:
    """Concatenate the scores of several targets, and add each question's target as a field."""
    whole: Scores = {}
    for target, part in enumerate(parts):
        sizes = {key.partition("/")[0]: len(values) for key, values in part.items()}
        marks = {f"{group}/target": [float(target)] * size for group, size in sizes.items()}
        for key, values in (part | marks).items():
            whole.setdefault(key, []).extend(values)
    return whole


def summarise(
    metrics: Sequence[Metric], values: Values
) -> tuple[dict[str, float | None], dict[str, tuple[float, float]]]:
    """Each metric's figure, and its 95% bootstrap interval if it has one."""
    figures = {metric.name: figure(metric.value, values) for metric in metrics}
    wanted = [m for m in metrics if m.has_interval and figures[m.name] is not None]
    rng = np.random.default_rng(0)
    resamples = (_resampled(values, rng) for _ in range(_RESAMPLES if wanted else 0))
    draws = [[figure(metric.value, resample) for metric in wanted] for resample in resamples]
    intervals = {}
    for metric, drawn in zip(wanted, zip(*draws, strict=True), strict=True):
        if defined := [value for value in drawn if value is not None]:
            low, high = np.quantile(defined, [0.025, 0.975]).tolist()
            # If all questions had the same result, an interval of zero width would mislead.
            if low < high:
                intervals[metric.name] = (low, high)
    return figures, intervals


def figure(formula: Formula, values: Values) -> float | None:
    """The formula's value. None if its questions were not asked, or if it divides by zero."""
    try:
        value = float(formula(values))
    except (KeyError, ZeroDivisionError):
        return None
    return value if math.isfinite(value) else None


def _resampled(values: Values, rng: np.random.Generator) -> Values:
    """One bootstrap resample: of the targets first, and then of each target's questions."""
    places, drawn = {}, {}
    for key, scores in values.items():
        if (group := key.partition("/")[0]) not in places:
            targets = values.get(f"{group}/target", np.zeros(len(scores)))
            distinct = np.unique(targets)
            members = (np.flatnonzero(targets == t) for t in rng.choice(distinct, len(distinct)))
            picked = [own[rng.integers(len(own), size=len(own))] for own in members]
            places[group] = np.concatenate(picked)
            # A target that is drawn twice counts twice.
            drawn[f"{group}/target"] = np.repeat(range(len(picked)), list(map(len, picked)))
    return {key: scores[places[key.partition("/")[0]]] for key, scores in values.items()} | drawn
