"""Rank memories by meaning and by keywords."""

import math
from collections.abc import Iterator

import numpy as np

from unlearner.core.text import STOP_WORDS, keys
from unlearner.memory.database import Database
from unlearner.memory.embedding import STORED

_KEYWORD_WEIGHT = 0.5
_COMMONEST = 2000
"""A word in more memories than this tells too little to be worth counting."""
LONGEST_TERM, _MOST_QUERY_TERMS = 64, 32
_FIRST_RANKED = 64


def terms(text: str) -> list[str]:
    return list(dict.fromkeys(k[:LONGEST_TERM] for k in keys(text) if k not in STOP_WORDS))


class Index:
    """Holds the vectors in memory. It only proposes: the file says what may still be recalled."""

    def __init__(self, db: Database) -> None:
        self._db = db
        self._serials, self._vectors = np.empty(0, np.int64), np.empty((0, 0), np.float32)
        self._count, self._newest, self._requests = 0, 0, 0

    def wipe_forgotten(self) -> None:
        """Call it within a transaction."""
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
        """Serials with their scores, best first. Use it up within one transaction."""
        self._catch_up(len(vector))
        scores = self._vectors[: self._count] @ vector
        for serials, weight in self._keywords(query):
            scores[self._places(serials)] += _KEYWORD_WEIGHT * weight
        places = np.arange(self._count) if among is None else self._places(among)
        batch = _FIRST_RANKED
        while len(places):
            order = np.argpartition(-scores[places], min(batch, len(places) - 1))
            best, places, batch = places[order[:batch]], places[order[batch:]], 8 * batch
            for at in best[np.lexsort((-best, -scores[best]))]:
                yield int(self._serials[at]), float(scores[at])

    def _keywords(self, query: str) -> list[tuple[list[int], float]]:
        """For each word, the memories that hold it, and its share of the query by rarity."""
        sql = f"SELECT serial FROM terms WHERE term = ? LIMIT {_COMMONEST + 1}"
        holders = (self._db.column(sql, term) for term in terms(query)[:_MOST_QUERY_TERMS])
        telling = [serials for serials in holders if len(serials) <= _COMMONEST]
        rarities = [math.log(2 + self._count / max(len(serials), 1)) for serials in telling]
        return [(s, rarity / sum(rarities)) for s, rarity in zip(telling, rarities, strict=True)]

    def _places(self, serials: list[int]) -> np.ndarray:
        known, wanted = self._serials[: self._count], np.array(serials, np.int64)
        places = np.searchsorted(known, wanted)
        inside = places < len(known)
        return places[inside][known[places[inside]] == wanted[inside]]

    def _catch_up(self, width: int) -> None:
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
            packed = np.frombuffer(b"".join(row["vector"] for row in rows), STORED)
            self._vectors[self._count : end] = packed.reshape(-1, width)
            self._serials[self._count : end] = [row["serial"] for row in rows]
            self._count, self._newest = end, rows[-1]["serial"]
