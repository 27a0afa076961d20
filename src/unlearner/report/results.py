"""The contents of a benchmark's results.json, and its page."""

from dataclasses import dataclass
from importlib.resources import files
from pathlib import Path
from typing import Literal

from pydantic import JsonValue

from unlearner.report.page import content_security_policy, environment
from unlearner.report.pairs import write_pair
from unlearner.report.plots import HEIGHT, LEFT, TOP, WIDTH
from unlearner.report.schema import Frozen

FORMAT = 1
RESULTS_NAME = "results.json"

Better = Literal["lower", "higher", "as retrained", "nearer 0", "nearer 0.5"]


class Column(Frozen):
    name: str
    better: Better
    meaning: str


class Table(Frozen):
    name: str
    title: str
    note: str
    columns: list[Column]
    plot: tuple[str, str]
    """The metrics of forgetting and of keeping that are drawn against each other."""


class Row(Frozen):
    table: str
    method: str
    variant: str
    metrics: dict[str, float | None]
    """None where it was not run."""
    intervals: dict[str, tuple[float, float]]
    """95%, from resampling targets and then questions."""
    settings: dict[str, JsonValue]
    note: str = ""


class Results(Frozen):
    format: int = FORMAT
    benchmark: str
    scale: str
    model: str
    revision: str | None = None
    """The hub's commit; None for a folder."""
    seed: int
    created: str
    versions: dict[str, str]
    tables: list[Table]
    rows: list[Row]


@dataclass(frozen=True)
class _Scatter:
    points: list[tuple[float, float, int]]
    """Each with its row's number."""
    x_ticks: list[tuple[float, float]]
    y_ticks: list[tuple[float, float]]


def write_results(results: Results, folder: Path) -> None:
    stylesheet = files(__package__).joinpath("templates/report.css").read_text(encoding="utf-8")
    template, policy = (
        environment().get_template("results.html"),
        content_security_policy(stylesheet),
    )
    page = template.render(results=results, scatter=_scatter, stylesheet=stylesheet, policy=policy)
    write_pair(folder / RESULTS_NAME, results, page)


def _scatter(table: Table, rows: list[Row]) -> _Scatter | None:
    pairs = ((row.metrics[table.plot[0]], row.metrics[table.plot[1]]) for row in rows)
    found = [(x, y, at) for at, (x, y) in enumerate(pairs, 1) if x is not None and y is not None]
    if not found:
        return None
    widest, tallest = (max(point[axis] for point in found) or 1 for axis in (0, 1))

    def across(x: float) -> float:
        return round(LEFT + WIDTH * max(x, 0) / widest, 1)

    def down(y: float) -> float:
        return round(TOP + HEIGHT * (1 - max(y, 0) / tallest), 1)

    return _Scatter(
        [(across(x), down(y), number) for x, y, number in found],
        [(across(x), x) for x in (0, widest / 2, widest)],
        [(down(y), y) for y in (0, tallest / 2, tallest)],
    )
