"""A dry run: what the model knows, what will be kept, and how long the run should take."""

import time
from collections.abc import Sequence

from unlearner.api.job import Job
from unlearner.api.results import Plan
from unlearner.data.case import TrainingData
from unlearner.data.example import Example
from unlearner.methods import Method, Trained
from unlearner.methods.default import Default
from unlearner.model import LM

_SAMPLE = 16
_PASSES_A_STEP = {"lora": 2.4, "full": 3.4}
"""What a training step costs, in forward passes."""
_EARLIEST_EPOCH = 1.25


def plan(job: Job) -> Plan:
    lm = job.load()
    case = job.case(lm)
    knowledge = job.knowledge(job.baseline(lm, case))
    seconds = job.progress.seconds
    fixed = sum(seconds.values()) + seconds["loading"] + seconds["audit"] / 2
    least, most = _training_seconds(lm, job.method, case.training)
    return Plan(
        subjects=job.request.titles,
        known=knowledge.known,
        asked=knowledge.asked,
        knows_enough=knowledge.is_enough,
        is_behavior=job.request.goal == "behavior",
        kept=case.kept,
        keep_examples=len(case.training.keep),
        seconds=(fixed + least, fixed + most),
    )


def _training_seconds(lm: LM, method: Method, data: TrainingData) -> tuple[float, float]:
    if not isinstance(method, Trained):
        return 0.0, 0.0
    is_default = isinstance(method, Default)
    items = data.forget + data.extra_forget * is_default
    twins = [item.twin for item in items if item.twin and is_default]
    forget = _seconds_each(lm, [item.example for item in items]) * len(items)
    held = _seconds_each(lm, twins) * len(twins) + _seconds_each(lm, data.keep) * len(items)
    epoch = (forget + held) * _PASSES_A_STEP[method.tune]
    earliest = min(_EARLIEST_EPOCH, method.epochs) if method.early_stop else method.epochs
    return held + earliest * epoch, held + method.epochs * epoch


def _seconds_each(lm: LM, examples: Sequence[Example]) -> float:
    spread = examples[:: max(len(examples) // _SAMPLE, 1)]
    rows = [lm.encode(example) for example in spread if lm.fits(example)]
    start = time.monotonic()
    lm.logprobs(rows)
    return (time.monotonic() - start) / max(len(rows), 1)
