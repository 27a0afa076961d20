"""Run one method for one table, which is called a cell.

All cells of a run share the model, the scale, the data and the cache.
"""

import time
from collections.abc import Callable, Iterable, Sequence
from dataclasses import astuple, dataclass, field, replace
from functools import cached_property, partial
from itertools import chain
from pathlib import Path
from random import Random
from typing import Any, Literal, TypeVar

import numpy as np

from unlearner.bench.metrics import Scores, Values
from unlearner.bench.sources import Sources
from unlearner.core.cache import Cache
from unlearner.core.digests import code_digest
from unlearner.core.errors import InputError, RunError
from unlearner.core.progress import Progress
from unlearner.data.training import TargetKind, TrainingData
from unlearner.methods import Method, RunConditions, Trained
from unlearner.methods.catalogue import configure, find, setting_names
from unlearner.methods.default.method import Default
from unlearner.methods.sequential.retrain import Retrain
from unlearner.models import LM, Checkpoint
from unlearner.models.adapters import merge_adapter
from unlearner.models.base_weights import BaseWeights
from unlearner.models.budget import MemoryNeeds
from unlearner.models.local import LocalModel
from unlearner.pipeline.config import RunConfig
from unlearner.pipeline.reporting import settings_of
from unlearner.pipeline.stages import apply_method, data_needs
from unlearner.report.results import TuningPoint
from unlearner.targets.base import Target
from unlearner.training.trainer import Outcome, Run

T = TypeVar("T")
ScoreModel = Callable[[LM], Scores]
LaterRequests = Callable[[LM, Scores], Iterable[TrainingData]]
"""Yields further requests, each for the model that the previous one produced.

It may add scores of its own between the requests.
"""

_INFINITY = 1e6
"""Replaces a score that is not finite, which JSON cannot store."""


@dataclass(frozen=True)
class MethodSetting:
    """A method with its settings. It gives one row of a table, and is also called an arm."""

    method: str
    variant: str = ""
    """Tells apart the rows of one method."""
    settings: dict[str, Any] = field(default_factory=dict)
    trains_on: str = ""
    """Which of the benchmark's training sets it gets. By default, what `forget` would use."""
    trials: tuple[TuningPoint, ...] = ()
    has_base: bool = False
    """Whether the method is given the model that the benchmark's fine-tuning started from."""

    def with_settings(self, settings: dict[str, Any]) -> "MethodSetting":
        return replace(self, settings=self.settings | settings)


ORIGINAL = MethodSetting("original")
DEFAULT_WITH_BASE = MethodSetting("default", "with --base", has_base=True)


@dataclass(frozen=True)
class Cell:
    """The scores of one method's run, and how it ended. `note` is set if it diverged."""

    scores: Scores
    settings: dict[str, Any] = field(default_factory=dict)
    note: str = ""
    steps: int = 0
    reason: str = ""

    def compared_with(self, **others: "Cell") -> Values:
        """Its scores, and those of each other cell under keys that end in "@name"."""
        scores = self.scores | {
            f"{key}@{who}": values
            for who, other in others.items()
            for key, values in other.scores.items()
            if len(self.scores.get(key, ())) == len(values)
        }
        return {key: np.array(values) for key, values in scores.items() if values}


RunCell = Callable[[MethodSetting], Cell]


@dataclass
class Bench:
    """One run of `unlearner bench`."""

    model: Checkpoint
    kind: TargetKind
    scale: Literal["smoke", "cpu", "paper"]
    config: RunConfig
    sources: Sources
    methods: Sequence[str]
    progress: Progress
    trials: int = 0
    """How many strengths each method tries on tuning data."""

    @property
    def folder(self) -> Path:
        return self.config.workspace.out / "cells"

    def by_scale(self, smoke: T, cpu: T, paper: T) -> T:
        return {"smoke": smoke, "cpu": cpu, "paper": paper}[self.scale]

    def sample(
        self, items: Sequence[T], smoke: int, cpu: int | None = None, paper: int | None = None
    ) -> list[T]:
        """Sample as many items as the scale says, or all of them for None.

        The sample ignores the seed, so that runs can be compared.
        """
        count = self.by_scale(smoke, cpu, paper)
        if count is None or count >= len(items):
            return list(items)
        return Random(0).sample(list(items), count)

    def chosen(self, arms: Sequence[MethodSetting]) -> list[MethodSetting]:
        """The arms that the user asked for. A method that is not among them gets its defaults."""
        if not self.methods:
            return list(arms)
        listed = {arm.method for arm in arms} | {ORIGINAL.method}
        others = [MethodSetting(name) for name in self.methods if name not in listed]
        return [arm for arm in arms if arm.method in self.methods] + others

    def check(self, arms: Sequence[MethodSetting]) -> None:
        has_records = self.kind in ("records", "options")
        use = RunConditions(self.kind, self.model, has_retain_records=has_records)
        for method in filter(None, map(self.method, arms)):
            method.check(use)
            self.model.budget(method.needs(self.model.outline))

    def method(self, arm: MethodSetting) -> Method | None:
        """The configured method, or None for the original."""
        if arm.method == ORIGINAL.method:
            return None
        kind, settings = find(arm.method), dict(arm.settings)
        if issubclass(kind, Retrain):
            settings["start"] = self.model.source.pinned if self.model.source else ""
        elif self.scale == "smoke" and issubclass(kind, Trained):
            settings["epochs"] = 1
            if "early_stop" in setting_names(kind, self.kind, arm.has_base):
                settings["early_stop"] = False
        return configure(kind, settings, self.kind, arm.has_base)

    def cell(
        self,
        key: str,
        start: Checkpoint,
        request: Callable[[MethodSetting], TrainingData],
        measure: ScoreModel,
        arm: MethodSetting,
        later: LaterRequests | None = None,
    ) -> Cell:
        """Apply the method to `start` and measure the result, unless the cell is already cached.

        `key` must identify the starting model, the requests and the measure.
        """
        method = self.method(arm)
        settings = settings_of(method) if method else {}

        def work(data: TrainingData | None, lm: LM) -> Cell:
            runs, scores = [], Scores()
            if method and data:
                requests = chain([data], later(lm, scores) if later else ())
                try:
                    runs = [self._train(lm, method, one) for one in requests]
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
            self.progress.advance(stage, 0, 1)
            data, needs = (request(arm), method.needs(start.outline)) if method else (None, None)
            cell = using(start, partial(work, data), needs)
            self.progress.advance(stage, 1, 1)
            return cell

        source = Path(arm.method).read_text(encoding="utf-8") if arm.method.endswith(".py") else ""
        identity = (key, arm.method, source, arm.trains_on, settings)
        return self.cache.get("cell", Cell, compute, *identity)

    def generated(
        self, model: Checkpoint | LM, kind: type[T], write: Callable[[LM], T], *key: object
    ) -> T:
        """The text that `write` makes the model generate. It is cached if the model is saved."""
        if isinstance(model, LM):
            return write(model)
        return self.cache.get("text", kind, lambda: using(model, write), model.digest(), *key)

    def training_data(self, target: Target, lm: LM, method: Method | None = None) -> TrainingData:
        """The data that `unlearner forget` would train on."""
        wanted = data_needs(method or Default(), audit=False)
        return target.unlearning_data(lm, wanted, self.config.seed, self.progress).training

    def _train(self, lm: LM, method: Method, data: TrainingData) -> tuple[Outcome, float]:
        """Train the model, and return the outcome and the seconds that it took."""
        began, run = time.monotonic(), Run(self.config.seed, self.progress)
        if method.uses_base:
            with LocalModel(self.model, lm.budget).fresh_copy() as base:
                run = replace(run, base=BaseWeights.of(base, run.store))
        outcome = apply_method(method, lm, data, self.kind, run)
        merge_adapter(lm)
        return outcome, time.monotonic() - began

    @cached_property
    def setup(self) -> list[object]:
        """Everything that every saved result depends on."""
        model = self.model
        return [model.digest(), self.config.seed, model.device.type, astuple(model.hardware)]

    @cached_property
    def cache(self) -> Cache:
        return Cache(self.folder, [self.setup, self.scale, self.sources.digests, code_digest()])


def using(model: Checkpoint, work: Callable[[LM], T], needs: MemoryNeeds | None = None) -> T:
    """Load the model, call `work` with it, and release it."""
    with LocalModel(model, model.budget(needs)).fresh_copy() as lm:
        return work(lm)


def require_rows(rows: Sequence[T], fewest: int, what: str) -> Sequence[T]:
    if len(rows) < fewest:
        raise InputError(f"The data has {len(rows):,} {what}, and this scale needs {fewest:,}.")
    return rows
