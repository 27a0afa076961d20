"""Take every name and text out of a report."""

from unlearner.core.digests import sealed
from unlearner.report import Report
from unlearner.report.redaction import redacted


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
