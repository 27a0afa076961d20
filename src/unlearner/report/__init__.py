"""What a run found, as report.json for programs and report.html for people."""

from unlearner.report.files import read_report, write_report
from unlearner.report.redaction import redacted
from unlearner.report.schema import (
    FORMAT,
    CheckResult,
    Findings,
    Label,
    Measure,
    NotRun,
    ProbeResult,
    Reply,
    Report,
    Share,
    Verdict,
)
from unlearner.report.wording import headline

__all__ = [
    "FORMAT",
    "CheckResult",
    "Findings",
    "Label",
    "Measure",
    "NotRun",
    "ProbeResult",
    "Reply",
    "Report",
    "Share",
    "Verdict",
    "headline",
    "read_report",
    "redacted",
    "write_report",
]
