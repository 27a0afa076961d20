"""`unlearner bench`."""

from typing import Annotated, Literal

import typer
from rich.console import Console
from rich.table import Table

from unlearner.cli import options
from unlearner.cli.options import option
from unlearner.cli.terminal import plain, say

_MOST_COLUMNS = 5


def bench(
    context: typer.Context,
    name: Annotated[
        str,
        typer.Argument(metavar="NAME", help="rwku, harry-potter, tofu, medmcqa, mhqa or toxicity."),
    ],
    model: options.Model,
    out: Annotated[str, option("--out", "DIR", "Where the results go. A run there is resumed.")],
    data: Annotated[
        str | None, option("--data", "DIR", "A copy of the data, to download none.")
    ] = None,
    methods: Annotated[list[str] | None, option("--methods", "A,B", "Only these methods.")] = None,
    scale: Annotated[
        Literal["smoke", "cpu", "paper"],
        typer.Option(help="Minutes, hours, or the published protocol.", case_sensitive=False),
    ] = "cpu",
    tables: Annotated[list[str] | None, option("--tables", "A,B", "Only these tables.")] = None,
    trials: Annotated[
        int | None, option("--trials", "N", "Strengths that each method tries. Usually 5.")
    ] = None,
    targets: Annotated[
        list[str] | None, option("--target", "NAME", "For rwku. Repeatable.")
    ] = None,
    corpus: Annotated[
        str | None, option("--corpus", "FILE", "For harry-potter: the books.")
    ] = None,
    holdout: Annotated[
        str | None, option("--holdout", "FILE", "Like the corpus, but never learnt.")
    ] = None,
    judge: options.Judge = None,
    embedder: options.Embedder = None,
    encoding: options.Encoding = None,
    seed: options.Seed = 0,
    device: options.Device = None,
    memory_gb: options.Memory = None,
    bfloat16: options.Bfloat16 = None,
) -> None:
    """Compare methods on a published benchmark."""
    keywords = options.keywords(context.params)

    from unlearner import api
    from unlearner.cli.progress import showing_progress
    from unlearner.report.formatting import number

    with showing_progress() as progress:
        results = api.benchmark(**keywords, progress=progress)
    for table in results.tables:
        names = list(dict.fromkeys([*table.plot, *(c.name for c in table.columns)]))[:_MOST_COLUMNS]
        shown = Table("Method", *names, title=plain(table.title))
        for row in (row for row in results.rows if row.table == table.name):
            figures = (
                "–" if (value := row.metrics[key]) is None else number(value) for key in names
            )
            shown.add_row(plain(f"{row.method} {row.variant}"), *figures)
        Console().print(shown)
    say(f"Every metric, with intervals: {out}/results.html")
