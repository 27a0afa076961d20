"""A LangGraph store that erases an item, and everything derived from it, when it is deleted."""

import asyncio
import json
import operator
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from datetime import datetime
from typing import Any

from langgraph.store.base import (
    BaseStore,
    GetOp,
    Item,
    ListNamespacesOp,
    PutOp,
    SearchItem,
    SearchOp,
    get_text_at_path,
)
from langgraph.store.memory import InMemoryStore
from pydantic_core import to_jsonable_python

from unlearner.core.errors import InputError, RunError
from unlearner.memory import Entry, Memory, Refused, items

_ORDERS = {"$gt": operator.gt, "$gte": operator.ge, "$lt": operator.lt, "$lte": operator.le}


class ForgettingStore(BaseStore):
    """A LangGraph store that keeps its items in a `Memory`.

    A value's fields `subject`, `source` and `derived_from` become those of the memory.
    `derived_from` lists keys in the same namespace, or pairs of a namespace and a key.

    Args:
        memory: The store to use.
        allow_repeats: Whether a value may be stored again after it was deleted.
    """

    def __init__(self, memory: Memory, *, allow_repeats: bool = False) -> None:
        self.memory, self._allow_repeats = memory, allow_repeats

    def batch(self, ops: Iterable[Any]) -> list[Any]:
        handlers = {
            GetOp: self._get,
            PutOp: self._put,
            SearchOp: self._search,
            ListNamespacesOp: self._namespaces,
        }
        return [handlers[type(op)](op) for op in ops]

    async def abatch(self, ops: Iterable[Any]) -> list[Any]:
        return await asyncio.to_thread(self.batch, list(ops))

    def _get(self, op: Any) -> Any:
        entry = self.memory.get(key=items.address(op.namespace, op.key))
        return entry and Item(**_fields(entry))

    def _put(self, op: Any) -> None:
        address, value = items.address(op.namespace, op.key), _as_json(op.value)
        if op.ttl is not None:
            raise InputError("Items in this store do not expire, so it takes no ttl.")
        if value is None:
            if (receipt := self.memory.forget(key=address)).pending:
                raise RunError(f"The item is blocked, but not yet erased. {receipt.reason}")
            return
        text = "\n".join(str(leaf) for _, leaf in items.content(value)).strip()
        paths = op.index or ()
        searched = "\n".join(part for path in paths for part in get_text_at_path(value, path))
        subject, source = (_label(value.get(link)) for link in items.LINKS[:2])
        earlier = self.memory.get(key=address)
        self.memory.add(
            text or json.dumps(value),
            subject or ".".join(op.namespace),
            self._sources(op.namespace, value.get("derived_from")),
            source=source,
            key=address,
            data={
                "namespace": op.namespace,
                "key": op.key,
                "value": value,
                "created": earlier and (earlier.data["created"] or earlier.created),
            },
            search_text=None if op.index is None else searched.strip(),
            allow_repeat=self._allow_repeats,
        )

    def _sources(self, namespace: Sequence[str], links: Any) -> list[str]:
        if not isinstance(links, list):
            links = [] if links in (None, "") else [links]
        ids = []
        for link in links:
            match link:
                case str() | int() | float():
                    # LangGraph turns every key into text.
                    address = items.address(namespace, str(link))
                case [list() as other_namespace, str() | int() | float() as key]:
                    address = items.address(other_namespace, str(key))
                case _:
                    raise InputError(
                        "`derived_from` lists keys, or pairs of a namespace and a key."
                    )
            if not (entry := self.memory.get(key=address)):
                raise Refused("This is derived from an item that is not there, or was deleted.")
            ids.append(entry.id)
        return ids

    def _search(self, op: Any) -> list[Any]:
        wanted = _as_json(op.filter or {})

        def accept(entry: Entry) -> bool:
            return _matches(entry.data["value"], wanted)

        prefix, end = items.prefix(op.namespace_prefix), op.offset + op.limit
        if op.query and op.query.strip() and end:
            hits = self.memory.search(op.query, end, key_prefix=prefix, accept=accept)
            return [SearchItem(**_fields(hit), score=hit.score) for hit in hits[op.offset :]]
        entries = list(filter(accept, self.memory.entries(key_prefix=prefix)))
        return [SearchItem(**_fields(entry)) for entry in entries[op.offset : end]]

    def _namespaces(self, op: Any) -> list[tuple[str, ...]]:
        """LangGraph's own store applies the conditions, to one empty item in each namespace."""
        entries, listing = self.memory.entries(key_prefix=items.ROOT), InMemoryStore()
        listing.batch([PutOp(tuple(entry.data["namespace"]), "", {}) for entry in entries])
        return listing.batch([op])[0]


def _as_json(value: Any) -> Any:
    """Convert as LangGraph's database stores do: a date becomes text, and a set becomes a list."""

    def as_dict(other: Any) -> dict[Any, Any]:
        if not isinstance(other, Mapping):
            raise InputError(f"A value of type {type(other).__name__} cannot be stored as JSON.")
        return dict(other)

    try:
        return to_jsonable_python(value, fallback=as_dict)
    except ValueError as error:
        raise InputError(f"The value cannot be stored: {error}") from None


def _label(field: Any) -> str | None:
    """The field as a subject or a source. An integer, such as a customer number, is accepted."""
    is_label = isinstance(field, str | int) and not isinstance(field, bool) and str(field).strip()
    return str(field) if is_label else None


def _fields(entry: Entry) -> dict[str, Any]:
    return {
        "namespace": tuple(entry.data["namespace"]),
        "key": entry.data["key"],
        "value": entry.data["value"],
        "created_at": datetime.fromisoformat(entry.data["created"] or entry.created),
        "updated_at": datetime.fromisoformat(entry.created),
    }


def _matches(value: Any, wanted: Any) -> bool:
    if isinstance(wanted, list):
        is_as_long = isinstance(value, list) and len(value) == len(wanted)
        return is_as_long and all(map(_matches, value, wanted))
    if not isinstance(wanted, dict):
        return value == wanted
    return all(
        _compares(value, name, operand)
        if name.startswith("$")
        else isinstance(value, dict) and _matches(value.get(name), operand)
        for name, operand in wanted.items()
    )


def _compares(value: Any, name: str, operand: Any) -> bool:
    if name in ("$eq", "$ne"):
        return (value == operand) == (name == "$eq")
    if name not in _ORDERS:
        raise InputError(f"There is no operator {name}. Use $eq, $ne, {', '.join(_ORDERS)}.")
    # As in LangGraph's own stores, "10" is a number. Other texts, such as dates, compare as text.
    with suppress(TypeError, ValueError, OverflowError):
        value, operand = float(value), float(operand)
    try:
        return _ORDERS[name](value, operand)
    except TypeError:
        return False
