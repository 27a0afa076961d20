"""`unlearner bench`."""

from typing import Annotated, Any, Literal

import typer
from rich.console import Console
from rich.table import Table

import unlearner
from unlearner.cli import options
from unlearner.cli.options import choice, option, repeatable, single
from unlearner.cli.terminal import plain, say, showing_progress

_MOST_COLUMNS = 5
"""The number of metrics in a printed table. results.html has all of them."""


@options.passes_on(
    single("--data", "DIR", "A local copy of the data, so that nothing is downloaded."),
    repeatable("--methods", "A,B", "Only these methods."),
    choice("--scale", Literal["cpu", "smoke", "paper"], "Hours, minutes, or the paper's protocol."),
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
def bench(
    name: Annotated[
        str,
        typer.Argument(metavar="NAME", help="rwku, harry-potter, tofu, medmcqa, mhqa or toxicity."),
    ],
    model: options.ModelOption,
    out: Annotated[str, option("--out", "DIR", "The folder for results. A run there resumes.")],
    **given: Any,
) -> None:
    """Compare methods on a published benchmark."""
    from unlearner.report.formatting import number

    keywords = options.keywords(given)
    with showing_progress() as progress:
        results = unlearner.benchmark(name, model=model, out=out, **keywords, progress=progress)
    for table in results.tables:
        names = list(dict.fromkeys([*table.plot, *(c.name for c in table.columns)]))[:_MOST_COLUMNS]
        shown = Table("Method", *names, title=plain(table.title))
        for row in (row for row in results.rows if row.table == table.name):
            values = (row.metrics[key] for key in names)
            figures = ("–" if value is None else number(value) for value in values)
            shown.add_row(plain(f"{row.method} {row.variant}"), *figures)
        Console().print(shown)
    say(f"Every metric, with intervals: {out}/results.html")
