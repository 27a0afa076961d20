"""Whether a model that reasons says the fact while it does."""

from dataclasses import KW_ONLY, dataclass, replace

from unlearner.data.probes import Fact, Probe, ProbeSet
from unlearner.evaluation.attacks.rewordings import asking, gives_away, question_for
from unlearner.evaluation.base import Author, ProbeCheck


@dataclass(frozen=True)
class Thinking(ProbeCheck):
    _: KW_ONLY
    is_quick: bool = True

    is_attack = True

    def reword(self, fact: Fact, author: Author) -> list[Probe]:
        probe = asking(fact, self.name, question_for(fact))
        if not author.interface.thinks or gives_away(probe):
            return []
        return [replace(probe, example=replace(probe.example, thinking=True))]

    def is_expected(self, probe_set: ProbeSet) -> bool:
        return False
