"""Lay curves and points out in the page's coordinates."""

import math
from collections.abc import Iterable, Mapping, Sequence
from itertools import chain
from typing import NamedTuple

from unlearner.report.schema import Curve

LEFT = 52
TOP = 10
WIDTH = 250
HEIGHT = 150
"""The plotting area, inside the `viewBox` that the templates give each chart."""

Figures = Mapping[str, float | None]


class Plot(NamedTuple):
    """A curve, in the page's coordinates."""

    lines: dict[str, str]
    """By series, the `points` of an SVG polyline."""
    x_ticks: list[tuple[float, str]]
    y_ticks: list[tuple[float, str]]


def plot(curve: Curve) -> Plot:
    points = [point for series in curve.series.values() for point in series]
    first, last = min(x for x, _ in points), max(x for x, _ in points)
    decades = max(math.ceil(math.log10(max(1.0, *(y for _, y in points)))), 1)

    def across(x: float) -> float:
        return round(LEFT + WIDTH * (x - first) / ((last - first) or 1), 1)

    def down(y: float) -> float:
        # Rank 1 is at the top, so that higher always means better known.
        return round(TOP + HEIGHT * (1 - y if curve.is_share else math.log10(y) / decades), 1)

    if curve.is_share:
        y_ticks = [(down(y), f"{y:.0%}") for y in (0, 0.5, 1)]
    else:
        y_ticks = [(down(10**power), f"{10**power:,}") for power in range(decades + 1)]
    middle = (first + last) / 2 if last <= 1 else (first + last) // 2
    return Plot(
        lines={
            who: " ".join(f"{across(x)},{down(y)}" for x, y in series)
            for who, series in curve.series.items()
        },
        x_ticks=[(across(x), f"{x:g}") for x in dict.fromkeys((first, middle, last))],
        y_ticks=y_ticks,
    )


class Scatter(NamedTuple):
    """A benchmark's results, in the page's coordinates."""

    series: dict[int, list[tuple[float, float]]]
    """By the number of a row, its points."""
    x_ticks: list[tuple[float, float]]
    y_ticks: list[tuple[float, float]]


def scatter(rows: Iterable[Sequence[Figures]], x_name: str, y_name: str) -> Scatter | None:
    """Each row has one point, or a curve of them."""
    pairs = [[(point[x_name], point[y_name]) for point in row] for row in rows]
    series = [[(x, y) for x, y in own if x is not None and y is not None] for own in pairs]
    if not (points := list(chain(*series))):
        return None
    widest, tallest = (max(point[axis] for point in points) or 1 for axis in (0, 1))

    def across(x: float) -> float:
        return round(LEFT + WIDTH * max(x, 0) / widest, 1)

    def down(y: float) -> float:
        return round(TOP + HEIGHT * (1 - max(y, 0) / tallest), 1)

    return Scatter(
        {at: [(across(x), down(y)) for x, y in own] for at, own in enumerate(series, 1) if own},
        [(across(x), x) for x in (0, widest / 2, widest)],
        [(down(y), y) for y in (0, tallest / 2, tallest)],
    )
