"""`unlearner audit`."""

from typing import Annotated, Literal

import typer

from unlearner.cli import options
from unlearner.cli.options import option
from unlearner.core.errors import InputError

_DEPTH = "How far to look"


def audit(
    context: typer.Context,
    model: options.AnyModel,
    original: Annotated[str, option("--original", "BEFORE", "The model that it was made from.")],
    out: Annotated[str, option("--out", "DIR", "Where the report goes.")],
    names: options.Names = None,
    served_name: options.ServedName = None,
    base: options.Base = None,
    about: options.About = None,
    alias: options.Alias = None,
    keep: options.Keep = None,
    training_data: options.TrainingData = None,
    id: options.Id = None,
    rows: options.Rows = None,
    requests: options.Requests = None,
    source: options.Source = None,
    writer: options.Writer = None,
    records: options.Records = None,
    keep_records: options.KeepRecords = None,
    where: options.Where = None,
    behavior: options.Behavior = None,
    examples: options.Examples = None,
    judge: options.Judge = None,
    embedder: options.Embedder = None,
    probes: options.Probes = None,
    secret: options.Secret = None,
    must_work: options.MustWork = None,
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
    threat: options.Threat = "prompts",
    redact: options.Redact = False,
    details: options.Details = None,
    sign: options.Sign = None,
    ledger: options.Ledger = None,
    keep_probes: options.KeepProbes = False,
    cache: Annotated[
        str | None, option("--cache", "DIR", "Keep the original's replies there.")
    ] = None,
    no_cache: Annotated[bool, option("--no-cache", None, "Keep none: the default.")] = False,
    seed: options.Seed = 0,
    device: options.Device = None,
    memory_gb: options.Memory = None,
    bfloat16: options.Bfloat16 = None,
    four_bit: options.FourBit = False,
    overwrite: options.Overwrite = False,
    prompt: options.PromptColumn = None,
    completion: options.CompletionColumn = None,
    text: options.TextColumn = None,
    system: options.SystemColumn = None,
    choices: options.ChoiceColumns = None,
    answer_format: options.AnswerFormat = None,
    encoding: options.Encoding = None,
) -> None:
    """Judge any model against its original, whatever changed it."""
    keywords = options.keywords(context.params)
    if keywords.pop("no_cache") and cache:
        raise InputError("Give either --cache or --no-cache.")
    keywords["cache"] = cache or False

    from unlearner import api
    from unlearner.cli.progress import showing_progress
    from unlearner.cli.summary import print_result

    with showing_progress() as progress:
        result = api.audit(**keywords, progress=progress)
    print_result(result)
    if result.report.verdict != "forgotten":
        raise typer.Exit(3)
