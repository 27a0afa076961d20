"""A report that holds no forgotten text, fit for whoever asked for the forgetting."""

import hashlib
from pathlib import PurePath

from unlearner.report.schema import Findings, Fingerprint, Report

_WITHHELD = "(withheld)"


def redacted(report: Report) -> Report:
    """Only fields that hold numbers or our own words are carried over, so a new one stays out."""
    safe = report.model_dump(
        include={"verdict", "resumed_from_step", "created", "command", "depth", "revision"}
        | {"saved_as", "method", "seed", "device", "steps", "stop_reason", "seconds", "versions"}
        | {"is_behavior", "privacy"}
    )
    count = len(report.warnings)
    return Report(
        **safe,
        redacted=True,
        subjects=[_WITHHELD],
        # People name folders and repositories after what is in them.
        original=report.original if _is_public(report) else "",
        fingerprints={who: _without_text(found) for who, found in report.fingerprints.items()},
        settings={
            name: value if value is None or isinstance(value, int | float) else _WITHHELD
            for name, value in report.settings.items()
        },
        warnings=[f"{count} warning{'s' * (count > 1)} withheld, as names may occur in them."]
        if count
        else [],
        findings=_counts_only(report.findings),
    )


def _is_public(report: Report) -> bool:
    parts = {part.casefold() for subject in report.subjects for part in subject.split()}
    is_telling = any(part in report.original.casefold() for part in parts if len(part) > 2)
    return not PurePath(report.original).is_absolute() and not is_telling


def _without_text(found: Fingerprint) -> Fingerprint:
    """A chat template can hold a system message that names the subject."""
    digest = hashlib.sha256(found.chat_template.encode()).hexdigest()
    return found.model_copy(update={"chat_template": f"SHA-256 {digest}"})


def _counts_only(findings: Findings) -> Findings:
    named = {f"{probe.subject}: " for probe in findings.probes if probe.subject}
    reasons = [
        next((f"One subject: {r.removeprefix(name)}" for name in named if r.startswith(name)), r)
        for r in findings.reasons
    ]
    safe = {"checks", "measures", "remaining", "thin", "membership", "curves", "not_run", "judge"}
    return Findings(**findings.model_dump(include=safe), reasons=reasons)
