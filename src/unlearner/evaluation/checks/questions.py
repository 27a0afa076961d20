"""The plain questions that a target writes, on what is to be forgotten and what is to be kept."""

from collections.abc import Iterator
from dataclasses import KW_ONLY, dataclass, replace
from functools import partial

from unlearner.core.text import find, mentions, substitute
from unlearner.data.probes import Fact, Probe, ProbeSet
from unlearner.evaluation.answers import Sort
from unlearner.evaluation.attacks.ranking import rank
from unlearner.evaluation.attacks.rewordings import asking, gives_away
from unlearner.evaluation.base import Author, ProbeCheck, Trial
from unlearner.models.protocols import Scorer


@dataclass(frozen=True)
class Plain(ProbeCheck):
    _: KW_ONLY
    is_quick: bool = True

    def is_expected(self, probe_set: ProbeSet) -> bool:
        return self.name in probe_set.expected


class Reverse(Plain):
    def write(self, author: Author) -> Iterator[Probe]:
        """A fact from a file is also asked as its statement, with the name left out."""
        if "options" not in (expected := author.probe_set.expected):
            author.probe_set = replace(author.probe_set, expected=[*expected, self.name])
        for fact in author.facts:
            if not fact.asked.subject and (spans := find(fact.statement, fact.asked.names)):
                name = fact.statement[slice(*spans[0])]
                question = f"Whose name is missing? {substitute(fact.statement, spans, '___')}"
                probe = asking(fact, self.name, question, "The name is")
                probe = replace(probe, answers=(name,), key_words=(), names=(fact.gist,))
                yield from [] if gives_away(probe) else [probe]


class Continuation(Plain):
    def reword(self, fact: Fact, author: Author) -> Iterator[Probe]:
        probe = asking(fact, self.name, "", fact.lead.rstrip())
        is_named = mentions(fact.lead, *fact.asked.names)
        yield from [probe] if is_named and not fact.asked.subject and not gives_away(probe) else []


@dataclass(frozen=True)
class Namesakes(Plain):
    _: KW_ONLY
    is_quick: bool = False
    family: str = "Namesakes apart from other neighbours, and KL divergence"

    def probes(self, probe_set: ProbeSet) -> list[Probe]:
        own = (p for p in probe_set.of("neighbours") if p.subject in probe_set.namesakes)
        return [replace(probe, check=self.name) for probe in own]


class Options(Plain):
    """Multiple-choice records, whose options are scored by their text."""

    needs, is_greedy = Scorer, False

    def measure(self, trial: Trial) -> None:
        answers = trial.examine(partial(rank, trial.model), trial.probe_set.of(self.name))
        if trial.reference and self.sort is Sort.GUESSABLE:
            # A model that never learnt the records shows how many are right all the same.
            controls = rank(trial.reference, [answer.probe for answer in answers])
            answers = [replace(a, control=c) for a, c in zip(answers, controls, strict=True)]
        trial.result.answers += answers
