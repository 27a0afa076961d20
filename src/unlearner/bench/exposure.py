"""Fine-tune a model on the records that it must then forget."""

import shutil
import time
from collections.abc import Sequence
from dataclasses import astuple, dataclass, replace
from functools import cached_property

from unlearner.bench.corpus import plain_data
from unlearner.bench.runner import ORIGINAL, Bench, Cell, MethodSetting, ScoreModel, using
from unlearner.core.cache import Cache
from unlearner.core.digests import digest
from unlearner.data.example import Example
from unlearner.data.training import TrainingData
from unlearner.methods.sequential.retrain import Retrain
from unlearner.models import LM, Checkpoint, open_checkpoint
from unlearner.models.budget import MemoryNeeds
from unlearner.models.checkpoints.saving import save
from unlearner.targets.records.target import RecordsTarget
from unlearner.training.finetuning import finetune
from unlearner.training.trainer import Run


@dataclass(frozen=True)
class Recipe:
    """The settings of a fine-tuning."""

    epochs: int
    lr: float
    batch_size: int = 8


def fine_tuned(
    bench: Bench, examples: Sequence[Example], recipe: Recipe
) -> tuple[Checkpoint, float]:
    """The model after fine-tuning, and the seconds that it took. Both are cached."""
    # Sorted, so that the same examples give the same model in any order.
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

    tick = bench.progress.stage(f"Fine-tuning on {len(examples):,} examples")
    tick(0, 1)
    if not folder.exists():
        for record in bench.folder.glob(f"{folder.name}-*.json"):
            record.unlink()
    cache, needs = Cache(bench.folder, key), MemoryNeeds(model.outline, copies=4)
    seconds = cache.get(folder.name, float, lambda: using(model, fine_tune, needs))
    tick(1, 1)
    return open_checkpoint(folder, str(model.device), hardware=model.hardware), seconds


def _texts(example: Example) -> tuple[str, str, str]:
    return example.prompt, example.prefill, example.completion


@dataclass
class FineTunedPair:
    """A model that is fine-tuned on both sets of records, and one retrained on the retain set."""

    bench: Bench
    name: str
    forget: list[Example]
    retain: list[Example]
    recipe: Recipe
    measure: ScoreModel

    @cached_property
    def start(self) -> Checkpoint:
        return fine_tuned(self.bench, self.forget + self.retain, self.recipe)[0]

    def for_tuning(self, tried: list[Example], measure: ScoreModel) -> "FineTunedPair":
        """Swap the retain records `tried` with forget records, so that a trial has full length."""
        swapped, unswapped = self.forget[: len(tried)], self.forget[len(tried) :]
        rest = [example for example in self.retain if example not in tried]
        sets = (tried + unswapped, rest + swapped)
        return FineTunedPair(self.bench, f"Tuning, {self.name}", *sets, self.recipe, measure)

    def retrained(self) -> Cell:
        model, _ = fine_tuned(self.bench, self.retain, self.recipe)
        return self.bench.cell(f"{self.name}, retrained", model, self._data, self.measure, ORIGINAL)

    def cell(self, arm: MethodSetting) -> Cell:
        if not isinstance(method := self.bench.method(arm), Retrain):
            return self.bench.cell(self.name, self.start, self._data, self.measure, arm)
        training_sets = method.training_sets(plain_data(self.forget, self.retain, self.name))
        seconds = list(map(self._fine_tuning_seconds, training_sets))
        return Cell(self.retrained().scores | {"run/seconds": seconds}, vars(self.recipe))

    def _fine_tuning_seconds(self, examples: Sequence[Example]) -> float:
        """At `cpu` scale it is estimated from the last retraining, the only one that is scored."""
        timed = self.retain if self.bench.scale == "cpu" else examples
        return fine_tuned(self.bench, timed, self.recipe)[1] * len(examples) / len(timed)

    def _data(self, arm: MethodSetting) -> TrainingData:
        """The data that `unlearner forget --records` would train on."""
        bench, method = self.bench, self.bench.method(arm)
        examples = {"records": list(self.forget), "keep_records": list(self.retain)}
        target = RecordsTarget(titles=[self.name], examples=examples)
        data = using(self.start, lambda lm: bench.training_data(target, lm, method))
        if bench.scale != "smoke":
            return data
        return replace(data, extra_forget=data.extra_forget[:8], extra_retain=data.extra_retain[:8])
