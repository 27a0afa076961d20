"""Split a row into the texts that it contains, however deeply they are nested or encoded."""

import html
import re
from collections.abc import Iterator, Mapping
from functools import lru_cache
from typing import Any, NamedTuple
from urllib.parse import unquote

from unlearner.core.identifiers import STAFF_LABELS, label_of, label_words
from unlearner.data.records.cells import RowError, cell_text, structure_in
from unlearner.data.records.layouts.conversations import ROLE_KEYS, SPEAKERS, rendered_turns
from unlearner.data.records.table import column_key

_ESCAPE = re.compile(r"\\+(?:u([0-9a-fA-F]{4})|x([0-9a-f]{2})|([nrt])|[_/])")
_COLOUR_CODE = re.compile(r"\x1b\[[\d;]*m")
_TAG = re.compile(r"</?[a-zA-Z][a-zA-Z0-9]*(\s[^<>]{0,2000})?/?>")
_MESSAGE_TEXT_KEYS = ("content", "value", "text", "parts", "message")
_GIVEN_NAME = r"(?:first|given|fore|f)[ _-]?names?"
_FAMILY_NAME = r"(?:last|family|sur|l)[ _-]?name"
_FORM_LINES = re.compile(
    rf"(?i)\b{_GIVEN_NAME}\W{{1,4}}(\w[^\n,;\"]{{0,40}})(?s:.{{1,120}}?)"
    rf"\b{_FAMILY_NAME}\W{{1,4}}(\w[^\n,;\".]{{0,40}})"
)


class Field(NamedTuple):
    """One text or number in a row."""

    text: str
    path: str
    """The name of its column, and of the keys inside it, joined by dots."""
    speaker: str = ""
    """For a message of a conversation, this is system, user or assistant. Otherwise it is empty."""
    is_name: bool = False
    """Whether it was put together from a given name and a family name."""


def fields_of(
    cells: Mapping[str, Any], speakers: Mapping[str, str], name_pairs: Mapping[str, str]
) -> list[Field]:
    """Every text and number in a row.

    Args:
        cells: The row's values, by their columns' names as written.
        speakers: Who speaks in each column that holds a prompt or a reply.
        name_pairs: For each further column of given names, its column of family names.
    """
    row_speaker = _speaker(cells)[1]
    fields = list(_joined_names(cells, "", name_pairs))
    for name, value in cells.items():
        speaker = speakers.get(name, "")
        fields += _walk(value, name, (row_speaker or speaker) if speaker else "")
    return fields


def decoded(text: str) -> str:
    """Remove backslash escapes, colour codes, HTML and percent-encoding."""
    if "\\" in text:
        text = _ESCAPE.sub(_unescaped, text)
    if "\x1b" in text:
        text = _COLOUR_CODE.sub("", text)
    if "<" in text:
        # Attributes are kept, at the end, because a link may contain an address.
        text = " ".join([_TAG.sub(" ", text), *filter(None, _TAG.findall(text))])
    return unquote(html.unescape(text)) if "&" in text or "%" in text else text


@lru_cache(maxsize=4096)
def column_label(path: str) -> str:
    """What a field's values are: "customer" for "meta.customer.id", "agent" for "agent_email"."""
    return "agent" if STAFF_LABELS.intersection(label_words(path)) else label_of(path)


def _unescaped(escape: re.Match[str]) -> str:
    if code := escape[1] or escape[2]:
        return chr(int(code, 16))
    return "\n" if escape[3] else escape[0][-1]


def _walk(value: Any, path: str, speaker: str) -> Iterator[Field]:
    value = structure_in(value)
    if isinstance(value, dict):
        speaker_key, own_speaker = _speaker(value)
        yield from _joined_names(value, path, {})
        for key, child in value.items():
            if key != speaker_key:
                inner = (own_speaker or speaker) if key in _MESSAGE_TEXT_KEYS else ""
                yield from _walk(child, f"{path}.{key}", inner)
                # An object may be keyed by names or ids.
                if not str(key).isidentifier():
                    yield Field(str(key), path, speaker)
    elif isinstance(value, list | tuple):
        for child in value:
            yield from _walk(child, path, speaker)
    elif text := decoded(_as_text(value)):
        if speaker and (turns := rendered_turns(text)):
            yield from (Field(turn.text, path, turn.speaker) for turn in turns)
        else:
            yield Field(text, path, speaker)
        for given, family in _FORM_LINES.findall(text) if "ame" in text or "AME" in text else ():
            yield Field(f"{given.strip()} {family.strip()}", path, speaker, is_name=True)


def _as_text(value: Any) -> str:
    try:
        return value.strip() if isinstance(value, str) else cell_text(value, "")
    except RowError:
        return ""


def _speaker(message: Mapping[Any, Any]) -> tuple[Any, str]:
    """The key that says who speaks, and the speaker."""
    for key, value in message.items():
        is_word = isinstance(value, str) and value.lower() in SPEAKERS
        if is_word and column_key(str(key)) in ROLE_KEYS:
            return key, SPEAKERS[value.lower()]
    return None, ""


def _joined_names(values: Mapping[Any, Any], path: str, more: Mapping[str, str]) -> Iterator[Field]:
    for given, family in (dict(_name_pairs(tuple(values))) | dict(more)).items():
        parts = [values.get(given), values.get(family)]
        if all(isinstance(part, str) and part.strip() for part in parts):
            yield Field(" ".join(map(_as_text, parts)), f"{path}.{family}", is_name=True)


@lru_cache(maxsize=256)
def _name_pairs(keys: tuple[Any, ...]) -> list[tuple[str, str]]:
    """The pairs of name columns, such as "billing_first_name" and "billing_last_name"."""
    families = {re.sub(f"(?i){_FAMILY_NAME}", "\0", str(key)): key for key in keys}
    givens = {re.sub(f"(?i){_GIVEN_NAME}", "\0", str(key)): key for key in keys}
    return [
        (key, families[rest]) for rest, key in givens.items() if "\0" in rest and rest in families
    ]
