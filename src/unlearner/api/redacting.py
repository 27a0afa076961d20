"""Make reports fit to send on."""

from pathlib import Path

from unlearner.api import request as requests
from unlearner.api.results import Result
from unlearner.api.workspace import Workspace
from unlearner.data.errors import InputError, RunError
from unlearner.report import Report, read_report, redacted, write_report


def redact(folder: str | Path, out: str | Path, *, overwrite: bool = False) -> Result:
    """Write to `out` the reports that `--redact` would have given. `folder` is not changed."""
    requests.require_basics(0, out)
    folder = Path(folder).expanduser().resolve()
    report, workspace = read_report(folder), Workspace(Path(out).expanduser().resolve())
    workspace.require_outside(folder)
    workspace.require_apart([folder / "model"])
    if (workspace.out / "model").exists():
        raise InputError(f"{workspace.out} holds a model. Choose another folder for the reports.")
    workspace.check(resume=False, overwrite=overwrite)
    report = fit_to_send(report)
    try:
        with workspace.claim({}, resume=False, overwrite=overwrite):
            workspace.staged.mkdir()
            write_report(report, workspace.staged)
            workspace.publish()
    except OSError as error:
        raise RunError(f"Writing failed, so no report was written: {error}") from error
    return Result(report, workspace.out)


def fit_to_send(report: Report) -> Report:
    identity = report.request_digest
    if identity and not report.redacted:
        identity = requests.sealed(identity)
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
