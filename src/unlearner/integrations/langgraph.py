"""A LangGraph store in which deleting means forgetting."""

import asyncio
import json
import operator
from collections.abc import Iterable, Sequence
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

from unlearner.core.errors import InputError, RunError
from unlearner.memory import Entry, Memory, Refused, items

_ORDERS = {"$gt": operator.gt, "$gte": operator.ge, "$lt": operator.lt, "$lte": operator.le}


class ForgettingStore(BaseStore):
    """A value's fields `subject`, `source` and `derived_from` become the memory's.

    `derived_from` lists keys in the same namespace, or pairs of a namespace and a key.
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
        address, value = items.address(op.namespace, op.key), op.value
        if value is None:
            if (receipt := self.memory.forget(key=address)).pending:
                raise RunError(f"The item is blocked, but not yet erased. {receipt.reason}")
            return
        text = "\n".join(str(leaf) for _, leaf in items.content(value)).strip()
        paths = op.index or ()
        searched = "\n".join(part for path in paths for part in get_text_at_path(value, path))
        subject, source = (value.get(link) for link in items.LINKS[:2])
        earlier = self.memory.get(key=address)
        self.memory.add(
            text or json.dumps(value, default=str),
            subject if isinstance(subject, str) and subject.strip() else ".".join(op.namespace),
            self._sources(op.namespace, value.get("derived_from") or ()),
            source=source if isinstance(source, str) and source.strip() else None,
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
        ids = []
        for link in [links] if isinstance(links, str) else links:
            place = (namespace, link) if isinstance(link, str) else link
            if not (entry := self.memory.get(key=items.address(*place))):
                raise Refused("This is derived from an item that is not there, or was deleted.")
            ids.append(entry.id)
        return ids

    def _search(self, op: Any) -> list[Any]:
        def accept(entry: Entry) -> bool:
            return _matches(entry.data["value"], op.filter or {})

        prefix, end = items.prefix(op.namespace_prefix), op.offset + op.limit
        if op.query and op.query.strip() and end:
            hits = self.memory.search(op.query, end, key_prefix=prefix, accept=accept)
            return [SearchItem(**_fields(hit), score=hit.score) for hit in hits[op.offset :]]
        entries = list(filter(accept, self.memory.entries(key_prefix=prefix)))
        return [SearchItem(**_fields(entry)) for entry in entries[op.offset : end]]

    def _namespaces(self, op: Any) -> list[tuple[str, ...]]:
        def meets(namespace: Sequence[str], condition: Any) -> bool:
            step = -1 if condition.match_type == "suffix" else 1
            pairs = zip(namespace[::step], condition.path[::step], strict=False)
            is_deep_enough = len(namespace) >= len(condition.path)
            return is_deep_enough and all(wanted in (label, "*") for label, wanted in pairs)

        every = {
            tuple(entry.data["namespace"]) for entry in self.memory.entries(key_prefix=items.ROOT)
        }
        matching = {
            namespace[: op.max_depth]
            for namespace in every
            if all(meets(namespace, condition) for condition in op.match_conditions or ())
        }
        return sorted(matching)[op.offset : op.offset + op.limit]


def _fields(entry: Entry) -> dict[str, Any]:
    return {
        "namespace": tuple(entry.data["namespace"]),
        "key": entry.data["key"],
        "value": entry.data["value"],
        "created_at": datetime.fromisoformat(entry.data["created"] or entry.created),
        "updated_at": datetime.fromisoformat(entry.created),
    }


def _matches(value: Any, wanted: Any) -> bool:
    if not isinstance(wanted, dict):
        return value == (list(wanted) if isinstance(wanted, tuple) else wanted)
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
    try:
        return _ORDERS[name](value, operand)
    except TypeError:
        return False
