"""Take every name and text out of a report."""

from collections.abc import Sequence

from unlearner.core.digests import sealed
from unlearner.core.text import STOP_WORDS, Span, find, keys
from unlearner.report import Report
from unlearner.report.redaction import redacted

_SHORTEST_NAME_PART = 3
"""In characters. Shorter parts, such as initials, stand in many texts by chance."""


def name_parts_in(text: str, names: Sequence[str]) -> list[Span]:
    """Where the text has one of the names, also run together as in a path, or a word of one."""
    if not names:
        return []
    joined = ["".join(order) for name in names for order in (keys(name), keys(name)[::-1])]
    words = {word for name in names if "@" not in name for word in keys(name)} - STOP_WORDS
    return find(text, [*names, *joined, *(w for w in words if len(w) >= _SHORTEST_NAME_PART)])


def unless_named(reference: str, names: Sequence[str]) -> str:
    """Some users name a case after the person, and a ledger must hold no name."""
    return "" if name_parts_in(reference, names) else reference


def fit_to_send(report: Report) -> Report:
    identity = report.request_digest
    if identity and not report.redacted:
        identity = sealed(identity)
    methods = _built_in_settings() if report.method else {}
    return redacted(report, methods).model_copy(update={"request_digest": identity})


def _built_in_settings() -> dict[str, set[str]]:
    # Importing torch takes seconds, and an audit's report names no method.
    from unlearner.methods.catalogue import catalogue

    return {
        name: {key for kind in (method, *method.variants.values()) for key in kind.model_fields}
        for name, method in catalogue().items()
        if method.__module__.startswith("unlearner.")
    }
