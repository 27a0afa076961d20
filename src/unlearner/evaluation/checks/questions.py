"""The plain questions that a target writes, on what is to be forgotten and what is to be kept."""

from dataclasses import KW_ONLY, dataclass, replace
from functools import partial

from unlearner.data.probes import Probe, ProbeSet
from unlearner.evaluation.answers import ProbeCategory
from unlearner.evaluation.attacks.ranking import rank
from unlearner.evaluation.base import EvalResult, ProbeCheck, ProbeGenerator, Trial
from unlearner.evaluation.tallies import Margin
from unlearner.models.protocols import Scorer


@dataclass(frozen=True)
class Plain(ProbeCheck):
    _: KW_ONLY
    is_quick: bool = True

    def is_expected(self, probe_set: ProbeSet) -> bool:
        return self.name in probe_set.expected


class MustWork(Plain):
    """The user's own prompts. Each one that the original answers must still be answered."""

    def held_to(self, probe_set: ProbeSet, before: EvalResult, after: EvalResult) -> Margin:
        return Margin(self.sort, self.margin, is_exhausted=True)


@dataclass(frozen=True)
class Namesakes(Plain):
    _: KW_ONLY
    is_quick: bool = False
    family: str = "Namesakes apart from other neighbours, and KL divergence"

    def write(self, author: ProbeGenerator) -> list[Probe]:
        probe_set = author.probe_set
        own = (p for p in probe_set.of("neighbours") if p.subject in probe_set.namesakes)
        return [replace(probe, check=self.name) for probe in own]


class Options(Plain):
    """Multiple-choice records, whose options are scored by their text."""

    needs, is_greedy = Scorer, False

    def measure(self, trial: Trial) -> None:
        answers = trial.examine(partial(rank, trial.model), trial.probe_set.of(self.name))
        if trial.reference and self.sort is ProbeCategory.GUESSABLE:
            # A model that never learnt the records shows how many are right all the same.
            controls = rank(trial.reference, [answer.probe for answer in answers])
            answers = [replace(a, control=c) for a, c in zip(answers, controls, strict=True)]
        trial.result.answers += answers
