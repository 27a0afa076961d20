"""`unlearner ledger`."""

import json
from dataclasses import asdict
from typing import Annotated

import typer

from unlearner.cli import options
from unlearner.cli.options import option
from unlearner.cli.terminal import paragraph, say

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
        shown = [
            e.model_dump(exclude={"marks"}) | {"reference": e.reference, "probes": bool(e.probes)}
            for e in requests
        ]
        print(json.dumps(shown))
        return
    for entry in requests:
        outcome = entry.outcome or "unfinished"
        line = f"{entry.request}. {entry.time}  {entry.command}  {entry.rows:,} rows  {outcome}"
        say("  ".join(filter(None, [line, entry.reference, entry.probes and "(probes stored)"])))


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


@app.command()
def recheck(
    context: typer.Context,
    model: options.AnyModel,
    base: options.Base = None,
    served_name: options.ServedName = None,
    device: options.Device = None,
    memory_gb: options.Memory = None,
    four_bit: options.FourBit = False,
    as_json: options.Json = False,
) -> None:
    """Put every stored probe to a model. The exit status is 0 only if nothing leaks."""
    keywords = options.keywords(context.params)
    del keywords["as_json"]

    from unlearner import api
    from unlearner.cli.progress import showing_progress

    with showing_progress() as progress:
        result = api.recheck(context.obj, **keywords, progress=progress)
    if as_json:
        print(json.dumps({"passed": result.passed, **asdict(result)}))
    else:
        for sentence in result.sentences:
            paragraph(sentence)
    if not result.passed:
        raise typer.Exit(3)


@app.command("delete-probes")
def delete_probes(
    context: typer.Context,
    request: Annotated[
        int | None, option("--request", "N", "The request's number in `ledger list`.")
    ] = None,
    reference: Annotated[
        str | None, option("--reference", "TEXT", "Its reference in the file of requests.")
    ] = None,
) -> None:
    """Delete one person's stored probes. The person's rows are still filtered."""
    from unlearner import api

    for number in api.delete_probes(context.obj, request=request, reference=reference):
        say(f"Deleted the probes of request {number}.")
    paragraph("Backups of the ledger still hold them.")
