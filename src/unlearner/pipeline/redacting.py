"""Remove names and free text from reports, messages and ledger references."""

from collections.abc import Sequence

from unlearner.core.digests import salted_hash
from unlearner.core.text import STOP_WORDS, Span, find, keys
from unlearner.pipeline.listing import described_methods
from unlearner.report import Report
from unlearner.report.redaction import redacted

_SHORTEST_NAME_PART = 3
"""In characters. Shorter parts, such as initials, occur in many texts by chance."""


def name_parts_in(text: str, names: Sequence[str]) -> list[Span]:
    """Find the names, their single words, and their words joined together as in a path."""
    if not names:
        return []
    joined = ["".join(order) for name in names for order in (keys(name), keys(name)[::-1])]
    words = {word for name in names if "@" not in name for word in keys(name)} - STOP_WORDS
    return find(text, [*names, *joined, *(w for w in words if len(w) >= _SHORTEST_NAME_PART)])


def unless_named(reference: str, names: Sequence[str]) -> str:
    """Return the reference, or an empty string if it has a name, which no ledger may store."""
    return "" if name_parts_in(reference, names) else reference


def redact_report(report: Report) -> Report:
    """Return the redacted report, which is safe to share."""
    identity = report.request_digest
    if identity and not report.redacted:
        identity = salted_hash(identity)
    if report.method and report.is_built_in is None:
        report = report.model_copy(update={"is_built_in": _matches_built_in_method(report)})
    return redacted(report).model_copy(update={"request_digest": identity})


def _matches_built_in_method(report: Report) -> bool:
    """Reports before format 3 do not say whose method it was, so its name and settings decide."""
    for method in described_methods():
        if method["is_built_in"] and method["name"] == report.method:
            kinds = [method, *method["variants"].values()]
            return report.settings.keys() <= {key for kind in kinds for key in kind["settings"]}
    return False
