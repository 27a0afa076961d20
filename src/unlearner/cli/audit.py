"""`unlearner audit`."""

from typing import Annotated, Any, Literal

import typer

import unlearner
from unlearner.cli import options
from unlearner.cli.options import choice, option, repeatable, single
from unlearner.cli.terminal import showing_progress
from unlearner.core.errors import InputError

_DEPTH = "Further checks"


@options.passes_on(
    options.SERVED_NAME,
    *options.TARGET,
    choice("--depth", Literal["quick", "full"], "`forget` runs the quick audit.", _DEPTH),
    single("--holdout", "FILE", "Similar records that the model never learnt.", _DEPTH),
    single("--reference", "M", "A model that never learnt the records.", _DEPTH),
    repeatable("--task", "NAME", "A task of lm-evaluation-harness.", _DEPTH, name="tasks"),
    single("--task-limit", "N", "The most examples of each task.", _DEPTH, kind=int),
    single("--cache", "DIR", "Store the original's replies in this folder."),
    *options.RUN,
)
def audit(
    model: options.AnyModelOption,
    original: Annotated[str, option("--original", "BEFORE", "The model that it was made from.")],
    out: Annotated[str, option("--out", "DIR", "The folder for the report.")],
    names: options.NamesArgument = None,
    no_cache: Annotated[bool, option("--no-cache", None, "Store no replies: the default.")] = False,
    **given: Any,
) -> None:
    """Check whether a model has forgotten what its original knew, however it was changed."""
    from unlearner.cli.summary import print_result

    if no_cache and given["cache"]:
        raise InputError("Give either --cache or --no-cache.")
    keywords = options.keywords(given | {"names": names, "cache": given["cache"] or False})
    with showing_progress() as progress:
        result = unlearner.audit(
            model=model, original=original, out=out, **keywords, progress=progress
        )
    print_result(result)
    if result.report.verdict != "forgotten":
        raise typer.Exit(3)
