"""Read lists of messages, as ShareGPT, OpenAI, Anthropic, Gemini and Bedrock write them."""

import json
from collections.abc import Iterator
from typing import Any

from unlearner.core.folding import as_typed
from unlearner.core.wording import quoted
from unlearner.data.records import limits
from unlearner.data.records.cells import JsonNumber, RowError, cell_text, is_blank, structure_in
from unlearner.data.records.layouts.turns import SPEAKERS, Speaker, Turn
from unlearner.data.records.table import column_key

Fields = dict[str, Any]
Piece = tuple[bool, str]
"""Whether it is reasoning, and its text."""

ROLE_KEYS = ("role", "from", "speaker", "sender")
_CONTENTS = ("content", "value", "text", "parts", "message", "refusal", "summary", "output")
_REASONING = (
    *("reasoningcontent", "reasoning", "thinking"),
    *("reasoningtext", "reasoningdetails", "thinkingblocks"),
)
_CALLS = ("toolcalls", "functioncall", "functioncalls", "tooluse", "function")
_DATA = ("arguments", "input", "args", "parameters", "json", "response")
_RESULTS = ("toolresult", "functionresponse")
_KNOWN = {*ROLE_KEYS, *_CONTENTS, *_REASONING, *_CALLS, *_DATA, *_RESULTS}
_EXPECTED = _KNOWN | {"type", "id", "callid", "toolcallid", "weight", "channel", "status"}
"""The user is told when any other field of a message is ignored."""
_TYPES: dict[str, Speaker] = {**SPEAKERS, "reasoning": "assistant", "function_call_output": "user"}
"""The speaker for each role or type. OpenAI's Responses API and LangChain use a type."""
_USER_KEYS = ("user", "human", "input", "prompt", "question", "query", "instruction")
_ASSISTANT_KEYS = ("assistant", "gpt", "bot", "output", "response", "answer", "completion")


def is_chat(value: Any) -> bool:
    return isinstance(value, list) and bool(value) and _is_message(value[0])


def messages_in(value: Any) -> list[Any] | None:
    """The messages in a cell, which may be their JSON text. None if it has no messages."""
    value = structure_in(value)
    if isinstance(value, dict):
        value = _fields(value).get("messages", [value])
    return value if is_chat(value) else None


def read_turns(messages: list[Any], source: str, notes: list[str]) -> list[Turn]:
    """The turns of a list of messages. An item may also be a question and its reply together."""
    limits.enforce(len(messages), limits.MAX_MESSAGES, "messages in a conversation", source)
    return [
        turn
        for number, item in enumerate(messages, 1)
        for message in _exchange(item) or [item]
        for turn in _read_message(message, number, notes)
    ]


def content_text(value: Any, column: str) -> str:
    """The text of a value that is either a string or a list of parts."""
    return "\n".join(text for _, text in _pieces(value, column, []))


def _fields(message: dict[Any, Any]) -> Fields:
    """The non-null fields, by column key. Parquet adds every other message's fields as nulls."""
    return {column_key(str(name)): value for name, value in message.items() if value is not None}


def _first(fields: Fields, keys: tuple[str, ...]) -> Any:
    return next((fields[key] for key in keys if key in fields), None)


def _is_message(value: Any) -> bool:
    if not isinstance(value, dict):
        return False
    fields = _fields(value)
    has_words = any(key in fields for key in ("content", "value", "parts", *_CALLS))
    role = _first(fields, ROLE_KEYS)
    return role is not None and (has_words or str(role).lower() in SPEAKERS)


def _exchange(item: Any) -> list[Fields]:
    """The messages of an item that contains both a question and its reply. Otherwise empty."""
    if isinstance(item, list | tuple) and len(item) == 2:
        if isinstance(item[0], str) and item[0].lower() in ("system", "user", "human", "assistant"):
            return [{"role": item[0], "content": item[1]}]
        item = {"user": item[0], "assistant": item[1]}
    if not isinstance(item, dict) or item.get("role"):
        return []
    if _first(fields := _fields(item), (*ROLE_KEYS, "type")):
        return []
    sides = {"system": ("system",), "user": _USER_KEYS, "assistant": _ASSISTANT_KEYS}
    said = {role: _first(fields, keys) for role, keys in sides.items()}
    return [{"role": role, "content": text} for role, text in said.items() if not is_blank(text)]


def _read_message(message: Any, number: int, notes: list[str]) -> list[Turn]:
    name = f"message {number}"
    if not isinstance(message, dict):
        raise RowError(f"{name} should be an object with a role and content")
    # A fast path for the most common form of message.
    match message:
        case {"role": "user" | "assistant" as who, "content": str(text)} if len(message) == 2:
            if text := cell_text(text, name):
                return [Turn(who, text, number)]
    fields = _fields(message)
    role = as_typed(cell_text(_first(fields, (*ROLE_KEYS, "type")), name)).replace("-", "_")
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
    """All texts in a message.

    Messages, parts and tool calls nest alike, so one function reads all.
    """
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
            child = structure_in(fields.get(key)) if key in _CALLS else fields.get(key)
            if isinstance(child, dict) and key in _CONTENTS and not _KNOWN & _fields(child).keys():
                child = _as_json(child)
            yield from _pieces(child, name, notes, is_thought)
        for key in filter(fields.__contains__, _DATA):
            yield from _pieces(_as_json(fields[key]), name, notes, is_thought)
        if fields and not _KNOWN & fields.keys():
            notes.append("Left out attachments and other parts that are not text")
    elif text := cell_text(value, name):
        yield is_thought, text


def _as_json(value: Any, nested: bool = False) -> str:
    """The value as a chat template shows it: JSON with its numbers and accents unchanged."""
    if isinstance(value, dict):
        pairs = ((str(key), child) for key, child in value.items() if child is not None)
        return "{" + ", ".join(f"{_as_json(k, True)}: {_as_json(v, True)}" for k, v in pairs) + "}"
    if isinstance(value, list):
        return "[" + ", ".join(_as_json(item, True) for item in value) + "]"
    if isinstance(value, JsonNumber):
        return value
    if isinstance(value, str) and not nested:
        parsed = structure_in(value) if "\\u" in value else value
        return value if isinstance(parsed, str) else _as_json(parsed)
    return json.dumps(value, ensure_ascii=False, default=str)
