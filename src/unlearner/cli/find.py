"""`unlearner find`."""

import json
from dataclasses import asdict
from typing import Annotated

import typer

from unlearner.cli import options
from unlearner.cli.options import option
from unlearner.cli.terminal import say


def find(
    context: typer.Context,
    training_data: Annotated[
        list[str], option("--training-data", "FILE", "What the model was tuned on. Repeatable.")
    ],
    name: Annotated[
        str | None, typer.Argument(metavar="NAME", help="The person, unless --id is given.")
    ] = None,
    alias: options.Alias = None,
    id: options.Id = None,
    rows: options.Rows = None,
    requests: options.Requests = None,
    as_json: options.Json = False,
    cleaned: Annotated[
        str | None, option("--cleaned", "PATH", "Write the file again without those rows.")
    ] = None,
    ledger: options.Ledger = None,
    overwrite: options.Overwrite = False,
    encoding: options.Encoding = None,
) -> None:
    """List the rows of a training file that are about a person. No model is loaded."""
    keywords = options.keywords(context.params)
    del keywords["as_json"]

    from unlearner import api
    from unlearner.cli.progress import showing_progress
    from unlearner.cli.summary import print_requests

    with showing_progress() as progress:
        found = api.find(**keywords, progress=progress)
    if found.requests:
        if as_json:
            print(json.dumps({"requests": list(map(asdict, found.requests))}))
        else:
            print_requests(found.requests)
            for path in found.cleaned:
                say(f"Cleaned: {path}")
        raise typer.Exit(3 if any(request.problem for request in found.requests) else 0)
    if as_json:
        doubtful = [{"file": r.file, "row": r.row, "reason": r.reason} for r in found.doubtful]
        taken = list(map(asdict, found.rows))
        print(json.dumps({"rows": taken, "doubtful": doubtful, "identifiers": found.identifiers}))
        return
    for row in found.rows:
        also = " It is also about someone else." if row.shared else ""
        say(f"{row.file}, row {row.row}: {row.reason}{also}")
    for row in found.doubtful:
        say(f"Doubtful, and not taken: {row.file}, row {row.row}: {row.reason}")
    if found.name and found.name != name:
        say(f"Name: {found.name}")
    say(f"Rows: {len(found.rows):,}. Identifiers: {'; '.join(found.identifiers) or 'none'}.")
    for path in found.cleaned:
        say(f"Cleaned: {path}")
