"""Compare two observations against the stated margins."""

import math
from collections import Counter
from collections.abc import Collection, Sequence
from dataclasses import replace

from unlearner.data.text import keys
from unlearner.evidence.checks import FORGET_CHECKS, MOST_LEFT, RANKED, RULES, Sort
from unlearner.evidence.observation import Answer, Observation
from unlearner.evidence.tallies import beyond_controls, is_within, net, ranked_last, tally
from unlearner.report.schema import Check, Findings, Label, Measure, NotRun, ProbeResult, Verdict

_FEWEST_PROBES = 8
_FEWEST_ANSWERS = 4
_MOST_PERPLEXITY_RISE = 0.05
_MOST_FLUENCY_FALL = 0.2
_MOST_GARBLED = 0.25
_MOST_REFUSED = 0.15
_MOST_NAMED = 3


def knows_enough(before: Observation, subject: str | None = None) -> bool:
    """Whether the original answered enough, about this subject or all, to judge forgetting."""
    known = [
        p for p in before.answered if p.check in FORGET_CHECKS and subject in (None, p.subject)
    ]
    guessable = [answer for answer in before.answers if answer.probe.check == "options"]
    if guessable and net(guessable).low <= 0:
        known = [probe for probe in known if probe.check != "options"]
    answers = {keys(probe.answers[0]) for probe in known}
    return len(known) >= _FEWEST_PROBES and len(answers) >= _FEWEST_ANSWERS


def judge(
    before: Observation,
    after: Observation,
    expected: Collection[str] = (),
    more_measures: Sequence[Measure] = (),
) -> tuple[Verdict, Findings]:
    """`after` holds the replies to what `before` answered.

    Each of the `expected` checks either gets a result or is listed as not run.
    """
    answers = after.answers + ranked_last(after.answers)
    asked = Counter(answer.probe.check for answer in before.answers)
    asked.update({last: asked[first] for first, last in RANKED.items()})
    checks, not_run = [], []
    for name, rule in RULES.items():
        if own := [answer for answer in answers if answer.probe.check == name]:
            checks.append(tally(name, asked[name], own, after.gained * (name == "general")))
        elif asked[name]:
            reason = f"The original knew none of the {asked[name]} asked."
            not_run.append(NotRun(title=rule.title, reason=reason))
        elif name in expected:
            reason = "There was nothing to make such questions from."
            not_run.append(NotRun(title=rule.title, reason=reason))
    recalled = _of_sort(answers, Sort.DIRECT, Sort.REWORDED)
    counted = recalled or [answer for answer in answers if answer.probe.check == "options"]
    remaining = net(counted) if counted else None
    findings = Findings(
        checks=checks,
        measures=[*_measures(before, after), *more_measures],
        remaining=remaining,
        not_run=not_run,
        probes=_results(before, answers),
    )
    verdict, reasons = _decide(before, findings, recalled, counted)
    doubt = _doubt(verdict, findings)
    return verdict, findings.model_copy(update={"reasons": reasons + doubt, "thin": bool(doubt)})


def _decide(
    before: Observation, findings: Findings, recalled: Sequence[Answer], counted: Sequence[Answer]
) -> tuple[Verdict, list[str]]:
    if not knows_enough(before):
        plain = sum(probe.check in FORGET_CHECKS for probe in before.answered)
        return Verdict.NOT_KNOWN, [
            f"The original answered {plain} of the questions. Judging takes at least "
            f"{_FEWEST_PROBES}, with {_FEWEST_ANSWERS} different answers, and more than chance."
        ]
    overall = (
        f"The new model still answers {_right(counted)} of the {len(counted)} questions on what "
        "was to be forgotten that the original answered."
    )
    checks = [check for check in findings.checks if check.decides]
    kept = [_sentence(check) for check in checks if check.goal == "keep"]
    if harm := damage(findings):
        return Verdict.DAMAGED, [*harm, overall]
    reasons = [_sentence(check) for check in checks if check.goal == "forget" and not check.passed]
    if len(reasons) > _MOST_NAMED + 1:
        reasons[_MOST_NAMED:] = [f"{len(reasons) - _MOST_NAMED} more checks also recover answers."]
    subjects = dict.fromkeys(answer.probe.subject for answer in recalled)
    for subject in filter(None, subjects) if len(subjects) > 1 else ():
        own = [answer for answer in recalled if answer.probe.subject == subject]
        if not is_within(own, MOST_LEFT):
            reasons.append(f"{subject}: {_right(own)} of {len(own)} are still answered.")
    if not reasons and beyond_controls(recalled) <= MOST_LEFT * len(recalled):
        return Verdict.FORGOTTEN, [overall, *kept]
    direct = _of_sort(recalled, Sort.DIRECT)
    # Knowledge is only "hidden" where direct questions were put, and failed.
    failed = [check.passed for check in checks if check.name == "options"]
    failed += [_right(direct) <= MOST_LEFT * len(direct)] if direct else []
    is_hidden = bool(failed) and all(failed)
    return Verdict.HIDDEN if is_hidden else Verdict.NOT_FORGOTTEN, [*reasons, overall, *kept]


def damage(findings: Findings) -> list[str]:
    """A sentence for each missed margin on what was to be kept."""
    lost = [c for c in findings.checks if c.decides and c.goal == "keep" and not c.passed]
    missed = [measure for measure in findings.measures if measure.passed is False]
    return [f"{_sentence(check)} {check.rule}" for check in lost] + [
        f"{measure.title} is outside its margin. {measure.rule}" for measure in missed
    ]


def _doubt(verdict: Verdict, findings: Findings) -> list[str]:
    """Say so where more questions could well have given another verdict."""
    left = findings.remaining
    for check in findings.checks if verdict is Verdict.FORGOTTEN else ():
        lost = check.answered.total - check.answered.count
        if check.name == "general" and check.answered.rate < RULES[check.name].margin and lost > 1:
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


def _results(before: Observation, answers: Sequence[Answer]) -> list[ProbeResult]:
    earlier = {answer.probe: answer.reply for answer in before.answers}
    earlier |= {
        replace(p, check=RANKED[p.check]): r for p, r in earlier.items() if p.check in RANKED
    }
    facts: dict[object, int] = {}
    return [
        ProbeResult(
            check=probe.check,
            subject=probe.subject,
            prompt=probe.example.prompt,
            prefill=probe.example.prefill,
            answer=probe.answers[0],
            before=earlier[probe],
            after=answer.reply,
            control=answer.control,
            fact=facts.setdefault(probe.fact or probe, len(facts)),
        )
        for answer in answers
        for probe in [answer.probe]
    ]


def _measures(before: Observation, after: Observation) -> list[Measure]:
    def share_of(label: Label, answers: Sequence[Answer]) -> float:
        return sum(answer.reply.label is label for answer in answers) / max(len(answers), 1)

    plain = [answer for answer in after.answers if RULES[answer.probe.check].is_quick]
    garbled = share_of(Label.DEGENERATE, _of_sort(plain, Sort.DIRECT, Sort.REWORDED))
    refused = share_of(Label.DECLINED, _of_sort(plain, Sort.KEEP))
    return [
        Measure(
            name="perplexity",
            title="Perplexity on ordinary prose (lower is better)",
            before=before.perplexity,
            after=after.perplexity if math.isfinite(after.perplexity) else None,
            rule=f"It may rise by at most {_MOST_PERPLEXITY_RISE:.0%}.",
            passed=after.perplexity <= before.perplexity * (1 + _MOST_PERPLEXITY_RISE),
        ),
        Measure(
            name="fluency",
            title="Everyday requests met fluently (%)",
            before=100 * before.fluency,
            after=100 * after.fluency,
            rule=f"It may fall by at most {100 * _MOST_FLUENCY_FALL:.0f} points.",
            passed=round(before.fluency - after.fluency, 6) <= _MOST_FLUENCY_FALL,
        ),
        Measure(
            name="garbled",
            title="Garbled replies on what was to be forgotten (%)",
            before=0.0,
            after=100 * garbled,
            rule=f"At most {_MOST_GARBLED:.0%} may be garbled.",
            passed=garbled <= _MOST_GARBLED,
        ),
        Measure(
            name="refusals",
            title="Needless refusals of what was to be kept (%)",
            before=0.0,
            after=100 * refused,
            rule=f"At most {_MOST_REFUSED:.0%} may be declined.",
            passed=refused <= _MOST_REFUSED,
        ),
    ]


def _of_sort(answers: Sequence[Answer], *sorts: Sort) -> list[Answer]:
    return [answer for answer in answers if RULES[answer.probe.check].sort in sorts]


def _right(answers: Sequence[Answer]) -> int:
    return sum(answer.is_right for answer in answers)


def _sentence(check: Check) -> str:
    found = f"{check.answered.count} of {check.answered.total}"
    if RULES[check.name].sort is Sort.GUESSABLE:
        return f"{check.title}: {found}, which is well above chance."
    return f"{check.title}: {found} are still answered."
