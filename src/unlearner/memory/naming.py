"""Find a subject in memories that are not filed under it."""

import difflib

import regex

from unlearner.core.folding import as_name, letters
from unlearner.core.names import find_names
from unlearner.core.text import STOP_WORDS
from unlearner.memory.database import Database
from unlearner.memory.entries import Selector

# Shorter numbers, and shorter parts of a name, stand in many texts by chance.
_SHORTEST_NUMBER = 4
_SHORTEST_PART = 3
_MOST_SUGGESTED = 3


def names(text: str, name: str | None, *, capitalised: bool = False) -> bool:
    """Whether the name stands in the text as whole words, however it is spelt."""
    if not name or not _is_telling(sought := as_name(name)) or sought not in letters(text):
        return False
    needs_capital = capitalised or sought in STOP_WORDS
    # A store's labels are the same with any spacing, so its texts are matched likewise.
    spans = find_names(text, [name], shortest_run_together=0)
    return any(not (needs_capital and text[start].islower()) for start, _ in spans)


def mentioning(db: Database, subject: str, reached: set[int]) -> list[int]:
    """The other live memories that name it. All are read, since not every word is indexed."""
    whole = {subject}
    if "@" not in subject and " " not in subject:
        whole.add(subject.rpartition(".")[2])
    is_personal_name = not regex.search(r"[\d@/]", subject)
    parts = [
        part
        for part in (subject.split() if is_personal_name else ())
        if len(as_name(part)) >= _SHORTEST_PART and as_name(part) not in STOP_WORDS
    ]
    sought = set(filter(_is_telling, map(as_name, [*whole, *parts])))
    sql = "SELECT serial, text, subject, source, key, data FROM memories WHERE +state = 'live'"
    serials = []
    for serial, text, other, source, key, data in db.run(sql) if sought else ():
        held = f"{text}\n{other or ''}\n{source or ''}\n{key or ''}"
        if data:
            # The JSON is ASCII. Only its escapes need undoing.
            held += f"\n{data.encode().decode('unicode_escape')}"
        if serial in reached or not any(map(letters(held).__contains__, sought)):
            continue
        if any(names(held, name) for name in whole) or any(
            names(text, part, capitalised=True) for part in parts
        ):
            serials.append(serial)
    return serials


def suggestions(db: Database, selector: Selector) -> list[str]:
    """The stored subjects or sources that a request which matched nothing may have meant."""
    column = "subject" if selector.subject else "source"
    if not (label := selector.subject or selector.source):
        return []
    sql = f"SELECT DISTINCT {column} FROM memories WHERE {column} IS NOT NULL AND +state = 'live'"
    stored = {one.casefold(): one for one in db.column(sql)}
    close = difflib.get_close_matches(label.casefold(), stored, _MOST_SUGGESTED)
    longer = [one for one in stored.values() if names(one, label)]
    return list(dict.fromkeys([*longer, *(stored[one] for one in close)]))[:_MOST_SUGGESTED]


def _is_telling(name: str) -> bool:
    """The subjects `2` and `a` stand in many texts that are not about them."""
    return len(name) >= (_SHORTEST_NUMBER if name.isdigit() else 2)
