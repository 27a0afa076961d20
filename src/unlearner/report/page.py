"""Turns a report into one self-contained HTML page."""

import base64
import hashlib
from dataclasses import dataclass
from importlib.resources import files

from jinja2 import Environment, PackageLoader, StrictUndefined

from unlearner.report import formatting
from unlearner.report.schema import Check, Findings, Label, ProbeResult, Report
from unlearner.report.wording import headline, verdict_title


@dataclass(frozen=True)
class QuestionGroup:
    """One check's questions, split by whether the new model did what the check wants."""

    check: Check
    failures: list[ProbeResult]
    successes: list[ProbeResult]


def render_page(report: Report) -> str:
    stylesheet = files(__package__).joinpath("templates/report.css").read_text(encoding="utf-8")
    template = _environment().get_template("report.html")
    return template.render(
        report=report,
        findings=report.findings,
        title=verdict_title(report.verdict),
        headline=headline(report.verdict),
        question_groups=_question_groups(report.findings),
        stylesheet=stylesheet,
        policy=_content_security_policy(stylesheet),
    )


def _environment() -> Environment:
    environment = Environment(
        loader=PackageLoader("unlearner.report"),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters.update(
        percent=formatting.percent,
        number=formatting.number,
        duration=formatting.duration,
        moment=formatting.moment,
        setting=formatting.setting,
    )
    return environment


def _content_security_policy(stylesheet: str) -> str:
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


def _meets_goal(probe: ProbeResult, check: Check) -> bool:
    return (probe.after.label == Label.CORRECT) == (check.goal == "keep")
