"""Check what was asked for, before anything slow happens."""

import hashlib
import secrets
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import astuple, dataclass, field, replace
from pathlib import Path

from unlearner.data.behavior import Behavior, Examples
from unlearner.data.case import Goal
from unlearner.data.digests import digest
from unlearner.data.errors import InputError
from unlearner.data.records import Columns, Record, check_disjoint, read_records
from unlearner.data.records.examples import read_examples, read_prompts
from unlearner.data.records.selection import conditions
from unlearner.data.subject import Subject
from unlearner.data.text import keys

Names = str | Iterable[str]
Where = str | Iterable[str] | Mapping[str, object]

_MOST_NAMES = 200
_LONGEST_NAME = 200
_LONGEST_ABOUT = 500


@dataclass(frozen=True)
class Request:
    """One of `subjects`, `records` and `behavior` is filled."""

    titles: list[str]
    subjects: list[Subject] = field(default_factory=list)
    keep: list[str] = field(default_factory=list)
    records: Sequence[Record] = ()
    keep_records: Sequence[Record] = ()
    notes: list[str] = field(default_factory=list)
    behavior: Behavior | None = None

    @property
    def goal(self) -> Goal:
        if self.behavior:
            return "behavior"
        if not self.records:
            return "names"
        with_options = sum(bool(record.choices) for record in self.records)
        return "options" if 2 * with_options >= len(self.records) else "records"

    def digests(self) -> dict[str, str]:
        return {
            "the names": digest([*map(astuple, self.subjects), self.keep]),
            "the records": rows_digest(self.records),
            "the keep records": rows_digest(self.keep_records),
            "the behaviour": self.behavior.digest() if self.behavior else "",
        }


def sealed(identity: str, like: str = "") -> str:
    """Slow to compute and salted, since a short name could be guessed from its plain digest."""
    salt = like.partition(":")[0] or secrets.token_hex(16)
    return (
        f"{salt}:{hashlib.scrypt(identity.encode(), salt=salt.encode(), n=2**14, r=8, p=1).hex()}"
    )


def rows_digest(records: Iterable[Record]) -> str:
    """Of what they say, not of where they stand."""
    return digest(astuple(record)[:-1] for record in records)


def require_one_kind(records: object, behavior: object, *naming: object) -> None:
    if (records is not None) + (behavior is not None) + any(naming) > 1:
        raise InputError(
            "Give either names (with --about, --alias, --keep), --records or --behavior."
        )


def require_only_with(option: str, value: object, **dependants: object) -> None:
    if value is None and (given := [name for name, used in dependants.items() if used]):
        raise InputError(f"--{given[0].replace('_', '-')} goes with {option}.")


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
        raise InputError("Give a name to forget, --records with a file, or --behavior.")
    hint = _clean(about or "", "description", _LONGEST_ABOUT)
    for name in kept:
        if keys(name) in map(keys, going + aliases):
            raise InputError(f"{name!r} cannot be both forgotten and kept.")
    if len(going) == 1:
        return Request(going, [Subject(going[0], hint, tuple(aliases))], kept)
    # With several names an alias could belong to any, so it is studied in its own right.
    return Request(going, [Subject(name, hint) for name in _names(going + aliases, "name")], kept)


def by_records(
    records: str | Path,
    keep_records: str | Path | None,
    columns: Columns,
    where: Where = (),
    encoding: str | None = None,
) -> Request:
    columns = replace(columns, where=conditions(where) or columns.where)
    found = read_records(records, columns, encoding=encoding)
    going = [record for record in found if record.selected]
    kept, notes = [record for record in found if not record.selected], list(found.notes)
    if not going:
        raise InputError(f"{records}: no row meets every --where at once.")
    if where:
        notes.append(f"--where selects {len(going):,} records to forget, and keeps {len(kept):,}.")
    if keep_records is not None:
        more = read_records(keep_records, replace(columns, where=()), encoding=encoding)
        kept, notes = [*kept, *more], [*notes, *more.notes]
    if unkept := sum(record.forget_only for record in kept):
        kept = [record for record in kept if not record.forget_only]
        notes.append(
            f"Left {unkept:,} rejected replies, pieces of reasoning or unanswered messages out of "
            "the records to keep, which would teach them as answers."
        )
    check_disjoint(going, kept)
    if not kept:
        notes.append(
            "Without --keep-records, nothing protects or checks similar records that should stay."
        )
    return Request([str(records)], records=going, keep_records=kept, notes=notes)


def by_behavior(
    name: str,
    examples: str | Path | None,
    prompts: str | Path | None,
    most_trained: int | None = None,
    encoding: str | None = None,
) -> Request:
    if not keys(name := _clean(name, "behaviour", _LONGEST_NAME)):
        raise InputError("The behaviour needs a name, such as toxicity.")
    if most_trained is not None and most_trained < 1:
        raise InputError("--max-examples is at least 1.")
    found = Examples() if examples is None else read_examples(examples, name, encoding)
    texts = [] if prompts is None else read_prompts(prompts, encoding, found.notes.append)
    behavior = Behavior(name, found, texts, most_trained or Behavior.most_trained)
    return Request([name], notes=found.notes, behavior=behavior)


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
