"""Recognise a forgotten text when it is written again, from keyed digests alone.

Each digest is stored with its scopes. A scope says which writes the digest refuses, for example
those about one subject. A digest never refuses a write about another subject. Scopes are stored as
digests too, so their texts must never change.
"""

from collections.abc import Iterator, Sequence
from functools import cache
from importlib.resources import files

import regex

from unlearner.core.folding import WORD, as_fact
from unlearner.core.names import case_sensitive_words, contains_name, folded_name
from unlearner.core.text import STOP_WORDS, is_unspaced, keys, sentences
from unlearner.memory import format_1, items
from unlearner.memory.database import Database
from unlearner.memory.entries import Draft, Entry, Selector
from unlearner.memory.format_1 import FEWEST_WORDS, MOST_WORDS, prefix_digests

_FEWEST_CHARACTERS = 8
"""In a script without spaces, a shorter run is too short to be one person's sentence."""
_UNFILED = "any write without a subject"
_NAMED = "a subject whom the words name"
_CASE_SENSITIVE_WORDS = regex.compile(r"\0\w+")
_MORE_SENTENCE_ENDS = regex.compile(r"[؟۔।॥։።]")
_CLAUSE_END = regex.compile(r"[\p{P}\s]+")
_IN_NUMBER = frozenset(".,:/-")
_AFTER_VALUE = frozenset(".,:/-+*%‰")
_COURTESIES = STOP_WORDS.union(keys((files(__package__) / "courtesies.txt").read_text("utf-8")))
"""A sentence of only these words, such as "Have a nice day", states no fact."""


def wording(db: Database, memory: Draft | Entry) -> bytes:
    """A digest that is equal for two memories whose statements are equal under `as_fact`."""
    stated = items.statement(memory.text, memory.key, memory.data)
    return db.hasher(f"={' '.join(as_fact(stated)) or stated.strip()}").digest()


def is_courtesy(text: str) -> bool:
    return _COURTESIES.issuperset(as_fact(text) or [text])


def is_commonplace(text: str, subject: str | None) -> bool:
    """Whether anyone might say it. The same words from another source are then another fact."""
    is_generic = len(keys(text)) < FEWEST_WORDS or is_courtesy(text)
    return is_generic and not contains_name(text, subject)


def note(db: Database, entry: Entry, selector: Selector | None = None) -> None:
    """Store the digests of a forgotten memory. With a selector, also those of its sentences."""
    own = [_owner(entry)] if entry.subject else [_NAMED]
    if contains_name(entry.text, entry.subject):
        own.append(_scope("about", entry.subject))
    if selector and selector.subject:
        own += [_scope("about", selector.subject), _under(selector.subject.split("."))]
    if selector and selector.source and not entry.subject:
        own.append(_scope("from", selector.source))
    unfiled = [_UNFILED]
    if is_commonplace(entry.text, entry.subject):
        unfiled = [_scope("unfiled from", source) for source in (entry.source, None)]
    noted = {wording(db, entry): [*own, *unfiled]}
    for run in _runs(entry) if selector else ():
        noted[[*prefix_digests(db, run)][-1]] = [*own, _UNFILED]
    db.run_each(
        "INSERT OR IGNORE INTO repeats VALUES (?, ?)",
        ((digest, db.hasher(scope).digest()) for digest in noted for scope in noted[digest]),
    )


def is_noted(db: Database, digest: bytes, entry: Entry) -> bool:
    sql = "SELECT 1 FROM repeats WHERE digest = ? AND scope = ?"
    return bool(db.value(sql, digest, db.hasher(_owner(entry)).digest()))


def is_repeat(db: Database, draft: Draft, replaced: Entry | None = None) -> bool:
    """Whether the draft repeats forgotten words, other than those that `replaced` already has."""
    present = {digest for digest, *_ in _noted_parts(db, replaced)} if replaced else set()
    if format_1.has_repeats(db):
        spellings = {draft.text, " ".join(as_fact(draft.text))}
        is_present = replaced and format_1.is_repeat(db, replaced.text, draft.subject)
        if not is_present and any(format_1.is_repeat(db, t, draft.subject) for t in spellings):
            return True
    if not db.value("SELECT 1 FROM repeats LIMIT 1"):
        return False
    scopes = _scopes(draft)
    # Older stores have scopes without the letter case of ids.
    scopes += [_CASE_SENSITIVE_WORDS.sub("", scope) for scope in scopes]
    scope_digests = {db.hasher(scope).digest() for scope in scopes}
    named = db.hasher(_NAMED).digest()
    return any(
        scope in scope_digests or (scope == named and contains_name(part, draft.subject))
        for digest, scope, part in _noted_parts(db, draft)
        if digest not in present
    )


def _noted_parts(db: Database, draft: Draft | Entry) -> Iterator[tuple[bytes, bytes, str]]:
    """The digest, scope and words of each part of the draft that was forgotten."""
    whole = wording(db, draft)
    for scope in db.column("SELECT scope FROM repeats WHERE digest = ?", whole):
        yield whole, scope, draft.text
    said = as_fact(draft.text)

    @cache
    def clause_endings() -> set[tuple[str, ...]]:
        clauses = map(as_fact, _CLAUSE_END.split(draft.text))
        return {clause[-size:] for clause in clauses for size in range(1, _FEWEST_CHARACTERS)}

    for start in range(len(said) - FEWEST_WORDS + 1):
        digests = list(prefix_digests(db, said[start : start + MOST_WORDS]))
        sql = f"SELECT digest, scope FROM repeats WHERE digest IN ({','.join('?' * len(digests))})"
        for digest, scope in db.run(sql, *digests).fetchall():
            run = said[start : start + FEWEST_WORDS + digests.index(digest)]
            # A few characters may be the start of someone else's name.
            is_brief = len(run) < _FEWEST_CHARACTERS and all(map(is_unspaced, run))
            if is_brief and not draft.subject and run not in clause_endings():
                continue
            if len(run) == MOST_WORDS or not _splits_a_value(said, start, start + len(run)):
                yield digest, scope, " ".join(run)


def _splits_a_value(said: Sequence[str], start: int, end: int) -> bool:
    """Whether the run starts or ends inside a value, as "dose is 5" does in "dose is 5.5"."""
    opens_inside = start > 0 and said[start - 1] in _IN_NUMBER and said[start][0].isdigit()
    is_value = len(said[end - 1]) <= 2 or said[end - 1][-1].isdigit()
    return opens_inside or (is_value and end < len(said) and said[end] in _AFTER_VALUE)


def _runs(entry: Entry) -> Iterator[tuple[str, ...]]:
    """The runs of words in the memory's sentences whose digests are stored."""
    is_item = bool(items.namespace(entry.key))
    for sentence in sentences(_MORE_SENTENCE_ENDS.sub("\n", f"{entry.text}\n")):
        said, spoken = as_fact(sentence), WORD.findall(sentence)
        # An item's id or date has many parts, and other items share it.
        if is_item and not any(map(is_unspaced, spoken)):
            spoken = sentence.split()
        if min(len(spoken), len(said)) < FEWEST_WORDS or is_courtesy(sentence):
            continue
        for start in range(0, len(said), MOST_WORDS):
            # The last run overlaps the one before, so that it is never too short to be specific.
            first = max(min(start, len(said) - MOST_WORDS), 0)
            yield said[first : first + MOST_WORDS]


def _scopes(draft: Draft) -> list[str]:
    """The scopes whose digests refuse this write."""
    path, source = items.namespace(draft.key), _scope("from", draft.source)
    if not draft.subject:
        return [source, _UNFILED, _scope("unfiled from", draft.source)]
    above = (_under(path[:depth]) for depth in range(1, len(path) + 1))
    return [source, _owner(draft), _scope("about", draft.subject), *above]


def _owner(memory: Entry | Draft) -> str:
    """The scope of a memory's subject.

    For an item it includes the namespace, because two users' items may have the same `subject`
    field.
    """
    path, about = items.namespace(memory.key), _scope("about", memory.subject)
    is_own_field = path and memory.subject != ".".join(path)
    return f"{about} {_under(path)}" if is_own_field else about


def _scope(relation: str, label: str | None) -> str:
    return f"{relation} {folded_name(label)!r}{_letter_case(label)}"


def _under(path: Sequence[str]) -> str:
    return f"under {items.folded_path(path)!r}{_letter_case('.'.join(path))}"


def _letter_case(label: str | None) -> str:
    return "".join(f"\0{word}" for word in case_sensitive_words(label))
