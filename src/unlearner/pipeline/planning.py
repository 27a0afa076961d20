"""A dry run: what the model knows, what will be kept, and how long the run should take."""

import time
from collections.abc import Sequence

from unlearner.data.example import Example
from unlearner.data.training import TrainingData
from unlearner.methods import Method, Trained
from unlearner.models import LM
from unlearner.pipeline.failures import failures_explained
from unlearner.pipeline.results import Plan, RequestResult
from unlearner.pipeline.stages import baseline, load, prepare
from unlearner.pipeline.state import RunState

_TIMED_EXAMPLES = 16
"""About this many examples of each set are scored to measure the model's speed."""
_FORWARD_PASSES_PER_STEP = {"lora": 2.4, "full": 3.4}
"""The cost of a training step, relative to a forward pass."""
_EARLIEST_STOP_IN_EPOCHS = 1.25
"""The low estimate assumes that a method with early stopping trains for this long."""


def plan(state: RunState) -> Plan:
    with failures_explained("there is no plan"):
        for stage in (load, prepare, baseline):
            stage(state)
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
    """A low and a high estimate of the training time."""
    if not isinstance(method, Trained):
        return 0.0, 0.0
    items = data.forget + data.extra_forget if method.uses_extras else data.forget
    twins = [item.twin for item in items if item.twin and method.uses_extras]
    forget = _seconds_each(lm, [item.example for item in items]) * len(items)
    retain = _seconds_each(lm, twins) * len(twins) + _seconds_each(lm, data.retain) * len(items)
    epoch = (forget + retain) * _FORWARD_PASSES_PER_STEP[method.tune]
    earliest = min(_EARLIEST_STOP_IN_EPOCHS, method.epochs) if method.stops_early else method.epochs
    return retain + earliest * epoch, retain + method.epochs * epoch


def _seconds_each(lm: LM, examples: Sequence[Example]) -> float:
    spread = examples[:: max(len(examples) // _TIMED_EXAMPLES, 1)]
    rows = [lm.encode(example) for example in spread if lm.fits(example)]
    start = time.monotonic()
    lm.logprobs(rows)
    return (time.monotonic() - start) / max(len(rows), 1)
