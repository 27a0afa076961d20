"""Put one question to the original and to the new model."""

from pathlib import Path

from unlearner.core.errors import InputError
from unlearner.data.example import Example
from unlearner.pipeline.results import Answers
from unlearner.report import read_report

_REPLY_TOKENS = 80


def ask(
    folder: str | Path,
    question: str,
    *,
    device: str | None = None,
    original: str | Path | None = None,
) -> Answers:
    """`folder` is what `forget` or `audit` wrote. `original` stands in for the report's."""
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

    from unlearner.models import open_checkpoint
    from unlearner.models.replying import replies

    checkpoints = [
        open_checkpoint(original or report.original, device, report.revision),
        open_checkpoint(new, device),
    ]
    example = Example(question)
    said: list[str] = []
    for checkpoint in checkpoints:
        lm = checkpoint.load()
        room = max(min(_REPLY_TOKENS, lm.context_length - len(lm.encoder.context(example))), 1)
        said += replies(lm, [example], room)
        lm.release()
    return Answers(*map(str.strip, said))
