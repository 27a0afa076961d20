"""Options that several commands share."""

from typing import Annotated, Any

import typer

from unlearner.core.errors import InputError


def option(flag: str, metavar: str | None, meaning: str, panel: str | None = None) -> Any:
    return typer.Option(flag, metavar=metavar, help=meaning, rich_help_panel=panel)


def settings(assignments: list[str] | None) -> dict[str, str]:
    found = {}
    for text in assignments or ():
        key, equals, value = text.partition("=")
        if not equals:
            raise InputError(f"--set takes KEY=VALUE, such as epochs=2, not {text!r}.")
        found[key] = value.strip()
    return found


WHAT, MACHINE, _BEHAVIOR = "What to forget and keep", "Speed and memory", "A behaviour"

Names = Annotated[
    list[str] | None, typer.Argument(metavar="NAME...", help="People, works or topics.")
]
About = Annotated[str | None, option("--about", "TEXT", "Which bearer of the name is meant.", WHAT)]
Alias = Annotated[
    list[str] | None, option("--alias", "NAME", "Another name for it. Repeatable.", WHAT)
]
Keep = Annotated[list[str] | None, option("--keep", "NAME", "A subject to keep. Repeatable.", WHAT)]
Records = Annotated[
    str | None, option("--records", "FILE", "Records to forget, in place of names.", WHAT)
]
KeepRecords = Annotated[str | None, option("--keep-records", "FILE", "Records to keep.", WHAT)]
Where = Annotated[
    list[str] | None,
    option("--where", "COLUMN=VALUE", "Forget the rows that match, and keep the others.", WHAT),
]
Behavior = Annotated[
    str | None, option("--behavior", "B", "A way of speaking, such as toxicity.", _BEHAVIOR)
]
Examples = Annotated[
    str | None, option("--examples", "FILE", "Texts with labels, or with rewrites.", _BEHAVIOR)
]
Judge = Annotated[
    str | None, option("--judge", "J", "A text classifier, or a labelled file.", _BEHAVIOR)
]
Embedder = Annotated[
    str | None, option("--embedder", "M", "The sentence model of a fitted judge.", _BEHAVIOR)
]
MaxExamples = Annotated[
    int | None, option("--max-examples", "N", "Unwanted texts to train on (400).", _BEHAVIOR)
]
Prompts = Annotated[
    str | None, option("--probes", "FILE", "Texts for the audit to have continued.", _BEHAVIOR)
]
Seed = Annotated[int, option("--seed", "N", "Fixes every random choice.")]
Device = Annotated[str | None, option("--device", "D", "cpu, cuda, cuda:N or mps.", MACHINE)]
Memory = Annotated[
    float | None, option("--memory", "GB", "The most that a process plans to use.", MACHINE)
]
Bfloat16 = Annotated[bool, option("--bfloat16", None, "Compute in bfloat16, for GPUs.", MACHINE)]
Redact = Annotated[
    bool, option("--redact", None, "Leave every name, question and reply out of the report.")
]
Overwrite = Annotated[
    bool, option("--overwrite", None, "Replace an earlier result, once the new one is whole.")
]
