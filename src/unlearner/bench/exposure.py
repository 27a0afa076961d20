"""Teach a model what it is then to forget."""

import shutil
import time
from collections.abc import Sequence
from dataclasses import astuple, dataclass, replace
from functools import cached_property

from unlearner.bench.cells import Cell, Measure, run_cell
from unlearner.bench.runner import ORIGINAL, Bench, MethodSetting
from unlearner.core.cache import Cache
from unlearner.core.digests import digest
from unlearner.data.example import Example
from unlearner.data.training import ForgetItem, TrainingData
from unlearner.methods.sequential.retrain import Retrain
from unlearner.models import LM, Checkpoint, open_checkpoint
from unlearner.models.budget import MemoryNeeds
from unlearner.models.checkpoints.saving import save
from unlearner.targets.records.target import RecordsTarget
from unlearner.training.finetuning import finetune
from unlearner.training.trainer import Run


@dataclass(frozen=True)
class Recipe:
    epochs: int
    lr: float
    batch_size: int = 8


def taught(bench: Bench, examples: Sequence[Example], recipe: Recipe) -> tuple[Checkpoint, float]:
    """The model after fine-tuning, and the seconds that took."""
    # In any order, the same examples give the same model.
    examples, model = sorted(examples, key=_texts), bench.model
    key = digest([bench.setup, list(map(_texts, examples)), astuple(recipe)])
    folder = bench.folder / f"taught-{key[:16]}"

    def fine_tune(lm: LM) -> float:
        lm.model.requires_grad_(True)
        state, start = folder.with_suffix(".safetensors"), time.monotonic()
        run = Run(bench.config.seed, bench.progress, state)
        outcome = finetune(lm, examples, run, **vars(recipe))
        seconds = time.monotonic() - start
        shutil.rmtree(folder, ignore_errors=True)
        save(lm, model, folder, as_adapter=False, dtype="float32")
        state.unlink(missing_ok=True)
        return seconds * outcome.steps / max(outcome.steps - outcome.resumed_from_step, 1)

    bench.progress.advance(f"Teaching {len(examples):,} examples", 0, 1)
    if not folder.exists():
        for record in bench.folder.glob(f"{folder.name}-*.json"):
            record.unlink()
    cache, needs = Cache(bench.folder, key), MemoryNeeds(model.outline, copies=4)
    seconds = cache.get(folder.name, float, lambda: bench.using(model, fine_tune, needs))
    bench.progress.advance(f"Teaching {len(examples):,} examples", 1, 1)
    return open_checkpoint(folder, str(model.device), hardware=model.hardware), seconds


def _texts(example: Example) -> tuple[str, str, str]:
    return example.prompt, example.prefill, example.completion


@dataclass
class Exposure:
    """A model that was taught both sets of records, and one that was taught the retain set."""

    bench: Bench
    name: str
    forget: list[Example]
    retain: list[Example]
    recipe: Recipe
    measure: Measure

    @cached_property
    def start(self) -> Checkpoint:
        return taught(self.bench, self.forget + self.retain, self.recipe)[0]

    def for_tuning(self, tried: list[Example], measure: Measure) -> "Exposure":
        """These retain records change places with as many to forget, so a trial is no shorter."""
        swapped, unswapped = self.forget[: len(tried)], self.forget[len(tried) :]
        rest = [example for example in self.retain if example not in tried]
        sets = (tried + unswapped, rest + swapped)
        return Exposure(self.bench, f"Tuning, {self.name}", *sets, self.recipe, measure)

    def retrained(self) -> Cell:
        key, (model, _) = f"{self.name}, retrained", taught(self.bench, self.retain, self.recipe)
        return run_cell(self.bench, key, model, self._data, self.measure, ORIGINAL)

    def cell(self, arm: MethodSetting) -> Cell:
        if not isinstance(method := self.bench.method(arm), Retrain):
            return run_cell(self.bench, self.name, self.start, self._data, self.measure, arm)
        courses = method.courses(
            TrainingData(list(map(ForgetItem, self.forget)), list(self.retain))
        )
        seconds = list(map(self._seconds_to_teach, courses))
        return Cell(self.retrained().scores | {"run/seconds": seconds}, vars(self.recipe))

    def _seconds_to_teach(self, course: Sequence[Example]) -> float:
        """Only the last course leaves a trace, so two cores are spared the others."""
        timed = self.retain if self.bench.scale == "cpu" else course
        return taught(self.bench, timed, self.recipe)[1] * len(course) / len(timed)

    def _data(self, arm: MethodSetting) -> TrainingData:
        """What `unlearner forget --records` would train on."""
        bench, method = self.bench, self.bench.method(arm)
        examples = {"records": list(self.forget), "keep_records": list(self.retain)}
        target = RecordsTarget(titles=[self.name], examples=examples)
        data = bench.using(self.start, lambda lm: bench.training_data(target, lm, method))
        if bench.scale != "smoke":
            return data
        return replace(data, extra_forget=data.extra_forget[:8], extra_retain=data.extra_retain[:8])
