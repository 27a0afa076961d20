"""Copy a run's reports without any name, question or reply."""

from pathlib import Path

from unlearner.core.errors import RunError
from unlearner.output.workspace import Workspace
from unlearner.pipeline.config import OutputSpec
from unlearner.pipeline.redacting import fit_to_send
from unlearner.pipeline.results import Result
from unlearner.report import read_report, write_report


def redact(folder: str | Path, out: str | Path, *, overwrite: bool = False) -> Result:
    """Write the reports that `--redact` would have given.

    Args:
        folder: The output folder of `forget` or `audit`. It is not changed.
        out: The folder for the redacted reports.
        overwrite: Whether `out` may replace an earlier result.
    """
    folder = Path(folder).expanduser().resolve()
    report, workspace = read_report(folder), Workspace(OutputSpec(out=out).folder)
    workspace.require_outside(folder)
    workspace.require_apart([folder / "model"])
    workspace.require_no_model()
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
