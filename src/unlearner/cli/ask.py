"""`unlearner ask`."""

from typing import Annotated

import typer
from rich.console import Console
from rich.table import Table

from unlearner.cli.options import Base, Device, FourBit, option
from unlearner.cli.terminal import plain
from unlearner.core.hardware import Hardware


def ask(
    folder: Annotated[str, typer.Argument(metavar="DIR", help="What `forget` wrote.")],
    question: Annotated[str, typer.Argument(metavar="QUESTION")],
    device: Device = None,
    original: Annotated[
        str | None, option("--original", "M", "The original, if the report withholds it.")
    ] = None,
    base: Base = None,
    four_bit: FourBit = False,
) -> None:
    """Show the original's answer beside the new model's."""
    from unlearner import api

    with Console(stderr=True).status("Asking both models"):
        hardware = Hardware(four_bit=four_bit)
        answers = api.ask(
            folder, question, device=device, original=original, base=base, hardware=hardware
        )
    table = Table(expand=True)
    for title in ("Original", "New model"):
        table.add_column(title, ratio=1, overflow="fold")
    table.add_row(plain(answers.original), plain(answers.new))
    Console().print(table)
