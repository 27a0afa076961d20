"""Find whether a folder's weights are the ones that a report is about."""

from pathlib import Path

from unlearner.api.results import Verification
from unlearner.data.errors import InputError
from unlearner.report import Report, read_report


def verify(folder: str | Path, model: str | Path | None = None) -> Verification:
    """`folder` holds the report. `model` is by default the one beside it, or the one it names."""
    folder = Path(folder).expanduser().resolve()
    report = read_report(folder)
    if "new" not in report.fingerprints:
        raise InputError(
            f"The report in {folder} is about no saved weights: there is none to verify."
        )
    audited = report.fingerprints["new"].files
    if "config.json" not in audited and "adapter_config.json" not in audited:
        raise InputError("The audited model was passed in memory, so it has no files to compare.")

    from unlearner.model.source import locate

    source = locate(_model_of(report, folder) if model is None else model)
    if source.root.revision or source.revision:
        source.fetch_weights()
    present = source.file_digests()
    return Verification(
        model=source.name,
        report=report,
        changed=[name for name in audited if present.get(name, audited[name]) != audited[name]],
        missing=[name for name in audited if name not in present],
        added=[name for name in present if name not in audited],
    )


def _model_of(report: Report, folder: Path) -> str | Path:
    if report.command == "forget" or (folder / "model").exists():
        return folder / "model"
    if not report.model:
        raise InputError("The report withholds where its model is. Name it with --model.")
    return report.model
