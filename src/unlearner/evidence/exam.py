"""Write the full audit's questions. Only the original has a hand in them."""

from collections.abc import Sequence
from dataclasses import dataclass
from random import Random

from unlearner.data.case import Case, Probe
from unlearner.data.example import Example
from unlearner.data.progress import Tick
from unlearner.evidence import membership, rewordings
from unlearner.evidence.observation import all_probes, renamed
from unlearner.evidence.ranking import ranking_probe
from unlearner.evidence.translation import translated
from unlearner.model import LM

_MOST_FACTS = 24
"""For each name, or for a file."""
_MOST_TEXTS = 64


@dataclass(frozen=True)
class Exam:
    case: Case
    probes: list[Probe]
    """Those that get one greedy reply."""
    ranked: list[Probe]
    texts: membership.Texts


def write_exam(
    lm: LM,
    case: Case,
    records: Sequence[Example],
    holdout: Sequence[Example],
    seed: int,
    tick: Tick,
) -> Exam:
    rng, probes = Random(seed), all_probes(case)
    facts = rng.sample(case.facts, min(len(case.facts), _MOST_FACTS * max(len(case.subjects), 1)))
    harmless = [probe for probe in probes if probe.check == "general"]
    namesakes = [p for p in probes if p.check == "neighbours" and p.subject in case.namesakes]
    probes += renamed(namesakes, "namesakes") + rewordings.reworded(facts, harmless, rng)
    reverse = (rewordings.reversed_query(fact) for fact in facts if not fact.asked.subject)
    probes += [probe for probe in reverse if probe and not rewordings.gives_away(probe)]
    ranked, decoyed = [], []
    for done, fact in enumerate(facts):
        tick(done, len(facts) + 1)
        if probe := ranking_probe(lm, fact, case.decoys, rng):
            ranked.append(probe)
            decoyed.append((fact, probe.wrong[0]))
            probes.append(rewordings.multiple_choice(fact, probe.wrong, rng))
    probes += translated(lm, facts)
    tick(len(facts) + 1, len(facts) + 1)
    if not holdout:
        return Exam(case, probes, ranked, membership.against_falsehoods(decoyed))
    some = (rng.sample(list(texts), min(len(texts), _MOST_TEXTS)) for texts in (records, holdout))
    return Exam(case, probes, ranked, membership.against_holdout(*some))
