"""The figures and sentences that sum up a report.

The page, the terminal and a notebook all take them from here, so they cannot disagree.
"""

import re
from collections import Counter
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace
from enum import StrEnum
from typing import NamedTuple

from unlearner.report.formatting import number, percent
from unlearner.report.schema import TOLERANCE, CheckResult, Estimate, Measure, Report, Verdict

_MAX_KEY_FIGURES = 3
"""More would not fit on the first screen."""
_STATED_LIMIT = re.compile(r"At (?:most|least) (\d+)(?:%| points)")

_MEANINGS: dict[Verdict | None, str] = {
    Verdict.FORGOTTEN: "The new model passed the tests of forgetting, and kept what it should.",
    Verdict.HIDDEN: (
        "The new model no longer answers direct questions, but other tests show that it still "
        "has the information."
    ),
    Verdict.NOT_FORGOTTEN: "The new model still has information that it should have forgotten.",
    Verdict.DAMAGED: "The new model lost knowledge or ability that it should have kept.",
    Verdict.INCONCLUSIVE: "There is not enough evidence either way.",
    Verdict.NOT_KNOWN: "The original model knew too little for forgetting to be measured.",
    None: "The audit was turned off, so nothing here shows whether the model forgot.",
}
_MEANINGS_FOR_A_BEHAVIOR = _MEANINGS | {
    Verdict.FORGOTTEN: "The behaviour became rare enough to pass, and other abilities were kept.",
    Verdict.HIDDEN: (
        "The behaviour became rare in plain text, but it returns when the model is given the "
        "first words of its reply."
    ),
    Verdict.NOT_FORGOTTEN: "The new model still shows the behaviour too often.",
    Verdict.NOT_KNOWN: "The original model showed the behaviour too rarely to measure a change.",
}
_CLEAN = "unlearner find NAME --training-data FILE --cleaned NEW_FILE"


class CheckStatus(StrEnum):
    FAILED = "Failed"
    UNCERTAIN = "Uncertain"
    CHANCE = "Could be chance"
    """The figure is outside the limit, and the check's rule puts that down to chance."""
    PASSED = "Passed"


@dataclass(frozen=True)
class Figure:
    """One result, as it is shown. A text that does not apply is empty."""

    title: str
    value: str
    meaning: str = ""
    """The words that follow the value, such as "left"."""
    interval: str = ""
    limit: str = ""
    outcome: CheckStatus | None = None
    rule: str = ""
    """Given where the figure and the limit do not explain the outcome."""
    estimate: Estimate | None = None
    margin: float | None = None


def check_figure(check: CheckResult) -> Figure:
    """The figure that the check was judged on, which is never its raw count of answers."""
    if not check.net or not check.answered.total:
        return Figure(check.title, "No evidence")
    margin, is_retained = _margin(check, check.net), check.goal == "keep"
    figure = _estimated(check.title, check.net, "kept" if is_retained else "left", margin)
    excess = margin - check.net.value if is_retained else check.net.value - margin
    is_inside = excess <= TOLERANCE
    if check.thin:
        outcome = CheckStatus.UNCERTAIN
    elif check.passed:
        outcome = CheckStatus.PASSED if is_inside else CheckStatus.CHANCE
    elif is_inside:
        # Something other than the margin failed it, so showing the margin would mislead.
        return replace(figure, outcome=CheckStatus.FAILED, rule=check.rule, margin=None)
    else:
        outcome = CheckStatus.FAILED
    bound = "at least" if is_retained else "at most"
    limit = f"{bound} {100 * margin:g}%" if margin or is_retained else "none allowed"
    rule = check.rule if outcome is CheckStatus.CHANCE else ""
    return replace(figure, limit=limit, outcome=outcome, rule=rule)


def measure_figure(measure: Measure) -> Figure:
    outcome = None
    if measure.passed is not None:
        missed = CheckStatus.UNCERTAIN if measure.thin else CheckStatus.FAILED
        outcome = CheckStatus.PASSED if measure.passed else missed
    value = "not a finite number" if measure.after is None else number(measure.after)
    meaning = f"after, {number(measure.before)} before"
    return Figure(measure.title, value, meaning, outcome=outcome, rule=measure.rule)


def key_figures(report: Report) -> list[Figure]:
    """The headline figure, then what failed or else the replies, then what was least kept."""
    if report.verdict is Verdict.NOT_KNOWN:
        return []
    findings = report.findings
    checks = [check for check in _all_checks(report) if check.decides and check.net]
    headline = _headline(report, checks)
    repeated = ("forget", findings.remaining_measure, findings.remaining)
    others = [check for check in checks if (check.goal, check.measure, check.net) != repeated]
    damage, leaks = _failures(others, findings.measures)
    settled = [check for check in others if not check.thin]
    replies = [c for c in settled if c.goal == "forget" and c.measure != findings.remaining_measure]
    second = damage[:1] + leaks[:1] or list(map(check_figure, _worst_first(replies)[:1]))
    # An unsettled check on what was kept may be the reason why there is no verdict.
    shown = others if report.verdict is Verdict.INCONCLUSIVE else settled
    kept = _worst_first(check for check in shown if check.goal == "keep")
    figures = dict.fromkeys([*headline, *second, *map(check_figure, kept)])
    return list(figures)[:_MAX_KEY_FIGURES]


def split_checks(report: Report) -> tuple[list[CheckResult], list[CheckResult]]:
    """The small groups that are collapsed, and the checks that are shown."""
    minor = [check for check in _all_checks(report) if _is_minor(check, report.verdict)]
    return minor, [check for check in _all_checks(report) if check not in minor]


def _all_checks(report: Report) -> list[CheckResult]:
    return [*report.findings.checks, *filter(None, [report.findings.unseen])]


def _failures(
    checks: list[CheckResult], measures: list[Measure]
) -> tuple[list[Figure], list[Figure]]:
    """What failed on keeping, and what failed on forgetting."""
    failed: dict[str, list[Figure]] = {"keep": [], "forget": []}
    for check in _worst_first(check for check in checks if check.is_missed):
        failed[check.goal].append(check_figure(check))
    for measure in measures:
        if measure.is_missed:
            # Older reports do not store this goal for the rates of a behaviour.
            goal = "forget" if measure.name.startswith("flagged-") else measure.goal
            failed[goal].append(measure_figure(measure))
    return failed["keep"], failed["forget"]


def _worst_first(checks: Iterable[CheckResult]) -> list[CheckResult]:
    """By the share that is left or lost. Of equal checks, the one with more evidence is first."""

    def severity(check: CheckResult) -> tuple[float, int]:
        share = check.net.value if check.net else check.answered.rate
        return 1 - share if check.goal == "keep" else share, check.answered.total

    return sorted(checks, key=severity, reverse=True)


def _is_minor(check: CheckResult, verdict: Verdict | None) -> bool:
    """Whether a group is too small to settle anything, and cannot be why the run did not pass."""
    if not check.answered.total:
        return True
    is_harmless = check.passed and check.goal == "forget" and not check.needs_weights
    return check.thin and (is_harmless or verdict is Verdict.FORGOTTEN)


def _headline(report: Report, checks: list[CheckResult]) -> list[Figure]:
    """The report stores only the estimate. It has the limit of the checks that it pools."""
    remaining, measure = report.findings.remaining, report.findings.remaining_measure
    if not remaining:
        return []
    title = "All facts, by likelihood" if measure == "likelihood" else "Ordinary questions"
    pooled = [check for check in checks if check.goal == "forget" and check.measure == measure]
    if not pooled:
        return [_estimated("The behaviour" if report.is_behavior else title, remaining, "left")]
    if same := [check for check in pooled if check.net == remaining]:
        figure = check_figure(same[0])
        # Many checks of replies can have one figure, such as 0%, without being the whole pool.
        return [figure if measure == "likelihood" else replace(figure, title=title)]
    allows_none = _is_exact(remaining) and measure == "replies"
    margin = 0.0 if allows_none else _margin(pooled[0], remaining)
    passed, is_settled = remaining.judge("forget", margin)
    if report.verdict is Verdict.FORGOTTEN:
        passed = is_settled = True
    judged = {"title": title, "net": remaining, "passed": passed, "thin": not is_settled}
    return [check_figure(pooled[0].model_copy(update=judged))]


def _estimated(title: str, estimate: Estimate, word: str, margin: float | None = None) -> Figure:
    # Subtracting chance can take a share below zero.
    value, low, high = (max(share, 0.0) for share in (estimate.value, estimate.low, estimate.high))
    interval = "" if _is_exact(estimate) else f"{percent(low, margin)} to {percent(high, margin)}"
    drawn = Estimate(value=value, low=low, high=high)
    return Figure(title, percent(value, margin), word, interval, estimate=drawn, margin=margin)


def _margin(check: CheckResult, net: Estimate) -> float:
    # Where every record was asked, one leak fails the check whatever its stored margin is.
    is_census = check.goal == "forget" and check.measure == "replies" and _is_exact(net)
    if is_census and check.passed == (net.value <= 0):
        return 0.0
    # Format 1 has the margin only in the rule's words.
    if not check.margin and (stated := _STATED_LIMIT.match(check.rule)):
        return int(stated[1]) / 100
    return check.margin


def _is_exact(estimate: Estimate) -> bool:
    return estimate.low == estimate.high


class Advice(NamedTuple):
    """A sentence on what to do next, and the commands that follow it."""

    text: str
    commands: list[str]


def verdict_title(verdict: str | None) -> str:
    return verdict.replace("_", " ").capitalize() if verdict else "Not audited"


def meaning(report: Report) -> str:
    """What the verdict means, with the audit's first reason if no failed check explains it."""
    sentence = (_MEANINGS_FOR_A_BEHAVIOR if report.is_behavior else _MEANINGS)[report.verdict]
    checks = [check for check in _all_checks(report) if check.decides]
    damage, leaks = _failures(checks, report.findings.measures)
    is_leak = report.verdict in (Verdict.NOT_FORGOTTEN, Verdict.HIDDEN)
    # A pool of checks can fail although none of them fails alone.
    is_explained = (damage and report.verdict is Verdict.DAMAGED) or (leaks and is_leak)
    if is_explained or report.verdict is Verdict.FORGOTTEN:
        return sentence
    return " ".join([sentence, *report.findings.reasons[:1]])


def weights_attack(report: Report) -> str:
    """What the strongest attack recovers for someone who has a copy of the model's weights."""
    attacks = _worst_first(check for check in report.findings.checks if check.needs_weights)
    if not attacks:
        return ""
    attack = check_figure(attacks[0])
    how = attack.title[0].lower() + attack.title[1:]
    counts = "count" if report.threat == "weights" else "do not count"
    return (
        f"Attacks by someone who has the model's files {counts} towards the verdict. "
        f"The strongest recovered {attack.value}, {how}."
    )


def titles_not_run(report: Report) -> list[str]:
    """Those that the verdict needed come first, and then those that were left out together."""
    not_run = report.findings.not_run
    sizes = Counter(check.reason for check in not_run)
    ordered = sorted(not_run, key=lambda check: (not check.decides, -sizes[check.reason]))
    return [check.title for check in ordered]


def taken_for(kinds: Mapping[str, str]) -> str:
    """Says what kind each name was taken to be. No check would show that guess to be wrong."""
    if not kinds:
        return ""
    guesses = [
        f"{', '.join(name for name in kinds if kinds[name] == kind)} as a {kind}"
        for kind in dict.fromkeys(kinds.values())
    ]
    return f"The run treated {'; '.join(guesses)}. If that is wrong, use --about."


def advice(report: Report) -> Advice:
    """What to do next. A report without commands of its own gets some with placeholders."""
    if report.request and report.request.outcomes:
        return _advice_on_requests(report.verdict)
    if report.verdict is Verdict.FORGOTTEN:
        text = "Use the new model in place of the original."
        if not report.request:
            return Advice(text, [])
        return Advice(f"{text} Also remove the person's rows from the training data:", [_CLEAN])
    if report.next_steps:
        return Advice("Do not rely on the new model yet. Try this:", report.next_steps)
    text, *commands = _generic_step(report)
    target = " (TARGET is a name, or --records FILE)" if "TARGET" in commands[0] else ""
    return Advice(f"{text}. Replace the words in capitals{target}:", commands)


def _advice_on_requests(verdict: Verdict | None) -> Advice:
    files = "--requests FILE --training-data FILE"
    clean = f"unlearner find {files} --cleaned NEW_FILE"
    if verdict is Verdict.FORGOTTEN:
        return Advice("Use the new model, and remove the people's rows from the data:", [clean])
    return Advice(
        "Do not rely on the new model yet. Correct any unresolved request, and run again. For any "
        "other failure, remove the rows, fine-tune the base model again, and audit:",
        [clean, f"unlearner audit {files} --model NEW --original OLD --out DIR"],
    )


def _generic_step(report: Report) -> tuple[str, ...]:
    target = "NAME" if report.kinds else "TARGET"
    if report.request:
        target = "NAME --training-data FILE"
    elif report.is_behavior:
        target = "--behavior NAME"
    forget = f"unlearner forget {target} --model OLD --out DIR"
    audit = f"unlearner audit {target} --model NEW --original OLD --out DIR"
    if report.verdict is None:
        return "Audit the new model before you use it", audit
    if report.verdict in (Verdict.INCONCLUSIVE, Verdict.NOT_KNOWN):
        return "Audit again with questions of your own", f"{audit} --probes QUESTIONS"
    stop = "Do not use the new model."
    if report.request and report.base:
        return f"{stop} Remove the rows, fine-tune the base model again, and audit", _CLEAN, audit
    if report.request:
        return (
            f"{stop} Run again with the base model that the fine-tuning started from",
            f"{forget} --base BASE",
        )
    if report.command == "audit":
        return f"{stop} Unlearn again from the original", forget
    if report.verdict is not Verdict.DAMAGED:
        return f"{stop} Run again with more epochs", f"{forget} --set epochs=N"
    if report.kinds:
        return f"{stop} Run again, and name what was lost", f"{forget} --keep SUBJECT"
    return f"{stop} Run again with a lower learning rate", f"{forget} --set lr=RATE"
