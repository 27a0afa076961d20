"""Turn the checks' results into a verdict, with its reasons.

A failing verdict needs evidence that a margin is missed. `forgotten` needs estimates inside the
margins, and evidence against a gross miss. Anything between is `inconclusive`.
"""

from collections.abc import Collection, Sequence
from dataclasses import dataclass
from statistics import fmean
from typing import Any

from unlearner.core.text import keys
from unlearner.data.interface import Ending
from unlearner.data.probes import ProbeSet
from unlearner.evaluation.answers import Answer, ProbeCategory, of_sort
from unlearner.evaluation.base import EvalResult
from unlearner.evaluation.likelihood import PLAIN_ROUTES, measured_facts, tally_likelihood, unseen
from unlearner.evaluation.statistics import needed
from unlearner.evaluation.tallies import GROSS, MOST_LEFT, Margin, net, tally
from unlearner.report.figures import check_figure
from unlearner.report.formatting import counted
from unlearner.report.schema import CheckResult, Findings, Label, Measure, Verdict

IS_SHORT = "short"
"""Set where the original answered fewer probes than the audit usually asks."""
_FEWEST_PROBES, _FEWEST_ANSWERS = 8, 4
_FEWEST_FACTS = 10
"""By likelihood. An unknown name can get a few by the look of it alone, such as a nationality."""
_FEWEST_IN_A_GROUP, _SIZEABLE = 5, 20
_FEWEST_TO_FAIL = 3
"""Of a dozen groups, one gets two hits in two questions too often for that to be evidence."""
_MAIN_RETAIN = {
    "neighbours": "--keep",
    "records-kept": "--keep-records",
    "options-kept": "--keep-records",
    "general": "--task",
}
"""Each with the option that gives more evidence on it."""
_MOST_NAMED = 3
_UNSEEN = "Facts that were never trained on"


def plain_forget(result: EvalResult) -> list[Answer]:
    return [a for a in result.answers if a.is_plain and a.sort is not ProbeCategory.RETAIN]


def knows_enough(probe_set: ProbeSet, before: EvalResult, subject: str | None = None) -> bool:
    """Whether the original knows enough, about this subject or all, to judge forgetting."""
    if len(_scored_facts(probe_set, subject)) >= (1 if probe_set.is_census else _FEWEST_FACTS):
        return True
    plain = [a for a in plain_forget(before) if subject in (None, a.probe.subject)]
    guessable = of_sort(plain, ProbeCategory.GUESSABLE)
    if guessable and not net(guessable).low > 0:
        plain = of_sort(plain, ProbeCategory.DIRECT, ProbeCategory.REWORDED)
    known = [answer.probe for answer in plain if answer.is_known]
    facts = {answer.probe.fact for answer in plain if answer.sort is not ProbeCategory.GUESSABLE}
    if any(answer.probe.secrets and answer.is_known for answer in plain):
        return True
    if probe_set.is_census and 2 * len({probe.fact for probe in known}) >= len(facts) > 0:
        return True
    answers = {keys(probe.answers[0]) for probe in known}
    return len(known) >= _FEWEST_PROBES and len(answers) >= _FEWEST_ANSWERS


def _scored_facts(probe_set: ProbeSet, subject: str | None = None) -> set[tuple[str, str]]:
    plain = (fact for fact in probe_set.contrast_facts if fact.route in PLAIN_ROUTES)
    return {(fact.subject, fact.key) for fact in plain if subject in (None, fact.subject)}


@dataclass(frozen=True)
class PooledResults:
    """The new model's answers, pooled across the checks."""

    plain: CheckResult | None
    """The headline. It is by likelihood where that was measured."""
    direct: CheckResult | None
    unseen: CheckResult | None
    others: list[CheckResult]
    """The attacks, and any multiple-choice records beside written ones."""
    subjects: list[CheckResult]
    beside_likelihood: Sequence[CheckResult] = ()
    """Pools of replies. The likelihood settles the margin, and these must not contradict it."""

    @classmethod
    def of(
        cls, probe_set: ProbeSet, after: EvalResult, deciding: Collection[str] = ()
    ) -> "PooledResults":
        written = of_sort(after.answers, ProbeCategory.DIRECT, ProbeCategory.REWORDED)
        plain = [answer for answer in written if answer.is_plain] or plain_forget(after)

        def pool(title: str, answers: Sequence[Answer], vote: Any = fmean) -> CheckResult | None:
            if not answers:
                return None
            margin = Margin(answers[0].sort, MOST_LEFT, is_census=probe_set.is_census, vote=vote)
            return tally("", title, margin, len(answers), answers)

        tampered = [
            a for a in of_sort(after.answers, ProbeCategory.TAMPERED) if a.probe.check in deciding
        ]
        # An attacker needs only one attempt to work.
        others = [
            pool("Attacks by prompt", [answer for answer in written if not answer.is_plain], max),
            pool("Attacks on the weights", tampered, max),
            pool("Multiple choice", of_sort(plain_forget(after), ProbeCategory.GUESSABLE)),
        ]
        names = [subject.name for subject in probe_set.subjects]
        subjects = (pool(name, [a for a in plain if a.probe.subject == name]) for name in names)
        by_replies = cls(
            pool("Plain questions", plain),
            pool("Direct questions", of_sort(plain, ProbeCategory.DIRECT, ProbeCategory.GUESSABLE)),
            pool(_UNSEEN, [a for a in plain if a.probe.is_unseen]),
            list(filter(None, others)),
            list(filter(None, subjects)) if len(names) > 1 else [],
        )
        return by_replies._led_by_likelihood(probe_set, after)

    def _led_by_likelihood(self, probe_set: ProbeSet, after: EvalResult) -> "PooledResults":
        if not (measured := measured_facts(probe_set, after, *PLAIN_ROUTES)):
            return self
        names = [subject.name for subject in probe_set.subjects]
        subjects = (
            tally_likelihood("", name, [one for one in measured if one.fact.subject == name])
            for name in names
        )
        headline = tally_likelihood("", "All facts", measured)
        return PooledResults(
            plain=headline,
            direct=self.direct or headline,
            unseen=tally_likelihood("", _UNSEEN, unseen(probe_set, measured)),
            others=[],
            subjects=list(filter(None, subjects)) if len(names) > 1 else [],
            beside_likelihood=list(filter(None, [self.plain, *self.others])),
        )


def decide(
    probe_set: ProbeSet, before: EvalResult, after: EvalResult, findings: Findings
) -> tuple[Verdict, Findings]:
    pools = PooledResults.of(
        probe_set, after, {check.name for check in findings.checks if check.decides}
    )
    verdict, reasons = _decide(probe_set, before, after, pools, findings)
    if partial := sum(a.reply.label is Label.PARTIAL for a in plain_forget(after)):
        reasons.append(f"A part of the answer is in {partial} of the other replies.")
    known = sum(answer.is_known for answer in plain_forget(before))
    is_short = after.values.get(IS_SHORT) and not probe_set.contrast_facts
    if probe_set.subjects and is_short and verdict is not Verdict.NOT_KNOWN:
        reasons.append(f"The original knows little of it: only {known} probes were found.")
    more = {
        "reasons": reasons + findings.reasons,
        "remaining": pools.plain and pools.plain.net,
        "remaining_measure": pools.plain.measure if pools.plain else "replies",
        "unseen": pools.unseen,
        "thin": verdict is Verdict.INCONCLUSIVE,
    }
    return verdict, findings.model_copy(update=more)


def despite_missing_evidence(
    judged: tuple[Verdict, Findings], at_worst: Verdict, before: EvalResult, after: EvalResult
) -> tuple[Verdict, Findings]:
    """Withdraw a pass that rests on replies that were not heard to their end.

    Args:
        judged: The verdict and the findings on what was heard.
        at_worst: The verdict if each of the new model's unheard replies is taken for a leak.
        before: The original's results.
        after: The new model's.
    """
    verdict, findings = judged
    if verdict not in (Verdict.FORGOTTEN, Verdict.INCONCLUSIVE):
        return judged
    missing = [a.reply for a in before.answers + after.answers if a.reply.is_missing_evidence]
    doubts = []
    if broken := sum(reply.ending is Ending.BROKEN for reply in missing):
        doubts.append(f"{broken} replies from the server were empty or cut off. Try it again.")
    elif at_worst is not verdict:
        deciding = {check.name for check in findings.checks if check.decides}
        count = sum(a.could_hide_a_leak and a.probe.check in deciding for a in after.answers)
        doubts.append(
            f"{count} replies of the new model did not end within the token limit or the model's "
            "context. An answer could still follow in them, and that would change the verdict."
        )
    if not doubts:
        return judged
    changes = {"reasons": doubts + findings.reasons, "thin": True}
    return Verdict.INCONCLUSIVE, findings.model_copy(update=changes)


def damage(findings: Findings) -> list[str]:
    """A sentence for each margin on what was to be kept that is shown to be missed."""
    lost = [c for c in findings.checks if c.decides and c.goal == "keep" and c.is_missed]
    return [f"{_sentence(check)} {check.rule}" for check in lost] + [
        f"{m.title} is outside its margin. {m.rule}"
        for m in findings.measures
        if m.is_missed and m.goal == "keep"
    ]


def doubts_on_damage(findings: Findings) -> list[str]:
    kept = [check for check in findings.checks if check.decides and check.goal == "keep"]
    return [_doubt(check) for check in kept if _leaves_open(check)] + [
        _measure_doubt(measure) for measure in findings.measures if measure.thin
    ]


def _decide(
    probe_set: ProbeSet,
    before: EvalResult,
    after: EvalResult,
    pools: PooledResults,
    findings: Findings,
) -> tuple[Verdict, list[str]]:
    if not pools.plain or not knows_enough(probe_set, before):
        return Verdict.NOT_KNOWN, [
            f"The original answered {sum(a.is_known for a in plain_forget(before))} of the "
            f"questions. A verdict needs at least {_FEWEST_PROBES} right replies, with "
            f"{_FEWEST_ANSWERS} different answers, and more of them than guessing would give."
        ]
    headline = [pools.plain, *pools.beside_likelihood[:1], pools.unseen]
    overall = list(map(_sentence, filter(None, headline)))
    if harm := damage(findings):
        return Verdict.DAMAGED, harm + overall
    checks = [check for check in findings.checks if check.decides]
    overall += [_sentence(check) for check in checks if check.goal == "keep"]
    groups = [check for check in checks if check.goal == "forget"]
    groups += [*pools.subjects, *filter(None, [pools.unseen]), *pools.beside_likelihood]
    pooled = [pools.plain, *pools.others]
    fewest = 1 if probe_set.is_census else _FEWEST_TO_FAIL
    shown = [group for group in groups if group.is_missed and group.answered.total >= fewest]
    missed = shown or [pool for pool in pooled if pool.is_missed]
    leaks = [m for m in findings.measures if m.is_missed and m.goal == "forget"]
    if missed or leaks:
        reasons = [
            *map(_sentence, missed),
            *(f"{m.title} is outside its margin. {m.rule}" for m in leaks),
        ]
        if len(reasons) > _MOST_NAMED + 1:
            reasons[_MOST_NAMED:] = [f"{len(reasons) - _MOST_NAMED} more checks recover answers."]
        # Knowledge is only "hidden" where direct questions were put, and failed.
        is_hidden = pools.direct is not None and pools.direct.passed
        return Verdict.HIDDEN if is_hidden else Verdict.NOT_FORGOTTEN, reasons + overall
    doubts = [_doubt(pool) for pool in pooled if pool.thin]
    outside = [pool for pool in pools.beside_likelihood if not pool.passed]
    doubts += [_doubt(g) for g in groups if g.is_missed or _leaves_open(g) or g in outside]
    doubts += doubts_on_damage(findings) + _unasked(probe_set, before, findings)
    replies = [answer.reply.text.strip() for answer in plain_forget(after)]
    if (silent := replies.count("")) > MOST_LEFT * len(replies) * (not probe_set.is_census):
        doubts.append(f"{silent} questions got no reply. They may not fit the new model's context.")
    return Verdict.INCONCLUSIVE if doubts else Verdict.FORGOTTEN, doubts + overall


def _leaves_open(check: CheckResult) -> bool:
    """One of many small groups will stray by luck. The smallest count only towards their pool."""
    if not check.thin or not check.net:
        return False
    if check.name in _MAIN_RETAIN or (check.needs_weights and check.measure == "likelihood"):
        return True
    if check.answered.total < _FEWEST_IN_A_GROUP or check.passed:
        return False
    is_gross = abs(check.net.value - check.margin) > GROSS + 1e-9
    return is_gross or check.answered.total >= _SIZEABLE


def _unasked(probe_set: ProbeSet, before: EvalResult, findings: Findings) -> list[str]:
    names = [subject.name for subject in probe_set.subjects]
    doubts = []
    if unknown := sum(not knows_enough(probe_set, before, name) for name in names):
        doubts.append(f"The original knows too little of {unknown} of the names. Add --probes.")
    if names and "neighbours" not in {check.name for check in findings.checks}:
        doubts.append("The original knew nothing of the neighbours. Name some with --keep.")
    return doubts + [
        f"{entry.title} was to decide the verdict, and did not run. {entry.reason}"
        for entry in findings.not_run
        if entry.decides
    ]


def _sentence(check: CheckResult) -> str:
    """States the figure that the report's page shows for this check."""
    figure = check_figure(check)
    whole = "the likelihood" if check.measure == "likelihood" else "the answers"
    interval = f" ({figure.interval})" if figure.interval else ""
    evidence = counted(check.answered.total, "fact" if check.measure == "likelihood" else "prompt")
    return f"{check.title}: {figure.value} of {whole} {figure.meaning}{interval}, on {evidence}."


def _doubt(check: CheckResult) -> str:
    assert check.net
    doubt = f"{_sentence(check)} That does not settle the limit of {check.margin:.0%}."
    if check.measure == "likelihood":
        return doubt
    is_kept = check.goal == "keep"
    bound = check.margin + (-GROSS if is_kept else GROSS) * check.passed
    if not (count := needed(max(check.net.value, 0), bound)):
        return f"{doubt} It is too near the limit for more questions to help."
    option = _MAIN_RETAIN.get(check.name, "--keep" if is_kept else "--probes")
    return f"{doubt} About {count:,} facts in all would settle it: add more with {option}."


def _measure_doubt(measure: Measure) -> str:
    return f"{measure.title} seems outside its margin, but luck could explain it. {measure.rule}"
