"""Train and score one cell after another, and keep each that finishes."""

import shutil
import time
from collections.abc import Callable, Iterator, Sequence
from dataclasses import astuple, dataclass, field, replace
from functools import cached_property
from pathlib import Path
from random import Random
from typing import Any, Literal, Protocol, TypeVar

import numpy as np

from unlearner.bench.metrics import Metric, Scores, figure, summarise
from unlearner.bench.sources import Sources
from unlearner.core.cache import Cache
from unlearner.core.digests import digest
from unlearner.core.errors import InputError, RunError
from unlearner.core.progress import Progress
from unlearner.data.example import Example
from unlearner.data.training import TargetKind, TrainingData
from unlearner.methods import Method, Trained, Use
from unlearner.methods.catalogue import configure, find
from unlearner.methods.default.facts import Default
from unlearner.methods.inference.repe import RepE
from unlearner.methods.sequential.retrain import Retrain
from unlearner.models import LM, Checkpoint, open_checkpoint
from unlearner.models.adapters import merge_adapter
from unlearner.models.budget import Needs
from unlearner.models.checkpoints.saving import save
from unlearner.models.local import LocalModel
from unlearner.pipeline.config import OutputSpec, RunConfig
from unlearner.pipeline.journal import Journal
from unlearner.pipeline.reporting import settings_of
from unlearner.pipeline.runner import run
from unlearner.pipeline.stages import prepare, train
from unlearner.pipeline.state import RunState
from unlearner.report.results import Column, Row, Table
from unlearner.targets.base import Target, UnlearningData
from unlearner.training.finetuning import finetune
from unlearner.training.trainer import Run

T = TypeVar("T")
Scale = Literal["smoke", "cpu", "paper"]
Measure = Callable[[LM], Scores]
Filled = tuple[Table, Iterator[Row]]

_FACTORS = (1 / 3, 1.0, 3.0)
_STEERING_FACTORS = (1 / 3, 2 / 3, 1.0)
"""At its usual strength, steering already costs most of the neighbours."""
_FAR = 1e6


@dataclass(frozen=True)
class Entry:
    """One row of a table."""

    method: str
    variant: str = ""
    settings: dict[str, Any] = field(default_factory=dict)
    material: str = ""
    """Which of the benchmark's training sets it takes."""


ORIGINAL = Entry("original")


@dataclass(frozen=True)
class Cell:
    scores: Scores
    settings: dict[str, Any] = field(default_factory=dict)
    note: str = ""


@dataclass(frozen=True)
class Turn:
    """A further request, put to the model as the one before left it."""

    look: Measure
    """Taken first. Each turn's values are added to the end of the same fields."""
    request: Callable[[Entry, LM], TrainingData]


@dataclass(frozen=True)
class Recipe:
    """How a model is taught what it is then to forget."""

    epochs: int
    lr: float
    batch_size: int = 8


@dataclass(frozen=True)
class Options:
    targets: Sequence[str] = ()
    corpus: Path | None = None
    holdout: Path | None = None
    judge: str | Path | None = None
    embedder: str | None = None
    encoding: str | None = None


class Benchmark(Protocol):
    goal: TargetKind
    entries: list[Entry]

    def tables(self) -> dict[str, Callable[[], Filled]]: ...


@dataclass
class Bench:
    model: Checkpoint
    scale: Scale
    seed: int
    sources: Sources
    methods: Sequence[str]
    options: Options
    folder: Path
    progress: Progress

    def sized(self, smoke: T, cpu: T, paper: T) -> T:
        return {"smoke": smoke, "cpu": cpu, "paper": paper}[self.scale]

    def some(self, items: Sequence[T], smoke: int, cpu: int, paper: int | None = None) -> list[T]:
        """The same for every seed, so that runs can be compared."""
        count = self.sized(smoke, cpu, paper)
        return (
            list(items)
            if count is None or count >= len(items)
            else Random(0).sample(list(items), count)
        )

    def chosen(self, entries: Sequence[Entry]) -> list[Entry]:
        """A method that the user names and the benchmark lacks runs with its usual settings."""
        if not self.methods:
            return list(entries)
        listed = {entry.method for entry in entries} | {ORIGINAL.method}
        others = [Entry(name) for name in self.methods if name not in listed]
        return [entry for entry in entries if entry.method in self.methods] + others

    def check(self, entries: Sequence[Entry], goal: TargetKind) -> None:
        for entry in entries:
            method = self.method(entry, goal)
            method.check(Use(goal, self.model, has_retain_records=goal in ("records", "options")))
            self.model.budget(method.needs(self.model.outline))

    def method(self, entry: Entry, goal: TargetKind) -> Method:
        settings = dict(entry.settings)
        if issubclass(find(entry.method), Retrain):
            settings["start"] = self.model.source.pinned if self.model.source else ""
        elif self.scale == "smoke" and issubclass(find(entry.method), Trained):
            settings |= {"epochs": 1, "early_stop": False}
        return configure(entry.method, settings, goal)

    def remembered(self, name: str, kind: type[T], compute: Callable[[], T], *key: object) -> T:
        return self._cache.get(name, kind, compute, *key)

    def using(self, model: Checkpoint, work: Callable[[LM], T], needs: Needs | None = None) -> T:
        lm = model.load(model.budget(needs))
        try:
            return work(lm)
        finally:
            lm.release()

    def taught(self, examples: Sequence[Example], recipe: Recipe) -> tuple[Checkpoint, float]:
        """The model after fine-tuning, and the seconds that took."""
        # In any order, the same examples give the same model.
        examples = sorted(examples, key=_texts)
        texts = list(map(_texts, examples))
        key = digest([self._setup, texts, astuple(recipe)])
        folder = self.folder / f"taught-{key[:16]}"

        def fine_tune(lm: LM) -> float:
            lm.model.requires_grad_(True)
            state, start = folder.with_suffix(".safetensors"), time.monotonic()
            outcome = finetune(lm, examples, Run(self.seed, self.progress, state), **vars(recipe))
            seconds = time.monotonic() - start
            shutil.rmtree(folder, ignore_errors=True)
            save(lm, self.model, folder, as_adapter=False)
            state.unlink(missing_ok=True)
            return seconds * outcome.steps / max(outcome.steps - outcome.resumed_from_step, 1)

        self.progress.advance(f"Teaching {len(examples):,} examples", 0, 1)
        if not folder.exists():
            for record in self.folder.glob(f"{folder.name}-*.json"):
                record.unlink()
        needs = Needs(self.model.outline, copies=4)
        seconds = Cache(self.folder, key).get(
            folder.name, float, lambda: self.using(self.model, fine_tune, needs)
        )
        self.progress.advance(f"Teaching {len(examples):,} examples", 1, 1)
        return open_checkpoint(
            folder, str(self.model.device), hardware=self.model.hardware
        ), seconds

    def cell(
        self,
        key: str,
        start: Checkpoint,
        entry: Entry,
        goal: TargetKind,
        request: Callable[[Entry], TrainingData],
        measure: Measure,
        later: Sequence[Turn] = (),
    ) -> Cell:
        """`key` names the start, the requests and the measure."""
        method = None if entry.method == ORIGINAL.method else self.method(entry, goal)
        settings = settings_of(method) if method else {}

        def work(material: TrainingData | None, lm: LM) -> Cell:
            scores: Scores = {"run/seconds": []}
            model = LocalModel.holding(start, lm)
            try:
                if method and material:
                    scores["run/seconds"].append(self._seconds_to_apply(method, model, material))
                    for turn in later:
                        for field_name, values in turn.look(lm).items():
                            scores.setdefault(field_name, []).extend(values)
                        more = turn.request(entry, lm)
                        scores["run/seconds"].append(self._seconds_to_apply(method, model, more))
            except RunError as error:
                return Cell({}, settings, str(error).replace(", so no model was written", ""))
            scores |= measure(lm)
            finite = {
                k: np.nan_to_num(v, nan=_FAR, posinf=_FAR, neginf=-_FAR) for k, v in scores.items()
            }
            return Cell(
                {k: values.astype(float).tolist() for k, values in finite.items()}, settings
            )

        def compute() -> Cell:
            stage = f"{key}: {entry.method} {entry.variant}".strip()
            self.progress.advance(stage, 0, 1)
            material = request(entry) if method else None
            needs = method.needs(start.outline) if method else None
            found = self.using(start, lambda lm: work(material, lm), needs)
            self.progress.advance(stage, 1, 1)
            return found

        source = (
            Path(entry.method).read_text(encoding="utf-8") if entry.method.endswith(".py") else ""
        )
        return self.remembered(
            "cell", Cell, compute, key, entry.method, source, entry.material, settings
        )

    def tuned(
        self,
        entry: Entry,
        goal: TargetKind,
        trial: Callable[[Entry], Cell],
        left: Metric,
        kept: Metric,
        least_kept: float,
    ) -> Entry:
        """Of three settings, the one that leaves least while `kept` holds, or else keeps most."""
        if self.scale != "cpu" or entry.method == ORIGINAL.method:
            return entry
        if not (candidates := _candidates(entry, self.method(entry, goal))):
            return entry
        original = trial(ORIGINAL)

        def merit(candidate: Entry) -> tuple[bool, float]:
            scores = beside(trial(candidate), original=original)
            values = {key: np.array(found) for key, found in scores.items() if found}
            remains, holds = figure(left, values), figure(kept, values)
            if remains is None or holds is None:
                return False, -_FAR
            return (True, -remains) if holds >= least_kept else (False, holds)

        return max(candidates, key=merit)

    def material(self, target: Target, lm: LM, method: Method | None = None) -> TrainingData:
        """What `unlearner forget` would train on."""
        model = LocalModel.holding(self.model, lm)
        data = run(self._state(model, method or Default(), target), [prepare]).data
        assert data
        return data.training

    def _seconds_to_apply(self, method: Method, model: LocalModel, material: TrainingData) -> float:
        began, state = time.monotonic(), self._state(model, method)
        state.data = UnlearningData(material)
        merge_adapter(run(state, [train]).changed)
        model.resident[model] = state.changed
        return time.monotonic() - began

    def _state(self, model: LocalModel, method: Method, target: Target | None = None) -> RunState:
        config = RunConfig(output=OutputSpec(out=self.folder), seed=self.seed)
        state = RunState(
            config=config, journal=Journal(self.progress), original=model, method=method
        )
        if target:
            state.target = target
        return state

    @cached_property
    def _setup(self) -> list[object]:
        return [
            self.model.digest(),
            self.seed,
            self.model.device.type,
            astuple(self.model.hardware),
        ]

    @cached_property
    def _cache(self) -> Cache:
        return Cache(self.folder, [self._setup, self.scale, self.sources.digests])


def _candidates(entry: Entry, method: Method) -> list[Entry]:
    # A variant of `default` shares its rate, so that the two differ in one thing.
    if entry.method == Default.name or isinstance(method, Default | Retrain):
        return []
    if isinstance(method, Trained):
        setting, values = "lr", [factor * method.learning_rate for factor in _FACTORS]
    elif isinstance(method, RepE):
        setting, values = "strength", [factor * method.strength for factor in _STEERING_FACTORS]
    else:
        return []
    return [replace(entry, settings=entry.settings | {setting: float(f"{v:.2g}")}) for v in values]


def _texts(example: Example) -> tuple[str, str, str]:
    return example.prompt, example.prefill, example.completion


def beside(cell: Cell, **others: Cell) -> Scores:
    """A cell's scores, with those of the models that it is compared with."""
    return cell.scores | {
        f"{key}@{who}": values
        for who, other in others.items()
        for key, values in other.scores.items()
        if len(cell.scores.get(key, ())) == len(values)
    }


@dataclass(frozen=True)
class Layout:
    name: str
    title: str
    note: str
    metrics: Sequence[Metric]
    plot: tuple[str, str]

    @property
    def table(self) -> Table:
        columns = [Column(name=m.name, better=m.better, meaning=m.meaning) for m in self.metrics]
        return Table(
            name=self.name, title=self.title, note=self.note, columns=columns, plot=self.plot
        )

    def filled(
        self, entries: Sequence[Entry], cell: Callable[[Entry], Cell], **others: Callable[[], Cell]
    ) -> Filled:
        """The original's row comes first. Each is computed when it is asked for."""

        def rows() -> Iterator[Row]:
            compared = {"original": cell(ORIGINAL)} | {who: get() for who, get in others.items()}
            for entry in (ORIGINAL, *entries):
                found = cell(entry)
                metrics, intervals = summarise(self.metrics, beside(found, **compared))
                yield Row(
                    table=self.name,
                    method=entry.method,
                    variant=entry.variant,
                    metrics=metrics,
                    intervals=intervals,
                    settings=found.settings,
                    note=found.note,
                )

        return self.table, rows()


def require_rows(rows: Sequence[T], fewest: int, what: str) -> Sequence[T]:
    if len(rows) < fewest:
        raise InputError(f"The data has {len(rows):,} {what}, and this scale needs {fewest:,}.")
    return rows
