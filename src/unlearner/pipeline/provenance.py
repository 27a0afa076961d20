"""Record which models a report is about, and which versions of the libraries made it."""

from datetime import UTC, datetime
from importlib.metadata import version

from unlearner.models import Checkpoint
from unlearner.models.opening import Model
from unlearner.models.served.model import ServedModel
from unlearner.output import inventory
from unlearner.report.schema import BASE, Fingerprint

_LIBRARIES = ("unlearner", "torch", "transformers", "peft")


def now() -> str:
    return datetime.now(UTC).isoformat(timespec="seconds")


def versions() -> dict[str, str]:
    return {name: version(name) for name in _LIBRARIES}


def fingerprint(model: Model) -> Fingerprint:
    if isinstance(model, ServedModel):
        return Fingerprint(files=model.file_digests(), chat_template="", end_tokens=[])
    return _fingerprint(model.checkpoint, model.file_digests(), [])


def whole_fingerprint(model: Model) -> Fingerprint:
    """List every file of each local folder, so that `verify` notices any added file."""
    if isinstance(model, ServedModel) or (source := model.checkpoint.source) is None:
        return fingerprint(model)
    source.fetch_weights()
    files, complete = {}, []
    for prefix, part in {"": source, **({BASE: source.base} if source.base else {})}.items():
        for name, path in inventory.model_files(part.folder).items():
            # The other files of a Hub snapshot depend on what other programs have downloaded.
            if not part.revision or inventory.is_always_listed(name):
                files[prefix + name] = inventory.sha256(path)
        if not part.revision:
            complete.append(prefix)
    return _fingerprint(model.checkpoint, files, complete)


def _fingerprint(model: Checkpoint, files: dict[str, str], complete: list[str]) -> Fingerprint:
    return Fingerprint(
        files=files,
        complete=complete,
        chat_template=str(model.tokenizer.chat_template or ""),
        end_tokens=model.end_tokens,
    )
