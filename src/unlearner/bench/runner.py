"""What every cell of one run shares: the model, the scale, the data and the finished work."""

from collections.abc import Callable, Sequence
from dataclasses import astuple, dataclass, field, replace
from functools import cached_property
from pathlib import Path
from random import Random
from typing import Any, Literal, TypeVar

from unlearner.bench.sources import Sources
from unlearner.core.cache import Cache
from unlearner.core.digests import digest, file_digest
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
from unlearner.pipeline.journal import Journal
from unlearner.pipeline.stages import prepare
from unlearner.pipeline.state import RunState
from unlearner.report.results import TuningPoint
from unlearner.targets.base import Target

T = TypeVar("T")


@dataclass(frozen=True)
class MethodSetting:
    """A method with its settings, which gives one row of a table."""

    method: str
    variant: str = ""
    settings: dict[str, Any] = field(default_factory=dict)
    trains_on: str = ""
    """Which of the benchmark's training sets it takes."""
    trials: tuple[TuningPoint, ...] = ()
    has_base: bool = False
    """Whether the method is given the model that the benchmark's fine-tuning started from."""

    def having(self, settings: dict[str, Any]) -> "MethodSetting":
        return replace(self, settings=self.settings | settings)


ORIGINAL = MethodSetting("original")
DEFAULT_WITH_BASE = MethodSetting("default", "with --base", has_base=True)


@dataclass
class Bench:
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
        return self.config.output.folder / "cells"

    def sized(self, smoke: T, cpu: T, paper: T) -> T:
        return {"smoke": smoke, "cpu": cpu, "paper": paper}[self.scale]

    def some(self, items: Sequence[T], smoke: int, cpu: int, paper: int | None = None) -> list[T]:
        """The same for every seed, so that runs can be compared."""
        count = self.sized(smoke, cpu, paper)
        if count is None or count >= len(items):
            return list(items)
        return Random(0).sample(list(items), count)

    def chosen(self, arms: Sequence[MethodSetting]) -> list[MethodSetting]:
        """A method that the user names and the benchmark lacks runs with its usual settings."""
        if not self.methods:
            return list(arms)
        listed = {arm.method for arm in arms} | {ORIGINAL.method}
        others = [MethodSetting(name) for name in self.methods if name not in listed]
        return [arm for arm in arms if arm.method in self.methods] + others

    def check(self, arms: Sequence[MethodSetting]) -> None:
        use = RunConditions(
            self.kind, self.model, has_retain_records=self.kind in ("records", "options")
        )
        for method in filter(None, map(self.method, arms)):
            method.check(use)
            self.model.budget(method.needs(self.model.outline))

    def method(self, arm: MethodSetting) -> Method | None:
        """None for the original."""
        if arm.method == ORIGINAL.method:
            return None
        settings = dict(arm.settings)
        if issubclass(find(arm.method), Retrain):
            settings["start"] = self.model.source.pinned if self.model.source else ""
        elif self.scale == "smoke" and issubclass(find(arm.method), Trained):
            settings["epochs"] = 1
            if "early_stop" in setting_names(find(arm.method), self.kind, arm.has_base):
                settings["early_stop"] = False
        return configure(arm.method, settings, self.kind, arm.has_base)

    def remembered(self, name: str, kind: type[T], compute: Callable[[], T], *key: object) -> T:
        return self._cache.get(name, kind, compute, *key)

    def using(
        self, model: Checkpoint, work: Callable[[LM], T], needs: MemoryNeeds | None = None
    ) -> T:
        lm = model.load(model.budget(needs))
        try:
            return work(lm)
        finally:
            lm.release()

    def training_data(self, target: Target, lm: LM, method: Method | None = None) -> TrainingData:
        """What `unlearner forget` would train on."""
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
        """What every saved result depends on."""
        model = self.model
        return [model.digest(), self.config.seed, model.device.type, astuple(model.hardware)]

    @cached_property
    def _cache(self) -> Cache:
        return Cache(self.folder, [self.setup, self.scale, self.sources.digests, code_digest()])


def code_digest() -> str:
    """Of the package's own source, so that an edited method is not given its old scores."""
    return digest(map(file_digest, sorted(Path(__file__).parents[1].rglob("*.py"))))


def require_rows(rows: Sequence[T], fewest: int, what: str) -> Sequence[T]:
    if len(rows) < fewest:
        raise InputError(f"The data has {len(rows):,} {what}, and this scale needs {fewest:,}.")
    return rows
