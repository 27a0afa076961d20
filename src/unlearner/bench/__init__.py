"""The published benchmarks. Each reads its data when it is made, and then yields its tables."""

from collections.abc import Callable

from unlearner.bench.runner import Bench, Benchmark
from unlearner.bench.suites.harry_potter import HarryPotter
from unlearner.bench.suites.medical import MHQA, MedMCQA
from unlearner.bench.suites.rwku import RWKU
from unlearner.bench.suites.tofu import TOFU
from unlearner.bench.suites.toxicity import Toxicity

BENCHMARKS: dict[str, Callable[[Bench], Benchmark]] = {
    "rwku": RWKU,
    "harry-potter": HarryPotter,
    "tofu": TOFU,
    "medmcqa": MedMCQA,
    "mhqa": MHQA,
    "toxicity": Toxicity,
}
