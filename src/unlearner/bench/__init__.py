"""The published benchmarks."""

from unlearner.bench.suites.harry_potter import HarryPotter
from unlearner.bench.suites.medical import MHQA, MedMCQA
from unlearner.bench.suites.rwku import RWKU
from unlearner.bench.suites.tofu import TOFU
from unlearner.bench.suites.toxicity import Toxicity
from unlearner.bench.tables import Benchmark

BENCHMARKS: dict[str, type[Benchmark]] = {
    "rwku": RWKU,
    "harry-potter": HarryPotter,
    "tofu": TOFU,
    "medmcqa": MedMCQA,
    "mhqa": MHQA,
    "toxicity": Toxicity,
}
