"""The commands that read a finished run's folder: `ask`, `verify` and `redact`."""

from typing import Any

import typer
from rich.console import Console
from rich.table import Table

import unlearner
from unlearner.cli import options
from unlearner.cli.options import argument, required, single
from unlearner.cli.terminal import plain, say

_FOLDER = argument("folder", "DIR", "What `forget` or `audit` wrote.")


@options.passes_on(
    _FOLDER,
    argument("question", "QUESTION"),
    single("--original", "M", "The original model, if the report is redacted."),
    options.BASE,
    options.DEVICE,
    options.FOUR_BIT,
)
def ask(**given: Any) -> None:
    """Show the original's answer beside the new model's."""
    with Console(stderr=True).status("Asking both models"):
        answers = unlearner.ask(**options.keywords(given))
    table = Table(expand=True)
    for title in ("Original", "New model"):
        table.add_column(title, ratio=1, overflow="fold")
    table.add_row(plain(answers.original), plain(answers.new))
    Console().print(table)


@options.passes_on(
    _FOLDER,
    single("--model", "M", "The weights to compare, if they have moved."),
    options.BASE,
    single("--key", "PUBLIC_KEY", "Check the signed receipt too."),
)
def verify(**given: Any) -> None:
    """Say whether a model's files are the ones that a report is about."""
    result = unlearner.verify(**given)
    if result.receipt_fault or not result.report:
        say(f"The receipt is NOT valid. {result.receipt_fault}")
        raise typer.Exit(3)
    verdict = result.report.verdict or "none"
    if given["key"]:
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


@options.passes_on(
    _FOLDER, required("--out", "DIR", "The folder for the redacted reports."), options.OVERWRITE
)
def redact(**given: Any) -> None:
    """Copy a run's reports without any name, question or reply, so that you can share them."""
    say(f"Report: {unlearner.redact(**given).out / 'report.html'}")
