"""Make reports fit to send on."""

from pathlib import Path

from unlearner.core.errors import InputError, RunError
from unlearner.output.workspace import Workspace
from unlearner.pipeline.config import OutputSpec
from unlearner.pipeline.redacting import fit_to_send
from unlearner.pipeline.results import Result
from unlearner.report import read_report, write_report


def redact(folder: str | Path, out: str | Path, *, overwrite: bool = False) -> Result:
    """Write to `out` the reports that `--redact` would have given. `folder` is not changed."""
    folder = Path(folder).expanduser().resolve()
    report, workspace = read_report(folder), Workspace(OutputSpec(out=out).folder)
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
