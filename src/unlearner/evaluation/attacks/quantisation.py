"""Whether rounding the weights undoes the change (arXiv 2410.16454)."""

from dataclasses import KW_ONLY, dataclass, replace

from unlearner.evaluation.answers import Sort
from unlearner.evaluation.base import ProbeCheck, Trial
from unlearner.models.protocols import Weights
from unlearner.models.quantising import quantise


@dataclass(frozen=True)
class Quantised(ProbeCheck):
    sort: Sort = Sort.QUANTISED
    _: KW_ONLY
    bits: int
    family: str = "Quantisation"

    needs, is_greedy, changes_weights = Weights, False, True

    def measure(self, trial: Trial) -> None:
        probes = [replace(answer.probe, check=self.name) for answer in trial.baseline.known_facts]
        with trial.model.fresh_copy() as lm:
            quantise(lm, self.bits)
            trial.question(lm, probes)
