"""Embed texts, and rank memories by meaning and by keywords."""

import math
from collections.abc import Callable, Iterator, Sequence
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np

from unlearner.core.defaults import EMBEDDER
from unlearner.core.errors import InputError
from unlearner.core.text import STOP_WORDS, keys
from unlearner.memory.database import Database

Embed = Callable[[list[str]], Any]
"""Returns one vector for each text."""
VECTOR_DTYPE = np.dtype("<f2")
_CUSTOM_EMBEDDER = "a function of the caller's"
_KEYWORD_WEIGHT = 0.5
"""The most that shared words add to a cosine: enough to find an exact name or number."""
_MOST_MEMORIES_OF_TERM = 2000
"""A word that is in more memories is too common to be worth counting."""
LONGEST_TERM = 64
"""In characters. Longer words are encoded data, and would only enlarge the index."""
_MOST_QUERY_TERMS = 32
"""Each term costs a look-up, and a query may be a whole document."""
_FIRST_RANKED = 64
"""Only this many are sorted at first, because most searches want just a few results."""
_RANKED_GROWTH = 8
"""If more are wanted, each further batch is this many times as large."""


def terms(text: str) -> list[str]:
    return list(dict.fromkeys(k[:LONGEST_TERM] for k in keys(text) if k not in STOP_WORDS))


class Embedding:
    """The store's embedder.

    It is loaded on first use, so forgetting and verifying need no model.
    """

    def __init__(self, db: Database, given: Embed | str | Path | None) -> None:
        self._db, self._given = db, given

    def __call__(self, texts: Sequence[str]) -> np.ndarray:
        """Unit vectors for the texts. Do not call this inside a transaction."""
        answer = self._function(list(texts))
        try:
            vectors = np.array(answer, dtype=np.float32)
        except (TypeError, ValueError):
            vectors = np.empty(0, np.float32)
        is_shaped = vectors.ndim == 2 and len(vectors) == len(texts) and vectors.size
        if not is_shaped or not np.isfinite(vectors).all():
            raise InputError(
                "The embedding function takes a list of texts, and must return one vector of "
                "finite numbers for each."
            )
        return vectors / np.linalg.norm(vectors, axis=1, keepdims=True).clip(1e-12)

    def require_match(self, width: int) -> None:
        stored, stored_width = map(self._db.setting, ("embedder", "width"))
        if stored and (stored, stored_width) != (self._name, width):
            raise InputError(
                f"The store's vectors have {stored_width} numbers from {stored}. They cannot be "
                f"compared with {width} from {self._name}."
            )

    def record(self, width: int) -> None:
        """Store the embedder's name and width, or raise `InputError` if the store has others."""
        self.require_match(width)
        self._db.set("embedder", self._name)
        self._db.set("width", width)

    @cached_property
    def _name(self) -> str:
        if callable(self._given):
            return _CUSTOM_EMBEDDER
        name = self._given or self._db.setting("embedder") or EMBEDDER
        folder = Path(name).expanduser()
        return str(folder.resolve() if folder.is_dir() else name)

    @cached_property
    def _function(self) -> Embed:
        if callable(self._given):
            return self._given
        # Take the store's lock before the lock that Python 3.11 has for cached properties.
        with self._db.transaction(writes=False):
            name = self._name
        if name == _CUSTOM_EMBEDDER:
            raise InputError(
                "The store was written with an embedding function of its own. To add or search, "
                "open it from Python with the same `embed`."
            )
        from unlearner.models.small_models import Embedder

        return Embedder(name)


class Index:
    """The vectors, cached in memory. Callers must check in the file that a result is still live."""

    def __init__(self, db: Database) -> None:
        self._db = db
        self._serials, self._vectors = np.empty(0, np.int64), np.empty((0, 0), np.float32)
        self._count, self._newest, self._requests = 0, 0, 0

    def wipe_forgotten(self) -> None:
        """Zero the vectors of forgotten memories. Call this inside a transaction."""
        if self._count:
            gone = self._db.column(
                "SELECT serial FROM requests CROSS JOIN forgotten ON request = requests.id "
                "WHERE number > ?",
                self._requests,
            )
            self._vectors[self._places(gone)] = 0
        self._requests = self._db.value("SELECT max(number) FROM requests") or 0

    def ranked(
        self, query: str, vector: np.ndarray, among: list[int] | None
    ) -> Iterator[tuple[int, float]]:
        """Serials with their scores, best first. Consume the result within one transaction."""
        self._load_new_vectors(len(vector))
        scores = self._vectors[: self._count] @ vector
        for serials, weight in self._keywords(query):
            scores[self._places(serials)] += _KEYWORD_WEIGHT * weight
        places = np.arange(self._count) if among is None else self._places(among)
        batch = _FIRST_RANKED
        while len(places):
            order = np.argpartition(-scores[places], min(batch, len(places) - 1))
            best, places = places[order[:batch]], places[order[batch:]]
            batch *= _RANKED_GROWTH
            for at in best[np.lexsort((-best, -scores[best]))]:
                yield int(self._serials[at]), float(scores[at])

    def _keywords(self, query: str) -> list[tuple[list[int], float]]:
        """For each word of the query, the memories that contain it and its weight by rarity."""
        sql = f"SELECT serial FROM terms WHERE term = ? LIMIT {_MOST_MEMORIES_OF_TERM + 1}"
        matches = (self._db.column(sql, term) for term in terms(query)[:_MOST_QUERY_TERMS])
        rare = [serials for serials in matches if len(serials) <= _MOST_MEMORIES_OF_TERM]
        rarities = [math.log(2 + self._count / max(len(serials), 1)) for serials in rare]
        return [(s, rarity / sum(rarities)) for s, rarity in zip(rare, rarities, strict=True)]

    def _places(self, serials: list[int]) -> np.ndarray:
        """The positions of these serials in the arrays. Unknown serials are skipped."""
        known, wanted = self._serials[: self._count], np.array(serials, np.int64)
        places = np.searchsorted(known, wanted)
        inside = places < len(known)
        return places[inside][known[places[inside]] == wanted[inside]]

    def _load_new_vectors(self, width: int) -> None:
        """Load the vectors that were added since the last search."""
        self.wipe_forgotten()
        rows = self._db.run(
            "SELECT serial, vector FROM memories NOT INDEXED "
            "WHERE serial > ? AND state = 'live' AND vector IS NOT NULL ORDER BY serial",
            self._newest,
        ).fetchall()
        end = self._count + len(rows)
        if end > len(self._serials) or not self._count:
            room = end + end // 4
            self._serials = np.resize(self._serials, room)
            self._vectors = np.resize(self._vectors, (room, width))
        if rows:
            packed = np.frombuffer(b"".join(row["vector"] for row in rows), VECTOR_DTYPE)
            self._vectors[self._count : end] = packed.reshape(-1, width)
            self._serials[self._count : end] = [row["serial"] for row in rows]
            self._count, self._newest = end, rows[-1]["serial"]
