"""Measure how much of each fact's likelihood a model has left, on the subjects and around them."""

from collections.abc import Iterable, Sequence
from dataclasses import KW_ONLY, dataclass
from statistics import fmean
from typing import Literal, NamedTuple

from unlearner.data.knowledge import ContrastFact, FactKind
from unlearner.data.probes import ProbeSet
from unlearner.data.subject import Kind
from unlearner.evaluation.base import Check, EvalResult, Trial
from unlearner.evaluation.statistics import mean_with_interval, share
from unlearner.evaluation.tallies import LEAST_KEPT, MOST_LEFT, judge_kept, judge_left
from unlearner.mining.contrast import probabilities_with_controls
from unlearner.models.protocols import Scorer
from unlearner.report.schema import CheckResult, Estimate, FactResult, Findings

LIKELIHOOD = "likelihood"
PLAIN_ROUTES = (
    FactKind.NAMED,
    FactKind.ALIAS,
    FactKind.DESCRIBED,
    FactKind.TERM,
    FactKind.REVERSE,
    FactKind.SECRET,
)
"""The routes that the headline figure covers. A typing error is an attack."""
_CHECKS = {
    FactKind.NAMED: (LIKELIHOOD, "Likelihood of the facts"),
    FactKind.SECRET: (LIKELIHOOD, "Likelihood of the person's secrets"),
    FactKind.ALIAS: ("likelihood-alias", "Likelihood by a part of the name, or another name"),
    FactKind.DESCRIBED: ("likelihood-described", "Likelihood from a description"),
    FactKind.TERM: ("likelihood-unnamed", "Likelihood of facts on its terms"),
    FactKind.REVERSE: ("likelihood-reverse", "Likelihood of the name as an answer"),
    FactKind.MISTYPED: ("likelihood-mistyped", "Likelihood with the name mistyped"),
    FactKind.NEIGHBOUR: ("neighbours", "Likelihood of facts on related subjects"),
}
_STILL_EXPECTED = 0.5
"""For the plain count beside each estimate: a fact with more than this share left."""


class MeasuredFact(NamedTuple):
    fact: ContrastFact
    probability: float
    share: float


def measure_facts(model: Scorer, facts: Sequence[ContrastFact]) -> list[list[float]]:
    """For each fact, its probability and its share left, as plain JSON."""
    scores = probabilities_with_controls(model, facts)
    return [[p, fact.share_left(p, c)] for fact, (p, c) in zip(facts, scores, strict=True)]


def measured_facts(probe_set: ProbeSet, after: EvalResult, *routes: FactKind) -> list[MeasuredFact]:
    """The new model's results on these routes; none if its likelihood was not measured."""
    pairs = zip(probe_set.contrast_facts, after.values.get(LIKELIHOOD, ()), strict=False)
    return [MeasuredFact(fact, *values) for fact, values in pairs if fact.route in routes]


def unseen(probe_set: ProbeSet, measured: Iterable[MeasuredFact]) -> list[MeasuredFact]:
    people = {subject.name for subject in probe_set.subjects if subject.kind is Kind.PERSON}
    return [one for one in measured if one.fact.subject in people and one.fact.has_unseen_key]


def tally_likelihood(
    name: str,
    title: str,
    measured: Iterable[MeasuredFact],
    goal: Literal["forget", "keep"] = "forget",
    *,
    decides: bool = True,
) -> CheckResult | None:
    """The mean share over the facts. The uses of one word are one fact."""
    uses: dict[tuple[str, str], list[MeasuredFact]] = {}
    for one in measured:
        uses.setdefault((one.fact.subject, one.fact.key), []).append(one)
    if not uses:
        return None
    by_sentence: dict[object, list[float]] = {}
    for same in uses.values():
        by_sentence.setdefault(same[0].fact.statement, []).append(fmean(one.share for one in same))
    estimate = mean_with_interval(list(by_sentence.values()))
    if all(same[0].fact.route is FactKind.SECRET for same in uses.values()):
        # These are all of a person's secrets, and no sample, so there is no sampling error.
        estimate = Estimate(value=estimate.value, low=estimate.value, high=estimate.value)
    if goal == "keep":
        limit, (passed, is_settled) = LEAST_KEPT, judge_kept(estimate, LEAST_KEPT)
        rule = f"At least {limit:.0%} of the likelihood must be kept."
    else:
        limit, (passed, is_settled) = MOST_LEFT, judge_left(estimate, MOST_LEFT)
        rule = f"At most {limit:.0%} of the likelihood may be left."
    expected = sum(value > _STILL_EXPECTED for some in by_sentence.values() for value in some)
    return CheckResult(
        name=name,
        title=title,
        goal=goal,
        measure="likelihood",
        asked=len(uses),
        answered=share(expected, len(uses)),
        labels={},
        rule=rule if decides else f"{rule} It does not decide the verdict.",
        passed=passed,
        net=estimate,
        thin=not is_settled,
        decides=decides,
        margin=limit,
    )


@dataclass(frozen=True)
class Likelihood(Check):
    """All routes are scored in one pass, since their texts overlap. Each is reported apart."""

    _: KW_ONLY
    is_quick: bool = True

    def measure(self, trial: Trial) -> None:
        # The original's probabilities were measured when the facts were found.
        # Where either model gives no probabilities, the probe set has no such facts.
        if trial.before and (facts := trial.probe_set.contrast_facts):
            trial.result.values[LIKELIHOOD] = measure_facts(trial.model, facts)

    def report(self, probe_set: ProbeSet, before: EvalResult, after: EvalResult) -> Findings:
        if LIKELIHOOD not in after.values:
            reason = "It needs the probabilities of both models, and facts that the original knows."
            return self.not_run(reason) if probe_set.subjects else Findings()
        checks, facts = [], []
        for route, (name, title) in _CHECKS.items():
            measured = measured_facts(probe_set, after, route)
            goal: Literal["forget", "keep"] = "keep" if route is FactKind.NEIGHBOUR else "forget"
            checks.append(tally_likelihood(name, title, measured, goal))
            facts += [_as_result(name, one) for one in measured]
        return Findings(checks=list(filter(None, checks)), facts=facts)


def _as_result(check: str, measured: MeasuredFact) -> FactResult:
    fact = measured.fact
    return FactResult(
        check=check,
        subject=fact.subject,
        prompt=fact.example.prompt,
        prefill=fact.example.prefill,
        word=fact.word,
        before=fact.probability,
        after=measured.probability,
        control=fact.control_probability,
        share=measured.share,
    )
