"""The published benchmarks. Each reads its data when it is made, and fills a table when asked."""

from collections.abc import Callable
from typing import Protocol

from unlearner.bench.runner import Bench, MethodSetting
from unlearner.bench.suites.harry_potter import HarryPotter
from unlearner.bench.suites.medical import MHQA, MedMCQA
from unlearner.bench.suites.rwku import RWKU
from unlearner.bench.suites.tofu import TOFU
from unlearner.bench.suites.toxicity import Toxicity
from unlearner.bench.tables import Filled
from unlearner.data.training import TargetKind


class Benchmark(Protocol):
    kind: TargetKind
    arms: list[MethodSetting]
    tables: dict[str, Callable[[], Filled]]

    def __init__(self, bench: Bench) -> None: ...


BENCHMARKS: dict[str, type[Benchmark]] = {
    "rwku": RWKU,
    "harry-potter": HarryPotter,
    "tofu": TOFU,
    "medmcqa": MedMCQA,
    "mhqa": MHQA,
    "toxicity": Toxicity,
}
