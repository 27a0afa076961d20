"""Trace each method's curve of forgetting against keeping, on data that is not reported."""

import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace

from unlearner.bench.cells import Cell
from unlearner.bench.metrics import Metric, arrays, figure
from unlearner.bench.runner import ORIGINAL, Bench, MethodSetting
from unlearner.methods import Method, Trained
from unlearner.methods.default.facts import DefaultForFacts
from unlearner.methods.inference.repe import RepE
from unlearner.methods.sequential.retrain import Retrain
from unlearner.report.results import TuningPoint

_STRIDE = 3


@dataclass(frozen=True)
class Search:
    left: Metric
    kept: Metric
    least_kept: float
    ideal: float = 0.0
    """What `left` would be for a model that had never learnt the forget set."""

    def tuned(
        self, bench: Bench, arm: MethodSetting, trial: Callable[[MethodSetting], Cell]
    ) -> MethodSetting:
        """With its trials, and at the one nearest the ideal that keeps enough, or else most."""
        if not bench.trials or not (strength := _strength(method := bench.method(arm))):
            return arm
        (setting, value), original = strength, trial(ORIGINAL)
        trials: dict[float, TuningPoint] = {}
        while len(trials) < bench.trials and value not in trials:
            cell = trial(arm.having({setting: value}))
            values = arrays(cell.beside(original=original))
            trials[value] = TuningPoint(
                setting=setting,
                value=value,
                metrics={m.name: figure(m.value, values) for m in (self.left, self.kept)},
                steps=cell.steps,
                reason=cell.note or cell.reason,
            )
            value = _next({tried: self._overshoots(done) for tried, done in trials.items()})
        arm = replace(arm, trials=tuple(trials[value] for value in sorted(trials)))
        # `default` and its variants are reported as users get them.
        if arm.method == DefaultForFacts.name or isinstance(method, DefaultForFacts):
            return arm
        return arm.having({setting: max(trials.values(), key=self._merit).value})

    def _overshoots(self, trial: TuningPoint) -> bool:
        left, kept = trial.metrics.values()
        return left is None or kept is None or kept < self.least_kept or left <= self.ideal

    def _merit(self, trial: TuningPoint) -> tuple[bool, float, float]:
        left, kept = trial.metrics.values()
        if left is None or kept is None:
            return False, -math.inf, -trial.value
        holds = kept >= self.least_kept
        return (True, -abs(left - self.ideal), kept) if holds else (False, kept, -left)


def _next(overshoots: Mapping[float, bool]) -> float:
    """Stride on until one value is too weak and one too strong, and then halve the gap."""
    high = min((value for value, does in overshoots.items() if does), default=math.inf)
    low = max((value for value in overshoots if value < high), default=0.0)
    between = math.sqrt(low * high) if low else high / _STRIDE
    value = low * _STRIDE if high == math.inf else between
    return float(f"{value:.2g}")


def _strength(method: Method | None) -> tuple[str, float] | None:
    if isinstance(method, Trained) and not isinstance(method, Retrain):
        return "lr", method.learning_rate
    return ("strength", method.strength) if isinstance(method, RepE) else None
