"""Whether rounding the weights undoes the change (arXiv 2410.16454)."""

from dataclasses import dataclass
from random import Random
from statistics import fmean

from unlearner.data.probes import ProbeSet
from unlearner.evaluation.attacks.weights import WeightsAttack
from unlearner.evaluation.base import EvalResult, QuickCheck, Trial
from unlearner.evaluation.tallies import MAX_REMAINING
from unlearner.models import LM
from unlearner.models.protocols import Weights
from unlearner.models.quantising import quantise
from unlearner.report.schema import Findings

_NEARLY_ALL = 0.97
"""If the new model keeps this share of the answers, no noise floor could change the verdict."""
_MAX_ASKED = 100
"""The size of the sample on which the noise floor is measured."""


@dataclass(frozen=True, kw_only=True)
class Quantised(WeightsAttack):
    bits: int

    def attack(self, lm: LM, trial: Trial) -> str:
        quantise(lm, self.bits)
        return ""


class NoiseFloor(QuickCheck):
    """How many of its own answers the original loses to 8-bit rounding, which is harmless."""

    needs, is_attack, changes_weights = Weights, True, True

    def measure(self, trial: Trial) -> None:
        retained, original = trial.result.to_retain, trial.original
        if not isinstance(original, Weights) or original.obstacle_to_changing(0):
            return
        if trial.before and retained and fmean(a.is_right for a in retained) < _NEARLY_ALL:
            asked = Random(trial.seed).sample(retained, min(len(retained), _MAX_ASKED))
            with original.fresh_copy() as lm:
                quantise(lm, 8)
                probes = [answer.probe for answer in asked]
                replies = trial.asker(probes)(lm, probes)
            lost = fmean(not reply.is_right for reply in replies)
            trial.result.values[self.name] = min(lost, MAX_REMAINING)

    def report(self, probe_set: ProbeSet, before: EvalResult, after: EvalResult) -> Findings:
        if self.name not in after.values:
            return Findings()
        return self.measured(0.0, 100 * after.values[self.name], "The shares kept allow for this.")
