"""Decide from the column names what each column is for."""

import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

from unlearner.core.wording import listed, quoted
from unlearner.data.records.record import Columns
from unlearner.data.records.table import column_key

Tiers = Sequence[Sequence[str]]
"""Column keys in order of preference. Two matches in one tier are ambiguous."""

_PROMPTS: Tiers = (
    ("question", "prompt", "instruction"),
    ("questions", "prompts", "questiontext", "query", "problem", "q"),
    ("input", "inputs", "inputtext", "user", "human"),
    ("instructions", "context"),
)
_COMPLETIONS: Tiers = (
    ("answer", "completion", "output", "response"),
    ("answers", "completions", "outputs", "responses", "answertext", "outputtext", "reply"),
    ("correctanswer", "trueanswer", "bestanswer"),
    ("target", "targets", "solution", "assistant", "a"),
)
_SYSTEMS: Tiers = (("system", "systemprompt", "systemmessage", "systeminstruction"),)
_HISTORIES = ("history", "chathistory", "conversationhistory")
_REASONING = (
    *("reasoning", "reasoningcontent", "reasoningtrace", "thinking", "thought", "thoughts"),
    *("cot", "complexcot", "chainofthought", "rationale"),
)
REJECTED = (
    *("rejected", "rejectedresponse", "responserejected", "rejectedanswer", "textrejected"),
    *("nonpreferredoutput", "dispreferred", "responsek"),
)
PREFERENCES = (
    *("chosen", "chosenresponse", "responsechosen", "chosenanswer", "textchosen", "preferred"),
    *("preferredoutput", "responsej", "responsea", "responseb", "response0", "response1"),
    *("response2", *REJECTED),
)
"""Columns of alternative replies to one prompt. Training used all of them, even rejected ones."""
ANSWER_LISTS = ("answers", "completions", "outputs", "responses", "targets")
_TEXTS: Tiers = (("text",), ("content", "passage", "document", "sentence", "body"))
_CONVERSATIONS: Tiers = (("messages", "conversations", "conversation"),)
_POSSIBLE_CONVERSATIONS: Tiers = (("contents", "dialog", "dialogue", "chat", "turns"),)
_CHOICE_LISTS: Tiers = (("choices", "options"),)
_CHOICE_ANSWERS = (
    *("answer", "correctanswer", "correctoption", "correct", "answerkey", "answeridx"),
    *("answerindex", "correctoptionnumber", "cop", "gold", "label", "target"),
)
_OPTION = re.compile(
    r"(?P<stem>option|choice|opt|op|alternative|answer|ans|)(?P<mark>[a-j]|\d{1,2})"
)


class UnclearColumnsError(Exception):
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

    def find(given: str | None, tiers: Tiers, option: str) -> str:
        return column_key(given) if given else _best_match(free, tiers, option)

    system = find(columns.system, _SYSTEMS, "--system-column")
    named_reply = column_key(columns.completion or "")
    common = Roles(
        system=system,
        history=next((key for key in _HISTORIES if key in free), ""),
        reasoning=tuple(key for key in _REASONING if key in free),
        preferences=() if named_reply else tuple(key for key in PREFERENCES if key in free),
    )
    conversation = "" if columns.prompt or columns.choices else find(None, _CONVERSATIONS, "")
    if conversation and not named_reply:
        last_reply = next((key for tier in _COMPLETIONS[:2] for key in tier if key in free), "")
        return replace(common, conversation=conversation, completion=last_reply)

    prompt = find(columns.prompt, _PROMPTS, "--prompt-column")
    if not prompt and named_reply and (conversation or named_reply in PREFERENCES):
        return replace(common, conversation=conversation, completion=named_reply)
    choices = tuple(map(column_key, columns.choices)) or _choice_columns(free)
    answers = (named_reply,) if named_reply else tuple(filter(free.__contains__, _CHOICE_ANSWERS))
    if prompt and choices and answers:
        return Roles(prompt=prompt, system=system, choices=choices, answers=answers)

    free = {key: name for key, name in free.items() if key not in choices}
    completion = find(columns.completion, _COMPLETIONS, "--completion-column")
    if prompt and completion and choices:
        return Roles(prompt=prompt, system=system, choices=choices, answers=(completion,))
    if not prompt and len(common.preferences) > 1:
        return common
    if prompt and (completion or common.preferences or columns.answers_optional):
        extra = _best_match(free, (("input",), ("context",)), "") if prompt == "instruction" else ""
        return replace(common, prompt=prompt, prompt_input=extra, completion=completion)
    if not (prompt or completion) and (text := find(None, _TEXTS, "--text-column")):
        return Roles(text=text)
    if not (prompt or completion) and (chat := find(None, _POSSIBLE_CONVERSATIONS, "")):
        return replace(common, conversation=chat)
    raise UnclearColumnsError(_advice(names, prompt, completion))


def _best_match(names: Mapping[str, str], tiers: Tiers, option: str) -> str:
    for tier in tiers:
        present = [key for key in tier if key in names]
        if len(present) > 1:
            fix = f"Choose one with {option}." if option else "Remove all but one."
            candidates = listed(names[key] for key in present)
            raise UnclearColumnsError(f"the columns {candidates} could play the same part. {fix}")
        if present:
            return present[0]
    return ""


def _choice_columns(names: Mapping[str, str]) -> tuple[str, ...]:
    if holder := _best_match(names, _CHOICE_LISTS, "--choice-column"):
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
