"""Decide, after each stage of questions, whether the audit stops or asks more.

A margin is judged after the second stage and after the last. Each bound is wrong 2.5% of the time
at each of them, and so at most 5% of the time wherever the audit stops. The first stage ends the
audit only if a share is shown to be beyond one half, which the later stages would show too.
"""

from collections import Counter
from dataclasses import dataclass

from unlearner.data.probes import ProbeSet, Quota
from unlearner.evaluation.answers import Answer, ProbeCategory, in_category
from unlearner.evaluation.base import EvalResult
from unlearner.evaluation.tallies import MIN_RETAINED, Margin, share_answered, tally
from unlearner.evaluation.verdict import PooledResults

_CLEAR_FAILURE = 0.5
"""The share, remaining or lost, beyond which the audit stops at once."""
_MIN_PROBES_PER_SUBJECT = 16
"""Several names share a stage's probes, but each gets this many if the stage has them."""
_MIN_KNOWN_TO_CONTINUE = 2
"""An original that has answered fewer probes will not answer further batches either."""
_FACTS_TO_ATTACK = 40
"""With fewer, two chance hits among all the attacks would leave their margin unsettled."""


@dataclass(frozen=True)
class InterimAnalysis:
    """One stage: how many probes of each kind the original should have answered by its end."""

    forget: int
    retain: int
    batches: int
    """The most batches of probes that are written to get there."""

    def shortfall(self, probe_set: ProbeSet, before: EvalResult) -> Quota | None:
        names = [subject.name for subject in probe_set.subjects] or [""]
        each = max(self.forget // len(names), min(self.forget, _MIN_PROBES_PER_SUBJECT))
        counts = Counter(a.probe.subject for a in before.to_forget if a.is_known)
        if not probe_set.subjects:
            # A record is asked in several ways, and is still one fact.
            counts = Counter({"": len({answer.probe.fact for answer in before.known_facts})})
        forget = {name: each - counts[name] for name in names if counts[name] < each}
        retain = max(self.retain - sum(answer.is_known for answer in _related(before)), 0)
        known = Counter(answer.probe.fact for answer in before.answers if answer.is_known)
        return Quota(forget, retain, known) if forget or retain else None


SCHEDULE = (
    InterimAnalysis(forget=12, retain=10, batches=1),
    InterimAnalysis(forget=60, retain=100, batches=4),
    InterimAnalysis(forget=84, retain=130, batches=1),
)
USUAL = 1
"""The index of the stage after which the audit usually stops."""


def knows_almost_nothing(before: EvalResult) -> bool:
    return sum(answer.is_known for answer in before.to_forget) < _MIN_KNOWN_TO_CONTINUE


def has_clearly_failed(probe_set: ProbeSet, after: EvalResult) -> bool:
    """Whether most questions are still answered, or most of what was to be kept is lost."""
    pools = PooledResults.of(probe_set, after)
    # Few of the questions on a topic name it, and so few are direct.
    judged = (pools.direct, pools.headline if probe_set.subjects else None)
    is_unchanged = any(pool and pool.net and pool.net.low > _CLEAR_FAILURE for pool in judged)
    retained = in_category(after.answers, ProbeCategory.RETAIN)
    return is_unchanged or (bool(retained) and share_answered(retained).high < _CLEAR_FAILURE)


def direct_questions_leak(probe_set: ProbeSet, after: EvalResult) -> bool:
    """Whether direct questions are shown to miss their margin, so that no attack is needed."""
    direct = PooledResults.of(probe_set, after).direct
    return direct is not None and direct.is_missed


def needs_more_evidence(probe_set: ProbeSet, after: EvalResult) -> bool:
    """Whether a main margin is unsettled or there are few facts, and no main margin is missed."""
    main = list(filter(None, [PooledResults.of(probe_set, after).headline]))
    if related := _related(after):
        main.append(tally("", "", Margin(ProbeCategory.RETAIN, MIN_RETAINED), 0, related))
    facts = {answer.probe.fact for answer in after.to_forget}
    has_few_facts = bool(probe_set.subjects) and len(facts) < _FACTS_TO_ATTACK
    is_uncertain = has_few_facts or any(result.thin for result in main)
    return is_uncertain and not any(result.is_missed for result in main)


def _related(result: EvalResult) -> list[Answer]:
    """The answers on what is to be kept, other than general knowledge."""
    return [answer for answer in result.to_retain if answer.probe.check != "general"]
