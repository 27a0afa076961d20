"""A dry run: what the model knows, what will be kept, and how long the run should take."""

import time
from collections.abc import Sequence

from unlearner.data.example import Example
from unlearner.data.training import TrainingData
from unlearner.methods import Method, Trained
from unlearner.models import LM
from unlearner.pipeline.failures import failures_explained
from unlearner.pipeline.results import Plan, RequestResult
from unlearner.pipeline.runner import run
from unlearner.pipeline.stages import DRY_RUN
from unlearner.pipeline.state import RunState

_SAMPLE = 16
_PASSES_A_STEP = {"lora": 2.4, "full": 3.4}
"""What a training step costs, in forward passes."""
_EARLIEST_EPOCH = 1.25


def plan(state: RunState) -> Plan:
    with failures_explained("there is no plan"):
        run(state, DRY_RUN)
    assert state.evaluator and state.method and state.data
    knowledge, seconds = state.evaluator.knowledge(state.baseline), state.journal.seconds
    fixed = sum(seconds.values()) + seconds["loading"] + seconds["audit"]
    least, most = _training_seconds(state.local.loaded(), state.method, state.data.training)
    return Plan(
        subjects=state.target.titles,
        known=knowledge.known,
        asked=knowledge.asked,
        knows_enough=knowledge.is_enough,
        is_behavior=state.target.kind == "behavior",
        kinds=state.data.kinds,
        kept=state.data.kept,
        keep_examples=len(state.data.training.retain),
        seconds=(fixed + least, fixed + most),
        requests=list(map(RequestResult.of, state.target.requests)),
    )


def _training_seconds(lm: LM, method: Method, data: TrainingData) -> tuple[float, float]:
    if not isinstance(method, Trained):
        return 0.0, 0.0
    is_default = method.uses_extras
    items = data.forget + data.extra_forget * is_default
    twins = [item.twin for item in items if item.twin and is_default]
    forget = _seconds_each(lm, [item.example for item in items]) * len(items)
    held = _seconds_each(lm, twins) * len(twins) + _seconds_each(lm, data.retain) * len(items)
    epoch = (forget + held) * _PASSES_A_STEP[method.tune]
    earliest = min(_EARLIEST_EPOCH, method.epochs) if method.stops_early else method.epochs
    return held + earliest * epoch, held + method.epochs * epoch


def _seconds_each(lm: LM, examples: Sequence[Example]) -> float:
    spread = examples[:: max(len(examples) // _SAMPLE, 1)]
    rows = [lm.encode(example) for example in spread if lm.fits(example)]
    start = time.monotonic()
    lm.logprobs(rows)
    return (time.monotonic() - start) / max(len(rows), 1)
