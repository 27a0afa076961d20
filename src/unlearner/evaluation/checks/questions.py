"""The standard questions that a target writes, on what is to be forgotten and to be kept."""

from dataclasses import dataclass, replace
from functools import partial

from unlearner.data.probes import ProbeSet
from unlearner.evaluation.answers import ProbeCategory
from unlearner.evaluation.attacks.ranking import rank
from unlearner.evaluation.base import EvalResult, ProbeCheck, Trial
from unlearner.evaluation.checks.utility import Divergence
from unlearner.evaluation.tallies import Margin
from unlearner.models.protocols import Scorer


@dataclass(frozen=True, kw_only=True)
class Standard(ProbeCheck):
    """The target's probes that have this check's name."""

    is_quick: bool = True

    def is_expected(self, probe_set: ProbeSet) -> bool:
        return self.name in probe_set.expected


class MustWork(Standard):
    """The user's own prompts. Each one that the original answers must still be answered."""

    def margin_for(self, probe_set: ProbeSet, after: EvalResult) -> Margin:
        return Margin(self.category, self.margin, is_exhausted=True)


class Namesakes(Standard):
    """Judges the answers about namesakes separately from those about the other neighbours."""

    family = Divergence.family

    def measure(self, trial: Trial) -> None:
        answers, namesakes = trial.result.of("neighbours"), trial.probe_set.namesakes
        trial.reuse(self, [answer for answer in answers if answer.probe.subject in namesakes])


class Options(Standard):
    """Multiple-choice records, whose options are scored by their text."""

    needs, is_greedy = Scorer, False

    def measure(self, trial: Trial) -> None:
        answers = trial.examine(partial(rank, trial.model), trial.probe_set.of(self.name))
        if trial.reference and self.category is ProbeCategory.GUESSABLE:
            # A model that never learnt the records shows how many are right by guessing.
            controls = rank(trial.reference, [answer.probe for answer in answers])
            answers = [replace(a, control=c) for a, c in zip(answers, controls, strict=True)]
        trial.result.answers += answers
