"""`unlearner find` and `unlearner check`, which show what is in a file and load no model."""

import json
import sys
from dataclasses import asdict
from typing import TYPE_CHECKING, Annotated, Any

import typer
from rich.console import Console
from rich.table import Column, Table

import unlearner
from unlearner.cli import options
from unlearner.cli.options import argument, option, required, single
from unlearner.cli.terminal import plain, say
from unlearner.core.wording import counted

if TYPE_CHECKING:
    from unlearner.data.records import Record, RecordSet

_RECORDS_SHOWN = 5
"""The preview is short. `--json` prints every record."""
_CHARACTERS_SHOWN = 300
"""The preview shortens a longer text, and gives its full length."""
_JSON_FIELDS = ("prompt", "completion", "system", "choices", "history", "forget_only", "source")


@options.passes_on(
    argument("name", "NAME", "The person, unless --id is given.", default=None),
    required("--training-data", "FILE", "What the model was tuned on. Repeatable.", kind=list[str]),
    *options.PERSON,
    single("--cleaned", "PATH", "Write a copy of the file without the person's rows."),
    options.LEDGER,
    options.OVERWRITE,
    options.ENCODING,
)
def find(as_json: options.Json = False, **given: Any) -> None:
    """List the rows of a training file that are about a person. No model is loaded."""
    from unlearner.cli.summary import print_requests
    from unlearner.data.people.search import NoRowsError

    try:
        found = options.call(unlearner.find, **given)
    except NoRowsError as error:
        # The user needs the list of doubtful rows, to correct it and give it as --rows.
        if as_json and error.doubtful:
            print(json.dumps(_as_json(unlearner.Found([], [], [], error.doubtful))))
        raise
    if as_json:
        print(json.dumps(_as_json(found)))
    else:
        if found.requests:
            print_requests(found.requests)
        else:
            _print_rows(found, given["name"])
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


@options.passes_on(*options.COLUMNS, options.ENCODING)
def check(
    file: Annotated[
        str, typer.Argument(metavar="FILE", help="A file, a folder or a Hugging Face dataset id.")
    ],
    as_json: Annotated[bool, option("--json", None, "Print every record as JSON.")] = False,
    **given: Any,
) -> None:
    """Show how a file of records is read. Loads no model."""
    from unlearner.data.records import read_records

    record_set = read_records(file, **options.keywords(given))
    (_print_json if as_json else _print_summary)(record_set)


def _print_json(record_set: "RecordSet") -> None:
    # One record at a time, so that a large file is not in memory twice.
    write = sys.stdout.write
    write(f'{{"layout": {json.dumps(record_set.layout)}, "notes": {json.dumps(record_set.notes)}, ')
    write(f'"encoding": {json.dumps(record_set.encoding or None)}, "records": [')
    for position, record in enumerate(record_set):
        fields = {name: getattr(record, name) for name in _JSON_FIELDS}
        write(f"{',' if position else ''}\n{json.dumps(fields)}")
    write("\n]}\n")


def _print_summary(record_set: "RecordSet") -> None:
    say(f"{counted(len(record_set), 'record')}, read as {record_set.layout}.", style="bold")
    if record_set.encoding:
        say(f"Encoding: {record_set.encoding}")
    for note in record_set.notes:
        say(note)
    for record in record_set.records[:_RECORDS_SHOWN]:
        say("", record.source, style="dim")
        Console().print(_preview(record))
    if len(record_set) > _RECORDS_SHOWN:
        say("", f"{len(record_set) - _RECORDS_SHOWN:,} more; --json prints them all.")


def _preview(record: "Record") -> Table:
    parts = {
        "system": record.system,
        "earlier turns": str(len(record.history) or ""),
        "prompt": record.prompt,
        "choices": " | ".join(record.choices),
        "completion" if record.prompt else "text": record.completion,
    }
    grid = Table.grid(Column(style="cyan", no_wrap=True), Column(overflow="fold"), padding=(0, 2))
    for label, text in parts.items():
        if len(text) > _CHARACTERS_SHOWN:
            text = f"{text[:_CHARACTERS_SHOWN]}... ({len(text):,} characters)"
        if text:
            grid.add_row(label, plain(text))
    return grid
