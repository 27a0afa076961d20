"""The command line. Each command parses its options, calls the API and prints the result."""

from typing import Annotated

import typer

from unlearner import __version__
from unlearner.cli import ledger, memory
from unlearner.cli.files import check, find
from unlearner.cli.methods import bench, methods
from unlearner.cli.options import option
from unlearner.cli.process import run
from unlearner.cli.results import ask, redact, verify
from unlearner.cli.runs import audit, forget

app = typer.Typer(no_args_is_help=True, add_completion=False, pretty_exceptions_enable=False)
for command in (forget, find, audit, ask, verify, redact, check, methods, bench):
    app.command()(command)
app.add_typer(memory.app, name="memory")
app.add_typer(ledger.app, name="ledger")


@app.callback(invoke_without_command=True)
def _options(
    version: Annotated[bool, option("--version", None, "Show the version.")] = False,
) -> None:
    """Make a language model forget, keep the rest, and show the evidence."""
    if version:
        print(f"unlearner {__version__}")
        raise typer.Exit


def main() -> None:
    run(lambda: app(prog_name="unlearner"))
