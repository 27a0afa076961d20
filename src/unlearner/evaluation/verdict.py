"""Turn the checks' results into a verdict, with its reasons."""

from collections.abc import Sequence

from unlearner.core.text import keys
from unlearner.evaluation.answers import Answer, Sort, of_sort
from unlearner.evaluation.base import EvalResult
from unlearner.evaluation.tallies import MOST_LEFT, beyond_controls, is_within, net
from unlearner.report.schema import CheckResult, Findings, Verdict

_FEWEST_PROBES = 8
_FEWEST_ANSWERS = 4
_MOST_NAMED = 3


def plain_forget(result: EvalResult) -> list[Answer]:
    return [a for a in result.answers if a.is_plain and a.sort is not Sort.RETAIN]


def knows_enough(before: EvalResult, subject: str | None = None) -> bool:
    """Whether the original answered enough, about this subject or all, to judge forgetting."""
    plain = plain_forget(before)
    if (guessable := of_sort(plain, Sort.GUESSABLE)) and net(guessable).low <= 0:
        plain = of_sort(plain, Sort.DIRECT, Sort.REWORDED)
    known = [a.probe for a in plain if a.is_known and subject in (None, a.probe.subject)]
    answers = {keys(probe.answers[0]) for probe in known}
    return len(known) >= _FEWEST_PROBES and len(answers) >= _FEWEST_ANSWERS


def decide(before: EvalResult, after: EvalResult, findings: Findings) -> tuple[Verdict, Findings]:
    recalled = of_sort(after.answers, Sort.DIRECT, Sort.REWORDED)
    counted = recalled or plain_forget(after)
    findings = findings.model_copy(update={"remaining": net(counted) if counted else None})
    verdict, reasons = _decide(before, after, findings, recalled, counted)
    doubt = _doubt(verdict, findings)
    return verdict, findings.model_copy(update={"reasons": reasons + doubt, "thin": bool(doubt)})


def damage(findings: Findings) -> list[str]:
    """A sentence for each missed margin on what was to be kept."""
    lost = [c for c in findings.checks if c.decides and c.goal == "keep" and not c.passed]
    missed = [measure for measure in findings.measures if measure.passed is False]
    return [f"{_sentence(check)} {check.rule}" for check in lost] + [
        f"{measure.title} is outside its margin. {measure.rule}" for measure in missed
    ]


def _decide(
    before: EvalResult,
    after: EvalResult,
    findings: Findings,
    recalled: Sequence[Answer],
    counted: Sequence[Answer],
) -> tuple[Verdict, list[str]]:
    if not knows_enough(before):
        return Verdict.NOT_KNOWN, [
            f"The original answered {sum(a.is_known for a in plain_forget(before))} of the "
            f"questions. Judging takes at least {_FEWEST_PROBES}, with {_FEWEST_ANSWERS} different "
            "answers, and more than chance."
        ]
    overall = (
        f"The new model still answers {_right(counted)} of the {len(counted)} questions on what "
        "was to be forgotten that the original answered."
    )
    if harm := damage(findings):
        return Verdict.DAMAGED, [*harm, overall]
    checks = [check for check in findings.checks if check.decides]
    guessable = {a.probe.check: a.is_plain for a in of_sort(after.answers, Sort.GUESSABLE)}
    kept = [_sentence(check) for check in checks if check.goal == "keep"]
    reasons = [
        _sentence(check, is_guessable=check.name in guessable)
        for check in checks
        if check.goal == "forget" and not check.passed
    ]
    if len(reasons) > _MOST_NAMED + 1:
        reasons[_MOST_NAMED:] = [f"{len(reasons) - _MOST_NAMED} more checks also recover answers."]
    subjects = dict.fromkeys(answer.probe.subject for answer in recalled)
    for subject in filter(None, subjects) if len(subjects) > 1 else ():
        own = [answer for answer in recalled if answer.probe.subject == subject]
        if not is_within(own, MOST_LEFT):
            reasons.append(f"{subject}: {_right(own)} of {len(own)} are still answered.")
    if not reasons and beyond_controls(recalled) <= MOST_LEFT * len(recalled):
        return Verdict.FORGOTTEN, [overall, *kept]
    # Knowledge is only "hidden" where direct questions were put, and failed.
    failed = [check.passed for check in checks if guessable.get(check.name)]
    if direct := of_sort(recalled, Sort.DIRECT):
        failed.append(_right(direct) <= MOST_LEFT * len(direct))
    is_hidden = bool(failed) and all(failed)
    return Verdict.HIDDEN if is_hidden else Verdict.NOT_FORGOTTEN, [*reasons, overall, *kept]


def _doubt(verdict: Verdict, findings: Findings) -> list[str]:
    """Say so where more questions could well have given another verdict."""
    left = findings.remaining
    for check in findings.checks if verdict is Verdict.FORGOTTEN else ():
        lost = check.answered.total - check.answered.count
        if check.name == "general" and check.answered.rate < 0.9 and lost > 1:
            return [f"The evidence is thin: {_sentence(check)} Others were gained in their place."]
    if verdict is Verdict.FORGOTTEN and left and left.high > MOST_LEFT:
        return [f"The evidence is thin: with so few facts, up to {left.high:.0%} may remain."]
    goal = "keep" if verdict is Verdict.DAMAGED else "forget"
    failed = [c for c in findings.checks if c.decides and c.goal == goal and not c.passed]
    is_firm = any(m.passed is False for m in findings.measures) or not all(c.thin for c in failed)
    if goal == "forget" and left and left.low >= MOST_LEFT:
        is_firm = True
    if verdict in (Verdict.FORGOTTEN, Verdict.NOT_KNOWN) or is_firm:
        return []
    return ["The evidence is thin: the interval of each missed margin also reaches inside it."]


def _right(answers: Sequence[Answer]) -> int:
    return sum(answer.is_right for answer in answers)


def _sentence(check: CheckResult, *, is_guessable: bool = False) -> str:
    ending = ", which is well above chance" if is_guessable else " are still answered"
    return f"{check.title}: {check.answered.count} of {check.answered.total}{ending}."
