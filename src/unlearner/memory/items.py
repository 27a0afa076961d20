"""How a LangGraph item is stored: its address is the memory's key, and its value is the data."""

import json
from collections.abc import Iterator, Sequence
from typing import Any

import regex

from unlearner.core.folding import as_fact
from unlearner.core.names import folded_name, same_label

ROOT = "langgraph/"
LINKS = ("subject", "source", "derived_from")
"""The fields of a value that describe the memory, and are not part of its content."""
_ADDRESS = regex.compile(rf'{ROOT}(?:("(?:[^"\\\x00-\x1f]|\\["\\bfnrt]|\\u[0-9a-f]{{4}})*+")/)*#')
_PLAIN_FIELDS = {"content", "data", "memory", "note", "text", "value"}
_SWITCHES = {"yes", "no", "on", "off", "true", "false"}


def prefix(namespace: Sequence[str]) -> str:
    return ROOT + "".join(f"{json.dumps(label)}/" for label in namespace)


def address(namespace: Sequence[str], key: str) -> str:
    return f"{prefix(namespace)}#{json.dumps(key)}"


def namespace(key: str | None) -> list[str]:
    """The namespace in an item's address. Empty if the key is not such an address."""
    match = _ADDRESS.match(key or "")
    return [json.loads(label) for label in match.captures(1)] if match else []


def folded_path(path: Sequence[str]) -> str | None:
    return ".".join(folded_name(label) or "" for label in path) or None


def is_under(key: str | None, subject: str) -> bool:
    """Whether `subject`, such as users.dana, is the item's namespace or a parent of it."""
    path, wanted = ".".join(namespace(key)).split("."), subject.split(".")
    return len(wanted) <= len(path) and all(map(same_label, wanted, path))


def leaves(value: Any, path: tuple[str, ...] = ()) -> Iterator[tuple[tuple[str, ...], Any]]:
    """Each scalar in a JSON value, with the field names that lead to it."""
    if isinstance(value, dict):
        for name, part in value.items():
            yield from leaves(part, (*path, str(name)))
    elif isinstance(value, list | tuple):
        for part in value:
            yield from leaves(part, path)
    elif value is not None:
        yield path, value


def content(value: dict[str, Any]) -> list[tuple[tuple[str, ...], Any]]:
    return list(leaves({name: part for name, part in value.items() if name not in LINKS}))


def statement(text: str, key: str | None, data: Any) -> str:
    """The text by which a repeat is recognised.

    For an item this includes the field names, because "true" alone states nothing. For a bare
    setting such as "enabled", it also includes the key.
    """
    value = data.get("value") if namespace(key) and isinstance(data, dict) else None
    if not isinstance(value, dict):
        return text
    fields = [
        (" ".join(name for name in path if name not in _PLAIN_FIELDS), leaf)
        for path, leaf in sorted(content(value), key=lambda field: field[0])
    ]
    said = "\n".join(f"{name} {leaf}" for name, leaf in fields) or text
    is_setting = all(not isinstance(leaf, str) or leaf.lower() in _SWITCHES for _, leaf in fields)
    return f"{data.get('key')} {said}" if is_setting or len(as_fact(said)) < 2 else said
