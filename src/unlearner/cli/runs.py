"""`unlearner forget` and `unlearner audit`, which share most of their options."""

import os
import sys
from typing import Annotated, Any

import typer

import unlearner
from unlearner.cli import options
from unlearner.cli.options import choice, option, repeatable, required, single, switch
from unlearner.core.errors import InputError
from unlearner.core.hardware import DTYPES, ENGINES

_HOW = "How"
_DEPTH = "Further checks"


@options.passes_on(
    options.NAMES,
    options.MODEL,
    required("--out", "DIR", "The folder for the model and its report."),
    *options.TARGET,
    single("--max-examples", "N", "Unwanted texts to train on (400).", options.BEHAVIOR, kind=int),
    single("--method", "NAME", "From `unlearner methods`, or a .py file.", _HOW, default="default"),
    repeatable("--set", "KEY=VALUE", "A method's setting.", _HOW, name="settings"),
    single("--config", "FILE", "Settings in TOML; --set overrides them.", _HOW),
    switch("--adapter", "Save a PEFT adapter instead of merged weights."),
    choice("--dtype", DTYPES, "The saved weights' type."),
    switch("--dry-run", "Show what the model knows, what is kept, and how long the run takes."),
    switch("--resume", "Finish an interrupted run."),
    *options.RUN,
    switch("--gradient-checkpointing", "Recompute activations to save memory.", options.MACHINE),
    choice("--engine", ENGINES, "For use under torchrun.", options.MACHINE),
)
def forget(
    no_audit: Annotated[bool, option("--no-audit", None, "Give no verdict.")] = False, **given: Any
) -> None:
    """Make a model forget a person, a work, a topic, a file of records or a behaviour."""
    from unlearner.cli.summary import print_plan, print_result

    try:
        result = options.call(unlearner.forget, audit=not no_audit, **given)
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


@options.passes_on(
    options.NAMES,
    options.ANY_MODEL,
    required("--original", "BEFORE", "The model that it was made from."),
    required("--out", "DIR", "The folder for the report."),
    options.SERVED_NAME,
    *options.TARGET,
    choice("--depth", ("quick", "full"), "`forget` runs the quick audit.", _DEPTH),
    single("--holdout", "FILE", "Similar records that the model never learnt.", _DEPTH),
    single("--reference", "M", "A model that never learnt the records.", _DEPTH),
    repeatable("--task", "NAME", "A task of lm-evaluation-harness.", _DEPTH, name="tasks"),
    single("--task-limit", "N", "The most examples of each task.", _DEPTH, kind=int),
    single("--cache", "DIR", "Store the original's replies in this folder."),
    *options.RUN,
)
def audit(
    no_cache: Annotated[bool, option("--no-cache", None, "Store no replies: the default.")] = False,
    **given: Any,
) -> None:
    """Check whether a model has forgotten what its original knew, however it was changed."""
    from unlearner.cli.summary import print_result

    if no_cache and given["cache"]:
        raise InputError("Give either --cache or --no-cache.")
    given["cache"] = given["cache"] or False
    result = options.call(unlearner.audit, **given)
    print_result(result)
    if result.report.verdict != "forgotten":
        raise typer.Exit(3)
