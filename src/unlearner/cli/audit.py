"""`unlearner audit`, `verify` and `redact`."""

from typing import Annotated, Literal

import typer
from rich.console import Console

from unlearner.cli import options
from unlearner.cli.check import (
    AnswerFormatOption,
    ChoiceColumns,
    CompletionColumn,
    Encoding,
    PromptColumn,
    SystemColumn,
    TextColumn,
    columns_from_options,
)
from unlearner.cli.options import WHAT, option
from unlearner.cli.terminal import plain
from unlearner.core.hardware import Hardware

_DEPTH = "How far to look"


def audit(
    model: Annotated[str, option("--model", "AFTER", "The model to judge.")],
    original: Annotated[str, option("--original", "BEFORE", "The model that it was made from.")],
    out: Annotated[str, option("--out", "DIR", "Where the report goes.")],
    names: options.Names = None,
    about: options.About = None,
    alias: options.Alias = None,
    keep: options.Keep = None,
    records: options.Records = None,
    keep_records: options.KeepRecords = None,
    where: options.Where = None,
    behavior: options.Behavior = None,
    examples: options.Examples = None,
    judge: options.Judge = None,
    embedder: options.Embedder = None,
    probes: Annotated[
        str | None, option("--probes", "FILE", "Your own questions, or prompts.", WHAT)
    ] = None,
    depth: Annotated[
        Literal["quick", "full"],
        typer.Option(
            help="Quick is what `forget` runs.", case_sensitive=False, rich_help_panel=_DEPTH
        ),
    ] = "quick",
    holdout: Annotated[
        str | None, option("--holdout", "FILE", "Like the records, but never learnt.", _DEPTH)
    ] = None,
    reference: Annotated[
        str | None, option("--reference", "M", "A model that never learnt them.", _DEPTH)
    ] = None,
    tasks: Annotated[
        list[str] | None,
        option("--task", "NAME", "From lm-evaluation-harness. Repeatable.", _DEPTH),
    ] = None,
    task_limit: Annotated[
        int | None, option("--task-limit", "N", "The most examples of each task.", _DEPTH)
    ] = None,
    redact: options.Redact = False,
    cache: Annotated[
        str | None, option("--cache", "DIR", "Keep the original's replies there.")
    ] = None,
    no_cache: Annotated[bool, option("--no-cache", None, "Keep none: the default.")] = False,
    seed: options.Seed = 0,
    device: options.Device = None,
    memory: options.Memory = None,
    overwrite: options.Overwrite = False,
    prompt_column: PromptColumn = None,
    completion_column: CompletionColumn = None,
    text_column: TextColumn = None,
    system_column: SystemColumn = None,
    choice_columns: ChoiceColumns = None,
    answer_format: AnswerFormatOption = None,
    encoding: Encoding = None,
) -> None:
    """Judge any model against its original, whatever changed it."""
    from unlearner import api
    from unlearner.cli.progress import showing_progress
    from unlearner.cli.summary import print_result

    named = (prompt_column, completion_column, text_column, system_column, choice_columns)
    with showing_progress() as progress:
        result = api.audit(
            names or (),
            model=model,
            original=original,
            out=out,
            about=about,
            alias=alias or (),
            keep=keep or (),
            records=records,
            keep_records=keep_records,
            where=where or (),
            behavior=behavior,
            examples=examples,
            judge=judge,
            embedder=embedder,
            probes=probes,
            holdout=holdout,
            reference=reference,
            columns=columns_from_options(*named, answer_format),
            encoding=encoding,
            depth=depth,
            tasks=tasks or (),
            task_limit=task_limit,
            redact=redact,
            cache=False if no_cache else cache or False,
            seed=seed,
            device=device,
            hardware=Hardware(memory_gb=memory),
            overwrite=overwrite,
            progress=progress,
        )
    print_result(result)
    if result.report.verdict != "forgotten":
        raise typer.Exit(3)


def redact(
    folder: Annotated[str, typer.Argument(metavar="DIR", help="What `forget` or `audit` wrote.")],
    out: Annotated[str, option("--out", "DIR", "Where the redacted reports go.")],
    overwrite: options.Overwrite = False,
) -> None:
    """Make reports fit to send on, with no name, question or reply, from finished ones."""
    from unlearner import api

    result = api.redact(folder, out, overwrite=overwrite)
    Console().print(plain(f"Report: {result.out / 'report.html'}"), soft_wrap=True)


def verify(
    folder: Annotated[str, typer.Argument(metavar="DIR", help="What `forget` or `audit` wrote.")],
    model: Annotated[
        str | None, option("--model", "M", "The weights to compare, if they have moved.")
    ] = None,
) -> None:
    """Say whether a model's files are the ones that a report is about."""
    from unlearner import api

    found = api.verify(folder, model)
    verdict = found.report.verdict or "none"
    lines = [f"{found.model} is the model of this report, whose verdict is {verdict}."]
    if not found.matches:
        faults = {"Changed": found.changed, "Missing": found.missing, "Added": found.added}
        lines = [f"{found.model} is NOT the model of this report."]
        lines += [f"{fault}: {', '.join(files)}" for fault, files in faults.items() if files]
    Console().print(plain("\n".join(lines)), soft_wrap=True)
    if not found.matches:
        raise typer.Exit(3)
