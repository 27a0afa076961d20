"""Train and score one model, and keep the scores for a resumed run."""

import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from unlearner.bench.metrics import Scores
from unlearner.bench.runner import Bench, MethodSetting
from unlearner.core.errors import RunError
from unlearner.data.training import TrainingData
from unlearner.methods import Method
from unlearner.models import LM, Checkpoint
from unlearner.models.adapters import merge_adapter
from unlearner.models.local import LocalModel
from unlearner.pipeline.reporting import settings_of
from unlearner.pipeline.stages import train
from unlearner.report.results import TuningPoint
from unlearner.targets.base import UnlearningData
from unlearner.training.trainer import Outcome

Measure = Callable[[LM], Scores]

FAR = 1e6
"""Stands for a score that is not finite."""


@dataclass(frozen=True)
class Cell:
    scores: Scores
    settings: dict[str, Any] = field(default_factory=dict)
    note: str = ""
    steps: int = 0
    reason: str = ""
    trials: tuple[TuningPoint, ...] = ()

    def beside(self, **others: "Cell") -> Scores:
        """Its scores, with those of the models that it is compared with."""
        return self.scores | {
            f"{key}@{who}": values
            for who, other in others.items()
            for key, values in other.scores.items()
            if len(self.scores.get(key, ())) == len(values)
        }


class FollowUp(NamedTuple):
    """A further request, put to the model as the one before left it."""

    look: Measure
    """Taken first. Each follow-up's values are added to the end of the same fields."""
    request: Callable[[MethodSetting, LM], TrainingData]


def run_cell(
    bench: Bench,
    key: str,
    start: Checkpoint,
    request: Callable[[MethodSetting], TrainingData],
    measure: Measure,
    arm: MethodSetting,
    later: Sequence[FollowUp] = (),
) -> Cell:
    """`key` names the start, the requests and the measure."""
    method = bench.method(arm)
    settings = settings_of(method) if method else {}

    def work(data: TrainingData | None, lm: LM) -> Cell:
        model, runs, scores = LocalModel.holding(start, lm), [], Scores()
        try:
            if method and data:
                runs.append(_applied(bench, method, model, data))
                for look, ask in later:
                    for name, values in look(lm).items():
                        scores.setdefault(name, []).extend(values)
                    runs.append(_applied(bench, method, model, ask(arm, lm)))
        except RunError as error:
            return Cell({}, settings, str(error).replace(", so no model was written", ""))
        scores |= {"run/seconds": [seconds for _, seconds in runs]} | measure(lm)
        finite = {k: np.nan_to_num(v, nan=FAR, posinf=FAR, neginf=-FAR) for k, v in scores.items()}
        scores = {key: values.astype(float).tolist() for key, values in finite.items()}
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
    cell = bench.remembered("cell", Cell, compute, key, arm.method, source, arm.trains_on, settings)
    return replace(cell, trials=arm.trials)


def _applied(
    bench: Bench, method: Method, model: LocalModel, data: TrainingData
) -> tuple[Outcome, float]:
    """How it ended, and after how many seconds."""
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
