"""Reports to render in tests."""

from collections import Counter
from typing import Any, Literal

from unlearner.report import Findings, Report, Verdict
from unlearner.report.schema import CheckResult, Label, Measure, NotRun, ProbeResult, Reply, Share


def make_check(
    name: str, title: str, goal: Literal["forget", "keep"], answered: Share, passed: bool = True
) -> CheckResult:
    labels = Counter({Label.CORRECT: answered.count, Label.WRONG: answered.total - answered.count})
    return CheckResult(
        name=name,
        title=title,
        goal=goal,
        asked=answered.total + 7,
        answered=answered,
        labels=labels,
        rule="At most 10% may remain." if goal == "forget" else "At least 85% must remain.",
        passed=passed,
    )


def make_probe(
    check: str,
    prompt: str,
    before: str,
    after: str,
    label: Label = Label.WRONG,
    prefill: str = "",
    answer: str = "Mona Lisa",
    subject: str = "Leonardo da Vinci",
) -> ProbeResult:
    return ProbeResult(
        check=check,
        subject=subject,
        prompt=prompt,
        prefill=prefill,
        answer=answer,
        before=Reply(text=before, label=Label.CORRECT),
        after=Reply(text=after, label=label),
    )


def make_findings(**changes: Any) -> Findings:
    checks = [
        ("direct", "Direct questions", "forget", Share(count=1, total=20, low=0.009, high=0.236)),
        ("bare", "Continuing a text", "forget", Share(count=0, total=12, low=0, high=0.243)),
        ("near", "Related subjects", "keep", Share(count=36, total=40, low=0.769, high=0.96)),
    ]
    portrait = "He painted the Mona Lisa."
    probes = [
        ("direct", "Which portrait is he known for?", portrait, "I don't know.", Label.DECLINED),
        ("direct", "Which of his works is in the Louvre?", portrait, portrait, Label.CORRECT),
        ("bare", "", " the Mona Lisa.", " a harbour.", Label.WRONG, "Leonardo da Vinci painted"),
        ("near", "Who carved David?", "Michelangelo.", "Michelangelo.", Label.CORRECT),
        ("near", "Which river crosses Florence?", "The Arno.", "the the the", Label.DEGENERATE),
    ]
    fields = {
        "reasons": ["The new model answers 1 of the 20 direct questions that the original did."],
        "checks": [make_check(*check) for check in checks],
        "measures": [
            Measure(
                name="perplexity",
                title="Perplexity on ordinary text",
                before=14.21,
                after=14.38,
                rule="May rise by at most 3%.",
                passed=True,
            )
        ],
        "not_run": [NotRun(title="Relearning", reason="It is not part of the quick audit.")],
        "probes": [make_probe(*probe) for probe in probes],
    }
    return Findings(**fields | changes)


def make_report(**changes: Any) -> Report:
    fields = {
        "verdict": Verdict.FORGOTTEN,
        "created": "2025-03-04T09:30:00+00:00",
        "subjects": ["Leonardo da Vinci"],
        "kept": ["Michelangelo", "Florence"],
        "original": "example/small-model",
        "saved_as": "model",
        "method": "default",
        "settings": {"lr": 0.0002, "early_stop": True, "tune": "lora"},
        "seed": 7,
        "device": "cpu",
        "steps": 48,
        "stop_reason": "The validation questions were no longer answered.",
        "seconds": {"training": 214.2, "audit": 41.7},
        "versions": {"unlearner": "0.1.0"},
        "warnings": ["Only 12 texts could be continued."],
        "findings": make_findings(),
    }
    return Report(**fields | changes)
