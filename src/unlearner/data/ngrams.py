"""What the retained rows alone would teach: an n-gram model with Witten-Bell smoothing."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence

_LONGEST_CONTEXT = 4
"""In tokens. That is enough to recognise a template, and rarely reaches back to whose row it is."""
_RARE_SHARE = 0.03
"""A token that is in fewer of the rows is particular to someone, as a name is."""
_ANY_RARE_TOKEN = -1

_Counts = dict[tuple[int, ...], Counter[int]]


class NGrams:
    """A context counts twice: as it is, and with all of its rare tokens taken to be the same.

    The second form knows what follows a name in a template, even for a name that no row has.
    """

    def __init__(self, rows: Sequence[Sequence[int]]) -> None:
        self._rows_with = Counter(token for row in rows for token in set(row))
        self._most_for_rare = max(_RARE_SHARE * len(rows), 1)
        self._exact: _Counts = defaultdict(Counter)
        self._blurred: _Counts = defaultdict(Counter)
        for row in rows:
            for counts, tokens in ((self._exact, row), (self._blurred, self._blur(row))):
                for index in range(1, len(row)):
                    for context in _contexts(tokens[max(index - _LONGEST_CONTEXT, 0) : index]):
                        counts[context][row[index]] += 1

    def __contains__(self, token: int) -> bool:
        return token in self._rows_with

    def probability(self, row: Sequence[int], index: int, prior: float) -> float:
        """Of the token at `index`, for a model that gave it `prior` before it saw these rows."""
        before, token = row[max(index - _LONGEST_CONTEXT, 0) : index], row[index]
        exact = _smoothed(self._exact, before, token, prior)
        return max(prior, exact, _smoothed(self._blurred, self._blur(before), token, prior))

    def _blur(self, tokens: Sequence[int]) -> list[int]:
        limit = self._most_for_rare
        return [token if self._rows_with[token] > limit else _ANY_RARE_TOKEN for token in tokens]


def _smoothed(following: _Counts, before: Sequence[int], token: int, prior: float) -> float:
    estimate = prior
    for context in _contexts(before):
        if not (counts := following.get(context)):
            break
        estimate = (counts[token] + len(counts) * estimate) / (counts.total() + len(counts))
    return estimate


def _contexts(before: Sequence[int]) -> Iterable[tuple[int, ...]]:
    """The endings of these tokens, shortest first."""
    return (tuple(before[-length:]) for length in range(1, len(before) + 1))
