"""Fill a table: tune each method on data that is not reported, and then run and score it."""

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple, Protocol

from unlearner.bench.metrics import Metric, figure, summarise
from unlearner.bench.runner import ORIGINAL, Bench, Cell, MethodSetting, RunCell
from unlearner.data.training import TargetKind
from unlearner.methods import Method, Trained
from unlearner.methods.inference import RepE
from unlearner.methods.sequential.retrain import Retrain
from unlearner.report.results import Column, ResultRow, ResultTable, TuningPoint

FilledTable = tuple[ResultTable, list[ResultRow]]

_STEP_FACTOR = 3
"""The search multiplies or divides by this until it has a value on each side of the best."""


class Benchmark(Protocol):
    """Reads its data when it is created. Each function in `tables` runs one table's methods."""

    kind: TargetKind
    arms: list[MethodSetting]
    """The methods that it compares, each with its settings."""
    tables: dict[str, Callable[[], FilledTable]]

    def __init__(self, bench: Bench) -> None: ...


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
        tune: Callable[[MethodSetting], MethodSetting],
        cell_of: RunCell,
        **others: Callable[[], Cell],
    ) -> FilledTable:
        """Run the original and each arm. Each row is compared with the original and `others`."""
        compared = {"original": cell_of(ORIGINAL)} | {who: get() for who, get in others.items()}
        rows = []
        for arm in map(tune, (ORIGINAL, *arms)):
            cell = cell_of(arm)
            metrics, intervals = summarise(self.metrics, cell.compared_with(**compared))
            # The arm lists only the settings that it changes, and the cell lists all of them.
            fields = vars(arm) | vars(cell)
            rows.append(ResultRow(table=self.name, metrics=metrics, intervals=intervals, **fields))
        columns = [Column(**vars(metric)) for metric in self.metrics]
        return ResultTable(columns=columns, **self._asdict()), rows


@dataclass(frozen=True)
class StrengthSearch:
    """Seeks the strength at which `left` is nearest to `ideal` while `kept` reaches `min_kept`."""

    left: Metric
    kept: Metric
    min_kept: float
    ideal: float = 0.0
    """What `left` would be for a model that had never learnt the forget set."""

    def tuned(self, bench: Bench, trial: RunCell, arm: MethodSetting) -> MethodSetting:
        """The arm with its trials, at its best strength. If none keeps enough, that keeps most."""
        if not bench.trials or not (strength := _strength(bench.method(arm))):
            return arm
        (setting, value), original = strength, trial(ORIGINAL)
        trials: dict[float, TuningPoint] = {}
        while len(trials) < bench.trials and value not in trials:
            cell = trial(arm.with_settings({setting: value}))
            values = cell.compared_with(original=original)
            metrics = {m.name: figure(m.value, values) for m in (self.left, self.kept)}
            reason = cell.note or cell.reason
            trials[value] = TuningPoint(
                setting=setting, value=value, metrics=metrics, steps=cell.steps, reason=reason
            )
            value = _next({tried: self._is_too_strong(done) for tried, done in trials.items()})
        arm = replace(arm, trials=tuple(trials[value] for value in sorted(trials)))
        # `default` is reported with the settings that users get.
        if arm.method == "default":
            return arm
        return arm.with_settings({setting: max(trials.values(), key=self._preference).value})

    def tuned_once_per_method(
        self, bench: Bench, trial: RunCell, arms: Sequence[MethodSetting], arm: MethodSetting
    ) -> MethodSetting:
        """Tune only a method's first arm. Its ablations get that arm's learning rate."""
        first = next((other for other in arms if other.method == arm.method), arm)
        best = self.tuned(bench, trial, first)
        if arm == first:
            return best
        return arm.with_settings({"lr": best.settings["lr"]}) if "lr" in best.settings else arm

    def _is_too_strong(self, trial: TuningPoint) -> bool:
        left, kept = trial.metrics.values()
        return left is None or kept is None or kept < self.min_kept or left <= self.ideal

    def _preference(self, trial: TuningPoint) -> tuple[bool, float, float]:
        left, kept = trial.metrics.values()
        if left is None or kept is None:
            return False, -math.inf, -trial.value
        keeps_enough = kept >= self.min_kept
        return (True, -abs(left - self.ideal), kept) if keeps_enough else (False, kept, -left)


def _next(too_strong: Mapping[float, bool]) -> float:
    """The next value to try. Once one value is too weak and one too strong, it bisects them."""
    high = min((value for value in too_strong if too_strong[value]), default=math.inf)
    low = max((value for value in too_strong if value < high), default=0.0)
    between = math.sqrt(low * high) if low else high / _STEP_FACTOR
    value = low * _STEP_FACTOR if high == math.inf else between
    return float(f"{value:.2g}")


def _strength(method: Method | None) -> tuple[str, float] | None:
    """The setting to tune and its current value, or None if the method has no such setting."""
    if isinstance(method, Trained) and not isinstance(method, Retrain):
        return "lr", method.learning_rate
    return ("strength", method.strength) if isinstance(method, RepE) else None
