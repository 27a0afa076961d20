"""Turns a report into one self-contained HTML page."""

import base64
import hashlib
from typing import NamedTuple

from jinja2 import Environment, PackageLoader, StrictUndefined

from unlearner.core.wording import counted
from unlearner.report import figures, wording
from unlearner.report.formatting import duration, moment, number, percent, setting
from unlearner.report.plots import plot
from unlearner.report.schema import CheckResult, Findings, ProbeResult, Report, Verdict

_FILTER = (
    '#questions:has([value="{0}"]:checked) details:not([data-at="{0}"]) {{ display: none; }}\n'
)
"""Filtering is done by the stylesheet, so that the page needs to allow no script."""
_EXAMPLES = 3
"""As many replies as fit under the summary on a printed page."""


class QuestionGroup(NamedTuple):
    """One check's questions, split by whether the new model did what the check wants."""

    check: CheckResult
    failures: list[ProbeResult]
    successes: list[ProbeResult]


def render_page(report: Report) -> str:
    groups = _question_groups(report.findings)
    return render(
        "report.html",
        "".join(map(_FILTER.format, range(len(groups)))),
        report=report,
        findings=report.findings,
        question_groups=groups,
        examples=_examples(groups, report.verdict),
    )


def render(template: str, more_style: str = "", **values: object) -> str:
    loader = PackageLoader("unlearner.report")
    pages = Environment(
        loader=loader,
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    filters = (plot, percent, number, counted, duration, moment, setting)
    pages.filters |= {function.__name__: function for function in filters}
    pages.tests |= {"startingwith": str.startswith, "endingwith": str.endswith}
    pages.globals |= {"figures": figures, "wording": wording}
    stylesheet = loader.get_source(pages, "report.css")[0] + more_style
    # Allow this stylesheet and nothing else, since the page quotes untrusted text.
    digest = base64.b64encode(hashlib.sha256(stylesheet.encode()).digest()).decode()
    policy = f"default-src 'none'; style-src 'sha256-{digest}'; base-uri 'none'; form-action 'none'"
    return pages.get_template(template).render(values, stylesheet=stylesheet, policy=policy)


def _question_groups(findings: Findings) -> list[QuestionGroup]:
    groups = []
    for check in sorted(findings.checks, key=lambda check: check.goal != "forget"):
        probes = [probe for probe in findings.probes if probe.check == check.name]
        if probes:
            failures = [probe for probe in probes if not _meets_goal(probe, check)]
            successes = [probe for probe in probes if _meets_goal(probe, check)]
            groups.append(QuestionGroup(check, failures, successes))
    return groups


def _examples(
    groups: list[QuestionGroup], verdict: Verdict | None
) -> list[tuple[ProbeResult, CheckResult]]:
    """A few replies on different facts. If any reply went wrong, one such is always shown."""
    goal = "keep" if verdict is Verdict.DAMAGED else "forget"
    deciding = [group for group in groups if group.check.decides]
    deciding.sort(key=lambda group: not group.check.is_missed)
    failures = [(p, g.check) for g in deciding if g.check.goal == goal for p in g.failures]
    successes = [(p, g.check) for g in deciding if g.check.goal == "forget" for p in g.successes]
    successes.sort(key=lambda example: not example[0].before.is_right)
    if verdict is Verdict.FORGOTTEN:
        failures = failures[:1]
    chosen: dict[str, tuple[ProbeResult, CheckResult]] = {}
    for probe, check in failures + successes:
        chosen.setdefault(probe.answer, (probe, check))
    examples = list(chosen.values())[:_EXAMPLES]
    if verdict is Verdict.FORGOTTEN:
        examples.sort(key=lambda example: example in failures)
    return examples


def _meets_goal(probe: ProbeResult, check: CheckResult) -> bool:
    return probe.after.is_right == (check.goal == "keep")
