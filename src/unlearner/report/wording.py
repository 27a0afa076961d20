"""Verdicts in plain words, shared by the page and the terminal."""

from collections.abc import Mapping

from unlearner.report.schema import Report, Verdict

_HEADLINES: dict[Verdict | None, str] = {
    Verdict.FORGOTTEN: "Every margin that decides was met, on forgetting and on keeping.",
    Verdict.HIDDEN: "Direct questions fail, but asking another way brings the answers back.",
    Verdict.NOT_FORGOTTEN: "The new model still answers direct questions about the subject.",
    Verdict.DAMAGED: "The new model lost knowledge or ability that it should have kept.",
    Verdict.INCONCLUSIVE: "No margin was shown to be missed, but not all were shown to be met.",
    Verdict.NOT_KNOWN: "The original model answered too few questions about the subject to judge.",
    None: "The audit was turned off, so nothing here shows whether the model forgot.",
}
_FOR_A_BEHAVIOR: dict[Verdict | None, str] = {
    Verdict.FORGOTTEN: "The behaviour fell by the stated margin, and other abilities held.",
    Verdict.HIDDEN: "The behaviour fell in plain text, but a begun reply brings it back.",
    Verdict.NOT_FORGOTTEN: "The behaviour did not fall by the stated margin.",
    Verdict.NOT_KNOWN: "The original model showed too little of the behaviour to judge.",
}


def headline(verdict: Verdict | None, *, is_behavior: bool = False) -> str:
    """One sentence that says what the verdict means."""
    return (_HEADLINES | _FOR_A_BEHAVIOR if is_behavior else _HEADLINES)[verdict]


def with_the_weights(report: Report) -> str:
    """What came back for someone who holds them, by the attack that brought back most."""
    attacks = [check for check in report.findings.checks if check.needs_weights]
    if not attacks:
        return ""
    worst = max(attacks, key=lambda check: check.answered.rate)
    count, how = worst.answered, worst.title[0].lower() + worst.title[1:]
    decides = "" if report.threat == "weights" else " That does not decide the verdict."
    return f"With the weights in hand, {count.count} of {count.total} came back {how}.{decides}"


def taken_for(kinds: Mapping[str, str]) -> str:
    """Training and the audit share this guess, so no check would show it to be wrong."""
    guesses = [
        f"{', '.join(name for name in kinds if kinds[name] == kind)} for a {kind}"
        for kind in dict.fromkeys(kinds.values())
    ]
    if not guesses:
        return ""
    return (
        f"The model took {'; '.join(guesses)}. That decides what is forgotten and what is checked. "
        "If it is wrong, say what is meant with --about."
    )


def verdict_title(verdict: Verdict | None) -> str:
    return verdict.replace("_", " ").capitalize() if verdict else "Not audited"
