"""Follow the links from the rows that name a person to the person's other rows."""

from collections import Counter, defaultdict
from collections.abc import Collection, Iterable, Iterator
from dataclasses import replace
from itertools import islice, takewhile

import regex

from unlearner.core.errors import InputError
from unlearner.core.folding import as_name
from unlearner.core.identifiers import (
    KIND_NAMES,
    PERSON_LABELS,
    SERIAL_DIGITS,
    Identifier,
    is_serial,
)
from unlearner.core.names import find_names
from unlearner.core.text import STOP_WORDS
from unlearner.data.people.evidence import MANY_PEOPLE, MOST_DOUBTFUL_ROWS, Claim, Evidence
from unlearner.data.people.other_people import known_names, person_key
from unlearner.data.people.scanning import REQUESTER, Occurrence, Person, ScannedRow
from unlearner.data.people.structure import Structure
from unlearner.data.records import limits

Steps = Iterator[Iterable[str]]
"""A search that pauses to yield the fragments that it will look up next.

This lets the searches for several people share each pass over the index.
"""

_MOST_ROWS_OF_PERSON = 50_000
"""A search that takes more rows stops with an error."""
_MOST_LINKS = 20
"""Real chains have three or four links. Each further link takes a pass over the index."""
_MOST_ROWS_OF_NICKNAME = 500
"""A given name that is in more rows belongs to more than one person."""
_ROWS_FOR_NAMES = 100
"""How many of the person's rows are read to learn the name, or a nickname."""
_MOST_NAMESAKES_LISTED = 5
"""The message that asks which person is meant must stay readable."""

_WEAK_FORMS = {
    "partial": "Has the person's name without its middle name or suffix",
    "nickname": "Has the person's alias alone",
    "initial": "Has the person's initial and surname",
    "title": "Has the person's surname after a title",
    "misspelt": "Has the person's name with one wrong letter",
    "similar": "Has an inflected or a longer form of the person's name",
}
_CAPITALISED = regex.compile(r"\b\p{Lu}\p{Ll}{2,}\b")


class Linker:
    """The search for one person.

    It first takes the rows that have the name or a given identifier. Then it decides which of the
    identifiers in those rows are the person's, takes the rows that have them, and repeats.

    `taken` has the person's rows, and `doubtful` those that may be the person's. Both map a row's
    id to the reason.
    """

    def __init__(self, structure: Structure, person: Person) -> None:
        self.structure, self.index, self.person = structure, structure.index, person
        self.evidence = Evidence(structure, person)
        self.taken: dict[int, str] = {}
        self.doubtful: dict[int, str] = {}
        self.rejected: set[int] = set()
        """Rows that have the name or an identifier, and belong to someone else."""
        self.shared: set[int] = set()
        self.notes: list[str] = []
        self.has_namesake = False
        self._accepted: dict[str, tuple[Identifier, list[int]]] = {}
        """By key, each identifier that is the person's, with the rows that it links."""
        self._shorter_keys: set[str] = set()
        self._claims: dict[str, list[Claim]] = {}
        """By key, the identifiers in the person's rows whose owner is still undecided."""
        self._decided: set[str] = set()
        self._in_others_records: set[int] = set()
        """Rows that name the person inside someone else's conversation or account."""
        self._rows_are_fixed = False
        """Whether the user has listed the rows, so that no others may be taken."""

    @property
    def identifiers(self) -> list[Identifier]:
        """The person's identifiers, without short case numbers, which may be reused later."""
        values = (v for v, rows in self._accepted.values() if not rows or rows[0] in self.taken)
        return [v for v in values if v.label in PERSON_LABELS or len(v.text) >= SERIAL_DIGITS]

    def search(self, *, may_ask: bool = True, needs_id: bool = False) -> Steps:
        """Find the person's rows.

        Args:
            may_ask: Whether a user can say which of two namesakes is meant. If not, the
                identifiers come from a ledger, and may now belong to someone else.
            needs_id: Whether a namesake is known to exist, so that the name alone proves nothing.
        """
        given = self.person.identifiers
        yield [fragment for value in given for fragment in self.evidence.fragments(value)]
        given = [self._labelled(value) if may_ask else value for value in given]
        if may_ask and not self.person.names:
            samples = (islice(self.evidence.rows_having(one), _ROWS_FOR_NAMES) for one in given)
            yield from self._learn_name([row for rows in samples for row in rows])
        mentioning, rivals = self._rows_with_name()
        for row in mentioning:
            if "full" in row.forms or ("partial" in row.forms and "partial" not in rivals):
                self._take(row, "Names the person.")
        given_rows = {row for value in given for row in self._take_given(value, may_ask)}
        yield from self._follow(list(self.taken))
        self._separate_namesakes(given_rows, may_ask, needs_id)
        weak = [r for r in mentioning if r.id not in self.evidence.own_rows]
        yield from self._follow([row.id for row in weak if self._take_weak_mention(row, rivals)])
        yield from self._mark_nickname_rows()
        self._mark_adjacent_passages()

    def take_listed(self, own: Collection[int], doubtful: Iterable[int]) -> Steps:
        """Take exactly the rows `own`, and learn the person's identifiers from them."""
        if not self.person.names:
            yield from self._learn_name(list(map(self.evidence.row, own)))
        for row_id in own:
            self._take(self.evidence.row(row_id), "Listed in --rows.")
        self._rows_are_fixed = True
        for value in self.person.identifiers:
            self._accept(value, [])
        yield from self._follow(list(own))
        self.doubtful = dict.fromkeys(doubtful, "Listed as doubtful in --rows.")
        self.rejected |= {row.id for row in self._rows_with_name()[0]} - self.taken.keys()

    def _learn_name(self, rows: list[ScannedRow]) -> Steps:
        """Use the name that most of these rows, or their conversations, are about."""
        if not any(row.subject for row in rows):
            links = [link for row in rows[:_ROWS_FOR_NAMES] for link in self.evidence.links(row)]
            yield self.evidence.fragments_of(links)
            rows = []
            for linked in (self.evidence.sample_rows(link) for link in links):
                if len({person for row in linked for person in row.others}) < MANY_PEOPLE:
                    rows += linked
        subjects = [row.subject for row in rows if row.subject]
        said = [subject for subject in subjects if subject.field.speaker != "assistant"]
        # A reply in a conversation of several rows may be signed by an agent.
        with_user_turn = (row for row in rows if any(f.speaker == "user" for f in row.fields))
        subjects = said or [row.subject for row in with_user_turn if row.subject]
        for key, count in Counter(subject.person for subject in subjects).most_common(1):
            if 2 * count > len(subjects):
                name = next(subject.text for subject in subjects if subject.person == key)
                self.person = replace(self.person, names=(name,))
                yield self.person.fragments
                self.structure.learn_name_columns(self.person)
                self.evidence = Evidence(self.structure, self.person)

    def _rows_with_name(self) -> tuple[list[ScannedRow], set[str]]:
        """The rows with any form of the name, and the forms that also fit someone else."""
        rows, others, rivals = [], set(), set()
        for row_id in self.index.rows_with(self.person.fragments):
            row = self.evidence.row(row_id)
            others |= row.others
            if "different" in row.forms:
                rivals |= {"partial", "initial", "title"}
            if row.forms - {"different"}:
                rows.append(row)
        nicknames = set(map(person_key, self.person.nicknames))
        for parts in map(str.split, others):
            for name in self.person.parsed_names:
                if name.family in parts:
                    rivals.add("title")
                    if any(part[0] == name.given[:1] for part in parts if part != name.family):
                        rivals.add("initial")
            if nicknames.intersection(parts):
                rivals.add("nickname")
        return rows, rivals

    def _labelled(self, given: Identifier) -> Identifier:
        """Add a label to bare digits, which may be a customer's number or a ticket's."""
        if given.kind != "number" or given.label:
            return given
        rows = self.evidence.rows_having(given)
        found = [(row, o.identifier) for row in rows for o in row.find(given)]
        if any(value.key == given.key for _, value in found):
            return given
        named = {value.key: value for row, value in found if "full" in row.forms}
        personal = {value.key: value for _, value in found if value.label in PERSON_LABELS}
        meant = named or personal or {value.key: value for _, value in found}
        if len(meant) > 1:
            labels = sorted(value.label for value in meant.values())
            raise InputError(
                f"{given.text} is the number of several things here ({', '.join(labels)}). "
                f"Say which, as in --id '{labels[0]} {given.text}'."
            )
        return next(iter(meant.values()), given)

    def _take_given(self, value: Identifier, is_from_user: bool) -> list[int]:
        """Take the rows that have an identifier that was given, and return their ids."""
        path = value.key.rpartition(":")[0]
        rows = list(self.evidence.rows_having(value, path))
        if value.kind == "number" and not value.text.isdecimal() and is_from_user:
            # An id may have any form, such as a user name, so its text is looked for too.
            hits = map(self.evidence.row, self.index.rows_with(self.evidence.fragments(value)))
            rows += [r for r in hits if any(find_names(f.text, [value.text]) for f in r.fields)]
        if not rows and is_from_user:
            self.notes.append(f"No row has the {KIND_NAMES[value.kind]} that was given.")
        # A short number may be someone else's by chance, and an old street may have a new tenant.
        is_unique = value.kind == "email" or value.label in PERSON_LABELS
        if is_unique or (is_from_user and (is_serial(value.text) or not value.text.isdecimal())):
            for row in rows:
                self._take(row, f"Has the {KIND_NAMES[value.kind]} that was given.")
        return self._accept(value, rows)

    def _take(self, row: ScannedRow, reason: str) -> None:
        if self._rows_are_fixed and row.id not in self.taken:
            self.rejected.add(row.id)
        elif row.id not in self.taken:
            self.taken[row.id], self.evidence.own_rows[row.id] = reason, row
            self.doubtful.pop(row.id, None)
            if row.others:
                self.shared.add(row.id)
            origin = self.index.files[0].origin
            limits.enforce(len(self.taken), _MOST_ROWS_OF_PERSON, "rows on one person", origin)

    def _doubt(self, row: ScannedRow, reason: str) -> None:
        if row.id not in self.taken and row.id not in self.rejected:
            self.doubtful.setdefault(row.id, reason)

    def _follow(self, new_rows: list[int]) -> Steps:
        """Judge the identifiers in the new rows, take the rows that they lead to, and repeat."""
        evidence = self.evidence
        for _ in range(_MOST_LINKS):
            if not new_rows:
                return
            for row_id in new_rows:
                self._claim_identifiers(evidence.row(row_id))
            firsts = sorted((claims[0][1] for claims in self._claims.values()), key=self._priority)
            yield evidence.fragments_of(firsts)
            samples = [evidence.sample_rows(occurrence, self.taken) for occurrence in firsts]
            links = (link for rows in samples for row in rows for link in evidence.links(row))
            yield evidence.fragments_of(links)
            known = len(self.taken)
            for occurrence, rows in zip(firsts, samples, strict=True):
                others = [row for row in rows if row.id not in self.taken]
                self._decide_owner(occurrence.identifier, others)
            new_rows = list(islice(self.taken, known, None))
        if new_rows:
            self.notes.append(
                f"Stopped after a chain of {_MOST_LINKS} links. More rows may follow."
            )

    def _claim_identifiers(self, row: ScannedRow) -> None:
        """Queue the row's identifiers that may be the person's, for `_decide_owner`."""
        # Beside "customer_id", a longer name such as "referring_customer_id" is someone else's.
        person_keys = (o for o in row.whole_values if o.identifier.label in PERSON_LABELS)
        longest_first = sorted(person_keys, key=lambda o: -len(o.field.path))
        main_keys = {o.identifier.label: o.identifier.key for o in longest_first}
        for occurrence in row.occurrences:
            value = occurrence.identifier
            if occurrence.fills_field and main_keys.get(value.label, value.key) != value.key:
                continue
            # A row that was found through a key is the person's, whoever it mentions.
            is_found_by_key = occurrence.fills_field and not row.forms
            is_own = is_found_by_key or row.owner(occurrence) in (REQUESTER, "")
            if is_own and value.key not in self._decided:
                self._claims.setdefault(value.key, []).append((row, occurrence))

    def _priority(self, occurrence: Occurrence) -> tuple[bool, bool, int]:
        """Keys are decided first, because they identify whole rows. Longer values come next."""
        is_key = self.structure.is_key(occurrence)
        is_personal = bool(self.structure.person_key_label(occurrence))
        return not is_personal, not is_key, -len(occurrence.identifier.key)

    def _decide_owner(self, value: Identifier, others: list[ScannedRow]) -> None:
        claims = [c for c in self._claims[value.key] if c[0].id not in self._in_others_records]
        is_known = value.key in self._accepted or value.key in self._shorter_keys
        ownership = "common" if is_known or not claims else self.evidence.judge(claims, others)
        if ownership == "doubtful":
            # It is judged again if more of the person's rows are found.
            reason = f"Has the same {KIND_NAMES[value.kind]} as the person, but it may be shared."
            is_contact = value.kind in ("email", "phone")
            for row in others:
                if is_contact:
                    owner = self.evidence.other_customer(row)
                else:
                    owner = self.evidence.other_owner(row, value)
                if not owner:
                    self._doubt(row, reason)
            return
        del self._claims[value.key]
        self._decided.add(value.key)
        if ownership == "own":
            self._accept(value, self.evidence.rows_having(value, claims[0][1].field.path))
        elif ownership == "another's" and self.structure.is_key(claims[0][1]):
            self._in_others_records.update(row.id for row, _ in claims)
            self.shared.update(row.id for row, _ in claims)

    def _accept(self, value: Identifier, rows: Iterable[ScannedRow]) -> list[int]:
        """Record the value as the person's, take the rows that have it, and return their ids."""
        linked, is_key, kind = [], False, KIND_NAMES[value.kind]
        for row in rows:
            occurrences = row.find(value)
            for label in filter(None, map(self.structure.person_key_label, occurrences)):
                self.evidence.own_keys.setdefault(label, set()).add(value.key)
            in_key = any(map(self.structure.is_key, occurrences))
            is_key |= in_key
            has_other_owner = row.id not in self.taken and self.evidence.other_owner(row, value)
            # A key outranks a name in the text, since the person's conversation may name others.
            key_decides = in_key and not (row.has_name_column or self.evidence.other_customer(row))
            if has_other_owner and not key_decides:
                # Whoever else has the street is a relative or a neighbour.
                if value.kind != "street":
                    self._doubt(row, f"Has the person's {kind}, but seems to be someone else's.")
            elif row.id not in self.rejected:
                what = f"{value.label} id".strip() if in_key else kind
                self._take(row, f"Has the person's {what}.")
            if row.id in self.taken:
                linked.append(row.id)
        # A number that labels one row is not an identifier of the person.
        if not is_key or len(linked) > 1 or value.label in PERSON_LABELS:
            self._accepted[value.key] = value, linked
            self._shorter_keys.update(value.shorter_keys)
        return linked

    def _separate_namesakes(self, given_rows: set[int], may_ask: bool, needs_id: bool) -> None:
        """Drop the rows of other people with the same name, or ask which person is meant.

        The rows are grouped by the identifiers that link them. Two groups belong to different
        people if they have different values of one kind, such as two e-mail addresses.
        """
        group_of = _connected_components(self.taken, (rows for _, rows in self._accepted.values()))
        details: dict[int, dict[str, str]] = defaultdict(dict)
        for value, rows in self._accepted.values():
            occurrences = [o for row_id in rows for o in self.evidence.row(row_id).find(value)]
            kinds = {self.structure.person_key_label(o) for o in occurrences} | {value.kind}
            is_clearly_own = not self.shared.issuperset(rows) or kinds - {"", value.kind}
            if is_clearly_own and not any(o.replaces_another for o in occurrences):
                for kind in kinds - {"", "number"}:
                    details[group_of[rows[0]]].setdefault(kind, value.text)
        named = {group_of[row_id] for row_id, row in self.evidence.own_rows.items() if row.forms}
        own = {group_of[row_id] for row_id in given_rows}
        # A given address that never appears with the name is a second one, and excludes no other.
        own_kinds = {s for g in own for s in details[g] if g in named or s not in KIND_NAMES}
        rivals = [group for group in sorted(named - own) if details[group]]
        counts = Counter(kind for group in rivals for kind in details[group])
        disputed = [kind for kind, count in counts.items() if count > 1]
        if disputed and may_ask and not own:
            choices = [details[g][disputed[0]] for g in rivals if disputed[0] in details[g]]
            raise InputError(
                f"There seem to be several people called {self.person.names[0]}: one with "
                f"{', and one with '.join(choices[:_MOST_NAMESAKES_LISTED])}. Which is meant? "
                "Repeat the command with --id (or --alias) and that detail, once for each that is "
                "theirs."
            )
        namesakes = {group for group in rivals if own_kinds & details[group].keys()}
        self.has_namesake = bool(namesakes or (disputed and own)) or needs_id
        unlinked = [row_id for row_id in self.taken if group_of[row_id] not in own]
        for row_id in unlinked if self.has_namesake else ():
            del self.taken[row_id]
            if group_of[row_id] in namesakes:
                self.rejected.add(row_id)
            else:
                self.doubtful[row_id] = "May be about the person, or about a namesake."
        self._claims.clear()
        if namesakes:
            self.notes.append(
                f"Left out {len(self.rejected):,} rows that have the name with other details, as a "
                "namesake's. If they are the same person's, add one of those details with --id."
            )

    def _take_weak_mention(self, row: ScannedRow, rivals: set[str]) -> bool:
        """Take a row with only a weak form of the name, if nobody else can be meant."""
        form = next(form for form in _WEAK_FORMS if form in row.forms)
        has_other_details = any(
            (o.identifier.kind != "number" or self.structure.person_key_label(o))
            and o.field.speaker in ("", "user")
            and o.identifier.key not in self._accepted
            for o in row.occurrences
        )
        if form == "similar" or form in rivals or has_other_details or self.has_namesake:
            if not self.evidence.other_customer(row):
                self._doubt(row, f"{_WEAK_FORMS[form]}, which may be someone else's.")
            return False
        self._take(row, f"{_WEAK_FORMS[form]}, which fits nobody else here.")
        return True

    def _mark_nickname_rows(self) -> Steps:
        """Mark as doubtful the rows with a given name that only the person's rows use."""
        uses: Counter[str] = Counter()
        alone = (self.evidence.row(row_id) for row_id in self.taken if row_id not in self.shared)
        for row in islice(alone, _ROWS_FOR_NAMES):
            uses.update({word for field in row.fields for word in _CAPITALISED.findall(field.text)})
        parts = {part for name in self.person.parsed_names for part in (name.given, name.family)}
        names = [
            word
            for word, count in uses.items()
            if (key := as_name(word)) not in STOP_WORDS
            and (key in parts or (count > 1 and key in known_names("first")))
        ]
        yield map(as_name, names)
        for name in names if not self.has_namesake else ():
            if len(hits := self.index.rows_with([as_name(name)])) > _MOST_ROWS_OF_NICKNAME:
                continue
            word, rows = regex.compile(rf"\b{name}\b"), []
            for row_id in (row_id for row_id in hits if row_id not in self.taken):
                if word.search(str(self.index.row(row_id).cells).replace("\\n", " ")):
                    rows.append(row := self.evidence.row(row_id))
                    if len(rows) > MOST_DOUBTFUL_ROWS or self.evidence.other_owner(row):
                        break
            else:
                for row in rows:
                    self._doubt(row, "Has a name that otherwise only the person's rows have.")

    def _mark_adjacent_passages(self) -> None:
        """In running text, mark the nameless passages next to the person's as doubtful."""
        for row_id in list(self.taken):
            section = self.index.section(row_id)
            if not section.table.is_document:
                continue
            below = range(row_id + 1, section.file.row_ids.stop)
            above = range(section.start, row_id)
            for side in (below, above):
                near = [self.evidence.row(other) for other in side[: MOST_DOUBTFUL_ROWS + 1]]
                unnamed = list(takewhile(lambda row: not row.subject, near))
                # Text above the name counts only if nothing above it names anyone, as in a letter.
                if side is below or len(unnamed) == len(side):
                    for row in unnamed:
                        self._doubt(row, "Is next to a passage about the person, and names nobody.")


def _connected_components(rows: Iterable[int], links: Iterable[list[int]]) -> dict[int, int]:
    """For each row, the first row of its connected component."""
    parents = {row: row for row in rows}

    def root(row: int) -> int:
        while parents[row] != row:
            parents[row] = parents[parents[row]]
            row = parents[row]
        return row

    for linked in links:
        for row in linked[1:]:
            first, second = sorted((root(linked[0]), root(row)))
            parents[second] = first
    return {row: root(row) for row in parents}
