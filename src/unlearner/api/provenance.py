"""Record which two models a report is about, and with what it was made."""

from datetime import UTC, datetime
from importlib.metadata import version

from unlearner.model import Checkpoint
from unlearner.report.schema import Fingerprint

_LIBRARIES = ("unlearner", "torch", "transformers", "peft")


def now() -> str:
    return datetime.now(UTC).isoformat(timespec="seconds")


def versions() -> dict[str, str]:
    return {name: version(name) for name in _LIBRARIES}


def fingerprint(model: Checkpoint) -> Fingerprint:
    return Fingerprint(
        files=model.file_digests(),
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
