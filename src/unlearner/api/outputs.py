"""`ask`, `redact` and `verify`, which read the output folder of a finished run."""

from contextlib import closing
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path

from unlearner.core.errors import InputError, RunError, reporting_os_errors
from unlearner.core.hardware import Hardware
from unlearner.data.example import Example
from unlearner.models.served.llama_server import parts
from unlearner.output import inventory
from unlearner.output.inventory import Differences
from unlearner.output.ownership import RECEIPT_FILE
from unlearner.output.signing import fault_in_receipt, read_public_key
from unlearner.pipeline.config import workspace_at
from unlearner.pipeline.redacting import redact_report
from unlearner.pipeline.results import Result
from unlearner.report import Report, read_report, write_report
from unlearner.report.schema import BASE, Fingerprint

_REPLY_TOKENS = 80
"""The limit on each reply. It is lowered for a model with a short context."""


@dataclass(frozen=True)
class Answers:
    """The two models' replies to one question."""

    original: str
    new: str


@dataclass(frozen=True)
class Verification:
    """How a model's files differ from those that were audited."""

    report: Report | None
    """None if a signed report is missing or can no longer be read."""
    model: str = ""
    """Empty if only the receipt was checked."""
    changed: list[str] = field(default_factory=list)
    missing: list[str] = field(default_factory=list)
    added: list[str] = field(default_factory=list)
    receipt_fault: str = ""
    """If a key was given, why the receipt is not valid for the report."""

    @property
    def matches(self) -> bool:
        return not (self.changed or self.missing or self.added or self.receipt_fault)


def ask(
    folder: str | Path,
    question: str,
    *,
    device: str | None = None,
    original: str | Path | None = None,
    base: str | Path | None = None,
    hardware: Hardware | None = None,
) -> Answers:
    """Return the replies of the original and of the new model to one question.

    Args:
        folder: The output folder of `forget` or `audit`.
        question: The prompt for both models.
        device: Where the models run.
        original: The original model, in place of the one that the report names.
        base: An adapter's base model, in place of the one that it names.
        hardware: The options for memory and precision.
    """
    folder = Path(folder).expanduser().resolve()
    if not question.strip():
        raise InputError("The question is empty.")
    report = read_report(folder)
    if report.command == "forget" and report.saved_as == "nothing":
        raise InputError(f"{report.method} changes no weights, so {folder} holds no model to ask.")
    new = folder / "model" if report.command == "forget" else report.model
    if not (original or report.original) or not new:
        cause = "is redacted" if report.redacted else "is about a model passed in memory"
        advice = " Name the original with --original." if new else ""
        raise InputError(f"The report {cause}, so it does not say where both models are.{advice}")

    from unlearner.models.local import open_to_question
    from unlearner.models.writer import replies
    from unlearner.pipeline.failures import failures_explained

    opened = partial(open_to_question, device=device, hardware=hardware, base=base)
    example = Example(question)
    said: list[str] = []
    for model in [opened(original or report.original, revision=report.revision), opened(new)]:
        with closing(model), failures_explained("there is no reply"):
            room = next((n for n in range(_REPLY_TOKENS, 1, -1) if model.fits(example, n)), 1)
            said += replies(model, [example], room)
    return Answers(*map(str.strip, said))


def redact(folder: str | Path, out: str | Path, *, overwrite: bool = False) -> Result:
    """Write the reports that `--redact` would have given.

    Args:
        folder: The output folder of `forget` or `audit`. It is not changed.
        out: The folder for the redacted reports.
        overwrite: Whether `out` may replace an earlier result.
    """
    folder = Path(folder).expanduser().resolve()
    report, workspace = read_report(folder), workspace_at(out)
    workspace.require_outside(folder)
    workspace.require_apart([folder / "model"])
    workspace.require_no_model()
    workspace.check(resume=False, overwrite=overwrite)
    report = redact_report(report)
    claim = workspace.claim({}, resume=False, overwrite=overwrite)
    with reporting_os_errors("Writing failed, so no report was written", RunError), claim:
        workspace.staged.mkdir()
        write_report(report, workspace.staged)
        workspace.publish()
    return Result(report, workspace.out)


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
    if model is None and (folder / "model").exists():
        model = folder / "model"
    # The recipient of a receipt seldom has the model, so the receipt alone can be checked.
    is_named = report.model and "://" not in report.model
    if key is not None and model is None and not is_named:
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
    if model is None and report.command == "forget":
        raise InputError(f"{folder / 'model'} does not exist. Name the model with --model.")
    if model is None and not report.model:
        raise InputError("The report withholds where its model is. Name it with --model.")
    with reporting_os_errors():
        name, differences = _compare_model(report, report.model if model is None else model, base)
    return Verification(report, name, *differences)


def _compare_model(
    report: Report, model: str | Path, base_model: str | Path | None
) -> tuple[str, Differences]:
    """Return the model's name, and how its files differ from those that the report lists."""
    # It imports the Hub's client, which the other commands without a model do not need.
    from unlearner.models.checkpoints.source import Source, locate

    listed, path = report.fingerprints["new"], Path(str(model).strip()).expanduser()
    if path.suffix.lower() == ".gguf" and path.is_file():
        # The file may have been renamed, and no program reads anything from its name.
        is_same = sorted(map(inventory.sha256, parts(path))) == sorted(listed.files.values())
        return str(path), Differences([] if is_same else [path.name], [], [])
    if str(model).strip() and path.is_dir():
        # Not opened as a model, since a file that is missing or added could prevent that.
        source = Source(str(path.resolve()), path.resolve())
    else:
        source = locate(model)
        source.fetch_weights()
    if not source.revision and report.command == "forget":
        own = inventory.compare_saved(report, source.folder)
    else:
        own = _compare_files(listed, "", source.folder, is_local=not source.revision)
    if not any(file.startswith(BASE) for file in listed.files):
        return source.name, own
    try:
        base = locate(model, base_model=base_model).root
        if base.revision:
            base.fetch_weights()
    except InputError:
        if any(own):
            return source.name, own
        raise
    below = _compare_files(listed, BASE, base.folder, is_local=not base.revision)
    return source.name, Differences(*(a + b for a, b in zip(own, below, strict=True)))


def _compare_files(model: Fingerprint, prefix: str, folder: Path, *, is_local: bool) -> Differences:
    """Compare the model's own files or, if `prefix` is given, the files of its base."""
    listed = {n: d for n, d in model.files.items() if n.startswith(BASE) == bool(prefix)}
    present = {prefix + name: path for name, path in inventory.model_files(folder).items()}
    changed, missing, added = inventory.compare(listed, present)
    if not is_local:
        # Only settings, tokenizer and weights are downloaded.
        missing = list(filter(inventory.is_always_listed, missing))
    if not is_local or prefix not in model.complete:
        added = list(filter(inventory.is_always_listed, added))
    return Differences(changed, missing, added)
