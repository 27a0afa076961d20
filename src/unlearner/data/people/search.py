"""Two passes over the files: for the rows that name a person, and for those with their details."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace

import regex
from rapidfuzz import fuzz, process, utils

from unlearner.core.errors import InputError
from unlearner.core.folding import letters, with_plain_spaces
from unlearner.core.progress import Progress
from unlearner.data.people.details import CONTACTS, WORDS, Detail, details_in
from unlearner.data.people.files import TrainingFile
from unlearner.data.people.names import people_in, same_person
from unlearner.data.people.namesakes import namesakes_details
from unlearner.data.people.person import Person, Reading
from unlearner.data.people.rows import Row
from unlearner.data.records import limits

_MOST_ROWS, _MOST_LISTED = 50_000, 10
_OURS = regex.compile(
    r"(?i)\b(?:us|our(?! records| system| file)|helpline|hotline|support (?:on|at|line))\b"
    r"[^.!?\n]*$"
)
_MAILBOX = regex.compile(r"(?i)(?:support|help\w*|info|sales|billing|hello|contact|no-?reply)@")
_A_SECOND = regex.compile(r"(?i)\b(?:new|moved|changed|also|other|work|mobile|old|updated)\b")
_REASONS = {
    "full": "Names the person.",
    "initial": "Has the person's initial and surname, which fit nobody else here.",
    "title": "Has the person's surname, which nobody else here has.",
    "misspelt": "Names the person, with a letter amiss.",
}


@dataclass(frozen=True)
class Match:
    file: TrainingFile
    row: Row
    reason: str
    shared: bool
    """Whether the row is also about someone else."""


@dataclass(frozen=True)
class Dossier:
    person: Person
    matches: list[Match]
    notes: list[str]


@dataclass(frozen=True)
class _Seen:
    file: TrainingFile
    row: Row
    reading: Reading

    @property
    def forms(self) -> set[str]:
        return {mention.form for mention in self.reading.mentions}


@dataclass
class _Claim:
    """The evidence on whose a detail is."""

    detail: Detail
    own_rows: int = 0
    other_rows: int = 0
    others: set[str] = field(default_factory=set)
    is_the_companys: bool = False
    is_given: bool = False
    """By the user, whose word outweighs any count of rows."""

    @property
    def is_common(self) -> bool:
        is_shared = len(self.others) > 1 and self.other_rows >= self.own_rows
        return self.is_the_companys or (is_shared and not self.is_given)

    @property
    def holds(self) -> bool:
        is_mostly_own = not self.other_rows or self.own_rows > self.other_rows
        return not self.is_common and (self.is_given or is_mostly_own)


def search(asked: Person, files: Sequence[TrainingFile], progress: Progress) -> Dossier:
    seen, relatives = _by_name(asked, files, progress)
    named = [one for one in seen if "full" in one.forms]
    claims = _claims(named)
    claims |= {detail.mark: _Claim(detail, is_given=True) for detail in asked.details}
    holding = _by_details(asked, claims, files, progress) if claims else []
    # A number in a cell of its own, and in no other row, only labels that row.
    uses = Counter(mark for one in holding for mark in {d.mark for d in one.reading.details})
    cells = {text for one in named for _, text in one.row.parts}
    learnt = [
        detail
        for detail in (claim.detail for claim in claims.values() if claim.holds)
        if detail.kind != "number" or uses[detail.mark] > 1 or detail.text not in cells
    ]
    alone = [one for one in (*named, *holding) if not one.reading.others]
    is_explained = any(_A_SECOND.search(one.row.text) and one.reading.details for one in named)
    together = [one.reading.details for one in alone]
    theirs = namesakes_details(asked, learnt, together, is_explained) if asked.names else set()
    person = replace(asked, details=[detail for detail in learnt if detail.mark not in theirs])
    judge = _Judge(person, claims, theirs, relatives)
    candidates = {(files.index(one.file), one.row.number): one for one in (*seen, *holding)}
    judged = [(one, judge.match(one)) for _, one in sorted(candidates.items())]
    if not (matches := [match for _, match in judged if match]):
        raise InputError(_nobody(asked, files, progress))
    notes = []
    if doubtful := [one for one, match in judged if not match and one.forms]:
        places = ", ".join(
            f"{one.file.origin} row {one.row.number}" for one in doubtful[:_MOST_LISTED]
        )
        notes.append(
            f"Left out {len(doubtful):,} rows whose name may be someone else's ({places}). "
            "To take them, give that spelling or detail with --alias."
        )
    return Dossier(person, matches, notes)


def each_row(
    files: Sequence[TrainingFile], progress: Progress, stage: str
) -> Iterator[tuple[TrainingFile, Row]]:
    for file in files:
        for row in file.rows(progress.stage(stage)):
            yield file, row


def _by_name(
    person: Person, files: Sequence[TrainingFile], progress: Progress
) -> tuple[list[_Seen], set[str]]:
    """Also the others of that surname."""
    seen, relatives = [], set()
    for file, row in each_row(files, progress, "Looking for the name") if person.names else ():
        row_letters = letters(row.text)
        if any(name.may_be_in(row_letters) for name in person.spellings):
            reading = person.read(row.without_staff())
            relatives |= {
                other
                for other in reading.other_names
                if any(name.is_rival(other, "title") for name in person.spellings)
            }
            if not reading.mentions and reading.text != row.text:
                reading = person.read(row.text)
            if reading.mentions:
                seen.append(_Seen(file, row, reading))
                limits.enforce(len(seen), _MOST_ROWS, "rows on one person", file.origin)
    return seen, relatives


def _claims(named: Sequence[_Seen]) -> dict[str, _Claim]:
    claims: dict[str, _Claim] = {}
    for one in named:
        for detail in {
            d.mark: d for d in one.reading.details if one.reading.is_nearest(d)
        }.values():
            claim = claims.setdefault(detail.mark, _Claim(detail))
            claim.own_rows += not one.reading.others
    return claims


def _by_details(
    person: Person, claims: dict[str, _Claim], files: Sequence[TrainingFile], progress: Progress
) -> list[_Seen]:
    """Adds to the evidence. A detail that proves to be common is no longer sought."""

    def pattern() -> regex.Pattern[str]:
        needles = {claim.detail.needle for claim in claims.values() if not claim.is_common}
        return regex.compile("|".join(map(regex.escape, needles)) or "(?!)")

    sought, holding = pattern(), []
    contacts: dict[str, set[str]] = defaultdict(set)
    for file, row in each_row(files, progress, "Looking for the details"):
        if not sought.search(letters(row.text)):
            continue
        reading = person.read(row.without_staff())
        held = [d for d in reading.details if d.mark in claims and d.is_same(claims[d.mark].detail)]
        for mark in {detail.mark for detail in held if not claims[detail.mark].is_common}:
            claim = claims[mark]
            claim.is_the_companys = not claim.is_given and _is_the_companys(claim.detail, row)
            if reading.others and not reading.mentions:
                claim.other_rows += 1
                claim.others.update(map(same_person, reading.other_names[:1]))
            elif claim.detail.kind == "phone" and not reading.mentions:
                # A number under many people's addresses is a signature.
                strange = [
                    d for d in reading.details if d.kind in CONTACTS and d.mark not in claims
                ]
                contacts[mark].update(detail.mark for detail in strange[:1])
                claim.is_the_companys |= len(contacts[mark]) > 2
            sought = pattern() if claim.is_common else sought
        if held:
            holding.append(_Seen(file, row, reading))
            limits.enforce(len(holding), _MOST_ROWS, "rows on one person", file.origin)
    return holding


def _is_the_companys(detail: Detail, row: Row) -> bool:
    said = with_plain_spaces(row.by_the_company())
    prompts = "\n".join(text for role, text in row.parts if role in ("system", "developer"))
    is_ours = any(
        own.is_same(detail) and _OURS.search(said, max(own.start - 40, 0), own.start)
        for own in details_in(said) * (detail.kind in CONTACTS)
    )
    is_given = any(map(detail.is_same, details_in(prompts))) and not people_in(prompts)
    return is_ours or is_given or bool(_MAILBOX.match(detail.text))


@dataclass(frozen=True)
class _Judge:
    person: Person
    claims: dict[str, _Claim]
    namesakes_marks: set[str]
    relatives: set[str]

    def match(self, seen: _Seen) -> Match | None:
        reading, forms = seen.reading, seen.forms
        own = list(filter(self.person.owns, reading.details))
        foreign = [d for d in reading.details if d not in own and not self._is_common(d)]
        has_foreign_contact = any(detail.kind in CONTACTS for detail in foreign)
        shared = bool(reading.others)
        if not own and any(detail.mark in self.namesakes_marks for detail in reading.details):
            return None
        if "full" in forms and self.namesakes_marks and not own:
            return Match(seen.file, seen.row, "Names the person, or their namesake.", True)
        if "full" in forms:
            return Match(seen.file, seen.row, _REASONS["full"], shared)
        # What a household shares does not make the other member's row this person's.
        telling = [
            detail
            for detail in own
            if not self.claims[detail.mark].other_rows
            or (detail.kind == "number" if shared else not foreign)
        ]
        if telling:
            kinds = " and ".join(dict.fromkeys(WORDS[detail.kind] for detail in telling))
            return Match(seen.file, seen.row, f"Holds the person's {kinds}.", shared)
        for form in sorted(forms):
            if not has_foreign_contact and not self.namesakes_marks and not self._has_rival(form):
                return Match(seen.file, seen.row, _REASONS[form], shared)
        return None

    def _is_common(self, detail: Detail) -> bool:
        return detail.mark in self.claims and self.claims[detail.mark].is_common

    def _has_rival(self, form: str) -> bool:
        pairs = ((name, other) for name in self.person.spellings for other in self.relatives)
        return form != "misspelt" and any(name.is_rival(other, form) for name, other in pairs)


def _nobody(person: Person, files: Sequence[TrainingFile], progress: Progress) -> str:
    asked = person.names[0] if person.names else person.details[0].text
    nearest: Counter[str] = Counter()
    for _, row in each_row(files, progress, "Looking for the nearest names"):
        names = [row.text[start:end] for start, end in people_in(row.text)]
        options = {"scorer": fuzz.token_sort_ratio, "processor": utils.default_process}
        for name, score, _ in process.extract(asked, names, **options):  # type: ignore[call-overload]
            nearest[name] = score
        if len(nearest) > _MOST_LISTED:
            nearest = Counter(dict(nearest.most_common(3)))
    listed = ", ".join(name for name, _ in nearest.most_common(3))
    return f"No row is about {asked}." + f" The nearest names are: {listed}." * bool(listed)
