"""The dual strategy's four levels of terms, from basic vocabulary (1) to the target itself (4)."""

from collections import Counter
from collections.abc import Callable, Sequence

from unlearner.core.errors import InputError
from unlearner.core.text import STOP_WORDS, keys, words
from unlearner.data.example import Example
from unlearner.data.records import Columns, read_records
from unlearner.models import Encoded

Terms = dict[tuple[str, ...], int]
"""The level of each term, by the normalised words of the term."""


def read_terms(source: str, warn: Callable[[str], None] = lambda _: None) -> Terms:
    """Read a file with the columns `term` and `level`."""
    records = read_records(source, Columns(prompt="term", completion="level"))
    for note in records.notes:
        warn(f"{source}: {note}")
    terms: Terms = {}
    for record in records:
        level = record.completion.casefold().removeprefix("level").removeprefix("l").strip()
        if (level := level.removesuffix(".0")) not in ("1", "2", "3", "4"):
            raise InputError(f"{record.source}: the level is {record.completion!r}, not 1 to 4.")
        if terms.setdefault(keys(record.prompt), int(level)) != int(level):
            raise InputError(f"{record.source}: {record.prompt!r} already has another level.")
    return terms


def derive_terms(forget: Sequence[Example], retain: Sequence[Example]) -> Terms:
    """Give each word a level, from the shares of the forget rows and the retain rows that have it.

    The level is 4 if no retain row has the word, 3 if it is at least twice as frequent in the
    forget rows, and otherwise 2.
    """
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
    """Finds the terms in a text."""

    def __init__(self, terms: Terms) -> None:
        self._terms, self._longest = terms, max(map(len, terms), default=0)

    def levels(self, row: Encoded, completion: str) -> list[int]:
        """For each scored token, the level of the longest term that it is part of, or else 1."""
        text_words, text_keys = words(completion), keys(completion)
        levels, at = [1] * len(row.scored), 0
        while at < len(text_words):
            sizes = range(min(self._longest, len(text_words) - at), 0, -1)
            size = next((size for size in sizes if text_keys[at : at + size] in self._terms), 0)
            if size:
                for token in row.touching([(text_words[at].start, text_words[at + size - 1].end)]):
                    levels[token] = self._terms[text_keys[at : at + size]]
            at += size or 1
        return levels
