"""Search for each method's learning rate or strength, on data that is not reported."""

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace

from unlearner.bench.cells import Cell
from unlearner.bench.metrics import Metric, arrays, figure
from unlearner.bench.runner import ORIGINAL, Bench, MethodSetting
from unlearner.methods import Method, Trained
from unlearner.methods.inference import RepE
from unlearner.methods.sequential.retrain import Retrain
from unlearner.report.results import TuningPoint

RunTrial = Callable[[MethodSetting], Cell]

_STEP_FACTOR = 3
"""The search multiplies or divides by this until it has a value on each side of the best."""


@dataclass(frozen=True)
class StrengthSearch:
    """Seeks the strength at which `left` is nearest to `ideal` while `kept` reaches `min_kept`."""

    left: Metric
    kept: Metric
    min_kept: float
    ideal: float = 0.0
    """What `left` would be for a model that had never learnt the forget set."""

    def tuned(self, bench: Bench, arm: MethodSetting, trial: RunTrial) -> MethodSetting:
        """The arm with its trials, at its best strength. If none keeps enough, that keeps most."""
        if not bench.trials or not (strength := _strength(bench.method(arm))):
            return arm
        (setting, value), original = strength, trial(ORIGINAL)
        trials: dict[float, TuningPoint] = {}
        while len(trials) < bench.trials and value not in trials:
            cell = trial(arm.with_settings({setting: value}))
            values = arrays(cell.compared_with(original=original))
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
        self, bench: Bench, arm: MethodSetting, arms: Sequence[MethodSetting], trial: RunTrial
    ) -> MethodSetting:
        """Tune only a method's first arm. Its ablations get that arm's learning rate."""
        first = next((other for other in arms if other.method == arm.method), arm)
        best = self.tuned(bench, first, trial)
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
    high = min(
        (value for value, is_too_strong in too_strong.items() if is_too_strong), default=math.inf
    )
    low = max((value for value in too_strong if value < high), default=0.0)
    between = math.sqrt(low * high) if low else high / _STEP_FACTOR
    value = low * _STEP_FACTOR if high == math.inf else between
    return float(f"{value:.2g}")


def _strength(method: Method | None) -> tuple[str, float] | None:
    """The setting to tune and its current value, or None if the method has no such setting."""
    if isinstance(method, Trained) and not isinstance(method, Retrain):
        return "lr", method.learning_rate
    return ("strength", method.strength) if isinstance(method, RepE) else None
