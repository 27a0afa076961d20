"""Check what was asked for, before anything slow happens."""

import hashlib
import json
import secrets
from collections.abc import Iterable, Sequence
from dataclasses import astuple, dataclass, field
from pathlib import Path

from unlearner.data.errors import InputError
from unlearner.data.records import Columns, Record, check_disjoint, read_records
from unlearner.data.subject import Subject
from unlearner.data.text import keys

Names = str | Iterable[str]

_MOST_NAMES = 200
_LONGEST_NAME = 200
_LONGEST_ABOUT = 500


@dataclass(frozen=True)
class Request:
    """Either `subjects` or `records` is filled."""

    titles: list[str]
    subjects: list[Subject] = field(default_factory=list)
    keep: list[str] = field(default_factory=list)
    records: Sequence[Record] = ()
    keep_records: Sequence[Record] = ()
    notes: list[str] = field(default_factory=list)

    def digests(self) -> dict[str, str]:
        return {
            "the names": digest([*map(astuple, self.subjects), self.keep]),
            "the records": rows_digest(self.records),
            "the keep records": rows_digest(self.keep_records),
        }


def digest(values: Iterable[object]) -> str:
    state = hashlib.sha256()
    for value in values:
        state.update(json.dumps(value, sort_keys=True).encode())
    return state.hexdigest()


def sealed(identity: str, like: str = "") -> str:
    """Slow to compute and salted, since a short name could be guessed from its plain digest."""
    salt = like.partition(":")[0] or secrets.token_hex(16)
    return (
        f"{salt}:{hashlib.scrypt(identity.encode(), salt=salt.encode(), n=2**14, r=8, p=1).hex()}"
    )


def rows_digest(records: Iterable[Record]) -> str:
    """Of what they say, not of where they stand."""
    return digest(astuple(record)[:-1] for record in records)


def require_one_kind(records: object, *naming: object) -> None:
    if records is not None and any(naming):
        raise InputError("Give either names (with --about, --alias, --keep) or --records.")


def require_basics(seed: int, out: str | Path) -> None:
    if not isinstance(seed, int) or not 0 <= seed < 2**32:
        raise InputError(f"The seed must be a whole number from 0 to {2**32 - 1}.")
    if not str(out).strip():
        raise InputError("The output folder's name is empty.")


def by_name(names: Names, about: str | None, alias: Names, keep: Names) -> Request:
    going, aliases, kept = (
        _names(names, "name"),
        _names(alias, "alias"),
        _names(keep, "name to keep"),
    )
    if not going:
        raise InputError("Give a name to forget, or --records with a file.")
    hint = _clean(about or "", "description", _LONGEST_ABOUT)
    for name in kept:
        if keys(name) in map(keys, going + aliases):
            raise InputError(f"{name!r} cannot be both forgotten and kept.")
    if len(going) == 1:
        return Request(going, [Subject(going[0], hint, tuple(aliases))], kept)
    # With several names an alias could belong to any, so it is studied in its own right.
    return Request(going, [Subject(name, hint) for name in _names(going + aliases, "name")], kept)


def by_records(records: str | Path, keep_records: str | Path | None, columns: Columns) -> Request:
    going = read_records(records, columns)
    if keep_records is None:
        advice = (
            "Without --keep-records, nothing protects or checks similar records that should stay."
        )
        return Request([str(records)], records=going.records, notes=[*going.notes, advice])
    kept = read_records(keep_records, columns)
    check_disjoint(going, kept)
    notes = [*going.notes, *kept.notes]
    return Request([str(records)], records=going.records, keep_records=kept.records, notes=notes)


def _names(given: Names, what: str) -> list[str]:
    distinct: dict[tuple[str, ...], str] = {}
    for text in [given] if isinstance(given, str) else given:
        name = _clean(text, what, _LONGEST_NAME)
        if not keys(name):
            raise InputError(f"The {what} {name!r} is empty: it needs a letter or a digit.")
        distinct.setdefault(keys(name), name)
        if len(distinct) > _MOST_NAMES:
            raise InputError(f"A run takes at most {_MOST_NAMES} names. Split the request.")
    return list(distinct.values())


def _clean(text: str, what: str, longest: int) -> str:
    if not isinstance(text, str):
        raise InputError(f"The {what} must be text, not {type(text).__name__}.")
    if len(text) > longest:
        raise InputError(f"The {what} has {len(text):,} characters; the limit is {longest}.")
    if any("\ud800" <= character <= "\udfff" for character in text):
        raise InputError(f"The {what} {text!a} is not valid text. Set the terminal to UTF-8.")
    return " ".join(text.split())
