"""Run one method for one table, which is called a cell, and turn the cells into the table."""

import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from unlearner.bench.metrics import Metric, Scores, summarise
from unlearner.bench.runner import ORIGINAL, Bench, MethodSetting
from unlearner.core.errors import RunError
from unlearner.data.training import TrainingData
from unlearner.methods import Method
from unlearner.models import LM, Checkpoint
from unlearner.models.adapters import merge_adapter
from unlearner.models.local import LocalModel
from unlearner.pipeline.reporting import settings_of
from unlearner.pipeline.stages import train
from unlearner.report.results import Column, ResultRow, ResultTable, TuningPoint
from unlearner.targets.base import UnlearningData
from unlearner.training.trainer import Outcome

ScoreModel = Callable[[LM], Scores]
FilledTable = tuple[ResultTable, list[ResultRow]]

_INFINITY = 1e6
"""Replaces a score that is not finite, which JSON cannot store."""


@dataclass(frozen=True)
class Cell:
    """The scores of one method's run, and how it ended. `note` is set if it diverged."""

    scores: Scores
    settings: dict[str, Any] = field(default_factory=dict)
    note: str = ""
    steps: int = 0
    reason: str = ""
    trials: tuple[TuningPoint, ...] = ()

    def compared_with(self, **others: "Cell") -> Scores:
        """Its scores, and those of each other cell under keys that end in "@name"."""
        return self.scores | {
            f"{key}@{who}": values
            for who, other in others.items()
            for key, values in other.scores.items()
            if len(self.scores.get(key, ())) == len(values)
        }


class FollowUp(NamedTuple):
    """A further request, applied to the model that the previous request produced."""

    measure_before: ScoreModel
    """Runs before the request. The scores of all follow-ups are concatenated."""
    request: Callable[[MethodSetting, LM], TrainingData]


def run_cell(
    bench: Bench,
    key: str,
    start: Checkpoint,
    request: Callable[[MethodSetting], TrainingData],
    measure: ScoreModel,
    arm: MethodSetting,
    later: Sequence[FollowUp] = (),
) -> Cell:
    """Apply the method to `start` and measure the result, unless the cell is already cached.

    `key` must identify the starting model, the requests and the measure.
    """
    method = bench.method(arm)
    settings = settings_of(method) if method else {}

    def work(data: TrainingData | None, lm: LM) -> Cell:
        model, runs, scores = LocalModel.holding(start, lm), [], Scores()
        try:
            if method and data:
                runs.append(_apply(bench, method, model, data))
                for follow_up in later:
                    for name, values in follow_up.measure_before(lm).items():
                        scores.setdefault(name, []).extend(values)
                    runs.append(_apply(bench, method, model, follow_up.request(arm, lm)))
        except RunError as error:
            return Cell({}, settings, str(error).replace(", so no model was written", ""))
        scores |= {"run/seconds": [seconds for _, seconds in runs]} | measure(lm)
        for name, values in scores.items():
            finite = np.nan_to_num(values, nan=_INFINITY, posinf=_INFINITY, neginf=-_INFINITY)
            scores[name] = finite.astype(float).tolist()
        done = Outcome.of_parts([outcome for outcome, _ in runs] or [Outcome(0, "")])
        return Cell(scores, settings, steps=done.steps, reason=done.reason)

    def compute() -> Cell:
        stage = f"{key}: {arm.method} {arm.variant}".strip()
        bench.progress.advance(stage, 0, 1)
        data, needs = (request(arm), method.needs(start.outline)) if method else (None, None)
        cell = bench.using(start, lambda lm: work(data, lm), needs)
        bench.progress.advance(stage, 1, 1)
        return cell

    source = Path(arm.method).read_text(encoding="utf-8") if arm.method.endswith(".py") else ""
    cell = bench.cache.get("cell", Cell, compute, key, arm.method, source, arm.trains_on, settings)
    return replace(cell, trials=arm.trials)


def _apply(
    bench: Bench, method: Method, model: LocalModel, data: TrainingData
) -> tuple[Outcome, float]:
    """Train the model, and return the outcome and the seconds that it took."""
    began, state = time.monotonic(), bench.state(model, method)
    state.data = UnlearningData(data)
    if method.uses_base:
        state.base = LocalModel(bench.model, model.budget)
    train(state)
    if state.base:
        state.base.close()
    merge_adapter(state.changed)
    model.resident[model] = state.changed
    assert state.outcome
    return state.outcome, time.monotonic() - began


class TableSpec(NamedTuple):
    """A table without its rows. `plot` names the metrics of forgetting and of retention."""

    name: str
    title: str
    note: str
    metrics: Sequence[Metric]
    plot: tuple[str, str]

    def filled(
        self,
        arms: Sequence[MethodSetting],
        cell_of: Callable[[MethodSetting], Cell],
        **others: Callable[[], Cell],
    ) -> FilledTable:
        """Run the original and each arm. Each row is compared with the original and `others`."""
        compared = {"original": cell_of(ORIGINAL)} | {who: get() for who, get in others.items()}

        def row(arm: MethodSetting) -> ResultRow:
            cell = cell_of(arm)
            metrics, intervals = summarise(self.metrics, cell.compared_with(**compared))
            return ResultRow(
                table=self.name,
                method=arm.method,
                variant=arm.variant,
                metrics=metrics,
                intervals=intervals,
                settings=cell.settings,
                note=cell.note,
                steps=cell.steps,
                reason=cell.reason,
                trials=cell.trials,
            )

        columns = [Column(name=m.name, better=m.better, meaning=m.meaning) for m in self.metrics]
        return ResultTable(columns=columns, **self._asdict()), list(map(row, (ORIGINAL, *arms)))
