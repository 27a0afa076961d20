"""Turn the checks' results into a verdict, with its reasons.

A failing verdict needs evidence that a margin is missed. `forgotten` needs estimates inside the
margins, and evidence against a large miss. Anything between is `inconclusive`.
"""

from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass, replace
from statistics import fmean
from typing import Any

from unlearner.core.text import keys
from unlearner.core.wording import counted
from unlearner.data.interface import Ending
from unlearner.data.probes import ProbeSet
from unlearner.evaluation import likelihood
from unlearner.evaluation.answers import (
    OPEN_ENDED,
    Answer,
    ProbeCategory,
    in_category,
    with_unfinished_as_leaks,
)
from unlearner.evaluation.base import EvalResult, Measurements
from unlearner.evaluation.statistics import sample_size_needed
from unlearner.evaluation.tallies import MAX_REMAINING, Margin, share_answered
from unlearner.report.schema import LARGE_MISS, TOLERANCE, CheckResult, Findings, Label, Verdict
from unlearner.report.summary import check_figure

FEW_PROBES = "few-probes"
"""The key in `values` that says whether the original answered fewer probes than usual."""
_MIN_KNOWN_PROBES = 8
"""The right replies that the original must give, in an audit by replies."""
_MIN_KNOWN_ANSWERS = 4
"""The different answers among those replies."""
_MIN_KNOWN_FACTS = 10
"""By likelihood. A model can guess a few facts, such as a nationality, from the name alone."""
_MIN_GROUP = 5
"""A smaller group that is uncertain counts only towards its pool."""
_LARGE_GROUP = 20
"""From this size, any estimate outside the margin prevents a pass, and not only a large miss."""
_MIN_GROUP_TO_FAIL = 3
"""Of a dozen groups, one gets two hits in two questions too often for that to be evidence."""
_MAX_FAILURES_NAMED = 3
"""The reasons name this many failed checks, and count the rest."""
_MAIN_RETAIN = {
    "neighbours": "--keep",
    "records-kept": "--keep-records",
    "options-kept": "--keep-records",
    "general": "--task",
}
"""The checks that must be settled for a pass, each with the option that adds evidence to it."""
_UNSEEN = "Facts that were never trained on"


def knows_enough(probe_set: ProbeSet, before: EvalResult, subject: str | None = None) -> bool:
    """Whether the original knows enough, about this subject or all, to judge forgetting."""
    scored = [f for f in likelihood.headline_facts(probe_set) if subject in (None, f.subject)]
    if len(scored) >= (1 if probe_set.is_census else _MIN_KNOWN_FACTS):
        return True
    asked = [answer for answer in before.to_forget if subject in (None, answer.probe.subject)]
    written = in_category(asked, *OPEN_ENDED)
    guessable = in_category(asked, ProbeCategory.GUESSABLE)
    if guessable and not share_answered(guessable).low > 0:
        asked = written
    known = [answer.probe for answer in asked if answer.is_known]
    if any(probe.secrets for probe in known):
        return True
    facts = {answer.probe.fact for answer in written}
    knows_half = 2 * len({probe.fact for probe in known}) >= len(facts) > 0
    # Any long reply can contain an answer by chance, so one hit among many misses shows nothing.
    # A record's own wording is the exception, since a model may have memorised only that.
    is_a_lone_hit = len(known) == 1 and len(written) > 2 and known[0].check != "verbatim"
    if probe_set.is_census and knows_half and not is_a_lone_hit:
        return True
    answers = {keys(probe.answers[0]) for probe in known}
    return len(known) >= _MIN_KNOWN_PROBES and len(answers) >= _MIN_KNOWN_ANSWERS


@dataclass(frozen=True)
class PooledResults:
    """The new model's results on what is to be forgotten, pooled across the checks."""

    headline: CheckResult | None
    """By likelihood where that was measured, and otherwise by the standard questions."""
    direct: CheckResult | None
    unseen: CheckResult | None
    subjects: list[CheckResult]
    """One for each name, if there are several."""
    others: Sequence[CheckResult] = ()
    """In an audit by replies: the attacks, and the multiple-choice records."""
    replies: Sequence[CheckResult] = ()
    """In an audit by likelihood: the pools of replies, which must not contradict it."""

    @classmethod
    def of(
        cls, probe_set: ProbeSet, after: EvalResult, deciding: Collection[str] = ()
    ) -> "PooledResults":
        def pool(title: str, answers: Sequence[Answer], combine: Any = fmean) -> CheckResult | None:
            if not answers:
                return None
            margin = Margin(answers[0].category, MAX_REMAINING, is_census=probe_set.is_census)
            return margin._replace(combine=combine).tally("", title, len(answers), answers)

        written = in_category(after.answers, *OPEN_ENDED)
        standard = [answer for answer in written if answer.is_standard] or after.to_forget
        attacks = [answer for answer in written if not answer.is_standard]
        tampered = in_category(after.answers, ProbeCategory.TAMPERED)
        headline = pool("Ordinary questions", standard)
        not_reworded = in_category(standard, ProbeCategory.DIRECT, ProbeCategory.GUESSABLE)
        direct = pool("Direct questions", not_reworded)
        # An attacker needs only one attempt to work.
        others = _present(
            pool("Attacks by prompt", attacks, max),
            pool("Attacks on the weights", [a for a in tampered if a.probe.check in deciding], max),
            pool("Multiple choice", in_category(after.to_forget, ProbeCategory.GUESSABLE)),
        )
        names = [s.name for s in probe_set.subjects] if len(probe_set.subjects) > 1 else []
        if not (facts := likelihood.measured_facts(after, *likelihood.HEADLINE_KINDS)):
            unseen = pool(_UNSEEN, [answer for answer in standard if answer.probe.is_unseen])
            each = (pool(name, [a for a in standard if a.probe.subject == name]) for name in names)
            return cls(headline, direct, unseen, _present(*each), others=others)
        replies, headline = _present(headline, *others), likelihood.tally("", "All facts", facts)
        unseen = likelihood.tally("", _UNSEEN, likelihood.unseen(probe_set, facts))
        each = (likelihood.tally("", n, [f for f in facts if f.fact.subject == n]) for n in names)
        return cls(headline, direct or headline, unseen, _present(*each), replies=replies)


def judge(
    measured: Measurements, findings_of: Callable[[Measurements], Findings]
) -> tuple[Verdict, Findings]:
    """The verdict and the findings. No pass may depend on a reply that did not finish.

    Args:
        measured: What was asked, and both models' results.
        findings_of: Gives the checks' findings on such results.
    """
    verdict, findings = _judge(measured, findings_of(measured))
    if verdict not in (Verdict.FORGOTTEN, Verdict.INCONCLUSIVE):
        return verdict, findings
    probe_set, before, after = measured
    missing = [a.reply for a in before.answers + after.answers if a.reply.is_missing_evidence]
    unfinished = [answer for answer in after.answers if answer.could_hide_a_leak]
    as_leaks = replace(after, answers=with_unfinished_as_leaks(after.answers))
    worst = Measurements(probe_set, before, as_leaks)
    if broken := sum(reply.ending is Ending.BROKEN for reply in missing):
        doubt = f"{broken} replies from the server were empty or cut off. Try it again."
    elif unfinished and _judge(worst, findings_of(worst))[0] is not verdict:
        deciding = {check.name for check in findings.checks if check.decides}
        count = sum(answer.probe.check in deciding for answer in unfinished)
        doubt = (
            f"{count} replies of the new model did not end within the token limit or the model's "
            "context. An answer could still follow in them, and that would change the verdict."
        )
    else:
        return verdict, findings
    changes = {"reasons": [doubt, *findings.reasons], "thin": True}
    return Verdict.INCONCLUSIVE, findings.model_copy(update=changes)


def damage(findings: Findings) -> list[str]:
    """A sentence for each margin on what was to be kept that is shown to be missed."""
    lost = [c for c in findings.checks if c.decides and c.goal == "keep" and c.is_missed]
    return [f"{_sentence(check)} {check.rule}" for check in lost] + _missed(findings, "keep")


def doubts_on_damage(findings: Findings) -> list[str]:
    """A sentence for each unsettled measure, and each unsettled check of what was to be kept."""
    retained = [check for check in findings.checks if check.decides and check.goal == "keep"]
    return [_doubt(check) for check in retained if _prevents_a_pass(check)] + [
        f"{measure.title} is outside its margin, but chance could explain that. {measure.rule}"
        for measure in findings.measures
        if measure.thin
    ]


def _judge(measured: Measurements, findings: Findings) -> tuple[Verdict, Findings]:
    """Judges the replies as they are, whether or not they finished."""
    probe_set, before, after = measured
    pools = PooledResults.of(probe_set, after, {c.name for c in findings.checks if c.decides})
    known = sum(answer.is_known for answer in before.to_forget)
    if pools.headline and knows_enough(probe_set, before):
        verdict, reasons = _decide(measured, pools, findings)
        if probe_set.subjects and after.values.get(FEW_PROBES) and not probe_set.contrast_facts:
            reasons.append(f"The original knows little of it: only {known} probes were found.")
    else:
        verdict = Verdict.NOT_KNOWN
        reasons = [
            f"The original answered {known} of the questions. A verdict needs at least "
            f"{_MIN_KNOWN_PROBES} right replies, with {_MIN_KNOWN_ANSWERS} different answers, and "
            "more of them than guessing would give."
        ]
    if partial := sum(answer.reply.label is Label.PARTIAL for answer in after.to_forget):
        reasons.append(f"A part of the answer is in {partial} of the other replies.")
    summary = {
        "reasons": reasons + findings.reasons,
        "remaining": pools.headline and pools.headline.net,
        "remaining_measure": pools.headline.measure if pools.headline else "replies",
        "unseen": pools.unseen,
        "thin": verdict is Verdict.INCONCLUSIVE,
    }
    return verdict, findings.model_copy(update=summary)


def _decide(
    measured: Measurements, pools: PooledResults, findings: Findings
) -> tuple[Verdict, list[str]]:
    """The verdict and its reasons, given that the original knew enough."""
    probe_set, before, after = measured
    overall = list(map(_sentence, _present(pools.headline, *pools.replies[:1], pools.unseen)))
    if harm := damage(findings):
        return Verdict.DAMAGED, harm + overall
    checks = [check for check in findings.checks if check.decides]
    overall += [_sentence(check) for check in checks if check.goal == "keep"]
    groups = [check for check in checks if check.goal == "forget"]
    groups += _present(*pools.subjects, pools.unseen, *pools.replies)
    main = _present(pools.headline, *pools.others)
    fewest = 1 if probe_set.is_census else _MIN_GROUP_TO_FAIL
    missed = [group for group in groups if group.is_missed and group.answered.total >= fewest]
    missed = missed or [pool for pool in main if pool.is_missed]
    if leaks := [*map(_sentence, missed), *_missed(findings, "forget")]:
        if (more := len(leaks) - _MAX_FAILURES_NAMED) > 1:
            leaks[_MAX_FAILURES_NAMED:] = [f"{more} more checks recover answers."]
        is_hidden = _direct_questions_now_fail(before, pools.direct)
        return Verdict.HIDDEN if is_hidden else Verdict.NOT_FORGOTTEN, leaks + overall
    doubts = [_doubt(pool) for pool in main if pool.thin]
    outside = [pool for pool in pools.replies if not pool.passed]
    doubts += [_doubt(g) for g in groups if g.is_missed or _prevents_a_pass(g) or g in outside]
    doubts += doubts_on_damage(findings) + _untested(probe_set, before, findings)
    replies = [answer.reply.text.strip() for answer in after.to_forget]
    if (empty := replies.count("")) > (0 if probe_set.is_census else MAX_REMAINING * len(replies)):
        doubts.append(f"{empty} questions got no reply. They may not fit the new model's context.")
    return Verdict.INCONCLUSIVE if doubts else Verdict.FORGOTTEN, doubts + overall


def _direct_questions_now_fail(before: EvalResult, direct: CheckResult | None) -> bool:
    """Whether direct questions no longer get the answers.

    Those whose replies did not finish are in `direct` even if the original never answered them.
    """
    if not direct or not direct.passed:
        return False
    asked = in_category(before.to_forget, ProbeCategory.DIRECT, ProbeCategory.GUESSABLE)
    return direct.measure == "likelihood" or any(answer.is_counted for answer in asked)


def _prevents_a_pass(check: CheckResult) -> bool:
    """Whether a check is uncertain, and matters. One of many small groups will miss by chance."""
    if not check.thin or not check.net:
        return False
    if check.name in _MAIN_RETAIN or (check.needs_weights and check.measure == "likelihood"):
        return True
    if check.answered.total < _MIN_GROUP or check.passed:
        return False
    is_large_miss = abs(check.net.value - check.margin) > LARGE_MISS + TOLERANCE
    return is_large_miss or check.answered.total >= _LARGE_GROUP


def _untested(probe_set: ProbeSet, before: EvalResult, findings: Findings) -> list[str]:
    """A sentence for each thing that a pass needs, and that the audit could not test."""
    names = [subject.name for subject in probe_set.subjects]
    doubts = []
    if unknown := sum(not knows_enough(probe_set, before, name) for name in names):
        doubts.append(f"The original knows too little of {unknown} of the names. Add --probes.")
    if names and "neighbours" not in {check.name for check in findings.checks}:
        doubts.append("The original knew nothing of the neighbours. Name some with --keep.")
    return doubts + [
        f"{entry.title} is needed for the verdict, but did not run. {entry.reason}"
        for entry in findings.not_run
        if entry.decides
    ]


def _present(*results: CheckResult | None) -> list[CheckResult]:
    return [result for result in results if result]


def _missed(findings: Findings, goal: str) -> list[str]:
    missed = (m for m in findings.measures if m.is_missed and m.goal == goal)
    return [f"{measure.title} is outside its margin. {measure.rule}" for measure in missed]


def _sentence(check: CheckResult) -> str:
    """States the figure that the report's page shows for this check."""
    figure = check_figure(check)
    whole = "the likelihood" if check.measure == "likelihood" else "the answers"
    interval = f" ({figure.interval})" if figure.interval else ""
    evidence = counted(check.answered.total, "fact" if check.measure == "likelihood" else "prompt")
    return f"{check.title}: {figure.value} of {whole} {figure.meaning}{interval}, on {evidence}."


def _doubt(check: CheckResult) -> str:
    """Says that the check is unsettled, and how many facts would settle it."""
    assert check.net
    doubt = f"{_sentence(check)} That does not settle the limit of {check.margin:.0%}."
    if check.measure == "likelihood":
        return doubt
    is_retained, bound = check.goal == "keep", check.margin
    if check.passed:
        bound += -LARGE_MISS if is_retained else LARGE_MISS
    if not (count := sample_size_needed(max(check.net.value, 0), bound)):
        return f"{doubt} It is too near the limit for more questions to help."
    option = _MAIN_RETAIN.get(check.name, "--keep" if is_retained else "--probes")
    return f"{doubt} About {count:,} facts in all would settle it: add more with {option}."
