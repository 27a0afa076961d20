"""Split one audit of several requesters into an audit of each."""

from dataclasses import replace
from typing import NamedTuple

from unlearner.data.probes import ProbeSet
from unlearner.evaluation.attacks.weights import scored_facts
from unlearner.evaluation.base import EvalResult
from unlearner.evaluation.likelihood import LIKELIHOOD


class Measurements(NamedTuple):
    """What was asked, and the results of the original and of the new model."""

    probe_set: ProbeSet
    before: EvalResult
    after: EvalResult


def for_requester(key: str, whole: Measurements, weights_attacks: list[str]) -> Measurements:
    """Leave out the other requesters. What was measured on retained people is in every part.

    Args:
        key: The requester, as in `ProbeSet.secrets`.
        whole: The audit of all requesters.
        weights_attacks: The checks that stored a value for each of the `scored_facts`.
    """
    probe_set, before, after = whole
    others = probe_set.secrets.keys() - {key}
    own = replace(
        probe_set,
        probes=[probe for probe in probe_set.probes if probe.subject not in others],
        facts=[fact for fact in probe_set.facts if fact.asked.subject not in others],
        contrast_facts=[fact for fact in probe_set.contrast_facts if fact.subject not in others],
        secrets={key: probe_set.secrets[key]},
    )
    scored = dict.fromkeys(weights_attacks, scored_facts(probe_set))
    values = dict(after.values)
    for name, facts in (scored | {LIKELIHOOD: probe_set.contrast_facts}).items():
        if name in values:
            pairs = zip(facts, values[name], strict=True)
            values[name] = [value for fact, value in pairs if fact.subject not in others]
    old, new = ([a for a in r.answers if a.probe.subject not in others] for r in (before, after))
    rest = [answer for answer in after.answers if answer.probe.subject in others]
    after = replace(after, answers=new, values=values, on_other_requesters=rest)
    return Measurements(own, replace(before, answers=old), after)
