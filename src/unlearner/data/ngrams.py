"""What the retained rows alone would teach: an n-gram model with Witten-Bell smoothing."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence

_LONGEST_CONTEXT = 4
"""In tokens. That is enough to recognise a template, and rarely reaches back to whose row it is."""


class NGrams:
    def __init__(self, rows: Iterable[Sequence[int]]) -> None:
        self._following: dict[tuple[int, ...], Counter[int]] = defaultdict(Counter)
        self._tokens: set[int] = set()
        for row in rows:
            self._tokens.update(row)
            for index in range(1, len(row)):
                for context in _contexts(row, index):
                    self._following[context][row[index]] += 1

    def __contains__(self, token: int) -> bool:
        return token in self._tokens

    def probability(self, row: Sequence[int], index: int, prior: float) -> float:
        """Of the token at `index`, for a model that gave it `prior` before it saw these rows."""
        estimate = prior
        for context in _contexts(row, index):
            if not (counts := self._following.get(context)):
                break
            estimate = (counts[row[index]] + len(counts) * estimate) / (
                counts.total() + len(counts)
            )
        return max(estimate, prior)


def _contexts(row: Sequence[int], index: int) -> Iterable[tuple[int, ...]]:
    return (tuple(row[index - n : index]) for n in range(1, min(index, _LONGEST_CONTEXT) + 1))
