"""`unlearner find`."""

import json
from dataclasses import asdict
from typing import Annotated

import typer

from unlearner.cli import options
from unlearner.cli.options import option
from unlearner.cli.terminal import say


def find(
    name: Annotated[str, typer.Argument(metavar="NAME", help="The person.")],
    training_data: Annotated[
        list[str], option("--training-data", "FILE", "What the model was tuned on. Repeatable.")
    ],
    alias: options.Alias = None,
    as_json: options.Json = False,
    cleaned: Annotated[
        str | None, option("--cleaned", "PATH", "Write the file again without those rows.")
    ] = None,
    ledger: options.Ledger = None,
    overwrite: options.Overwrite = False,
    encoding: options.Encoding = None,
) -> None:
    """List the rows of a training file that are about one person. No model is loaded."""
    keywords = options.keywords(locals())
    del keywords["as_json"]

    from unlearner import api
    from unlearner.cli.progress import showing_progress

    with showing_progress() as progress:
        found = api.find(**keywords, progress=progress)
    if as_json:
        print(json.dumps({"rows": list(map(asdict, found.rows)), "identifiers": found.identifiers}))
        return
    also = " It is also about someone else."
    say(*(f"{row.file}, row {row.row}: {row.reason}{also * row.shared}" for row in found.rows))
    say(f"Rows: {len(found.rows):,}. Details: {'; '.join(found.identifiers) or 'none'}.")
    for path in found.cleaned:
        say(f"Cleaned: {path}")
