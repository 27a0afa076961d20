"""`unlearner forget`."""

import os
import sys
from typing import Annotated

import typer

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
from unlearner.cli.options import MACHINE, option
from unlearner.core.hardware import Hardware

_HOW = "How"


def forget(
    model: Annotated[str, option("--model", "M", "A Hugging Face id or a folder.")],
    out: Annotated[str, option("--out", "DIR", "Where the model and its report go.")],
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
    max_examples: options.MaxExamples = None,
    probes: options.Prompts = None,
    method: Annotated[
        str, option("--method", "NAME", "One of `unlearner methods`, or a .py file.", _HOW)
    ] = "default",
    assignments: Annotated[
        list[str] | None, option("--set", "KEY=VALUE", "A method's setting. Repeatable.", _HOW)
    ] = None,
    config: Annotated[
        str | None, option("--config", "FILE", "Settings in TOML; --set overrides them.", _HOW)
    ] = None,
    seed: options.Seed = 0,
    device: options.Device = None,
    memory: options.Memory = None,
    gradient_checkpointing: Annotated[
        bool, option("--gradient-checkpointing", None, "Recompute to save memory.", MACHINE)
    ] = False,
    bfloat16: options.Bfloat16 = False,
    four_bit: Annotated[
        bool, option("--four-bit", None, "Hold the base in 4 bits. Needs --adapter.", MACHINE)
    ] = False,
    engine: Annotated[
        str, option("--engine", "E", "Under torchrun: auto, ddp or fsdp.", MACHINE)
    ] = "auto",
    adapter: Annotated[
        bool, option("--adapter", None, "Save a PEFT adapter instead of merged weights.")
    ] = False,
    no_audit: Annotated[bool, option("--no-audit", None, "Give no verdict.")] = False,
    dry_run: Annotated[
        bool, option("--dry-run", None, "Show what is known and kept, and the time it will take.")
    ] = False,
    resume: Annotated[bool, option("--resume", None, "Finish an interrupted run.")] = False,
    redact: options.Redact = False,
    overwrite: options.Overwrite = False,
    prompt_column: PromptColumn = None,
    completion_column: CompletionColumn = None,
    text_column: TextColumn = None,
    system_column: SystemColumn = None,
    choice_columns: ChoiceColumns = None,
    answer_format: AnswerFormatOption = None,
    encoding: Encoding = None,
) -> None:
    """Make a model forget a person, a work, a topic, a file of records or a behaviour."""
    from unlearner import api
    from unlearner.cli.progress import showing_progress
    from unlearner.cli.summary import print_plan, print_result

    try:
        with showing_progress() as progress:
            result = api.forget(
                names or (),
                model=model,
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
                max_examples=max_examples,
                probes=probes,
                columns=columns_from_options(
                    prompt_column,
                    completion_column,
                    text_column,
                    system_column,
                    choice_columns,
                    answer_format,
                ),
                encoding=encoding,
                method=method,
                settings=options.settings(assignments),
                config=config,
                seed=seed,
                device=device,
                hardware=Hardware(
                    engine=engine.strip().lower(),
                    memory_gb=memory,
                    gradient_checkpointing=gradient_checkpointing,
                    bfloat16=bfloat16,
                    four_bit=four_bit,
                ),
                adapter=adapter,
                audit=not no_audit,
                redact=redact,
                dry_run=dry_run,
                resume=resume,
                overwrite=overwrite,
                progress=progress,
            )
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
    if result.report.verdict not in ("forgotten", None):
        raise typer.Exit(3)
