"""Lay a curve out in the page's coordinates."""

import math
from dataclasses import dataclass

from unlearner.report.schema import Curve

LEFT, TOP, WIDTH, HEIGHT = 52, 10, 250, 150


@dataclass(frozen=True)
class Plot:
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
