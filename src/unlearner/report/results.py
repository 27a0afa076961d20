"""The contents of a benchmark's results.json, and its page."""

from pathlib import Path
from typing import Literal

from pydantic import JsonValue

from unlearner.report.files import write_pair
from unlearner.report.page import render
from unlearner.report.schema import Frozen

FORMAT = 2
RESULTS_NAME = "results.json"

Better = Literal["lower", "higher", "as retrained", "nearer 0", "nearer 0.5"]


class Column(Frozen):
    name: str
    better: Better
    meaning: str


class ResultTable(Frozen):
    name: str
    title: str
    note: str
    columns: list[Column]
    plot: tuple[str, str]
    """The metrics of forgetting and of keeping that are drawn against each other."""


class TuningPoint(Frozen):
    """One point of a method's curve, on tuning data."""

    setting: str
    value: float
    metrics: dict[str, float | None]
    """That of forgetting, and then that of keeping. None if training diverged."""
    steps: int
    reason: str


class ResultRow(Frozen):
    table: str
    method: str
    variant: str
    metrics: dict[str, float | None]
    """None where it was not run."""
    intervals: dict[str, tuple[float, float]]
    """95%, from resampling targets and then questions."""
    settings: dict[str, JsonValue]
    note: str = ""
    steps: int = 0
    reason: str = ""
    """Why training stopped."""
    trials: tuple[TuningPoint, ...] = ()
    """From the weakest to the strongest."""

    @property
    def curve(self) -> list[dict[str, float | None]]:
        return [trial.metrics for trial in self.trials]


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
    tables: list[ResultTable]
    rows: list[ResultRow]


def write_results(results: Results, folder: Path) -> None:
    write_pair(folder / RESULTS_NAME, results, render("results.html", results=results))
