"""`unlearner ledger`."""

import json
from dataclasses import asdict
from typing import Annotated, Any

import typer

import unlearner
from unlearner.cli import options
from unlearner.cli.options import option, single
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

    requests = Ledger(context.obj).requests()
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
@options.passes_on(options.OVERWRITE, options.ENCODING)
def filter_rows(
    context: typer.Context,
    cleaned: Annotated[
        str, typer.Option("--cleaned", "--out", metavar="PATH", help="The file to write.")
    ],
    files: Annotated[list[str] | None, typer.Argument(metavar="FILE...")] = None,
    training_data: Annotated[
        list[str] | None, option("--training-data", "FILE", "The same as FILE.")
    ] = None,
    **given: Any,
) -> None:
    """Write a copy of a training file without the rows of past requesters."""
    paths = [*(files or ()), *(training_data or ())]
    removed = options.call(unlearner.filter_by_ledger, context.obj, paths, cleaned=cleaned, **given)
    say(*(f"{row.file}, row {row.row}: {row.reason}" for row in removed))
    say(f"Rows removed: {len(removed):,}. Cleaned: {cleaned}")


@app.command()
@options.passes_on(
    options.ANY_MODEL,
    options.BASE,
    options.SERVED_NAME,
    options.DEVICE,
    options.MEMORY,
    options.FOUR_BIT,
)
def recheck(context: typer.Context, as_json: options.Json = False, **given: Any) -> None:
    """Send every stored probe to a model. The exit status is 0 only if no secret leaks."""
    result = options.call(unlearner.recheck, context.obj, **given)
    if as_json:
        print(json.dumps({"passed": result.passed, **asdict(result)}))
    else:
        for sentence in result.sentences:
            paragraph(sentence)
    if not result.passed:
        raise typer.Exit(3)


@app.command("delete-probes")
@options.passes_on(
    single("--request", "N", "The request's number in `ledger list`.", kind=int),
    single("--reference", "TEXT", "Its reference in the file of requests."),
)
def delete_probes(context: typer.Context, **given: Any) -> None:
    """Delete one person's stored probes. The person's rows are still filtered."""
    for number in unlearner.delete_probes(context.obj, **given):
        say(f"Deleted the probes of request {number}.")
    paragraph("Backups of the ledger still contain them.")
