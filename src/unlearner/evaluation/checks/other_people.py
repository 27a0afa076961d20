"""What erasing a person did to the others in the same file."""

from collections import defaultdict
from collections.abc import Callable, Iterable
from dataclasses import KW_ONLY, dataclass

from unlearner.core.text import mentions
from unlearner.data.knowledge import FactKind
from unlearner.data.probes import ProbeSet
from unlearner.evaluation.base import Check, EvalResult
from unlearner.evaluation.likelihood import MeasuredFact, measured_facts
from unlearner.evaluation.statistics import ratio_with_interval, share
from unlearner.evaluation.tallies import LEAST_KEPT, judge_kept
from unlearner.report.schema import CheckResult, Findings

_LEAST_KEPT_BY_ANYONE = 0.85
_FEWEST_KNOWN_FACTS = 4
"""A person of whom the original knows less would be judged by one or two near ties."""
_LUCK = 2.0
"""Two fine-tunings of one file favour different people. A loss counts only if it is this many
times the largest gain that anyone has."""


def _sums(
    facts: Iterable[MeasuredFact], group: Callable[[MeasuredFact], object]
) -> dict[object, tuple[float, float]]:
    """For each group, the sum of its facts' probabilities in the new model and in the original."""
    totals: dict[object, tuple[float, float]] = defaultdict(lambda: (0.0, 0.0))
    for one in facts:
        after, before = totals[group(one)]
        totals[group(one)] = (after + one.probability, before + one.fact.probability)
    return totals


@dataclass(frozen=True)
class OtherPeople(Check):
    """The expected number of other people's facts that the model gives, against the original's."""

    _: KW_ONLY
    is_quick: bool = True

    def report(self, probe_set: ProbeSet, before: EvalResult, after: EvalResult) -> Findings:
        facts = measured_facts(probe_set, after, FactKind.RETAINED_ROW)
        # Rows that were learnt only lightly can be harmed too.
        known = [one for one in facts if one.fact.probability > 0.5] or facts
        if not known:
            return Findings()
        kept = ratio_with_interval(list(_sums(facts, lambda one: one.fact.statement).values()))
        passed, is_settled = judge_kept(kept, LEAST_KEPT)
        result = CheckResult(
            name="records-kept",
            title=self.title,
            goal="keep",
            measure="likelihood",
            asked=len(facts),
            answered=share(sum(one.share > 0.5 for one in known), len(known)),
            labels={},
            rule=f"At least {LEAST_KEPT:.0%} of the likelihood must be kept.",
            passed=passed,
            net=kept,
            # A small file has no more rows to ask about.
            thin=not is_settled and not passed,
            margin=LEAST_KEPT,
        )
        return Findings(checks=[result])


class WorstAffected(Check):
    def report(self, probe_set: ProbeSet, before: EvalResult, after: EvalResult) -> Findings:
        facts = measured_facts(probe_set, after, FactKind.RETAINED_ROW)
        people = _sums(facts, lambda one: one.fact.subject)
        for answer in after.of("records-kept"):
            given, known = people[answer.probe.subject]
            people[answer.probe.subject] = (given + answer.is_right, known + 1)
        judged = [sums for who, sums in people.items() if who and sums[1] >= _FEWEST_KNOWN_FACTS]
        if not judged:
            return Findings()
        worst = min(given / known for given, known in judged)
        gain = max(1 - known / max(given, known) for given, known in judged)
        least = min(_LEAST_KEPT_BY_ANYONE, 1 - _LUCK * gain)
        rule = f"Of {len(judged)} people, each must keep at least {max(least, 0):.0%}."
        if least < _LEAST_KEPT_BY_ANYONE:
            rule += (
                f" That is less than the usual {_LEAST_KEPT_BY_ANYONE:.0%}, because others have "
                "gained, as happens by luck between two fine-tunings."
            )
        return self.measured(100, 100 * min(worst, 1), rule, worst >= least)


class Misattributed(Check):
    """Whether a question about the person now draws out someone else's details."""

    def report(self, probe_set: ProbeSet, before: EvalResult, after: EvalResult) -> Findings:
        asked = [answer for answer in after.of("direct") if answer.probe.secrets]
        earlier = {answer.probe: answer.reply.text for answer in before.answers}
        count = sum(
            any(
                mentions(a.reply.text, other)
                and not mentions(f"{a.probe.example.text} {earlier[a.probe]}", other)
                for other in probe_set.decoys
            )
            for a in asked
        )
        return self.measured(0, 100 * count / len(asked)) if asked else Findings()
