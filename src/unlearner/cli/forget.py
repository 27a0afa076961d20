"""`unlearner forget`."""

import os
import sys
from typing import Annotated, Literal

import typer

from unlearner.cli import options
from unlearner.cli.options import BEHAVIOR, MACHINE, option

_HOW = "How"


def forget(
    context: typer.Context,
    model: options.Model,
    out: Annotated[str, option("--out", "DIR", "Where the model and its report go.")],
    names: options.Names = None,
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
    max_examples: Annotated[
        int | None, option("--max-examples", "N", "Unwanted texts to train on (400).", BEHAVIOR)
    ] = None,
    probes: options.Probes = None,
    secret: options.Secret = None,
    must_work: options.MustWork = None,
    method: Annotated[
        str, option("--method", "NAME", "One of `unlearner methods`, or a .py file.", _HOW)
    ] = "default",
    settings: Annotated[
        list[str] | None, option("--set", "KEY=VALUE", "A method's setting. Repeatable.", _HOW)
    ] = None,
    config: Annotated[
        str | None, option("--config", "FILE", "Settings in TOML; --set overrides them.", _HOW)
    ] = None,
    seed: options.Seed = 0,
    device: options.Device = None,
    memory_gb: options.Memory = None,
    gradient_checkpointing: Annotated[
        bool, option("--gradient-checkpointing", None, "Recompute to save memory.", MACHINE)
    ] = False,
    bfloat16: options.Bfloat16 = None,
    four_bit: options.FourBit = False,
    engine: Annotated[
        str, option("--engine", "E", "Under torchrun: auto, ddp or fsdp.", MACHINE)
    ] = "auto",
    adapter: Annotated[
        bool, option("--adapter", None, "Save a PEFT adapter instead of merged weights.")
    ] = False,
    dtype: Annotated[
        Literal["same", "float32", "bfloat16", "float16"],
        typer.Option(help="The saved weights' type.", case_sensitive=False),
    ] = "same",
    base: options.Base = None,
    no_audit: Annotated[bool, option("--no-audit", None, "Give no verdict.")] = False,
    dry_run: Annotated[
        bool, option("--dry-run", None, "Show what is known and kept, and the time it will take.")
    ] = False,
    resume: Annotated[bool, option("--resume", None, "Finish an interrupted run.")] = False,
    threat: options.Threat = "prompts",
    redact: options.Redact = False,
    details: options.Details = None,
    sign: options.Sign = None,
    ledger: options.Ledger = None,
    keep_probes: options.KeepProbes = False,
    overwrite: options.Overwrite = False,
    prompt: options.PromptColumn = None,
    completion: options.CompletionColumn = None,
    text: options.TextColumn = None,
    system: options.SystemColumn = None,
    choices: options.ChoiceColumns = None,
    answer_format: options.AnswerFormat = None,
    encoding: options.Encoding = None,
) -> None:
    """Make a model forget a person, a work, a topic, a file of records or a behaviour."""
    keywords = options.keywords(context.params)
    keywords["audit"] = not keywords.pop("no_audit")

    from unlearner import api
    from unlearner.cli.progress import showing_progress
    from unlearner.cli.summary import print_plan, print_result

    try:
        with showing_progress() as progress:
            result = api.forget(**keywords, progress=progress)
    except KeyboardInterrupt:
        advice = "" if dry_run else " Repeat the command with --resume to finish it."
        print(f"Interrupted.{advice}", file=sys.stderr)
        raise typer.Exit(130) from None
    if int(os.environ.get("WORLD_SIZE", "1")) > 1 and os.environ.get("RANK") != "0":
        return
    if isinstance(result, api.Plan):
        print_plan(result)
        return
    print_result(result)
    if result.report.verdict not in ("forgotten", None) or any(r.problem for r in result.requests):
        raise typer.Exit(3)
