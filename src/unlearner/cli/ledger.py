"""`unlearner ledger`."""

import json
from typing import Annotated

import typer

from unlearner.cli import options
from unlearner.cli.options import option
from unlearner.cli.terminal import say

app = typer.Typer(no_args_is_help=True, help="Past requests, and training files without them.")


@app.callback()
def _options(
    context: typer.Context, db: Annotated[str, option("--db", "FILE", "What --ledger wrote.")]
) -> None:
    context.obj = db


@app.command("list")
def list_requests(context: typer.Context, as_json: options.Json = False) -> None:
    """Check that the ledger is unaltered, and show its requests."""
    from unlearner.output.ledger import Ledger

    requests = Ledger.at(context.obj).requests()
    if as_json:
        print(json.dumps([entry.model_dump(exclude={"marks"}) for entry in requests]))
        return
    for entry in requests:
        outcome = entry.outcome or "unfinished"
        say(f"{entry.request}. {entry.time}  {entry.command}  {entry.rows:,} rows  {outcome}")


@app.command("filter")
def filter_rows(
    context: typer.Context,
    cleaned: Annotated[
        str, typer.Option("--cleaned", "--out", metavar="PATH", help="Where the new file goes.")
    ],
    files: Annotated[list[str] | None, typer.Argument(metavar="FILE...")] = None,
    training_data: Annotated[
        list[str] | None, option("--training-data", "FILE", "The same as FILE.")
    ] = None,
    overwrite: options.Overwrite = False,
    encoding: options.Encoding = None,
) -> None:
    """Write a training file again without the rows of past requesters."""
    from unlearner import api
    from unlearner.cli.progress import showing_progress

    with showing_progress() as progress:
        removed = api.filter_by_ledger(
            context.obj,
            [*(files or ()), *(training_data or ())],
            cleaned=cleaned,
            encoding=encoding,
            overwrite=overwrite,
            progress=progress,
        )
    say(*(f"{row.file}, row {row.row}: {row.reason}" for row in removed))
    say(f"Rows removed: {len(removed):,}. Cleaned: {cleaned}")
