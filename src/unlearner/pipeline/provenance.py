"""Record which two models a report is about, and with what it was made."""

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
    """With every file of each local folder, so that `verify` notices whatever is added."""
    if isinstance(model, ServedModel) or (source := model.checkpoint.source) is None:
        return fingerprint(model)
    source.fetch_weights()
    files, complete = {}, []
    for prefix, part in {"": source, **({BASE: source.base} if source.base else {})}.items():
        for name, path in inventory.model_files(part.folder).items():
            # What else a hub's snapshot holds depends on what other programs have downloaded.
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


def differences(original: Checkpoint, new: Checkpoint) -> list[str]:
    """Warnings about what shifts every score, whatever the weights are."""
    differs = {
        "chat templates": original.tokenizer.chat_template != new.tokenizer.chat_template,
        "end-of-reply tokens": original.end_tokens != new.end_tokens,
        "vocabularies": original.tokenizer.get_vocab() != new.tokenizer.get_vocab(),
    }
    return [
        f"The two models have different {part}. Each was questioned with its own, which alone can "
        "shift every score."
        for part, is_different in differs.items()
        if is_different
    ]
