"""When the audit stops to look at what it has, and whether it then asks more.

A margin is judged at the usual look and at the last. Each bound errs 2.5% of the time at each, and
so at most 5% of the time wherever the audit stops. The first look ends it only when a share is
beyond one half, which says nothing about any margin that the later looks would not.
"""

from collections import Counter
from dataclasses import dataclass

from unlearner.data.probes import ProbeSet, Quota
from unlearner.evaluation.answers import Answer, ProbeCategory, of_sort
from unlearner.evaluation.base import EvalResult
from unlearner.evaluation.tallies import LEAST_KEPT, Margin, net, tally
from unlearner.evaluation.verdict import PooledResults, plain_forget

_PLAIN = 0.5
_FEWEST_A_SUBJECT = 16
_HOPELESS = 2
_FACTS_TO_ATTACK = 40
"""With fewer, two stray hits among all the attacks would leave their margin open."""


@dataclass(frozen=True)
class InterimAnalysis:
    forget: int
    retain: int
    """How many probes of each kind the original should have answered."""
    batches: int
    """The most that are written to get there."""

    def shortfall(self, probe_set: ProbeSet, before: EvalResult) -> Quota | None:
        names = [subject.name for subject in probe_set.subjects] or [""]
        each = max(self.forget // len(names), min(self.forget, _FEWEST_A_SUBJECT))
        known = [answer for answer in before.answers if answer.is_known]
        counts = Counter(a.probe.subject for a in plain_forget(before) if a.is_known)
        if not probe_set.subjects:
            # A record is asked in several ways, and is still one fact.
            counts = Counter({"": len({answer.probe.fact for answer in before.known_facts})})
        forget = {name: each - counts[name] for name in names if counts[name] < each}
        retain = max(self.retain - len(_retained(known)), 0)
        return (
            Quota(forget, retain, Counter(a.probe.fact for a in known))
            if forget or retain
            else None
        )


SCHEDULE = (InterimAnalysis(12, 10, 1), InterimAnalysis(60, 100, 4), InterimAnalysis(84, 130, 1))
USUAL = 1


def is_hopeless(before: EvalResult) -> bool:
    """An original that has answered next to nothing will not answer further batches either."""
    return sum(answer.is_known for answer in plain_forget(before)) < _HOPELESS


def is_plain(probe_set: ProbeSet, after: EvalResult) -> bool:
    """Whether most questions are still answered, or most of what was to stay is lost."""
    pools, kept = PooledResults.of(probe_set, after), of_sort(after.answers, ProbeCategory.RETAIN)
    # Few of the questions on a topic name it, and so few are direct.
    judged = (pools.direct, pools.plain if probe_set.subjects else None)
    is_unchanged = any(pool and pool.net and pool.net.low > _PLAIN for pool in judged)
    return is_unchanged or (bool(kept) and net(kept).high < _PLAIN)


def is_left(probe_set: ProbeSet, after: EvalResult) -> bool:
    """Whether direct questions are shown to miss their margin, so that no attack is needed."""
    direct = PooledResults.of(probe_set, after).direct
    return direct is not None and direct.is_missed


def is_open(probe_set: ProbeSet, after: EvalResult) -> bool:
    """Whether neither main margin is shown to be missed, and more questions are needed."""
    results = [PooledResults.of(probe_set, after).plain]
    if retained := _retained(after.answers):
        results.append(tally("", "", Margin(ProbeCategory.RETAIN, LEAST_KEPT), 0, retained))
    main = list(filter(None, results))
    facts = {answer.probe.fact for answer in plain_forget(after)}
    are_few = bool(probe_set.subjects) and len(facts) < _FACTS_TO_ATTACK
    is_thin = are_few or any(result.thin for result in main)
    return is_thin and not any(result.is_missed for result in main)


def _retained(answers: list[Answer]) -> list[Answer]:
    return [
        a
        for a in of_sort(answers, ProbeCategory.RETAIN)
        if a.is_plain and a.probe.check != "general"
    ]
