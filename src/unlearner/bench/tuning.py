"""Choose each baseline's strength on data that is not reported."""

from collections.abc import Callable

from unlearner.bench.cells import FAR, Cell
from unlearner.bench.metrics import Formula, arrays, figure
from unlearner.bench.runner import ORIGINAL, Arm, Bench
from unlearner.methods import Method, Trained
from unlearner.methods.default.facts import DefaultForFacts
from unlearner.methods.inference.repe import RepE
from unlearner.methods.sequential.retrain import Retrain

_FACTORS = (1 / 3, 1.0, 3.0)
_STEERING_FACTORS = (1 / 3, 2 / 3, 1.0)
"""At its usual strength, steering already costs most of the neighbours."""


def tuned(
    bench: Bench, arm: Arm, trial: Callable[[Arm], Cell], left: Formula, kept: Formula, least: float
) -> Arm:
    """Of three settings, the one that leaves least while `kept` holds, or else keeps most."""
    if bench.scale != "cpu" or not (candidates := _candidates(arm, bench.method(arm))):
        return arm
    original = trial(ORIGINAL)

    def merit(candidate: Arm) -> tuple[bool, float]:
        values = arrays(trial(candidate).beside(original=original))
        remains, holds = figure(left, values), figure(kept, values)
        if remains is None or holds is None:
            return False, -FAR
        return (True, -remains) if holds >= least else (False, holds)

    return max(candidates, key=merit)


def _candidates(arm: Arm, method: Method | None) -> list[Arm]:
    # A variant of `default` shares its rate, so that the two differ in one thing.
    if arm.method == DefaultForFacts.name or isinstance(method, DefaultForFacts | Retrain):
        return []
    if isinstance(method, Trained):
        setting, values = "lr", [factor * method.learning_rate for factor in _FACTORS]
    elif isinstance(method, RepE):
        setting, values = "strength", [factor * method.strength for factor in _STEERING_FACTORS]
    else:
        return []
    return [arm.having({setting: float(f"{v:.2g}")}) for v in values]
