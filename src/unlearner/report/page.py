"""Turns a report into one self-contained HTML page."""

import base64
import hashlib
from dataclasses import dataclass
from importlib.resources import files

from jinja2 import Environment, PackageLoader, StrictUndefined

from unlearner.report import formatting
from unlearner.report.plots import plot
from unlearner.report.schema import CheckResult, Findings, Label, ProbeResult, Report
from unlearner.report.wording import headline, verdict_title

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
    stylesheet = files(__package__).joinpath("templates/report.css").read_text(encoding="utf-8")
    groups, curves = _question_groups(report.findings), report.findings.curves
    stylesheet += "".join(map(_FILTER.format, range(len(groups))))
    template = environment().get_template("report.html")
    return template.render(
        report=report,
        findings=report.findings,
        title=verdict_title(report.verdict),
        headline=headline(report.verdict, is_behavior=report.is_behavior),
        question_groups=groups,
        labels=list(Label),
        recovery_curves=[c for c in curves if not c.name.startswith(("membership", "probes"))],
        probe_curves=[c for c in curves if c.name == "probes"],
        membership_curves=[c for c in curves if c.name.startswith("membership")],
        stylesheet=stylesheet,
        policy=content_security_policy(stylesheet),
    )


def environment() -> Environment:
    found = Environment(
        loader=PackageLoader("unlearner.report"),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    found.filters.update(
        plot=plot,
        percent=formatting.percent,
        number=formatting.number,
        duration=formatting.duration,
        moment=formatting.moment,
        setting=formatting.setting,
    )
    return found


def content_security_policy(stylesheet: str) -> str:
    """Allow this stylesheet and nothing else, since the page quotes untrusted text."""
    digest = base64.b64encode(hashlib.sha256(stylesheet.encode()).digest()).decode()
    return f"default-src 'none'; style-src 'sha256-{digest}'; base-uri 'none'; form-action 'none'"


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
