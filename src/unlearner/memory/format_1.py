"""The normalisation behind the digests of format 1.

The forgotten texts are gone, so the digests cannot be recomputed. Never change this module.
"""

import unicodedata
from collections.abc import Iterator, Sequence

import regex

from unlearner.memory.database import Database
from unlearner.memory.entries import Selector

_UNSPACED = r"\p{Han}\p{Hiragana}\p{Katakana}\p{Hangul}\p{Thai}\p{Lao}\p{Khmer}\p{Myanmar}"
_WORD = regex.compile(rf"[{_UNSPACED}]|[[\p{{L}}\p{{M}}\p{{N}}]--[{_UNSPACED}]]+", regex.V1)
_ACCENT = regex.compile(r"[\u0300-\u036f]")
FEWEST_WORDS = 4
"""A shorter sentence is not recorded, because anyone might say it."""
MOST_WORDS = 16
"""A longer sentence is recorded in runs of this length, so that a part of it is recognised too."""
_ANYONE = b""


def keys(text: str) -> list[str]:
    return [
        _ACCENT.sub("", unicodedata.normalize("NFKD", word).casefold())
        for word in _WORD.findall(text)
    ]


def selector_digest(db: Database, selector: Selector) -> bytes:
    parts = [sorted(selector.ids), _folded(selector.subject), _folded(selector.source)]
    return db.hasher(repr([*parts, selector.key])).digest()


def has_repeats(db: Database) -> bool:
    return bool(db.value("SELECT 1 FROM repeats_1 LIMIT 1"))


def is_repeat(db: Database, text: str, subject: str | None) -> bool:
    said, own = keys(text), db.hasher(f"@{_folded(subject)}").digest()

    def is_known(*digests: bytes) -> bool:
        marks = ",".join("?" * len(digests))
        scopes = db.column(f"SELECT subject FROM repeats_1 WHERE digest IN ({marks})", *digests)
        return any(scope in (_ANYONE, own) or not subject for scope in scopes)

    wording = db.hasher(f"={' '.join(said) or text.strip()}").digest()
    runs = (said[at : at + MOST_WORDS] for at in range(len(said) - FEWEST_WORDS + 1))
    return is_known(wording) or any(is_known(*prefix_digests(db, run)) for run in runs)


def _folded(label: str | None) -> str | None:
    return label and " ".join(unicodedata.normalize("NFKC", label).casefold().split())


def prefix_digests(db: Database, run: Sequence[str]) -> Iterator[bytes]:
    """The digest of each prefix of the run that is long enough. Format 2 uses these too."""
    state = db.hasher()
    for count, word in enumerate(run, start=1):
        state.update(f" {word}".encode())
        if count >= FEWEST_WORDS:
            yield state.digest()
