"""`unlearner methods` and `unlearner bench`, which list and compare the methods."""

import json
from typing import Annotated, Any

from rich.console import Console
from rich.table import Column, Table
from rich.text import Text

import unlearner
from unlearner.cli import options
from unlearner.cli.options import argument, choice, option, repeatable, required, single
from unlearner.cli.terminal import plain, say

_MOST_COLUMNS = 5
"""The number of metrics in a printed table. results.html has all of them."""


def methods(
    as_json: Annotated[bool, option("--json", None, "Also say what settings mean.")] = False,
) -> None:
    """List every method, with its settings and its paper."""
    from unlearner.pipeline.listing import described_methods

    described = described_methods()
    if as_json:
        print(json.dumps(described, indent=2))
        return
    table = Table(Column("Method", no_wrap=True), "What it does, and its settings", show_lines=True)
    for method in described:
        table.add_row(plain(method["name"], "bold"), _described(method))
        for goal, variant in method["variants"].items():
            table.add_row(plain(f"{method['name']}\n({goal})"), _described(variant))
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


@options.passes_on(
    argument("name", "NAME", "rwku, harry-potter, tofu, medmcqa, mhqa or toxicity."),
    options.MODEL,
    required("--out", "DIR", "The folder for results. A run there resumes."),
    single("--data", "DIR", "A local copy of the data, so that nothing is downloaded."),
    repeatable("--methods", "A,B", "Only these methods."),
    choice("--scale", ("cpu", "smoke", "paper"), "Hours, minutes, or the paper's protocol."),
    repeatable("--tables", "A,B", "Only these tables."),
    single("--trials", "N", "How many strengths each method tries. Usually 5.", kind=int),
    repeatable("--target", "NAME", "For rwku: a person to forget.", name="targets"),
    single("--corpus", "FILE", "For harry-potter: the books."),
    single("--holdout", "FILE", "Text like the corpus that the model never learnt."),
    *options.JUDGE,
    options.ENCODING,
    options.SEED,
    options.DEVICE,
    options.MEMORY,
    options.BFLOAT16,
)
def bench(**given: Any) -> None:
    """Compare methods on a published benchmark."""
    from unlearner.report.formatting import number

    results = options.call(unlearner.benchmark, **given)
    for table in results.tables:
        names = list(dict.fromkeys([*table.plot, *(c.name for c in table.columns)]))[:_MOST_COLUMNS]
        shown = Table("Method", *names, title=plain(table.title))
        for row in (row for row in results.rows if row.table == table.name):
            values = (row.metrics[key] for key in names)
            figures = ("–" if value is None else number(value) for value in values)
            shown.add_row(plain(f"{row.method} {row.variant}"), *figures)
        Console().print(shown)
    say(f"Every metric, with intervals: {given['out']}/results.html")
