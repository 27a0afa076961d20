"""From one value for each question to a table's figures and their intervals."""

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from unlearner.report.results import Better

Scores = dict[str, list[float]]
"""By "group/field". A group's fields have one value for each of the same questions.

A row also sees the original's as "group/field@original", and a retrained model's as "@retrained".
"""
Values = Mapping[str, np.ndarray]
Formula = Callable[[Values], float]

_RESAMPLES = 1000


@dataclass(frozen=True)
class Metric:
    name: str
    better: Better
    meaning: str
    value: Formula
    has_interval: bool = True


def mean(key: str, times: float = 100, **only: float) -> Formula:
    """Over the questions whose other fields equal `only`: within each target, then over targets."""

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
    """The percentage of the countable questions that the original answered, pooled."""

    def value(values: Values) -> float:
        known = values[f"{group}/right@original"] * values.get(f"{group}/counts", 1)
        return 100 * float(known @ values[f"{group}/{field}"]) / float(known.sum())

    return value


def known_count(name: str, of: str, group: str) -> Metric:
    """The size of `still_right`'s denominator, which shows what one question is worth."""

    def value(values: Values) -> float:
        return float(values[f"{group}/right@original"] @ values[f"{group}/counts"])

    return Metric(name, "higher", f"How many probes “{of}” counts.", value, has_interval=False)


def share_of_original(key: str) -> Formula:
    return lambda values: 100 * float(values[key].sum()) / float(values[f"{key}@original"].sum())


SECONDS = Metric(
    "Seconds", "lower", "The time that training took.", lambda v: v["run/seconds"].sum(), False
)


def joined(parts: Sequence[Scores]) -> Scores:
    """One part for each target."""
    whole: Scores = {}
    for target, part in enumerate(parts):
        sizes = {key.partition("/")[0]: len(values) for key, values in part.items()}
        marks = {f"{group}/target": [float(target)] * size for group, size in sizes.items()}
        for key, values in (part | marks).items():
            whole.setdefault(key, []).extend(values)
    return whole


def summarise(
    metrics: Sequence[Metric], scores: Scores
) -> tuple[dict[str, float | None], dict[str, tuple[float, float]]]:
    values = arrays(scores)
    figures = {metric.name: figure(metric.value, values) for metric in metrics}
    wanted = [m for m in metrics if m.has_interval and figures[m.name] is not None]
    rng, draws = np.random.default_rng(0), []
    for _ in range(_RESAMPLES if wanted else 0):
        resampled = _resampled(values, rng)
        draws.append([figure(metric.value, resampled) for metric in wanted])
    intervals = {}
    for metric, drawn in zip(wanted, zip(*draws, strict=True), strict=True):
        if defined := [value for value in drawn if value is not None]:
            low, high = np.quantile(defined, [0.025, 0.975]).tolist()
            # Where every question went the same way, resampling would claim certainty.
            if low < high:
                intervals[metric.name] = (low, high)
    return figures, intervals


def arrays(scores: Scores) -> Values:
    return {key: np.array(values) for key, values in scores.items() if values}


def figure(formula: Formula, values: Values) -> float | None:
    """None if its questions were not put, or there is nothing to divide by."""
    try:
        value = float(formula(values))
    except (KeyError, ZeroDivisionError):
        return None
    return value if math.isfinite(value) else None


def _resampled(values: Values, rng: np.random.Generator) -> Values:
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
