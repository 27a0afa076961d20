"""Find the memories that a request to forget affects."""

import difflib
import sqlite3
from collections import defaultdict
from dataclasses import dataclass

import regex

from unlearner.core.errors import InputError
from unlearner.core.folding import as_name, letters
from unlearner.core.names import contains_name, folded_name, is_distinctive, same_label
from unlearner.core.text import STOP_WORDS
from unlearner.memory import items, repeats, rows
from unlearner.memory.database import AMONG, Database
from unlearner.memory.entries import Entry, Selector

REWRITABLE = "kind != 'episode' AND key IS NULL"
"""An episode records what happened, and only its writer knows the format of a keyed value."""
_SHORTEST_NAME_PART = 3
"""A shorter word of a name occurs in many texts by chance."""
_MOST_SUGGESTIONS = 3
"""The nearest labels that a message offers. Further ones are seldom what was meant."""


@dataclass(frozen=True)
class Affected:
    """The serials of the affected memories, in ascending order."""

    named: list[int]
    """The memories that the selector matches."""
    selected: list[int]
    """The named memories, their copies, and the other values of their keys."""
    derived: list[int]
    mentions: list[int]
    """The memories that remain, although they name the subject or have the same words."""
    to_review: list[int]
    """The mentions that say something about the subject, and so make the request incomplete."""


def find_affected(db: Database, selector: Selector) -> Affected:
    named = sorted(_named(db, selector))
    copies, possible_copies = _copies(db, named)
    selected = {*named, *copies, *_other_values(db, named)}
    removed = _with_descendants(db, selected)
    mentioning = _mentioning(db, selector.subject, removed) if selector.subject else []
    about_subject = {
        serial
        for serial in mentioning
        for entry in rows.read_serials(db, [serial])
        if _is_about(entry, selector.subject or "")
    }
    if selector.mentions == "remove":
        selected |= about_subject
        removed = _with_descendants(db, selected)
    return Affected(
        named,
        sorted(selected),
        derived=sorted(removed - selected),
        mentions=sorted({*possible_copies, *mentioning} - removed),
        to_review=sorted(about_subject) if selector.mentions == "review" else [],
    )


def rewritten(db: Database, affected: Affected) -> list[int]:
    """The derived memories that a summariser would rewrite."""
    gone = {*affected.selected, *affected.derived}
    for serial in sorted(rows.serials(db, f"serial {AMONG} AND {REWRITABLE}", affected.derived)):
        if any(p["text"] and p["serial"] not in gone for p in rows.sources(db, serial)):
            gone.remove(serial)
    return [serial for serial in affected.derived if serial not in gone]


def suggestions(db: Database, selector: Selector) -> list[str]:
    """For a request that matched nothing, the stored subjects or sources that are most similar."""
    column = "subject" if selector.subject else "source"
    if not (label := selector.subject or selector.source):
        return []
    sql = f"SELECT DISTINCT {column} FROM memories WHERE {column} IS NOT NULL AND +state = 'live'"
    stored = {one.casefold(): one for one in db.column(sql)}
    close = difflib.get_close_matches(label.casefold(), stored, _MOST_SUGGESTIONS)
    longer = [one for one in stored.values() if contains_name(one, label)]
    return list(dict.fromkeys([*longer, *(stored[one] for one in close)]))[:_MOST_SUGGESTIONS]


def _mentioning(db: Database, subject: str, excluded: set[int]) -> list[int]:
    """The other live memories that name the subject in their text, data or labels.

    This reads every memory, because the keyword index does not contain every word.
    """
    whole = {subject}
    if "@" not in subject and " " not in subject:
        whole.add(subject.rpartition(".")[2])
    is_personal_name = not regex.search(r"[\d@/]", subject)
    parts = [
        part
        for part in (subject.split() if is_personal_name else ())
        if len(as_name(part)) >= _SHORTEST_NAME_PART and as_name(part) not in STOP_WORDS
    ]
    name_keys = set(filter(is_distinctive, map(as_name, [*whole, *parts])))
    sql = "SELECT serial, text, subject, source, key, data FROM memories WHERE +state = 'live'"
    serials = []
    for serial, text, other, source, key, data in db.run(sql) if name_keys else ():
        content = f"{text}\n{other or ''}\n{source or ''}\n{key or ''}"
        if data:
            # The stored JSON is ASCII, so it is enough to decode its escapes.
            content += f"\n{data.encode().decode('unicode_escape')}"
        if serial in excluded or not any(map(letters(content).__contains__, name_keys)):
            continue
        has_whole_name = any(contains_name(content, name) for name in whole)
        if has_whole_name or any(contains_name(text, part, capitalised=True) for part in parts):
            serials.append(serial)
    return serials


def _with_descendants(db: Database, serials: set[int]) -> set[int]:
    sql = (
        "WITH RECURSIVE reached(serial) AS (SELECT value FROM json_each(?) "
        "UNION SELECT child FROM lineage JOIN reached ON parent = serial) SELECT * FROM reached"
    )
    return set(db.column(sql, sorted(serials)))


def _is_about(entry: Entry, subject: str) -> bool:
    """Whether the memory's text or data names the subject. Its labels do not count."""
    is_item = items.namespace(entry.key) and isinstance(entry.data, dict)
    data = entry.data.get("value") if is_item else entry.data
    said = [entry.text, *(f"{' '.join(path)} {leaf}" for path, leaf in items.leaves(data))]
    content = "\n".join(said)
    if contains_name(content, subject):
        return True
    # "Dana likes tea", with the subject Dana Smith, says nothing about Dana Oake.
    is_in_words = " " in subject
    parts = subject.split() if is_in_words else [subject.rpartition(".")[2]]
    return any(
        contains_name(content, part, capitalised=is_in_words)
        for part in parts
        if not contains_name(entry.subject or "", part)
    )


def _named(db: Database, selector: Selector) -> list[int]:
    if selector.key:
        return rows.serials(db, "key = ?", selector.key)
    for label, filed in ((selector.subject, rows.about), (selector.source, rows.from_source)):
        if label:
            return rows.serials(db, *filed(label))
    ids = list(selector.ids)
    known = db.column(
        f"SELECT id FROM memories WHERE id {AMONG} UNION SELECT id FROM forgotten WHERE id {AMONG}",
        *(ids, ids),
    )
    if unknown := set(ids) - set(known):
        raise InputError(f"There is no memory {min(unknown)!r}, so nothing was forgotten.")
    return db.column(
        "WITH RECURSIVE meant(id) AS (SELECT value FROM json_each(?) "
        "UNION SELECT successor FROM forgotten JOIN meant USING (id)) "
        "SELECT memories.serial FROM memories JOIN meant USING (id)",
        ids,
    )


def _other_values(db: Database, serials: list[int]) -> set[int]:
    """The earlier and later values of their keys, unless those are about someone else."""
    sql = f"SELECT DISTINCT key, subject FROM memories WHERE serial {AMONG} AND key IS NOT NULL"
    return {
        serial
        for key, subject in db.run(sql, serials).fetchall()
        for serial, other in db.run("SELECT serial, subject FROM memories WHERE key = ?", key)
        if rows.inherits(other, subject)
    }


def _copies(db: Database, serials: list[int]) -> tuple[set[int], set[int]]:
    """Other memories with the same words: the certain copies, and the possible ones."""
    select = "SELECT serial, wording, text, subject, source, key FROM memories WHERE {}".format
    originals: dict[bytes, list[sqlite3.Row]] = defaultdict(list)
    for row in db.run(select(f"serial {AMONG} AND wording IS NOT NULL"), serials):
        originals[row["wording"]].append(row)
    named, certain, possible = set(serials), set(), set()
    for wording, group in originals.items():
        others = [r for r in db.run(select("wording = ?"), wording) if r["serial"] not in named]
        if not others:
            continue
        text, has_no_key = group[0]["text"], any(row["key"] is None for row in group)
        subjects, sources = {row["subject"] for row in group}, defaultdict(set)
        for row in group:
            sources[folded_name(row["source"])].add(row["source"])
        is_unfiled = any(not row["subject"] and not row["source"] for row in group)
        is_named = any(contains_name(text, subject) for subject in subjects)
        is_commonplace = not is_named and repeats.is_commonplace(text, None)
        for serial, _, _, subject, source, key in others:
            if subject:
                is_copy = any(same_label(subject, own) for own in subjects)
                is_copy |= None in subjects and contains_name(text, subject)
            else:
                similar = sources[folded_name(source)]
                is_copy = is_named or not source or any(same_label(source, s) for s in similar)
                is_copy |= is_unfiled and not is_commonplace
            # A memory with a key is never removed as a copy. Its writer expects to find it.
            if is_copy and has_no_key and key is None:
                certain.add(serial)
            elif is_copy or not (subject or is_commonplace):
                possible.add(serial)
    return certain, possible
