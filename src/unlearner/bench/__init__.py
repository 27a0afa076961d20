"""The published benchmarks. Each reads its data when it is made, and then yields its tables."""

from collections.abc import Callable

from unlearner.bench.harry_potter import HarryPotter
from unlearner.bench.medical import MHQA, MedMCQA
from unlearner.bench.runner import Bench, Benchmark
from unlearner.bench.rwku import RWKU
from unlearner.bench.tofu import TOFU
from unlearner.bench.toxicity import Toxicity

BENCHMARKS: dict[str, Callable[[Bench], Benchmark]] = {
    "rwku": RWKU,
    "harry-potter": HarryPotter,
    "tofu": TOFU,
    "medmcqa": MedMCQA,
    "mhqa": MHQA,
    "toxicity": Toxicity,
}
