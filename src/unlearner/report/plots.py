"""Lay curves and points out in the page's coordinates."""

import math
from collections.abc import Iterable, Mapping
from typing import NamedTuple

from unlearner.report.schema import Curve

LEFT, TOP, WIDTH, HEIGHT = 52, 10, 250, 150


class Plot(NamedTuple):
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
    points: list[tuple[float, float, int]]
    """Each with its row's number."""
    x_ticks: list[tuple[float, float]]
    y_ticks: list[tuple[float, float]]


def scatter(rows: Iterable[Mapping[str, float | None]], x_name: str, y_name: str) -> Scatter | None:
    pairs = ((row[x_name], row[y_name]) for row in rows)
    points = [(x, y, at) for at, (x, y) in enumerate(pairs, 1) if x is not None and y is not None]
    if not points:
        return None
    widest, tallest = (max(point[axis] for point in points) or 1 for axis in (0, 1))

    def across(x: float) -> float:
        return round(LEFT + WIDTH * max(x, 0) / widest, 1)

    def down(y: float) -> float:
        return round(TOP + HEIGHT * (1 - max(y, 0) / tallest), 1)

    return Scatter(
        [(across(x), down(y), number) for x, y, number in points],
        [(across(x), x) for x in (0, widest / 2, widest)],
        [(down(y), y) for y in (0, tallest / 2, tallest)],
    )
