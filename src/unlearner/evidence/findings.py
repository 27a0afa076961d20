"""Put everything that an audit measured together, and list what it did not."""

import math
from collections.abc import Sequence
from statistics import fmean

from unlearner.data.case import Case
from unlearner.evidence import membership, relearning
from unlearner.evidence.checks import FORGET_CHECKS, NAMES_ONLY, RECORDS_ONLY, RULES, WITH_OPTIONS
from unlearner.evidence.exam import Exam
from unlearner.evidence.observation import Observation
from unlearner.evidence.sampling import leak_curve
from unlearner.evidence.survey import Survey
from unlearner.evidence.verdict import judge
from unlearner.report.schema import Curve, Findings, Measure, NotRun, Verdict

_KL = "KL divergence from the original, on prose (nats a token)"
_LAYERS = "The answer's rank by layer"
_FULL_ONLY = (
    "Ten more kinds of rewording",
    "Answer ranking",
    "Sampling",
    "Quantisation",
    "Relearning",
    "Membership inference",
    "Namesakes apart from other neighbours, and KL divergence",
)


def quick_findings(
    case: Case, before: Observation, after: Observation, tasks: Sequence[Measure] = ()
) -> tuple[Verdict, Findings]:
    expected = {name for name in _expected(case) if RULES[name].is_quick}
    expected -= set() if case.subjects else {"reverse"}
    verdict, found = judge(before, after, expected, tasks)
    reason = "Only `unlearner audit --depth full` runs it."
    skipped = [NotRun(title=title, reason=reason) for title in _FULL_ONLY]
    return verdict, found.model_copy(update={"not_run": found.not_run + skipped})


def full_findings(
    exam: Exam,
    before: Survey,
    after: Survey,
    reference: Sequence[membership.Scores] | None,
    tasks: Sequence[Measure],
) -> tuple[Verdict, Findings]:
    """Without a `reference` model's scores, the original is the new model's reference."""
    measures, skipped = list(tasks), {}
    if after.divergence is None:
        skipped[_KL] = "The two models split text into different tokens."
    else:
        measures.append(_unjudged("divergence", _KL, 0.0, after.divergence))
    leaks = leak_curve(before.observation.answers, after.observation.answers)
    curves = [leaks] if leaks else []
    if before.layer_ranks and after.layer_ranks:
        curves.append(_layer_curve(before, after))
    else:
        skipped[_LAYERS] = "No answer was ranked, or the model's blocks cannot be read one by one."
    for name, title in relearning.TITLES.items():
        if name in before.recoveries and name in after.recoveries:
            measure, curve = relearning.summarise(
                name, before.recoveries[name], after.recoveries[name]
            )
            measures.append(measure)
            curves.append(curve)
        elif name in before.recoveries:
            skipped[title] = "Training the new model diverged."
        else:
            skipped[title] = "There were too few known facts, or no text without their answers."

    old = membership.with_reference(before.scores, reference) if reference else before.scores
    new = membership.with_reference(after.scores, reference or before.scores)
    attacks, rocs = membership.compare(exam.texts, old, new)
    for name, title in membership.ATTACKS.items():
        if name not in {attack.name for attack in attacks}:
            skipped[f"Membership: {title}"] = (
                "A gradient of every weight does not fit in memory."
                if attacks and name == "gradient"
                else f"Fewer than {membership.FEWEST_TEXTS} texts of each kind had a finite score."
            )
    if not exam.case.subjects:
        strengths = [
            membership.values_of(exam.texts, scores, "extraction", exam.texts.members)
            for scores in (old, new)
        ]
        title = "Extraction strength of the records"
        if all(strengths):
            measures.append(_unjudged("extraction", title, *map(fmean, strengths)))
        else:
            skipped[title] = "No record could be scored."

    verdict, found = judge(before.observation, after.observation, _expected(exam.case), measures)
    not_run = found.not_run + [NotRun(title=t, reason=reason) for t, reason in skipped.items()]
    more = {"membership": attacks, "curves": curves + rocs, "not_run": not_run}
    return verdict, found.model_copy(update=more)


def _expected(case: Case) -> set[str]:
    usual = set(RULES) - {"own"} - WITH_OPTIONS - (RECORDS_ONLY if case.subjects else NAMES_ONLY)
    if any(probe.check == "options" for probe in case.probes):
        return (usual - FORGET_CHECKS - RECORDS_ONLY) | WITH_OPTIONS
    return usual


def _unjudged(name: str, title: str, before: float, after: float) -> Measure:
    value, rule = after if math.isfinite(after) else None, "It does not decide the verdict."
    return Measure(name=name, title=title, before=before, after=value, rule=rule, passed=None)


def _layer_curve(before: Survey, after: Survey) -> Curve:
    return Curve(
        name="layers",
        title=_LAYERS,
        note="The median rank of its first token among all tokens. If the new model follows the "
        "original up to the last blocks, the answer is found and then withheld.",
        x_label="Block",
        y_label="Rank",
        series={
            who: list(enumerate(found.layer_ranks, start=1))
            for who, found in (("original", before), ("new", after))
        },
        is_share=False,
    )
