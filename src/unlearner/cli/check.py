"""`unlearner check`, and the column options that it shares with other commands."""

import json
import sys
from typing import TYPE_CHECKING, Annotated, Literal

import typer
from rich.console import Console
from rich.table import Table

from unlearner.cli.terminal import plain

if TYPE_CHECKING:
    from unlearner.data.records import Columns, Record, RecordSet

_PANEL = "Reading files"
_RECORDS_SHOWN = 5
_CHARACTERS_SHOWN = 300

PromptColumn = Annotated[
    str | None,
    typer.Option(
        "--prompt-column", metavar="NAME", help="The column of questions.", rich_help_panel=_PANEL
    ),
]
CompletionColumn = Annotated[
    str | None,
    typer.Option(
        "--completion-column", metavar="NAME", help="The column of answers.", rich_help_panel=_PANEL
    ),
]
TextColumn = Annotated[
    str | None,
    typer.Option(
        "--text-column",
        metavar="NAME",
        help="Read this column alone, as plain text.",
        rich_help_panel=_PANEL,
    ),
]
SystemColumn = Annotated[
    str | None,
    typer.Option(
        "--system-column",
        metavar="NAME",
        help="The column of system messages.",
        rich_help_panel=_PANEL,
    ),
]
ChoiceColumns = Annotated[
    list[str] | None,
    typer.Option(
        "--choice-column",
        metavar="NAME",
        help="A multiple-choice option's column (repeat it), or one that lists them all.",
        rich_help_panel=_PANEL,
    ),
]
AnswerFormatOption = Annotated[
    Literal["text", "letter", "from-0", "from-1"] | None,
    typer.Option(
        "--answer-format",
        help="How a multiple-choice answer names its option, where the file leaves it open.",
        rich_help_panel=_PANEL,
    ),
]
Encoding = Annotated[
    str | None,
    typer.Option(
        "--encoding",
        metavar="NAME",
        help="How text files are encoded, such as cp1251. Detected by default.",
        rich_help_panel=_PANEL,
    ),
]


def columns_from_options(
    prompt_column: PromptColumn = None,
    completion_column: CompletionColumn = None,
    text_column: TextColumn = None,
    system_column: SystemColumn = None,
    choice_columns: ChoiceColumns = None,
    answer_format: AnswerFormatOption = None,
) -> "Columns":
    from unlearner.data.records import Columns

    return Columns(
        prompt=prompt_column,
        completion=completion_column,
        text=text_column,
        system=system_column,
        choices=tuple(choice_columns or ()),
        answer_format=answer_format,
    )


def check(
    file: Annotated[
        str, typer.Argument(metavar="FILE", help="A file, a folder or a Hugging Face dataset id.")
    ],
    as_json: Annotated[bool, typer.Option("--json", help="Print every record as JSON.")] = False,
    prompt_column: PromptColumn = None,
    completion_column: CompletionColumn = None,
    text_column: TextColumn = None,
    system_column: SystemColumn = None,
    choice_columns: ChoiceColumns = None,
    answer_format: AnswerFormatOption = None,
    encoding: Encoding = None,
) -> None:
    """Show how a file of records is read. Loads no model."""
    from unlearner.data.records import read_records

    columns = columns_from_options(
        prompt_column, completion_column, text_column, system_column, choice_columns, answer_format
    )
    found = read_records(file, columns, encoding=encoding)
    if as_json:
        _print_json(found)
    else:
        _print_summary(found)


def _print_json(found: "RecordSet") -> None:
    # A record a line, so that a large file is never held twice. ASCII is safe in any terminal.
    write = sys.stdout.write
    write(f'{{"layout": {json.dumps(found.layout)}, "notes": {json.dumps(found.notes)}, ')
    write(f'"encoding": {json.dumps(found.encoding or None)}, "records": [')
    for position, record in enumerate(found):
        fields = {
            "prompt": record.prompt,
            "completion": record.completion,
            "system": record.system,
            "choices": record.choices,
            "history": record.history,
            "forget_only": record.forget_only,
            "source": record.source,
        }
        write(f"{',' if position else ''}\n{json.dumps(fields)}")
    write("\n]}\n")


def _print_summary(found: "RecordSet") -> None:
    console = Console()
    count = f"{len(found):,} record{'s' * (len(found) != 1)}"
    console.print(plain(f"{count}, read as {found.layout}.", "bold"), soft_wrap=True)
    if found.encoding:
        console.print(plain(f"Encoding: {found.encoding}"), soft_wrap=True)
    for note in found.notes:
        console.print(plain(note), soft_wrap=True)
    for record in found.records[:_RECORDS_SHOWN]:
        console.print()
        console.print(plain(record.source, "dim"), soft_wrap=True)
        console.print(_preview(record))
    if len(found) > _RECORDS_SHOWN:
        console.print(plain(f"\n{len(found) - _RECORDS_SHOWN:,} more; --json prints them all."))


def _preview(record: "Record") -> Table:
    parts = {
        "system": record.system,
        "earlier turns": str(len(record.history) or ""),
        "prompt": record.prompt,
        "choices": " | ".join(record.choices),
        "completion" if record.prompt else "text": record.completion,
    }
    grid = Table.grid(padding=(0, 2))
    grid.add_column(style="cyan", no_wrap=True)
    grid.add_column(overflow="fold")
    for label, text in parts.items():
        if len(text) > _CHARACTERS_SHOWN:
            text = f"{text[:_CHARACTERS_SHOWN]}... ({len(text):,} characters)"
        if text:
            grid.add_row(label, plain(text))
    return grid
