"""What the benchmarks that first teach their records share."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial

from unlearner.bench.metrics import Scores
from unlearner.bench.runner import ORIGINAL, Bench, Cell, Entry, Recipe
from unlearner.data.case import Goal, TrainingData
from unlearner.data.example import Example
from unlearner.methods import Trained
from unlearner.model import LM, Checkpoint
from unlearner.targets import Wanted, case_from_records


@dataclass
class Exposure:
    """A model that was taught both sets of records, and one that was taught only those to keep."""

    bench: Bench
    name: str
    goal: Goal
    forget: Sequence[Example]
    keep: Sequence[Example]
    recipe: Recipe
    measure: Callable[[LM], Scores]

    @cached_property
    def start(self) -> Checkpoint:
        return self.bench.taught([*self.forget, *self.keep], self.recipe)[0]

    def retrained(self) -> Cell:
        model, seconds = self.bench.taught(self.keep, self.recipe)
        found = self.bench.cell(
            f"{self.name}, retrained", model, ORIGINAL, self.goal, [], self.measure
        )
        return Cell(found.scores | {"run/seconds": [seconds]}, vars(self.recipe))

    def cell(self, entry: Entry) -> Cell:
        if entry.method == "retrain":
            return self.retrained()
        return self.trial(self.name, self.forget, self.keep, self.measure, entry)

    def trial(
        self,
        key: str,
        forget: Sequence[Example],
        keep: Sequence[Example],
        measure: Callable[[LM], Scores],
        entry: Entry,
    ) -> Cell:
        if entry.method == "sequential-retrain":
            entry = replace(entry, settings=vars(self.recipe) | entry.settings)
        material = partial(self._material, forget, keep)
        return self.bench.cell(key, self.start, entry, self.goal, [material], measure)

    def _material(
        self, forget: Sequence[Example], keep: Sequence[Example], entry: Entry
    ) -> TrainingData:
        """What `unlearner forget --records` would train on."""
        bench, method = self.bench, self.bench.method(entry, self.goal)
        stops_early = isinstance(method, Trained) and method.early_stop
        wanted = Wanted(False, stops_early, method.uses_extras, method.needs_every_keep_record)

        def write(lm: LM) -> TrainingData:
            return case_from_records(lm, forget, keep, wanted, bench.seed, bench.progress).training

        found = bench.using(self.start, write)
        if bench.scale != "smoke":
            return found
        return replace(found, extra_forget=found.extra_forget[:8], extra_keep=found.extra_keep[:8])
