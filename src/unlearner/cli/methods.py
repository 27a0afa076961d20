"""`unlearner methods`."""

import json
from typing import Annotated, Any

import typer
from rich.console import Console
from rich.table import Table
from rich.text import Text

from unlearner.cli.terminal import plain

_TARGET_LABELS = {
    "fine-tuned": "fine-tuned rows",
    "names": "a name",
    "fine-tuned names": "a name, with the base",
    "options": "multiple choice",
    "behavior": "a behaviour",
}


def methods(
    as_json: Annotated[bool, typer.Option("--json", help="Also say what settings mean.")] = False,
) -> None:
    """List every method, with its settings and its paper."""
    from unlearner.pipeline.listing import described_methods

    described = described_methods()
    if as_json:
        print(json.dumps(described, indent=2))
        return
    table = Table(show_lines=True)
    table.add_column("Method", no_wrap=True)
    table.add_column("What it does, and its settings")
    for method in described:
        table.add_row(plain(method["name"], "bold"), _described(method))
        for goal, variant in method["variants"].items():
            table.add_row(
                plain(f"{method['name']}\nfor {_TARGET_LABELS[goal]}"), _described(variant)
            )
    Console().print(table)


def _described(method: dict[str, Any]) -> Text:
    settings = [f"{key}={_shown(value['default'])}" for key, value in method["settings"].items()]
    paper = f" ({method['paper']})" if method["paper"] else ""
    return plain(f"{method['summary']}{paper}\n") + plain("  ".join(settings), "dim")


def _shown(value: object) -> str:
    if isinstance(value, dict):
        return ",".join(f"{rate}({tune})" for tune, rate in value.items())
    if isinstance(value, list):
        return ",".join(map(str, value))
    return "auto" if value in (None, "") else str(value).lower()
