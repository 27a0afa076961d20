"""The published benchmarks."""

from collections.abc import Callable
from typing import Protocol

from unlearner.bench.cells import FilledTable
from unlearner.bench.runner import Bench, MethodSetting
from unlearner.bench.suites.harry_potter import HarryPotter
from unlearner.bench.suites.medical import MHQA, MedMCQA
from unlearner.bench.suites.rwku import RWKU
from unlearner.bench.suites.tofu import TOFU
from unlearner.bench.suites.toxicity import Toxicity
from unlearner.data.training import TargetKind


class Benchmark(Protocol):
    """Reads its data when it is created. Each function in `tables` runs one table's methods."""

    kind: TargetKind
    arms: list[MethodSetting]
    """The methods that it compares, each with its settings."""
    tables: dict[str, Callable[[], FilledTable]]

    def __init__(self, bench: Bench) -> None: ...


BENCHMARKS: dict[str, type[Benchmark]] = {
    "rwku": RWKU,
    "harry-potter": HarryPotter,
    "tofu": TOFU,
    "medmcqa": MedMCQA,
    "mhqa": MHQA,
    "toxicity": Toxicity,
}
