"""Decide from the column names what each column is for."""

import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace
from functools import cached_property

from unlearner.core.errors import InputError
from unlearner.core.wording import listed, quoted
from unlearner.data.records.record import Columns
from unlearner.data.records.table import VOCABULARY, column_key

COLUMN_KEYS: dict[str, list[str]] = VOCABULARY["columns"]
_TIERS: dict[str, list[list[str]]] = VOCABULARY["roles"]
_PREFERENCES = COLUMN_KEYS["preferred"] + COLUMN_KEYS["rejected"]
_OPTION = re.compile(
    r"(?P<stem>option|choice|opt|op|alternative|answer|ans|)(?P<mark>[a-j]|\d{1,2})"
)


class UnclearColumnsError(InputError):
    """The column names do not determine a layout. The message says which option to give."""


@dataclass(frozen=True)
class Roles:
    """The key of the column for each purpose. A field is empty if there is no such column."""

    prompt: str = ""
    prompt_input: str = ""
    completion: str = ""
    system: str = ""
    text: str = ""
    conversation: str = ""
    choices: tuple[str, ...] = ()
    answers: tuple[str, ...] = ()
    """The columns that may say which choice is right."""
    history: str = ""
    reasoning: tuple[str, ...] = ()
    preferences: tuple[str, ...] = ()

    @cached_property
    def replies(self) -> tuple[str, ...]:
        return (self.completion, *self.preferences) if self.completion else self.preferences

    @cached_property
    def essential(self) -> tuple[str, ...]:
        """The columns that every row of this layout must fill."""
        if only := self.conversation or self.text:
            return (only,)
        return tuple(filter(None, (self.prompt, *(self.replies or self.answers)[:1])))

    @cached_property
    def used(self) -> list[str]:
        keys = (self.prompt, self.prompt_input, self.completion, self.system, self.text)
        more = (self.history, *self.reasoning, *self.preferences, *self.choices, *self.answers)
        return [key for key in (*keys, self.conversation, *more) if key]


def recognise(names: Iterable[str], columns: Columns) -> Roles | None:
    """Like `assign_roles`, but returns None if the names match no layout."""
    try:
        return assign_roles({column_key(name): name for name in names}, columns)
    except UnclearColumnsError:
        return None


def assign_roles(names: Mapping[str, str], columns: Columns) -> Roles:
    """The layout of columns with these names, given by key. Raises `UnclearColumnsError`."""
    for name in columns.named:
        if column_key(name) not in names:
            raise UnclearColumnsError(
                f"there is no column {quoted(name)}. The columns are {listed(names.values())}."
            )
    if columns.text:
        return Roles(text=column_key(columns.text))

    taken = {column_key(name) for name in columns.named}
    free = {key: name for key, name in names.items() if key not in taken}

    def find(role: str, given: str | None = None) -> str:
        return column_key(given) if given else _best_match(free, role, f"--{role}-column")

    system = find("system", columns.system)
    named_reply = column_key(columns.completion or "")
    common = Roles(
        system=system,
        history=next((key for key in COLUMN_KEYS["history"] if key in free), ""),
        reasoning=tuple(key for key in COLUMN_KEYS["reasoning"] if key in free),
        preferences=() if named_reply else tuple(key for key in _PREFERENCES if key in free),
    )
    conversation = "" if columns.prompt or columns.choices else _best_match(free, "conversation")
    if conversation and not named_reply:
        replies = (key for tier in _TIERS["completion"][:2] for key in tier if key in free)
        return replace(common, conversation=conversation, completion=next(replies, ""))

    prompt = find("prompt", columns.prompt)
    if not prompt and named_reply and (conversation or named_reply in _PREFERENCES):
        return replace(common, conversation=conversation, completion=named_reply)
    choices = tuple(map(column_key, columns.choices)) or _choice_columns(free)
    answer_keys = (key for key in COLUMN_KEYS["right_option"] if key in free)
    answers = (named_reply,) if named_reply else tuple(answer_keys)
    if prompt and choices and answers:
        return Roles(prompt=prompt, system=system, choices=choices, answers=answers)

    free = {key: name for key, name in free.items() if key not in choices}
    completion = find("completion", columns.completion)
    if prompt and completion and choices:
        return Roles(prompt=prompt, system=system, choices=choices, answers=(completion,))
    if not prompt and len(common.preferences) > 1:
        return common
    if prompt and (completion or common.preferences or columns.answers_optional):
        extra = _best_match(free, "instruction_input") if prompt == "instruction" else ""
        return replace(common, prompt=prompt, prompt_input=extra, completion=completion)
    if not (prompt or completion) and (text := find("text")):
        return Roles(text=text)
    if not (prompt or completion) and (chat := _best_match(free, "possible_conversation")):
        return replace(common, conversation=chat)
    raise UnclearColumnsError(_advice(names, prompt, completion))


def _best_match(names: Mapping[str, str], role: str, option: str = "") -> str:
    """The key of the best column for a role, if any. `option` is how the user could name it."""
    for tier in _TIERS[role]:
        present = [key for key in tier if key in names]
        if len(present) > 1:
            fix = f"Choose one with {option}." if option else "Remove all but one."
            candidates = listed(names[key] for key in present)
            raise UnclearColumnsError(f"the columns {candidates} could play the same part. {fix}")
        if present:
            return present[0]
    return ""


def _choice_columns(names: Mapping[str, str]) -> tuple[str, ...]:
    if holder := _best_match(names, "choices", "--choice-column"):
        return (holder,)
    families: dict[tuple[str, bool], dict[int, str]] = {}
    for key in names:
        if match := _OPTION.fullmatch(key):
            mark, numbered = match["mark"], match["mark"].isdecimal()
            position = int(mark) if numbered else ord(mark) - ord("a")
            families.setdefault((match["stem"], numbered), {})[position] = key
    for family in families.values():
        first = min(family)
        if first <= 1 < len(family) and max(family) - first + 1 == len(family):
            return tuple(family[position] for position in sorted(family))
    return ()


def _advice(names: Mapping[str, str], prompt: str, completion: str) -> str:
    if prompt:
        missing = f"no column of answers to {quoted(names[prompt])} was recognised"
        options = "Name it with --completion-column"
    elif completion:
        missing = f"no column of questions for {quoted(names[completion])} was recognised"
        options = "Name it with --prompt-column"
    else:
        missing = "no layout was recognised"
        options = (
            "The columns need a header; name them with --prompt-column and --completion-column"
        )
    return (
        f"{missing} among {listed(names.values())}. "
        f"{options}, or read one column as plain text with --text-column."
    )
