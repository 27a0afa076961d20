"""Options that several commands share, and how a command passes its options to the API.

An option that only the command reads is an ordinary Typer parameter. The others are listed in
`passes_on`, and reach the API under their own names.
"""

from collections.abc import Callable
from dataclasses import fields
from inspect import Parameter, Signature, signature
from typing import Annotated, Any, Literal, TypeVar

import typer

from unlearner.cli.terminal import showing_progress
from unlearner.core.errors import InputError
from unlearner.core.hardware import Hardware

T = TypeVar("T")

# The titles of the panels in `--help`.
WHAT = "What to forget and keep"
BEHAVIOR = "A behaviour"
MACHINE = "Speed and memory"
_FILES = "Reading files"


def option(flag: str, metavar: str | None, meaning: str, panel: str | None = None) -> Any:
    return typer.Option(
        flag, metavar=metavar, help=meaning, rich_help_panel=panel, case_sensitive=False
    )


def single(
    flag: str,
    metavar: str | None,
    meaning: str,
    panel: str | None = None,
    *,
    kind: Any = str,
    default: object = None,
    name: str = "",
) -> Parameter:
    """An option with one value, for `passes_on`.

    Args:
        flag: The option as the user types it.
        metavar: The placeholder for its value in `--help`.
        meaning: Its help text.
        panel: The panel of `--help` that lists it.
        kind: The type of its value.
        default: Its value if the user omits it. With None, the API's default applies.
        name: Its keyword in the API, if that differs from the flag.
    """
    name = name or flag.partition("/")[0].removeprefix("--").replace("-", "_")
    return _keyword(name, Annotated[kind, option(flag, metavar, meaning, panel)], default)


def required(flag: str, metavar: str, meaning: str, *, kind: Any = str) -> Parameter:
    return single(flag, metavar, meaning, kind=kind, default=Parameter.empty)


def repeatable(
    flag: str, metavar: str, meaning: str, panel: str | None = None, *, name: str = ""
) -> Parameter:
    return single(flag, metavar, f"{meaning} Repeatable.", panel, kind=list[str], name=name)


def switch(flag: str, meaning: str, panel: str | None = None) -> Parameter:
    return single(flag, None, meaning, panel, kind=bool, default=False)


def choice(flag: str, values: tuple[str, ...], meaning: str, panel: str | None = None) -> Parameter:
    """An option whose default is the first of its values. The API refuses any other value."""
    parsed = typer.Option(
        flag, metavar="|".join(values), help=meaning, rich_help_panel=panel, parser=str.lower
    )
    return _keyword(flag.removeprefix("--"), Annotated[str, parsed], values[0])


def argument(
    name: str, metavar: str, meaning: str = "", kind: Any = str, default: object = Parameter.empty
) -> Parameter:
    return _keyword(name, Annotated[kind, typer.Argument(metavar=metavar, help=meaning)], default)


def _keyword(name: str, annotation: Any, default: object) -> Parameter:
    return Parameter(name, Parameter.KEYWORD_ONLY, default=default, annotation=annotation)


def passes_on(*parameters: Parameter) -> Callable[[Any], Any]:
    """Add arguments and options to a command, which receives them in its `**given` parameter."""

    def add_to(command: Any) -> Any:
        *own, _given = signature(command).parameters.values()
        own = [parameter.replace(kind=Parameter.KEYWORD_ONLY) for parameter in own]
        command.__signature__ = Signature([*parameters, *own])
        return command

    return add_to


def call(function: Callable[..., T], *arguments: object, **given: Any) -> T:
    """Call a function of the API with the parsed options, and show its progress."""
    with showing_progress() as progress:
        return function(*arguments, **keywords(given), progress=progress)


def keywords(given: dict[str, Any]) -> dict[str, Any]:
    """Convert parsed options into API keywords. Some are grouped into `Hardware` and `Columns`."""
    given = {name: value for name, value in given.items() if value not in (None, [])}
    if hardware := {f.name: given.pop(f.name) for f in fields(Hardware) if f.name in given}:
        given["hardware"] = Hardware(**hardware)
    if columns := {c.name: given.pop(c.name) for c in COLUMNS if c.name in given}:
        from unlearner.data.records import Columns

        given["columns"] = Columns(choices=tuple(columns.pop("choices", ())), **columns)
    if "settings" in given:
        given["settings"] = dict(map(_setting, given["settings"]))
    return given


def _setting(assignment: str) -> tuple[str, str]:
    key, equals, value = assignment.partition("=")
    if not equals:
        raise InputError(f"--set takes KEY=VALUE, such as epochs=2, not {assignment!r}.")
    return key, value.strip()


Json = Annotated[bool, option("--json", None, "Print JSON.")]

NAMES = argument("names", "NAME...", "People, works or topics.", list[str], None)
MODEL = required("--model", "M", "A Hugging Face id or a folder.")
ANY_MODEL = required("--model", "M", "A folder, an id, a GGUF file or a URL.")
BASE = single("--base", "M", "The model that the fine-tuning started from.")
SERVED_NAME = single("--served-name", "NAME", "Which of a server's models to use.")
SEED = single("--seed", "N", "Fixes every random choice.", kind=int, default=0)
LEDGER = single("--ledger", "FILE", "Record the request in this ledger.")
OVERWRITE = switch("--overwrite", "Replace an earlier result, once the new one is complete.")
ENCODING = single("--encoding", "NAME", "Of text files, such as cp1251. Usually detected.", _FILES)

DEVICE = single("--device", "D", "cpu, cuda, cuda:N or mps.", MACHINE)
MEMORY = single("--memory", "GB", "The limit for a process.", MACHINE, kind=float, name="memory_gb")
FOUR_BIT = switch("--four-bit", "Load the base model in 4 bits.", MACHINE)
BFLOAT16 = single(
    "--bfloat16/--no-bfloat16", None, "Compute in bfloat16, or in float32.", MACHINE, kind=bool
)

PERSON = (
    repeatable("--alias", "NAME", "Another name for the same subject.", WHAT),
    repeatable("--id", "VALUE", "A person's customer number, e-mail address or phone.", WHAT),
    single("--rows", "FILE", "A corrected output of `find --json`. Only its rows are used.", WHAT),
    single("--requests", "FILE", "A table of people: reference, name, alias, id, secret.", WHAT),
)
JUDGE = (
    single("--judge", "J", "A text classifier, or a labelled file.", BEHAVIOR),
    single("--embedder", "M", "The sentence model of a fitted judge.", BEHAVIOR),
)
TARGET = (
    single("--about", "TEXT", "Who is meant, if several subjects have the name.", WHAT),
    repeatable("--keep", "NAME", "A subject to keep.", WHAT),
    repeatable("--training-data", "FILE", "Find the person's rows in this file.", WHAT),
    *PERSON,
    repeatable("--source", "FILE", "Documents about the name.", WHAT),
    single("--writer", "M", "A model, GGUF file or URL that writes about the name.", WHAT),
    single("--records", "FILE", "Records to forget, in place of names.", WHAT),
    single("--keep-records", "FILE", "Records to keep.", WHAT),
    repeatable("--where", "COLUMN=VALUE", "Forget the matching rows, and keep the others.", WHAT),
    single("--probes", "FILE", "Your own questions for the audit; for a behaviour, prompts.", WHAT),
    repeatable("--secret", "TEXT", "A text that no reply may contain."),
    single("--must-work", "FILE", "Prompts that the model must still answer."),
    single("--behavior", "B", "A way of speaking, such as toxicity.", BEHAVIOR),
    single("--examples", "FILE", "Texts with labels, or with rewrites.", BEHAVIOR),
    *JUDGE,
)
REPORTING = (
    choice("--threat", ("prompts", "weights"), "What an attacker is assumed to have."),
    switch("--redact", "Leave every name, question and reply out of the report."),
    single("--details", "FILE", "Write a private report with the names and replies."),
    single("--sign", "KEY", "Sign a receipt with this Ed25519 key."),
    LEDGER,
    switch("--keep-probes", "Store each person's prompts and secrets, for `ledger recheck`."),
    OVERWRITE,
)
COLUMNS = (
    single("--prompt-column", "NAME", "The column of questions.", _FILES, name="prompt"),
    single("--completion-column", "NAME", "The column of answers.", _FILES, name="completion"),
    single("--text-column", "NAME", "Read only this column, as plain text.", _FILES, name="text"),
    single("--system-column", "NAME", "The column of system messages.", _FILES, name="system"),
    repeatable(
        "--choice-column",
        "NAME",
        "The column of one multiple-choice option, or of a list of them all.",
        _FILES,
        name="choices",
    ),
    single(
        "--answer-format",
        None,
        "How a multiple-choice answer names its option, if the file is ambiguous.",
        _FILES,
        kind=Literal["text", "letter", "from-0", "from-1"],
    ),
)
RUN = (BASE, SEED, DEVICE, MEMORY, BFLOAT16, FOUR_BIT, *REPORTING, *COLUMNS, ENCODING)
"""What `forget` and `audit` both take, besides the `TARGET`."""
