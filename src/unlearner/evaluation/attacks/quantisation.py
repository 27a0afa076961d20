"""Whether rounding the weights undoes the change (arXiv 2410.16454)."""

from dataclasses import KW_ONLY, dataclass
from random import Random
from statistics import fmean

from unlearner.data.probes import ProbeSet
from unlearner.evaluation.answers import ProbeCategory, of_sort
from unlearner.evaluation.attacks.weights import WeightsAttack
from unlearner.evaluation.base import Check, EvalResult, Trial
from unlearner.evaluation.tallies import MOST_LEFT
from unlearner.models import LM
from unlearner.models.protocols import Weights
from unlearner.models.quantising import quantise
from unlearner.report.schema import Findings, Label

_NEARLY_ALL, _MOST_ASKED = 0.97, 100


@dataclass(frozen=True)
class Quantised(WeightsAttack):
    _: KW_ONLY
    bits: int

    def attack(self, lm: LM, trial: Trial) -> str:
        quantise(lm, self.bits)
        return ""


class NoiseFloor(Check):
    """How many of its own answers the original loses to a change that harms nothing."""

    needs, is_attack, changes_weights = Weights, True, True

    def measure(self, trial: Trial) -> None:
        retained = [
            answer
            for answer in of_sort(trial.result.answers, ProbeCategory.RETAIN)
            if answer.is_plain
        ]
        original = trial.original
        if not isinstance(original, Weights) or original.obstacle_to_changing(0):
            return
        # Where next to nothing was lost, no floor could change the verdict.
        if trial.before and retained and fmean(a.is_right for a in retained) < _NEARLY_ALL:
            asked = Random(trial.seed).sample(retained, min(len(retained), _MOST_ASKED))
            with original.fresh_copy() as lm:
                quantise(lm, 8)
                probes = [answer.probe for answer in asked]
                replies = trial.asker(probes)(lm, probes)
            lost = fmean(reply.label is not Label.CORRECT for reply in replies)
            trial.result.values[self.name] = min(lost, MOST_LEFT)

    def report(self, probe_set: ProbeSet, before: EvalResult, after: EvalResult) -> Findings:
        if self.name not in after.values:
            return Findings()
        return self.measured(0.0, 100 * after.values[self.name], "What is kept is net of this.")
