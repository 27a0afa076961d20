"""Four levels of concepts, from basic (1) to the very target (4)."""

from collections import Counter
from collections.abc import Callable, Sequence

from unlearner.core.errors import InputError
from unlearner.core.text import STOP_WORDS, keys, words
from unlearner.data.example import Example
from unlearner.data.records import Columns, read_records
from unlearner.models import Encoded

LEVELS = (1, 2, 3, 4)

Terms = dict[tuple[str, ...], int]


def read_terms(source: str, warn: Callable[[str], None] = lambda _: None) -> Terms:
    records = read_records(source, Columns(prompt="term", completion="level"))
    for note in records.notes:
        warn(f"{source}: {note}")
    terms: Terms = {}
    for record in records:
        level = record.completion.casefold().removeprefix("level").removeprefix("l").strip()
        if (level := level.removesuffix(".0")) not in map(str, LEVELS):
            raise InputError(f"{record.source}: the level is {record.completion!r}, not 1 to 4.")
        if terms.setdefault(keys(record.prompt), int(level)) != int(level):
            raise InputError(f"{record.source}: {record.prompt!r} already has another level.")
    return terms


def derive_terms(forget: Sequence[Example], retain: Sequence[Example]) -> Terms:
    """By how much likelier a forget row is to hold the word than a retain row."""
    in_forget, in_retain = (
        Counter(key for e in examples for key in set(keys(f"{e.prompt} {e.completion}")))
        for examples in (forget, retain)
    )

    def level(key: str) -> int:
        if not in_retain[key]:
            return 4
        return 3 if in_forget[key] * len(retain) >= 2 * in_retain[key] * len(forget) else 2

    return {(key,): level(key) for key in {*in_forget, *in_retain} - STOP_WORDS}


class Hierarchy:
    def __init__(self, terms: Terms) -> None:
        self._terms, self._longest = terms, max(map(len, terms), default=0)

    def levels(self, row: Encoded, completion: str) -> list[int]:
        """For each scored token, the level of the longest term that it is part of, or else 1."""
        spelt, present = words(completion), keys(completion)
        levels, at = [1] * len(row.scored), 0
        while at < len(spelt):
            sizes = range(min(self._longest, len(spelt) - at), 0, -1)
            size = next((size for size in sizes if present[at : at + size] in self._terms), 0)
            spans = [(spelt[at].start, spelt[at + size - 1].end)] if size else []
            for token in row.touching(spans):
                levels[token] = self._terms[present[at : at + size]]
            at += size or 1
        return levels
