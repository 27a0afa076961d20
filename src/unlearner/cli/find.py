"""`unlearner find`."""

import json
from dataclasses import asdict
from typing import Annotated, Any

import typer

import unlearner
from unlearner.cli import options
from unlearner.cli.options import option, single
from unlearner.cli.terminal import say, showing_progress


@options.passes_on(
    *options.PERSON,
    single("--cleaned", "PATH", "Write a copy of the file without the person's rows."),
    options.LEDGER,
    options.OVERWRITE,
    options.ENCODING,
)
def find(
    training_data: Annotated[
        list[str], option("--training-data", "FILE", "What the model was tuned on. Repeatable.")
    ],
    name: Annotated[
        str | None, typer.Argument(metavar="NAME", help="The person, unless --id is given.")
    ] = None,
    as_json: options.Json = False,
    **given: Any,
) -> None:
    """List the rows of a training file that are about a person. No model is loaded."""
    from unlearner.cli.summary import print_requests

    keywords = options.keywords(given)
    with showing_progress() as progress:
        found = unlearner.find(name, training_data=training_data, **keywords, progress=progress)
    if as_json:
        print(json.dumps(_as_json(found)))
    else:
        if found.requests:
            print_requests(found.requests)
        else:
            _print_rows(found, name)
        for path in found.cleaned:
            say(f"Cleaned: {path}")
    if any(request.problem for request in found.requests):
        raise typer.Exit(3)


def _as_json(found: "unlearner.Found") -> dict[str, Any]:
    if found.requests:
        return {"requests": list(map(asdict, found.requests))}
    doubtful = [{"file": r.file, "row": r.row, "reason": r.reason} for r in found.doubtful]
    taken = list(map(asdict, found.rows))
    return {"rows": taken, "doubtful": doubtful, "identifiers": found.identifiers}


def _print_rows(found: "unlearner.Found", name: str | None) -> None:
    for row in found.rows:
        also = " It is also about someone else." if row.shared else ""
        say(f"{row.file}, row {row.row}: {row.reason}{also}")
    for row in found.doubtful:
        say(f"Doubtful, and not taken: {row.file}, row {row.row}: {row.reason}")
    if found.name and found.name != name:
        say(f"Name: {found.name}")
    say(f"Rows: {len(found.rows):,}. Identifiers: {'; '.join(found.identifiers) or 'none'}.")
