"""The command line. Each command parses its options, calls the API and prints the result."""

from typing import Annotated

import typer

from unlearner import __version__
from unlearner.cli import ledger, memory
from unlearner.cli.files import check, find
from unlearner.cli.methods import bench, methods
from unlearner.cli.process import run
from unlearner.cli.results import ask, redact, verify
from unlearner.cli.runs import audit, forget

app = typer.Typer(no_args_is_help=True, add_completion=False, pretty_exceptions_enable=False)
for command in (forget, find, audit, ask, verify, redact, check, methods, bench):
    app.command()(command)
app.add_typer(memory.app, name="memory")
app.add_typer(ledger.app, name="ledger")


def _show_version(wanted: bool) -> None:
    if wanted:
        print(f"unlearner {__version__}")
        raise typer.Exit


@app.callback()
def _options(
    version: Annotated[
        bool, typer.Option("--version", callback=_show_version, help="Show the version.")
    ] = False,
) -> None:
    """Make a language model forget, keep the rest, and show the evidence."""


def main() -> None:
    run(lambda: app(prog_name="unlearner"))
