"""What a run found, as report.json for programs and report.html for people."""

from unlearner.report.files import read_report, write_report
from unlearner.report.schema import Findings, Report, Verdict

__all__ = ["Findings", "Report", "Verdict", "read_report", "write_report"]
