"""Options that several commands share, and how a command hands its options to the API."""

from dataclasses import fields
from typing import Annotated, Any, Literal

import typer

from unlearner.core.errors import InputError
from unlearner.core.hardware import Hardware

_COLUMNS = ("prompt", "completion", "text", "system", "choices", "answer_format")


def option(flag: str, metavar: str | None, meaning: str, panel: str | None = None) -> Any:
    return typer.Option(flag, metavar=metavar, help=meaning, rich_help_panel=panel)


def settings(assignments: list[str] | None) -> dict[str, str]:
    values = {}
    for text in assignments or ():
        key, equals, value = text.partition("=")
        if not equals:
            raise InputError(f"--set takes KEY=VALUE, such as epochs=2, not {text!r}.")
        values[key] = value.strip()
    return values


def keywords(parameters: dict[str, Any]) -> dict[str, Any]:
    """A command's parsed options as keywords of its API function, which refuses any it lacks.

    A parameter that is named after a field of `Hardware` or of `Columns` goes into that.
    """
    given = {name: value for name, value in parameters.items() if value not in (None, ())}
    if "engine" in given:
        given["engine"] = given["engine"].strip().lower()
    if hardware := {f.name: given.pop(f.name) for f in fields(Hardware) if f.name in given}:
        given["hardware"] = Hardware(**hardware)
    if columns := {name: given.pop(name) for name in _COLUMNS if name in given}:
        from unlearner.data.records import Columns

        given["columns"] = Columns(choices=tuple(columns.pop("choices", ())), **columns)
    if "settings" in given:
        given["settings"] = settings(given["settings"])
    return given


WHAT, MACHINE = "What to forget and keep", "Speed and memory"
BEHAVIOR, _FILES = "A behaviour", "Reading files"

Names = Annotated[
    list[str] | None, typer.Argument(metavar="NAME...", help="People, works or topics.")
]
About = Annotated[str | None, option("--about", "TEXT", "Which bearer of the name is meant.", WHAT)]
Alias = Annotated[
    list[str] | None, option("--alias", "NAME", "Another name for it. Repeatable.", WHAT)
]
Keep = Annotated[list[str] | None, option("--keep", "NAME", "A subject to keep. Repeatable.", WHAT)]
Source = Annotated[
    list[str] | None, option("--source", "FILE", "Documents about the name. Repeatable.", WHAT)
]
TrainingData = Annotated[
    list[str] | None,
    option("--training-data", "FILE", "Find the person's rows in it. Repeatable.", WHAT),
]
_ID = "The person's customer number, e-mail address or phone number. Repeatable."
Id = Annotated[list[str] | None, option("--id", "VALUE", _ID, WHAT)]
_ROWS = "The output of `find --json`, corrected. Exactly those rows are the person's."
Rows = Annotated[str | None, option("--rows", "FILE", _ROWS, WHAT)]
_REQUESTS = "Several people: a table with the columns reference, name, alias, id and secret."
Requests = Annotated[str | None, option("--requests", "FILE", _REQUESTS, WHAT)]
Details = Annotated[
    str | None, option("--details", "FILE", "A private report with the names and replies.")
]
Sign = Annotated[str | None, option("--sign", "KEY", "Sign a receipt with this Ed25519 key.")]
Ledger = Annotated[str | None, option("--ledger", "FILE", "Record the request there.")]
_KEEP_PROBES = "Store each person's prompts and secrets in the ledger, for `ledger recheck`."
KeepProbes = Annotated[bool, option("--keep-probes", None, _KEEP_PROBES)]
AnyModel = Annotated[str, option("--model", "M", "A folder, an id, a GGUF file or a URL.")]
ServedName = Annotated[
    str | None, option("--served-name", "NAME", "Which of a server's models is meant.")
]
Json = Annotated[bool, option("--json", None, "Print JSON.")]
Writer = Annotated[
    str | None, option("--writer", "M", "A model, GGUF file or URL to write the material.", WHAT)
]
Threat = Annotated[
    Literal["prompts", "weights"],
    typer.Option(help="Whose attempts decide the verdict.", case_sensitive=False),
]
Records = Annotated[
    str | None, option("--records", "FILE", "Records to forget, in place of names.", WHAT)
]
KeepRecords = Annotated[str | None, option("--keep-records", "FILE", "Records to keep.", WHAT)]
Where = Annotated[
    list[str] | None,
    option("--where", "COLUMN=VALUE", "Forget the rows that match, and keep the others.", WHAT),
]
Behavior = Annotated[
    str | None, option("--behavior", "B", "A way of speaking, such as toxicity.", BEHAVIOR)
]
Examples = Annotated[
    str | None, option("--examples", "FILE", "Texts with labels, or with rewrites.", BEHAVIOR)
]
Judge = Annotated[
    str | None, option("--judge", "J", "A text classifier, or a labelled file.", BEHAVIOR)
]
Embedder = Annotated[
    str | None, option("--embedder", "M", "The sentence model of a fitted judge.", BEHAVIOR)
]
Probes = Annotated[
    str | None,
    option("--probes", "FILE", "Your own questions for the audit; for a behaviour, prompts.", WHAT),
]
Base = Annotated[str | None, option("--base", "M", "The model that the fine-tuning started from.")]
Secret = Annotated[
    list[str] | None, option("--secret", "TEXT", "A text that no reply may hold. Repeatable.")
]
MustWork = Annotated[
    str | None, option("--must-work", "FILE", "Prompts that the model must still answer.")
]
FourBit = Annotated[bool, option("--four-bit", None, "Hold the base model in 4 bits.", MACHINE)]
Seed = Annotated[int, option("--seed", "N", "Fixes every random choice.")]
Device = Annotated[str | None, option("--device", "D", "cpu, cuda, cuda:N or mps.", MACHINE)]
Memory = Annotated[
    float | None, option("--memory", "GB", "The most that a process plans to use.", MACHINE)
]
Bfloat16 = Annotated[
    bool | None,
    option("--bfloat16/--no-bfloat16", None, "Compute in bfloat16, or in float32.", MACHINE),
]
Redact = Annotated[
    bool, option("--redact", None, "Leave every name, question and reply out of the report.")
]
Overwrite = Annotated[
    bool, option("--overwrite", None, "Replace an earlier result, once the new one is whole.")
]
Folder = Annotated[str, typer.Argument(metavar="DIR", help="What `forget` or `audit` wrote.")]
Model = Annotated[str, option("--model", "M", "A Hugging Face id or a folder.")]
PromptColumn = Annotated[
    str | None, option("--prompt-column", "NAME", "The column of questions.", _FILES)
]
CompletionColumn = Annotated[
    str | None, option("--completion-column", "NAME", "The column of answers.", _FILES)
]
TextColumn = Annotated[
    str | None, option("--text-column", "NAME", "Read this column alone, as plain text.", _FILES)
]
SystemColumn = Annotated[
    str | None, option("--system-column", "NAME", "The column of system messages.", _FILES)
]
_CHOICES = "A multiple-choice option's column (repeat it), or one that lists them all."
ChoiceColumns = Annotated[list[str] | None, option("--choice-column", "NAME", _CHOICES, _FILES)]
_ANSWERS = "How a multiple-choice answer names its option, where the file leaves it open."
AnswerFormat = Annotated[
    Literal["text", "letter", "from-0", "from-1"] | None,
    option("--answer-format", None, _ANSWERS, _FILES),
]
_ENCODING = "How text files are encoded, such as cp1251. Detected by default."
Encoding = Annotated[str | None, option("--encoding", "NAME", _ENCODING, _FILES)]
