"""Refuse to forget and keep the same record."""

from collections.abc import Iterable

from unlearner.core.errors import InputError
from unlearner.core.folding import as_typed
from unlearner.data.records.record import Record
from unlearner.data.records.wording import counted, itemised


def check_disjoint(
    forget: Iterable[Record], retain: Iterable[Record], both: str = "forgotten and kept"
) -> None:
    """Raise `InputError` naming the rows in both sets, whatever their case and spacing."""
    retained: dict[tuple[str, ...], str] = {}
    for record in retain:
        retained.setdefault(identity(record), record.source)
    shared = [
        f"{record.source} is the same as {source}"
        for record in forget
        if (source := retained.get(identity(record))) is not None
    ]
    if shared:
        raise InputError(
            f"{counted(len(shared), 'record')} would be both {both}. "
            f"Remove each from one side:{itemised(shared)}"
        )


def identity(record: Record) -> tuple[str, ...]:
    # "Yes" after "Are you sure?" is another record in another conversation or set of options.
    earlier = [text for turn in record.history for text in turn]
    context = (*map(as_typed, earlier), *sorted(map(as_typed, record.choices)))
    return (as_typed(record.prompt), as_typed(record.completion), *context)
