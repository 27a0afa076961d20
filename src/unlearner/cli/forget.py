"""`unlearner forget`."""

import os
import sys
from typing import Annotated, Any, Literal

import typer

import unlearner
from unlearner.cli import options
from unlearner.cli.options import BEHAVIOR, MACHINE, choice, option, repeatable, single, switch
from unlearner.cli.terminal import showing_progress

_HOW = "How"


@options.passes_on(
    *options.TARGET,
    single("--max-examples", "N", "Unwanted texts to train on (400).", BEHAVIOR, kind=int),
    single("--method", "NAME", "From `unlearner methods`, or a .py file.", _HOW, default="default"),
    repeatable("--set", "KEY=VALUE", "A method's setting.", _HOW, name="settings"),
    single("--config", "FILE", "Settings in TOML; --set overrides them.", _HOW),
    switch("--adapter", "Save a PEFT adapter instead of merged weights."),
    choice(
        "--dtype", Literal["same", "float32", "bfloat16", "float16"], "The saved weights' type."
    ),
    switch("--dry-run", "Show what the model knows, what is kept, and how long the run takes."),
    switch("--resume", "Finish an interrupted run."),
    *options.RUN,
    switch("--gradient-checkpointing", "Recompute activations to save memory.", MACHINE),
    single("--engine", "E", "Under torchrun: auto, ddp or fsdp.", MACHINE, default="auto"),
)
def forget(
    model: options.ModelOption,
    out: Annotated[str, option("--out", "DIR", "The folder for the model and its report.")],
    names: options.NamesArgument = None,
    no_audit: Annotated[bool, option("--no-audit", None, "Give no verdict.")] = False,
    **given: Any,
) -> None:
    """Make a model forget a person, a work, a topic, a file of records or a behaviour."""
    from unlearner.cli.summary import print_plan, print_result

    keywords = options.keywords(given | {"names": names, "audit": not no_audit})
    try:
        with showing_progress() as progress:
            result = unlearner.forget(model=model, out=out, **keywords, progress=progress)
    except KeyboardInterrupt:
        advice = "" if given["dry_run"] else " Repeat the command with --resume to finish it."
        print(f"Interrupted.{advice}", file=sys.stderr)
        raise typer.Exit(130) from None
    if int(os.environ.get("WORLD_SIZE", "1")) > 1 and os.environ.get("RANK") != "0":
        return
    if isinstance(result, unlearner.Plan):
        print_plan(result)
        return
    print_result(result)
    if result.report.verdict not in ("forgotten", None) or any(r.problem for r in result.requests):
        raise typer.Exit(3)
