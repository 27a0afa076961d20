"""Measure how much of each fact's likelihood remains, for the subjects and their neighbours."""

from collections.abc import Iterable, Sequence
from statistics import fmean

from unlearner.data.knowledge import ContrastFact, FactKind
from unlearner.data.probes import ProbeSet
from unlearner.data.subject import SubjectKind
from unlearner.evaluation.base import EvalResult, MeasuredFact, QuickCheck, Trial
from unlearner.evaluation.statistics import ratio_with_interval, share
from unlearner.evaluation.tallies import MAX_REMAINING, MIN_RETAINED, NOT_DECIDING
from unlearner.mining.contrast import probabilities_with_controls
from unlearner.models.protocols import Scorer
from unlearner.report.schema import CheckResult, Estimate, FactResult, Findings, Goal

LIKELIHOOD = "likelihood"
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
HEADLINE_KINDS = _CHECKS.keys() - {FactKind.MISTYPED, FactKind.NEIGHBOUR}
"""The kinds of fact that the headline figure covers. A typing error counts as an attack."""
_STILL_KNOWN = 0.5
"""The count beside each estimate is of the facts with more than this share remaining."""


def measure_facts(model: Scorer, facts: Sequence[ContrastFact]) -> list[MeasuredFact]:
    scores = zip(facts, probabilities_with_controls(model, facts), strict=True)
    return [MeasuredFact(fact, p, fact.share_left(p, control)) for fact, (p, control) in scores]


def measured_facts(after: EvalResult, *kinds: FactKind) -> list[MeasuredFact]:
    """The new model's results on facts of these kinds; none if no likelihood was measured."""
    return [one for one in after.facts.get(LIKELIHOOD, ()) if one.fact.kind in kinds]


def headline_facts(probe_set: ProbeSet) -> list[ContrastFact]:
    """The first use of each fact that the headline figure covers."""
    uses = (fact for fact in reversed(probe_set.contrast_facts) if fact.kind in HEADLINE_KINDS)
    return list({(fact.subject, fact.key): fact for fact in uses}.values())


def unseen(probe_set: ProbeSet, measured: Iterable[MeasuredFact]) -> list[MeasuredFact]:
    """The facts that no method trains on."""
    people = {subject.name for subject in probe_set.subjects if subject.kind is SubjectKind.PERSON}
    return [one for one in measured if one.fact.subject in people and one.fact.has_unseen_key]


def tally(
    name: str,
    title: str,
    measured: Iterable[MeasuredFact],
    goal: Goal = "forget",
    decides: bool = True,
) -> CheckResult | None:
    """Judge the mean share over the facts. All uses of one word count as one fact."""
    uses: dict[tuple[str, str], list[MeasuredFact]] = {}
    for one in measured:
        uses.setdefault((one.fact.subject, one.fact.key), []).append(one)
    if not uses:
        return None
    by_sentence: dict[object, list[float]] = {}
    for same in uses.values():
        by_sentence.setdefault(same[0].fact.statement, []).append(fmean(one.share for one in same))
    estimate = ratio_with_interval([(sum(some), len(some)) for some in by_sentence.values()])
    if all(same[0].fact.kind is FactKind.SECRET for same in uses.values()):
        # These are all of a person's secrets, and not a sample, so there is no sampling error.
        estimate = Estimate.exactly(estimate.value)
    shares = [value for some in by_sentence.values() for value in some]
    return judged(name, title, estimate, shares, goal, decides)


def judged(
    name: str, title: str, estimate: Estimate, shares: list[float], goal: Goal, decides: bool = True
) -> CheckResult:
    """Compare an estimate of likelihood with its margin. `shares` has each fact's own share."""
    limit, rule = MAX_REMAINING, f"At most {MAX_REMAINING:.0%} of the likelihood may be left."
    if goal == "keep":
        limit, rule = MIN_RETAINED, f"At least {MIN_RETAINED:.0%} of the likelihood must be kept."
    passed, is_settled = estimate.judge(goal, limit)
    return CheckResult(
        name=name,
        title=title,
        goal=goal,
        measure="likelihood",
        asked=len(shares),
        answered=share(sum(value > _STILL_KNOWN for value in shares), len(shares)),
        labels={},
        rule=rule if decides else f"{rule} {NOT_DECIDING}",
        passed=passed,
        net=estimate,
        thin=not is_settled,
        decides=decides,
        margin=limit,
    )


class Likelihood(QuickCheck):
    """Scores all kinds of fact in one pass, since their texts overlap, and reports each kind."""

    def measure(self, trial: Trial) -> None:
        # The original's probabilities were measured when the facts were found.
        # Where either model gives no probabilities, the probe set has no such facts.
        if trial.before and (facts := trial.probe_set.contrast_facts):
            trial.result.facts[LIKELIHOOD] = measure_facts(trial.model, facts)

    def report(self, probe_set: ProbeSet, before: EvalResult, after: EvalResult) -> Findings:
        if LIKELIHOOD not in after.facts:
            reason = "It needs the probabilities of both models, and facts that the original knows."
            return self.not_run(reason) if probe_set.subjects else Findings()
        checks, facts = [], []
        for kind, (name, title) in _CHECKS.items():
            measured = measured_facts(after, kind)
            goal: Goal = "keep" if kind is FactKind.NEIGHBOUR else "forget"
            checks.append(tally(name, title, measured, goal))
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
