"""Ask the original and the new model the same question."""

from contextlib import closing
from functools import partial
from pathlib import Path

from unlearner.core.errors import InputError
from unlearner.core.hardware import Hardware
from unlearner.data.example import Example
from unlearner.pipeline.results import Answers
from unlearner.report import read_report

_REPLY_TOKENS = 80
"""The limit on each reply. It is lowered for a model with a short context."""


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
