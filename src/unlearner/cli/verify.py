"""`unlearner verify`."""

from typing import Annotated

import typer

from unlearner.cli.options import Folder, option
from unlearner.cli.terminal import say


def verify(
    folder: Folder,
    model: Annotated[
        str | None, option("--model", "M", "The weights to compare, if they have moved.")
    ] = None,
) -> None:
    """Say whether a model's files are the ones that a report is about."""
    from unlearner import api

    result = api.verify(folder, model)
    if not result.matches:
        faults = {"Changed": result.changed, "Missing": result.missing, "Added": result.added}
        say(f"{result.model} is NOT the model of this report.")
        say(*(f"{fault}: {', '.join(files)}" for fault, files in faults.items() if files))
        raise typer.Exit(3)
    verdict = result.report.verdict or "none"
    say(f"{result.model} is the model of this report, whose verdict is {verdict}.")
