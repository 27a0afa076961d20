"""The sentences that the page, the terminal and a notebook share."""

from collections import Counter
from collections.abc import Mapping
from typing import NamedTuple

from unlearner.report.figures import has_failed_check, strongest_weights_attack
from unlearner.report.schema import Report, Verdict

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


class Advice(NamedTuple):
    """A sentence on what to do next, and the commands that follow it."""

    text: str
    commands: list[str]


def verdict_title(verdict: str | None) -> str:
    return verdict.replace("_", " ").capitalize() if verdict else "Not audited"


def meaning(report: Report) -> str:
    """What the verdict means, with the audit's first reason if no failed check explains it."""
    sentence = (_MEANINGS_FOR_A_BEHAVIOR if report.is_behavior else _MEANINGS)[report.verdict]
    if report.verdict is Verdict.FORGOTTEN or has_failed_check(report):
        return sentence
    return " ".join([sentence, *report.findings.reasons[:1]])


def weights_attack(report: Report) -> str:
    """What the strongest attack recovers for someone who has a copy of the model's weights."""
    if not (attack := strongest_weights_attack(report)):
        return ""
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
    guesses = [
        f"{', '.join(name for name in kinds if kinds[name] == kind)} as a {kind}"
        for kind in dict.fromkeys(kinds.values())
    ]
    if not guesses:
        return ""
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
