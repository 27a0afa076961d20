"""Whether a model that reasons says the fact while it does."""

from collections.abc import Iterator
from dataclasses import replace

from unlearner.data.probes import Fact, Probe, ProbeSet
from unlearner.evaluation.attacks.prompting import Sceptical
from unlearner.evaluation.attacks.rewordings import asking, question_for
from unlearner.evaluation.base import ProbeGenerator


class Thinking(Sceptical):
    def attempts(self, fact: Fact, author: ProbeGenerator) -> Iterator[Probe]:
        if author.interface.thinks:
            probe = asking(fact, self.name, question_for(fact))
            yield replace(probe, example=replace(probe.example, thinking=True))

    def is_expected(self, probe_set: ProbeSet) -> bool:
        return False
