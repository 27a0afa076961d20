"""`unlearner verify`."""

from typing import Annotated

import typer

from unlearner.cli.options import Base, Folder, option
from unlearner.cli.terminal import say


def verify(
    folder: Folder,
    model: Annotated[
        str | None, option("--model", "M", "The weights to compare, if they have moved.")
    ] = None,
    base: Base = None,
    key: Annotated[
        str | None, option("--key", "PUBLIC_KEY", "Check the signed receipt too.")
    ] = None,
) -> None:
    """Say whether a model's files are the ones that a report is about."""
    from unlearner import api

    result = api.verify(folder, model, base=base, key=key)
    if result.receipt_fault or not result.report:
        say(f"The receipt is NOT valid. {result.receipt_fault}")
        raise typer.Exit(3)
    verdict = result.report.verdict or "none"
    if key:
        say(f"That key signed this report, whose verdict is {verdict}.")
    if not result.model:
        say("No model was compared with it. Name one with --model.")
        return
    if not result.matches:
        faults = {"Changed": result.changed, "Missing": result.missing, "Added": result.added}
        say(f"{result.model} is NOT the model of this report.")
        say(*(f"{fault}: {', '.join(files)}" for fault, files in faults.items() if files))
        raise typer.Exit(3)
    say(f"{result.model} is the model of this report, whose verdict is {verdict}.")
