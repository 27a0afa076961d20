"""Read the turns of a conversation, and make records from them.

A conversation is a list of messages, as ShareGPT, OpenAI, Anthropic, Gemini and Bedrock write them,
or a text that a chat template has already rendered.
"""

import json
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any, Literal, NamedTuple

import regex

from unlearner.core.folding import as_typed
from unlearner.core.wording import quoted
from unlearner.data.records import limits
from unlearner.data.records.cells import JsonNumber, RowError, cell_text, is_blank, structure_in
from unlearner.data.records.record import Record
from unlearner.data.records.table import VOCABULARY, column_key

Speaker = Literal["system", "user", "assistant", "reasoning"]
Fields = dict[str, Any]
Piece = tuple[bool, str]
"""Whether it is reasoning, and its text."""

SPEAKERS = {role: speaker for speaker, roles in VOCABULARY["speakers"].items() for role in roles}
_TYPES: dict[str, Speaker] = {**SPEAKERS, "reasoning": "assistant", "function_call_output": "user"}
"""The speaker for each role or type. OpenAI's Responses API and LangChain use a type."""
_KEYS: dict[str, list[str]] = VOCABULARY["message_fields"]
ROLE_KEYS = _KEYS["role"]
_KNOWN = {key for keys in _KEYS.values() for key in keys}
_EXPECTED = _KNOWN | {"type", "id", "callid", "toolcallid", "weight", "channel", "status"}
"""The user is told when any other field of a message is ignored."""
_MAY_STATE_A_FACT = re.compile(r"[\d@]|(?:\S+\s+){3}\S|[^\0-\u0dff\u2000-\u2bff]{6}")
"""Matches a digit, an @, four words, or six characters of a script without spaces."""

_TOKEN = (
    r"<[|｜][^<>\s]{1,40}[|｜]>|</?s>|<[be]os>|<pad>|<end_of_turn>|<turn\|>|<</SYS>>|\[gMASK\]<sop>"
    r"|\[/(?:SYSTEM_PROMPT|TOOL_RESULTS|AVAILABLE_TOOLS)\]|<[BE]OS_TOKEN>|### End\b"
)
_LEADING = regex.compile(rf"(?:\s|{_TOKEN})*")
_TRAILING = regex.compile(rf"(?r)(?:\s|{_TOKEN})*")
_LONGEST_PREAMBLE = 2000
"""The first marker must be within this many characters of the start."""


class Turn(NamedTuple):
    speaker: Speaker
    text: str
    number: int = 0
    """The number of its message, if the file has a list of messages."""
    is_wanted: bool = True
    """False for a reply that training should avoid or skip."""


def turn_records(turns: Sequence[Turn], source: str, notes: list[str]) -> list[Record]:
    """One record for each reply and each piece of reasoning.

    Appends to `notes` what was skipped.
    """
    system, prompt, replies = "", "", 0
    asked: list[str] = []
    said: list[str] = []
    history: tuple[tuple[str, str], ...] = ()
    records = []
    for turn in turns:
        if turn.speaker == "system":
            system = f"{system}\n\n{turn.text}".strip()
        elif turn.speaker == "user":
            asked.append(turn.text)
        else:
            if asked:
                if prompt or said:
                    history = (*history, (prompt, "\n\n".join(said)))
                prompt, asked, said = "\n\n".join(asked), [], []
            place = f"{source}, message {turn.number}" if replies and turn.number else source
            forget_only = turn.speaker == "reasoning" or not turn.is_wanted
            record = Record(
                prompt, turn.text, system, history=history, source=place, forget_only=forget_only
            )
            records.append(record)
            if turn.speaker == "assistant":
                said.append(turn.text)
                replies += 1
    # Many trainers learn every turn. Unlearning a bare "Thanks" would only do harm.
    if _MAY_STATE_A_FACT.search(unanswered := "\n\n".join(asked)):
        records.append(Record("", unanswered, source=source, forget_only=True))
        notes.append("Read last messages that have no reply as plain text")
    elif unanswered:
        notes.append("Left out last messages of a few words that have no reply")
    return records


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


def _first(fields: Fields, keys: Sequence[str]) -> Any:
    return next((fields[key] for key in keys if key in fields), None)


def _is_message(value: Any) -> bool:
    if not isinstance(value, dict):
        return False
    fields = _fields(value)
    has_words = any(key in fields for key in ("content", "value", "parts", *_KEYS["call"]))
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
    said = {role: _first(fields, keys) for role, keys in VOCABULARY["exchange_fields"].items()}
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
        for kind in ("reasoning", "content", "call", "result", "data"):
            for key in filter(fields.__contains__, _KEYS[kind]):
                child = structure_in(fields[key]) if kind == "call" else fields[key]
                is_plain_object = isinstance(child, dict) and _KNOWN.isdisjoint(_fields(child))
                if kind == "data" or (kind == "content" and is_plain_object):
                    child = _as_json(child)
                yield from _pieces(child, name, notes, is_thought or kind == "reasoning")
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


@dataclass(frozen=True)
class Markers:
    """The turn markers of one family of chat templates."""

    opening: regex.Pattern[str]
    """Matches the start of a turn.

    The speaker is a group's name, or the text of the group `role`.
    """
    preamble: str = ""
    """If the text before the first marker matches this, it is a system message and not prose."""
    closing: tuple[str, ...] = ()
    """The strings that end a turn, besides the usual special tokens."""

    def split(self, text: str) -> list[Turn]:
        """The text's turns.

        Empty unless it starts with a turn, and has user and assistant markers.
        """
        first = self.opening.search(text, endpos=_LONGEST_PREAMBLE)
        if not first:
            return []
        above = self._trimmed(text[: first.start()])
        if above and not (self.preamble and regex.match(self.preamble, text)):
            return []
        turns = [Turn("system", above)]
        markers = list(self.opening.finditer(text))
        ends = [following.start() for following in markers[1:]] + [len(text)]
        for marker, end in zip(markers, ends, strict=True):
            turns.append(
                Turn(_speaker(marker), self._trimmed(text[marker.end() : end]), len(turns))
            )
        speakers = {turn.speaker for turn in turns}
        if "user" not in speakers or not speakers & {"assistant", "reasoning"}:
            return []
        return [turn for turn in turns if turn.text]

    def _trimmed(self, text: str) -> str:
        """Without the tokens that close a header or a turn."""
        for closing in self.closing:
            text = text.rstrip().removesuffix(closing)
        for edge in (_LEADING, _TRAILING):
            if tokens := edge.match(text):
                text = text[: tokens.start()] + text[tokens.end() :]
        return text


def _family(opening: str, preamble: str = "") -> Markers:
    return Markers(regex.compile(opening), preamble)


_WITH_SPECIAL_TOKENS = (
    # ChatML and Phi-4; Harmony; Llama 3 and 4, and Granite; Gemma; Command R
    _family(r"<\|im_start\|>\s*(?P<role>\w+)"),
    _family(
        r"<\|start\|>(?:(?P<reasoning>assistant<\|channel\|>analysis)|(?P<role>[\w.]+))"
        r"(?:(?:[^\n<]|<\|(?:channel|constrain)\|>){0,200}<\|message\|>)?"
    ),
    _family(r"<\|(?:start_header_id|header_start|start_of_role)\|>(?P<role>\w+)"),
    _family(r"(?:<start_of_turn>|<\|turn>)(?P<role>\w+)"),
    _family(r"<\|(?P<role>SYSTEM|USER|CHATBOT)_TOKEN\|>"),
    # Phi-3, Zephyr, Tulu, GLM, OpenAssistant and DeepSeek
    _family(rf"<[|｜](?P<role>(?i:{'|'.join(SPEAKERS)}))[|｜]>", r"<｜begin"),
    # Llama 2 and Mistral
    _family(
        r"(?P<system>\[INST\]\s*<<SYS>>|\[SYSTEM_PROMPT\]|\[AVAILABLE_TOOLS\])"
        r"|(?P<user>\[INST\]|<</SYS>>|\[TOOL_RESULTS\])"
        r"|(?P<assistant>\[/INST\]|\[TOOL_CALLS\]|\[/TOOL_RESULTS\])"
    ),
)
_IN_PLAIN_WORDS = (
    # Alpaca, Dolly and Guanaco
    _family(
        r"### ?(?:(?P<system>System)|(?P<user>Instruction|Input|Context|Human|User|Question)"
        r"|(?P<assistant>Response|Assistant|Answer|Output))(?::|(?=\n))",
        r"(?:<s>)?\s*(?:Below (?:is|are) |You are |A chat between )",
    ),
    # Vicuna and OpenChat
    _family(
        r"\b(?:(?P<role>SYSTEM|USER|ASSISTANT)|GPT4 Correct (?P<role>User|Assistant)):",
        r"(?:<s>)?\s*(?:A chat between |You are )",
    ),
    # Anthropic's HH-RLHF, and transcripts like it
    _family(r"(?m)(?:^|(?<=>))(?P<role>System|Human|User|Assistant):"),
)
_ANY_MARKER = regex.compile(r"<[|｜]|<start_of_turn>|\[INST\]|###|(?:USER|Human|User):")


def rendered_turns(text: str, *, in_plain_words: bool = True) -> list[Turn]:
    """The turns of a rendered chat, or none. `in_plain_words` also accepts markers like "User:"."""
    if not _ANY_MARKER.search(text, endpos=_LONGEST_PREAMBLE):
        return []
    families = _WITH_SPECIAL_TOKENS + (_IN_PLAIN_WORDS if in_plain_words else ())
    return next(filter(None, (family.split(text) for family in families)), [])


def awaits_reply(text: str) -> bool:
    """Whether the text ends with the marker that starts the assistant's reply."""
    return [turn[:2] for turn in rendered_turns(f"{text}\n.")[-1:]] == [("assistant", ".")]


def _speaker(marker: regex.Match[str]) -> Speaker:
    group = marker.lastgroup or ""
    if group == "reasoning":
        return "reasoning"
    return SPEAKERS.get(marker[group].lower() if group == "role" else group, "user")
