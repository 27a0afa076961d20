"""Read lists of messages, as ShareGPT, OpenAI, Anthropic, Gemini and Bedrock write them."""

import json
from collections.abc import Iterator
from typing import Any

from unlearner.core.folding import as_typed
from unlearner.data.records import limits
from unlearner.data.records.cells import JsonNumber, RowError, cell_text, is_blank, structure_in
from unlearner.data.records.layouts.turns import SPEAKERS, Speaker, Turn
from unlearner.data.records.table import column_key
from unlearner.data.records.wording import quoted

Fields = dict[str, Any]
Piece = tuple[bool, str]
"""Whether it is reasoning, and its text."""

_ROLES = ("role", "from", "speaker", "sender")
_CONTENTS = ("content", "value", "text", "parts", "message", "refusal", "summary", "output")
_REASONING = (
    *("reasoningcontent", "reasoning", "thinking"),
    *("reasoningtext", "reasoningdetails", "thinkingblocks"),
)
_CALLS = ("toolcalls", "functioncall", "functioncalls", "tooluse", "function")
_DATA = ("arguments", "input", "args", "parameters", "json", "response")
_RESULTS = ("toolresult", "functionresponse")
_READ = {*_ROLES, *_CONTENTS, *_REASONING, *_CALLS, *_DATA, *_RESULTS}
_EXPECTED = _READ | {"type", "id", "callid", "toolcallid", "weight", "channel", "status"}
# OpenAI's Responses API and LangChain say by a type who speaks.
_TYPES: dict[str, Speaker] = {**SPEAKERS, "reasoning": "assistant", "function_call_output": "user"}
_ASKING = ("user", "human", "input", "prompt", "question", "query", "instruction")
_REPLYING = ("assistant", "gpt", "bot", "output", "response", "answer", "completion")


def is_chat(value: Any) -> bool:
    return isinstance(value, list) and bool(value) and _is_message(value[0])


def messages_in(value: Any) -> list[Any] | None:
    """The messages of a cell that holds one or several, also if written out as text."""
    value = structure_in(value)
    if isinstance(value, dict):
        value = _fields(value).get("messages", [value])
    return value if is_chat(value) else None


def read_turns(messages: list[Any], source: str, notes: list[str]) -> list[Turn]:
    """An item may also be a whole exchange: a pair of texts, or an object with both sides."""
    limits.enforce(len(messages), limits.MAX_MESSAGES, "messages in a conversation", source)
    return [
        turn
        for number, item in enumerate(messages, 1)
        for message in _exchange(item) or [item]
        for turn in _read_message(message, number, notes)
    ]


def content_text(value: Any, column: str) -> str:
    """Text, or parts that each hold some, as a system message may be."""
    return "\n".join(text for _, text in _pieces(value, column, []))


def _fields(message: dict[Any, Any]) -> Fields:
    """Parquet gives every message the fields of all, as nulls."""
    return {column_key(str(name)): value for name, value in message.items() if value is not None}


def _first(fields: Fields, keys: tuple[str, ...]) -> Any:
    return next((fields[key] for key in keys if key in fields), None)


def _is_message(value: Any) -> bool:
    if not isinstance(value, dict):
        return False
    fields = _fields(value)
    has_words = any(key in fields for key in ("content", "value", "parts", *_CALLS))
    role = _first(fields, _ROLES)
    return role is not None and (has_words or str(role).lower() in SPEAKERS)


def _exchange(item: Any) -> list[Fields]:
    if isinstance(item, list | tuple) and len(item) == 2:
        if isinstance(item[0], str) and item[0].lower() in ("system", "user", "human", "assistant"):
            return [{"role": item[0], "content": item[1]}]
        item = {"user": item[0], "assistant": item[1]}
    if not isinstance(item, dict) or item.get("role"):
        return []
    if _first(fields := _fields(item), (*_ROLES, "type")):
        return []
    sides = {"system": ("system",), "user": _ASKING, "assistant": _REPLYING}
    said = {role: _first(fields, keys) for role, keys in sides.items()}
    return [{"role": role, "content": text} for role, text in said.items() if not is_blank(text)]


def _read_message(message: Any, number: int, notes: list[str]) -> list[Turn]:
    name = f"message {number}"
    if not isinstance(message, dict):
        raise RowError(f"{name} should be an object with a role and content")
    # The commonest message needs no search.
    match message:
        case {"role": "user" | "assistant" as who, "content": str(text)} if len(message) == 2:
            if text := cell_text(text, name):
                return [Turn(who, text, number)]
    fields = _fields(message)
    role = as_typed(cell_text(_first(fields, (*_ROLES, "type")), name)).replace("-", "_")
    if role not in _TYPES:
        raise RowError(f"{name} has the role {quoted(role)}, not system, user or assistant")
    speaker, noted = _TYPES[role], len(notes)
    pieces = list(_pieces(message, name, notes))
    if not pieces and len(notes) == noted and role in ("user", "human", "assistant", "gpt"):
        raise RowError(f"{name} is empty")
    for key, value in message.items():
        if value and column_key(str(key)) not in _EXPECTED:
            notes.append(f"Ignored the field {quoted(str(key))} of messages")

    is_wanted = str(fields.get("weight")) not in ("0", "0.0")
    thoughts = [text for is_thought, text in pieces if is_thought and speaker == "assistant"]
    words = "\n".join(text for _, text in pieces if text not in thoughts)
    turns = [Turn("reasoning", thought, number) for thought in dict.fromkeys(thoughts)]
    return [*turns, Turn(speaker, words, number, is_wanted)] if words else turns


def _pieces(value: Any, name: str, notes: list[str], is_thought: bool = False) -> Iterator[Piece]:
    """Messages, their parts and their tool calls nest alike, so one walk reads them all."""
    if isinstance(value, list):
        for part in value:
            yield from _pieces(part, name, notes, is_thought)
    elif isinstance(value, dict):
        fields = _fields(value)
        is_thought |= fields.get("type") == "reasoning" or fields.get("channel") == "analysis"
        is_thought |= fields.get("thought") is True
        for key in filter(fields.__contains__, _REASONING):
            yield from _pieces(fields.get(key), name, notes, True)
        for key in filter(fields.__contains__, (*_CONTENTS, *_CALLS, *_RESULTS)):
            held = structure_in(fields.get(key)) if key in _CALLS else fields.get(key)
            if isinstance(held, dict) and key in _CONTENTS and not _READ & _fields(held).keys():
                held = _written(held)
            yield from _pieces(held, name, notes, is_thought)
        for key in filter(fields.__contains__, _DATA):
            yield from _pieces(_written(fields[key]), name, notes, is_thought)
        if fields and not _READ & fields.keys():
            notes.append("Left out attachments and other parts that are not text")
    elif text := cell_text(value, name):
        yield is_thought, text


def _written(value: Any, nested: bool = False) -> str:
    """As JSON with its numbers and accents as they were, which is how templates show it."""
    if isinstance(value, dict):
        pairs = ((str(key), held) for key, held in value.items() if held is not None)
        return "{" + ", ".join(f"{_written(k, True)}: {_written(v, True)}" for k, v in pairs) + "}"
    if isinstance(value, list):
        return "[" + ", ".join(_written(item, True) for item in value) + "]"
    if isinstance(value, JsonNumber):
        return value
    if isinstance(value, str) and not nested:
        parsed = structure_in(value) if "\\u" in value else value
        return value if isinstance(parsed, str) else _written(parsed)
    return json.dumps(value, ensure_ascii=False, default=str)
