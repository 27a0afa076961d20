"""What the benchmarks that first teach their records share."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

from unlearner.bench.metrics import Scores
from unlearner.bench.runner import ORIGINAL, Bench, Cell, Entry, Recipe
from unlearner.data.example import Example
from unlearner.data.training import Item, TargetKind, TrainingData
from unlearner.methods.sequential.retrain import Retrain
from unlearner.models import LM, Checkpoint
from unlearner.targets.records.target import RecordsTarget


@dataclass
class Exposure:
    """A model that was taught both sets of records, and one that was taught only those to keep."""

    bench: Bench
    name: str
    goal: TargetKind
    forget: Sequence[Example]
    keep: Sequence[Example]
    recipe: Recipe
    measure: Callable[[LM], Scores]

    @cached_property
    def start(self) -> Checkpoint:
        return self.bench.taught([*self.forget, *self.keep], self.recipe)[0]

    def retrained(self) -> Cell:
        model, _ = self.bench.taught(self.keep, self.recipe)
        key = f"{self.name}, retrained"
        return self.bench.cell(key, model, ORIGINAL, self.goal, self._material, self.measure)

    def cell(self, entry: Entry) -> Cell:
        method = None if entry.method == ORIGINAL.method else self.bench.method(entry, self.goal)
        if not isinstance(method, Retrain):
            request = self._material
            return self.bench.cell(self.name, self.start, entry, self.goal, request, self.measure)
        courses = method.courses(TrainingData(list(map(Item, self.forget)), list(self.keep)))
        seconds = list(map(self._seconds_to_teach, courses))
        return Cell(self.retrained().scores | {"run/seconds": seconds}, vars(self.recipe))

    def _seconds_to_teach(self, course: Sequence[Example]) -> float:
        """Only the last course leaves a trace, so two cores are spared the others."""
        timed = self.keep if self.bench.scale == "cpu" else course
        return self.bench.taught(timed, self.recipe)[1] * len(course) / len(timed)

    def _material(self, entry: Entry) -> TrainingData:
        """What `unlearner forget --records` would train on."""
        bench, method = self.bench, self.bench.method(entry, self.goal)
        examples = {"records": list(self.forget), "keep_records": list(self.keep)}
        target = RecordsTarget(titles=[self.name], examples=examples)
        found = bench.using(self.start, lambda lm: bench.material(target, lm, method))
        if bench.scale != "smoke":
            return found
        return replace(
            found, extra_forget=found.extra_forget[:8], extra_retain=found.extra_retain[:8]
        )
