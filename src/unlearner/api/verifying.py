"""Check whether a model's files are the ones that a report is about."""

from pathlib import Path

from unlearner.core.errors import InputError, reporting_os_errors
from unlearner.models.served.llama_server import parts
from unlearner.output import inventory
from unlearner.output.inventory import Differences
from unlearner.output.ownership import RECEIPT_FILE
from unlearner.output.signing import fault_in_receipt, read_public_key
from unlearner.pipeline.results import Verification
from unlearner.report import Report, read_report
from unlearner.report.schema import BASE


def verify(
    folder: str | Path,
    model: str | Path | None = None,
    *,
    base: str | Path | None = None,
    key: str | Path | None = None,
) -> Verification:
    """Compare a model's files with the digests in a report, and check a signed receipt.

    Args:
        folder: What `forget` or `audit` wrote.
        model: By default the model in that folder, or else the one that the report names.
        base: An adapter's base model, in place of the one that it names.
        key: The public key that should have signed the receipt.
    """
    folder = Path(folder).expanduser().resolve()
    fault = "" if key is None else fault_in_receipt(folder, read_public_key(key))
    try:
        report = read_report(folder)
    except InputError:
        if not fault or not (folder / RECEIPT_FILE).exists():
            raise
        return Verification(None, receipt_fault=fault)
    if fault:
        return Verification(report, receipt_fault=fault)
    if key is not None:
        # The recipient of a receipt seldom has the model, so the receipt alone can be checked.
        is_named = report.model and "://" not in report.model
        if model is None and not is_named and not (folder / "model").exists():
            return Verification(report)
    if "new" not in report.fingerprints:
        if report.saved_as == "nothing":
            raise InputError(f"The report in {folder} is about no saved weights to verify.")
        raise InputError(
            f"The report in {folder} lists no files: an earlier version wrote it with --no-audit. "
            "`unlearner audit` makes one that does."
        )
    listed = report.fingerprints["new"]
    if not listed.files:
        raise InputError("The audited model was behind a URL, so it has no files to compare.")
    if listed.end_tokens and not listed.files.keys() & {"config.json", "adapter_config.json"}:
        raise InputError("The audited model was passed in memory, so it has no files to compare.")
    given = _model_of(report, folder) if model is None else model
    with reporting_os_errors():
        name, differences = _compare_model(report, given, base)
    return Verification(report, name, *differences)


def _model_of(report: Report, folder: Path) -> str | Path:
    if (folder / "model").exists():
        return folder / "model"
    if report.command == "forget":
        raise InputError(f"{folder / 'model'} does not exist. Name the model with --model.")
    if not report.model:
        raise InputError("The report withholds where its model is. Name it with --model.")
    return report.model


def _compare_model(
    report: Report, model: str | Path, base_model: str | Path | None
) -> tuple[str, Differences]:
    """Return the model's name, and how its files differ from those that the report lists."""
    # It imports the Hub's client, which the other commands without a model do not need.
    from unlearner.models.checkpoints.source import locate

    path = Path(str(model).strip()).expanduser()
    if path.suffix.lower() == ".gguf" and path.is_file():
        listed, present = report.fingerprints["new"].files, parts(path)
        # The file may have been renamed, and no program reads anything from its name.
        is_same = sorted(map(inventory.sha256, present)) == sorted(listed.values())
        return str(path), Differences([] if is_same else [path.name], [], [])
    if str(model).strip() and path.is_dir():
        # Not opened as a model, since a file that is missing or added could prevent that.
        name, folder, is_local = str(path.resolve()), path.resolve(), True
    else:
        source = locate(model)
        source.fetch_weights()
        name, folder, is_local = source.name, source.folder, False
    if is_local and report.command == "forget":
        own = inventory.compare_saved(report, folder)
    else:
        own = _compare_files(report, "", inventory.model_files(folder), is_local=is_local)
    if not any(file.startswith(BASE) for file in report.fingerprints["new"].files):
        return name, own
    try:
        base = locate(model, base_model=base_model).root
        if base.revision:
            base.fetch_weights()
    except InputError:
        if any(own):
            return name, own
        raise
    files = {BASE + file: path for file, path in inventory.model_files(base.folder).items()}
    below = _compare_files(report, BASE, files, is_local=not base.revision)
    return name, Differences(*(first + second for first, second in zip(own, below, strict=True)))


def _compare_files(
    report: Report, prefix: str, present: dict[str, Path], *, is_local: bool
) -> Differences:
    """Compare the model's own files or, if `prefix` is given, the files of its base."""
    model = report.fingerprints["new"]
    listed = {n: d for n, d in model.files.items() if n.startswith(BASE) == bool(prefix)}
    changed, missing, added = inventory.compare(listed, present)
    if not is_local:
        # Only settings, tokenizer and weights are downloaded.
        missing = list(filter(inventory.is_always_listed, missing))
    if not is_local or prefix not in model.complete:
        added = list(filter(inventory.is_always_listed, added))
    return Differences(changed, missing, added)
