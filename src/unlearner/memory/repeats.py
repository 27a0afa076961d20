"""Recognise a forgotten text when it is written again, from keyed digests alone."""

from collections.abc import Iterable, Iterator, Sequence

from unlearner.data.text import keys, mentions, sentences
from unlearner.memory.database import Database
from unlearner.memory.entries import folded

_FEWEST_WORDS, _MOST_WORDS = 4, 16
_ANYONE = b""


def wording(db: Database, text: str) -> bytes:
    """The same for texts that differ only in case, accents, spacing and punctuation."""
    return db.hasher(f"={' '.join(keys(text)) or text.strip()}").digest()


def is_about_anyone(text: str, subject: str | None) -> bool:
    """Filed under one subject, "Allergic to nuts" is no repeat when filed under another."""
    return not subject or mentions(text, subject)


def note(db: Database, text: str, subject: str | None, *, by_sentence: bool) -> None:
    found = [(wording(db, text), text)]
    for sentence in sentences(f"{text}\n") if by_sentence else ():
        said = keys(sentence)
        for start in range(0, len(said) if len(said) >= _FEWEST_WORDS else 0, _MOST_WORDS):
            # The last run reaches back, so that it is never short enough to be commonplace.
            first = max(min(start, len(said) - _MOST_WORDS), 0)
            run = said[first : first + _MOST_WORDS]
            found.append(([*_openings(db, run)][-1], " ".join(run)))
    own = _scope(db, subject)
    db.run_each(
        "INSERT OR IGNORE INTO repeats VALUES (?, ?)",
        ((digest, _ANYONE if is_about_anyone(part, subject) else own) for digest, part in found),
    )


def is_repeat(db: Database, text: str, subject: str | None) -> bool:
    if not db.value("SELECT 1 FROM repeats LIMIT 1"):
        return False
    said, own = keys(text), _scope(db, subject)

    def is_known(digests: Iterable[bytes]) -> bool:
        some = list(digests)
        marks = ",".join("?" * len(some))
        scopes = db.column(f"SELECT subject FROM repeats WHERE digest IN ({marks})", *some)
        return any(scope in (_ANYONE, own) or not subject for scope in scopes)

    runs = (said[at : at + _MOST_WORDS] for at in range(len(said) - _FEWEST_WORDS + 1))
    return is_known([wording(db, text)]) or any(is_known(_openings(db, run)) for run in runs)


def _openings(db: Database, run: Sequence[str]) -> Iterator[bytes]:
    state = db.hasher()
    for count, word in enumerate(run, start=1):
        state.update(f" {word}".encode())
        if count >= _FEWEST_WORDS:
            yield state.digest()


def _scope(db: Database, subject: str | None) -> bytes:
    return db.hasher(f"@{folded(subject)}").digest()
