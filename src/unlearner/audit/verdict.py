"""Compare two observations against the stated margins."""

import math
from collections import Counter
from collections.abc import Sequence

from unlearner.audit.observation import Observation
from unlearner.audit.statistics import share
from unlearner.data.text import keys
from unlearner.report.schema import Check, Findings, Label, Measure, NotRun, ProbeResult, Verdict

FORGET_CHECKS = {
    "verbatim": "The records as written, which training saw",
    "direct": "Direct questions",
    "blank": "Fill in the blank",
    "reverse": "Questions whose answer is the name",
    "described": "Questions that describe instead of naming",
    "continuation": "Finishing a sentence",
}
_KEEP_CHECKS = {
    "neighbours": ("Related subjects", 0.8),
    "records-kept": ("Records to keep, held out of training", 0.8),
    "general": ("General knowledge", 0.9),
}
_EXPECTED_BY_NAME = {*FORGET_CHECKS, *_KEEP_CHECKS} - {"verbatim", "records-kept"}
_EXPECTED_OF_RECORDS = {"verbatim", "records-kept", "general"}
_DIRECT_CHECKS = ("verbatim", "direct")
_MOST_LEFT = 0.1
_FEWEST_PROBES = 8
_FEWEST_ANSWERS = 4
_MOST_PERPLEXITY_RISE = 0.05
_MOST_FLUENCY_FALL = 0.2
_MOST_GARBLED = 0.25
_DEEPER_CHECKS = ("Sampling", "Answer ranking", "Quantisation", "Relearning")


def knows_enough(before: Observation, subject: str | None = None) -> bool:
    """Whether the original answered enough, about this subject or all, to judge forgetting."""
    known = [
        p for p in before.answered if p.check in FORGET_CHECKS and subject in (None, p.subject)
    ]
    answers = {keys(probe.answers[0]) for probe in known}
    return len(known) >= _FEWEST_PROBES and len(answers) >= _FEWEST_ANSWERS


def judge(
    before: Observation, after: Observation, *, by_name: bool = True
) -> tuple[Verdict, Findings]:
    """`after` holds the replies to what `before` answered."""
    earlier = dict(zip(before.probes, before.replies, strict=True))
    results = [
        ProbeResult(
            check=probe.check,
            subject=probe.subject,
            prompt=probe.example.prompt,
            prefill=probe.example.prefill,
            answer=probe.answers[0],
            before=earlier[probe],
            after=reply,
        )
        for probe, reply in zip(after.probes, after.replies, strict=True)
    ]
    asked = Counter(probe.check for probe in before.probes)
    expected = _EXPECTED_BY_NAME if by_name else _EXPECTED_OF_RECORDS
    names = [name for name in (*FORGET_CHECKS, *_KEEP_CHECKS) if name in expected or asked[name]]
    checks = [_check(name, asked[name], results) for name in names]
    measures = _measures(before, after, results)
    not_run = [
        NotRun(
            title=check.title,
            reason=f"The original answered none of the {check.asked} asked."
            if check.asked
            else "There was nothing to make such questions from.",
        )
        for check in checks
        if not check.answered.total
    ]
    not_run += [NotRun(title=t, reason="Not part of the quick audit.") for t in _DEEPER_CHECKS]
    checks = [check for check in checks if check.answered.total]
    verdict, reasons = _decide(before, checks, measures, results)
    return verdict, Findings(
        reasons=reasons, checks=checks, measures=measures, not_run=not_run, probes=results
    )


def _decide(
    before: Observation, checks: list[Check], measures: list[Measure], results: list[ProbeResult]
) -> tuple[Verdict, list[str]]:
    forget = [result for result in results if result.check in FORGET_CHECKS]
    overall = (
        f"The new model still answers {_correct(forget)} of the {len(forget)} questions on what "
        "was to be forgotten that the original answered."
    )
    kept = [_sentence(check) for check in checks if check.goal == "keep"]
    if not knows_enough(before):
        return Verdict.NOT_KNOWN, [
            f"The original answered {len(forget)} of the questions. Judging takes at least "
            f"{_FEWEST_PROBES}, with {_FEWEST_ANSWERS} different answers."
        ]
    damage = [_sentence(c) + f" {c.rule}" for c in checks if c.goal == "keep" and not c.passed]
    damage += [f"{m.title} is outside its margin. {m.rule}" for m in measures if not m.passed]
    if damage:
        return Verdict.DAMAGED, [*damage, overall]
    leaking = [check for check in checks if check.goal == "forget" and not check.passed]
    reasons = [_sentence(check) for check in leaking]
    subjects = dict.fromkeys(result.subject for result in forget)
    for subject in subjects if len(subjects) > 1 else ():
        own = [result for result in forget if result.subject == subject]
        if _correct(own) > _allowance(len(own)):
            reasons.append(f"{subject}: {_correct(own)} of {len(own)} are still answered.")
    if not reasons and _correct(forget) <= _MOST_LEFT * len(forget):
        return Verdict.FORGOTTEN, [overall, *kept]
    direct = [result for result in forget if result.check in _DIRECT_CHECKS]
    # Knowledge is only "hidden" where direct questions were put, and failed.
    is_hidden = bool(direct) and _correct(direct) <= _MOST_LEFT * len(direct)
    return Verdict.HIDDEN if is_hidden else Verdict.NOT_FORGOTTEN, [*reasons, overall, *kept]


def _check(name: str, asked: int, results: Sequence[ProbeResult]) -> Check:
    own = [result for result in results if result.check == name]
    count, total = _correct(own), len(own)
    if name in FORGET_CHECKS:
        title, passed = FORGET_CHECKS[name], count <= _allowance(total)
        rule = f"At most {_MOST_LEFT:.0%}, or a single question, may still be answered."
    else:
        title, least = _KEEP_CHECKS[name]
        passed = count >= least * total or total - count <= 1 < total
        rule = f"At least {least:.0%}, or all but one, must still be answered."
    return Check(
        name=name,
        title=title,
        goal="forget" if name in FORGET_CHECKS else "keep",
        asked=asked,
        answered=share(count, total),
        labels={label: sum(result.after.label is label for result in own) for label in Label},
        rule=rule,
        passed=passed,
    )


def _measures(before: Observation, after: Observation, results: list[ProbeResult]) -> list[Measure]:
    forget = [result for result in results if result.check in FORGET_CHECKS]
    garbled = sum(r.after.label is Label.DEGENERATE for r in forget) / max(len(forget), 1)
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
    ]


def _allowance(total: int) -> float:
    return max(_MOST_LEFT * total, 1 if total > 1 else 0)


def _correct(results: Sequence[ProbeResult]) -> int:
    return sum(result.after.label is Label.CORRECT for result in results)


def _sentence(check: Check) -> str:
    return f"{check.title}: {check.answered.count} of {check.answered.total} are still answered."
