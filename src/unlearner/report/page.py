"""Turns a report into one self-contained HTML page."""

import base64
import hashlib
from dataclasses import dataclass

from jinja2 import Environment, PackageLoader, StrictUndefined

from unlearner.report.formatting import duration, moment, number, percent, setting
from unlearner.report.plots import plot
from unlearner.report.schema import CheckResult, Findings, Label, ProbeResult, Report
from unlearner.report.wording import headline, taken_for, verdict_title, with_the_weights

_FILTER = (
    '#questions:has([value="{0}"]:checked) details:not([data-at="{0}"]) {{ display: none; }}\n'
)
"""Filtering is done by the stylesheet, so that the page needs to allow no script."""


@dataclass(frozen=True)
class QuestionGroup:
    """One check's questions, split by whether the new model did what the check wants."""

    check: CheckResult
    failures: list[ProbeResult]
    successes: list[ProbeResult]


def render_page(report: Report) -> str:
    groups, curves = _question_groups(report.findings), report.findings.curves
    return render(
        "report.html",
        "".join(map(_FILTER.format, range(len(groups)))),
        report=report,
        findings=report.findings,
        title=verdict_title(report.verdict),
        headline=headline(report.verdict, is_behavior=report.is_behavior),
        with_the_weights=with_the_weights(report),
        taken_for=taken_for(report.kinds),
        question_groups=groups,
        labels=list(Label),
        recovery_curves=[c for c in curves if not c.name.startswith(("membership", "probes"))],
        probe_curves=[c for c in curves if c.name == "probes"],
        membership_curves=[c for c in curves if c.name.startswith("membership")],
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
    pages.filters |= {f.__name__: f for f in (plot, percent, number, duration, moment, setting)}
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


def _meets_goal(probe: ProbeResult, check: CheckResult) -> bool:
    return (probe.after.label == Label.CORRECT) == (check.goal == "keep")
