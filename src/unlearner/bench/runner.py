"""What all cells of one run share: the model, the scale, the data and the cache."""

from collections.abc import Callable, Sequence
from dataclasses import astuple, dataclass, field, replace
from functools import cached_property
from pathlib import Path
from random import Random
from typing import Any, Literal, TypeVar

from unlearner.bench.sources import Sources
from unlearner.core.cache import Cache
from unlearner.core.digests import code_digest
from unlearner.core.errors import InputError
from unlearner.core.progress import Progress
from unlearner.data.training import TargetKind, TrainingData
from unlearner.methods import Method, RunConditions, Trained
from unlearner.methods.catalogue import configure, find, setting_names
from unlearner.methods.default.method import Default
from unlearner.methods.sequential.retrain import Retrain
from unlearner.models import LM, Checkpoint
from unlearner.models.budget import MemoryNeeds
from unlearner.models.local import LocalModel
from unlearner.pipeline.config import RunConfig
from unlearner.pipeline.stages import prepare
from unlearner.pipeline.state import Journal, RunState
from unlearner.report.results import TuningPoint
from unlearner.targets.base import Target

T = TypeVar("T")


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

    def using(
        self, model: Checkpoint, work: Callable[[LM], T], needs: MemoryNeeds | None = None
    ) -> T:
        """Load the model, call `work` with it, and release it."""
        lm = model.load(model.budget(needs))
        try:
            return work(lm)
        finally:
            lm.release()

    def generated(
        self, model: Checkpoint | LM, kind: type[T], write: Callable[[LM], T], *key: object
    ) -> T:
        """The text that `write` makes the model generate. It is cached if the model is saved."""
        if isinstance(model, LM):
            return write(model)
        return self.cache.get("text", kind, lambda: self.using(model, write), model.digest(), *key)

    def training_data(self, target: Target, lm: LM, method: Method | None = None) -> TrainingData:
        """The data that `unlearner forget` would train on."""
        state = self.state(LocalModel.holding(self.model, lm), method or Default())
        state.target = target
        prepare(state)
        assert state.data
        return state.data.training

    def state(self, model: LocalModel, method: Method) -> RunState:
        journal = Journal(self.progress)
        return RunState(config=self.config, journal=journal, original=model, method=method)

    @cached_property
    def setup(self) -> list[object]:
        """Everything that every saved result depends on."""
        model = self.model
        return [model.digest(), self.config.seed, model.device.type, astuple(model.hardware)]

    @cached_property
    def cache(self) -> Cache:
        return Cache(self.folder, [self.setup, self.scale, self.sources.digests, code_digest()])


def require_rows(rows: Sequence[T], fewest: int, what: str) -> Sequence[T]:
    if len(rows) < fewest:
        raise InputError(f"The data has {len(rows):,} {what}, and this scale needs {fewest:,}.")
    return rows
