"""`unlearner forget`."""

import os
import sys
from typing import Annotated, Any

import typer

from unlearner.cli.check import (
    AnswerFormatOption,
    ChoiceColumns,
    CompletionColumn,
    PromptColumn,
    SystemColumn,
    TextColumn,
    columns_from_options,
)
from unlearner.data.errors import InputError
from unlearner.data.hardware import Hardware


def _option(flag: str, metavar: str | None, meaning: str, panel: str | None = None) -> Any:
    return typer.Option(flag, metavar=metavar, help=meaning, rich_help_panel=panel)


_WHAT, _HOW, _MACHINE = "What to forget and keep", "How", "Speed and memory"
Device = Annotated[str | None, _option("--device", "D", "cpu, cuda, cuda:N or mps.", _MACHINE)]


def forget(
    model: Annotated[str, _option("--model", "M", "A Hugging Face id or a folder.")],
    out: Annotated[str, _option("--out", "DIR", "Where the model and its report go.")],
    names: Annotated[
        list[str] | None, typer.Argument(metavar="NAME...", help="People, works or topics.")
    ] = None,
    about: Annotated[
        str | None, _option("--about", "TEXT", "Which bearer of the name is meant.", _WHAT)
    ] = None,
    alias: Annotated[
        list[str] | None, _option("--alias", "NAME", "Another name for it. Repeatable.", _WHAT)
    ] = None,
    keep: Annotated[
        list[str] | None, _option("--keep", "NAME", "A subject to protect. Repeatable.", _WHAT)
    ] = None,
    records: Annotated[
        str | None, _option("--records", "FILE", "Records to forget, in place of names.", _WHAT)
    ] = None,
    keep_records: Annotated[
        str | None, _option("--keep-records", "FILE", "Records to protect.", _WHAT)
    ] = None,
    method: Annotated[
        str, _option("--method", "NAME", "One of `unlearner methods`, or a .py file.", _HOW)
    ] = "default",
    assignments: Annotated[
        list[str] | None, _option("--set", "KEY=VALUE", "A method's setting. Repeatable.", _HOW)
    ] = None,
    config: Annotated[
        str | None, _option("--config", "FILE", "Settings in TOML; --set overrides them.", _HOW)
    ] = None,
    seed: Annotated[int, _option("--seed", "N", "Fixes every random choice.", _HOW)] = 0,
    device: Device = None,
    memory: Annotated[
        float | None, _option("--memory", "GB", "The most that a process plans to use.", _MACHINE)
    ] = None,
    gradient_checkpointing: Annotated[
        bool, _option("--gradient-checkpointing", None, "Recompute to save memory.", _MACHINE)
    ] = False,
    bfloat16: Annotated[
        bool, _option("--bfloat16", None, "Compute in bfloat16, for GPUs.", _MACHINE)
    ] = False,
    four_bit: Annotated[
        bool, _option("--four-bit", None, "Hold the base in 4 bits. Needs --adapter.", _MACHINE)
    ] = False,
    engine: Annotated[
        str, _option("--engine", "E", "Under torchrun: auto, ddp or fsdp.", _MACHINE)
    ] = "auto",
    adapter: Annotated[
        bool, _option("--adapter", None, "Save a PEFT adapter instead of merged weights.")
    ] = False,
    no_audit: Annotated[bool, _option("--no-audit", None, "Give no verdict.")] = False,
    dry_run: Annotated[
        bool, _option("--dry-run", None, "Show what is known and kept, and the time it will take.")
    ] = False,
    resume: Annotated[bool, _option("--resume", None, "Finish an interrupted run.")] = False,
    overwrite: Annotated[
        bool, _option("--overwrite", None, "Replace an earlier result, once the new one is whole.")
    ] = False,
    prompt_column: PromptColumn = None,
    completion_column: CompletionColumn = None,
    text_column: TextColumn = None,
    system_column: SystemColumn = None,
    choice_columns: ChoiceColumns = None,
    answer_format: AnswerFormatOption = None,
) -> None:
    """Make a model forget a person, a work, a topic or a file of records."""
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
                columns=columns_from_options(
                    prompt_column,
                    completion_column,
                    text_column,
                    system_column,
                    choice_columns,
                    answer_format,
                ),
                method=method,
                settings=dict(map(_assignment, assignments or ())),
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


def _assignment(text: str) -> tuple[str, str]:
    key, equals, value = text.partition("=")
    if not equals:
        raise InputError(f"--set takes KEY=VALUE, such as epochs=2, not {text!r}.")
    return key, value.strip()
