"""Recognise e-mail addresses, phone numbers, streets and reference numbers, and compare them."""

import calendar
from collections.abc import Sequence
from functools import cache
from string import ascii_lowercase
from typing import Literal, NamedTuple

import regex

from unlearner.core.folding import UNSPACED, as_name, as_typed, with_plain_spaces
from unlearner.core.text import WORD_LISTS, keys

IdentifierKind = Literal["email", "phone", "street", "number"]
KIND_NAMES: dict[str, str] = {
    "email": "e-mail address",
    "phone": "phone number",
    "street": "street address",
    "number": "reference number",
}

_LABELS = WORD_LISTS["labels"]
PERSON_LABELS = frozenset(_LABELS["person"])
ID_LABELS = PERSON_LABELS.union(_LABELS["case"])
"""Labels of values that identify a person, or one order, conversation or similar case."""
STAFF_LABELS = frozenset(_LABELS["staff"])
IMPERSONAL_LABELS = STAFF_LABELS.union(_LABELS["impersonal"])
"""Labels such as "sku", "zip" and "agent", whose values identify no customer."""

LOCAL_DIGITS = 7
"""The digits in a phone number without its area code."""
SERIAL_DIGITS = 5
"""A number with fewer digits and no label is probably a quantity or a year."""
_SERIAL_CHARACTERS = 12
"""A code with fewer characters and no label is probably a word, such as "mp3" or "covid19"."""
_SHORTEST_CODE = SERIAL_DIGITS - 1
"""A label, a "#" or some letters make a slightly shorter number an identifier."""

STREET_ABBREVIATIONS: dict[str, str] = WORD_LISTS["street_abbreviations"]
_ROADS = "|".join([*STREET_ABBREVIATIONS, *STREET_ABBREVIATIONS.values(), "terrace", "crescent"])
_CHARACTER = rf"[\w--[{UNSPACED}]]"
_CAPITALISED = r"(?:\p{Lu}[\p{L}'’-]+|\d+(?:st|nd|rd|th)|[NSEW]\.?|St\.)"
_HOUSE = r"\d{1,5}[a-zA-Z]?"
_EMAIL_ADDRESS = (
    rf"[{_CHARACTER}][{_CHARACTER}.+-]{{0,63}}@[{_CHARACTER}-]{{1,63}}(?:\.[{_CHARACTER}-]+)+"
)
_DATE_OR_AMOUNT = (
    r"(?:\d{4}[-/.]\d\d?[-/.]\d\d?(?:T[\d:.]+Z?)?|\d\d?[-/.]\d\d?[-/.]\d{4}|\d[\d,]*\.\d\d"
    r"|(?:19|20)\d\d[-–](?:19|20)\d\d|(?:\d{1,3}\.){3}\d{1,3})(?![.-]?\w)"
    r"|\p{Sc} ?\d[\d,.]*|\d+(?: ?(?:pounds|dollars|euros)|[a-zA-Z]{1,3})\b(?!,? \p{Lu})"
    r"|(?<=, \p{Lu}\p{Lu},? )\d{5}\b"
)
_STREET = (
    rf"{_HOUSE},? (?:(?:{_CAPITALISED} ){{1,3}}\L<street_words>\b|Broadway\b"
    rf"|(?i:(?:\p{{L}}+ ){{1,2}}(?:{_ROADS})\b)"
    rf"|{_CAPITALISED}(?: {_CAPITALISED}){{1,2}}(?=, \p{{Lu}})"
    rf"|(?i:rue|avenue|boulevard|chemin|allée|impasse|quai)(?: \p{{Ll}}{{1,3}}){{0,2}}"
    rf" (?:\p{{Ll}}['’])?{_CAPITALISED}(?: {_CAPITALISED})?)"
    r"|(?:\p{Lu}[\p{L}-]{1,30}?(?: Stra(?:ß|ss)e|-Ring|(?i:stra(?:ß|ss)e|str\.|weg|gasse|platz"
    rf"|allee|gatan|vej|straat|laan))"
    rf"|(?:Via|Calle|Rua|[uU]l\.)(?: {_CAPITALISED}){{1,3}}),? {_HOUSE}\b"
)
_TOWN = r"(?:, (?:\d{4,5} )?(?!Flat|Ap(?:artmen)?t|Suite|Unit)(?P<town>\p{Lu}\p{L}+))?"
_PHONE = (
    r"(?:\+\d{1,3}[ .-]?)?(?:\(\d{1,5}\)[ .-]?)?\d{1,5}(?:[ .‐-―-]?\d){4,14}"
    rf"(?<=(?:\d\D{{0,2}}){{{LOCAL_DIGITS}}})(?=x\d|(?![{_CHARACTER}@]|-\w))"
)
_CODE = r"[A-Z]{2}\d\d(?: [A-Z\d]{4}){2,7}|(?=[A-Za-z_-]{0,40}\d)[A-Za-z\d]++(?:[-_][A-Za-z\d]++)*+"
_PLAIN_WORDS = r"(?:(?!ul\. )[a-z]++[,.]? )++"
"""No identifier starts at such a word, so skipping many at once saves time."""
_IDENTIFIER = (
    rf"(?<!{_CHARACTER})(?:{_PLAIN_WORDS}|(?P<email>{_EMAIL_ADDRESS})|{_DATE_OR_AMOUNT}"
    rf"|(?P<street>{_STREET}){_TOWN}|(?P<phone>{_PHONE})(?:x\d+)?|(?P<number>{_CODE}))"
)
_DIGIT_OR_AT = regex.compile(r"[\d@]")
_LABEL_BEFORE = regex.compile(r"(?r)(?:\p{L}+[ _:#=/\"'.-]{1,4}){1,3}")
_LABEL_WORD = regex.compile(r"\p{Lu}?\p{Ll}+|\p{Lu}+(?!\p{Ll})|\p{Lo}+")
_LABEL_ENDING = regex.compile(r"(?:id|no|nr|number|nummer|s|编号|番号|号)$")
_LABEL_CHARACTERS = 40
"""How far before a value its label is looked for."""
_PHONE_SHAPE = regex.compile(r"(?!\d{3}-\d\d-\d{4}$|(?:\D*\d){16})(?:0\d{8}|.*\D)")
"""A phone number has at most 15 digits, and is not grouped like a US social security number."""
_BOOKING_CODE = regex.compile(r"(?=.*\d)(?=.*[A-Z])[A-Z\d]{6,}")

_GROUPED = regex.compile(r"\d+(?:(?:[-./‐-–]|\)? ?\(?(?=\d{2}))\d+)+|\d+")
"""Such as 555-0147, (020) 7946 0018 or 1969-12-21."""
_ISO_DATE = regex.compile(r"\W*(\d{4})-(0[1-9]|1[0-2])-(\d\d)\W*")
_EMAIL = regex.compile(r"([^\s@]+)@\S+")
_MOST_GROUPS = 8
"""No phone number, date or card number is written in more groups of digits."""
_DISTINCTIVE_DIGITS = 4
"""This many consecutive digits of a number seldom appear by chance."""


class Identifier(NamedTuple):
    """A value that may identify a person, with its position in a text."""

    kind: IdentifierKind
    text: str
    key: str
    """The normalised form, which does not depend on punctuation."""
    shorter_keys: tuple[str, ...] = ()
    """Its keys without an optional part, such as an area code, a town or a prefix."""
    label: str = ""
    """The name of its column, or the word before it. See `label_of`."""
    start: int = 0
    end: int = 0
    is_exact: bool = False
    """If true, it does not match a longer or shorter form."""

    def is_same(self, other: "Identifier") -> bool:
        """555-0147 is the same as (415) 555-0147, which is not the same as (212) 555-0147."""
        if self.is_exact or other.is_exact:
            return self.key == other.key
        return self.key in (other.key, *other.shorter_keys) or other.key in self.shorter_keys


def find_identifiers(text: str) -> list[Identifier]:
    """Everything that looks like an identifier, in order.

    Some may be a product's or a company's.
    """
    if not _DIGIT_OR_AT.search(text):
        return []
    found, spaced = [], with_plain_spaces(text)
    for match in _identifier_pattern().finditer(spaced):
        for kind in filter(match.group, KIND_NAMES):
            start, end = match.span(kind)
            before = _LABEL_BEFORE.match(spaced, max(start - _LABEL_CHARACTERS, 0), start)
            label = label_of(before[0]) if before else ""
            identifier = as_identifier(text[start:end], label, kind, match["town"] or "")
            follows_hash_sign = spaced[start - 1 : start] == "#"
            if kind != "number" or _is_long_enough(identifier, follows_hash_sign):
                found.append(identifier._replace(start=start, end=end))
    return found


@cache
def _identifier_pattern() -> regex.Pattern[str]:
    # The US Postal Service's street suffixes. Faker is slow to import, so it is imported late.
    from faker.providers.address.en_US import Provider

    ours = [*_ROADS.split("|"), *WORD_LISTS["places"]]
    street_words = {*Provider.street_suffixes, *map(str.title, ours), *map(str.upper, ours)}
    return regex.compile(_IDENTIFIER, regex.V1, street_words=sorted(street_words))


def as_identifier(text: str, label: str = "", kind: str = "number", town: str = "") -> Identifier:
    """Normalise a value.

    `label` comes from `label_of`. Ledgers store digests of the keys, so these must never change.
    """
    if kind == "email":
        return Identifier("email", text, as_typed(text), (), label)
    if kind == "street":
        street = "".join(STREET_ABBREVIATIONS.get(key, key) for key in keys(text))
        street = regex.sub(r"str(?=\d+[a-z]?$)", "strasse", street)
        shorter = (street,) if town else ()
        return Identifier("street", text, street + as_name(town), shorter, label)
    key, has_label = as_name(text), label in ID_LABELS
    looks_like_phone = kind == "phone" and _PHONE_SHAPE.match(text)
    if key.isdecimal() and not has_label and (looks_like_phone or label in _LABELS["phone"]):
        digits, *shorter_keys = phone_keys(text)
        return Identifier("phone", text, digits, tuple(shorter_keys), label)
    digits = key.lstrip(ascii_lowercase)
    if has_label and key == digits:
        # The key includes the label, because customer 1042 is unrelated to order 1042.
        return Identifier("number", text, f"{label}:{key}", (key,), label)
    shorter = (f"{label}:{digits}",) if has_label and digits.isdecimal() else ()
    return Identifier("number", text, key, shorter, label)


def phone_keys(text: str) -> list[str]:
    """A phone number's digits: in full, without the country code, and without the area code."""
    digits = as_name(text.replace("(0)", "")).lstrip("0")
    forms = [digits]
    if text.startswith(("+", "00", "1-", "1 ")):
        from phonenumbers import COUNTRY_CODE_TO_REGION_CODE as COUNTRIES

        size = next((size for size in (1, 2, 3) if int(digits[:size] or 0) in COUNTRIES), 0)
        forms.append(digits[size:].lstrip("0"))
    return list(dict.fromkeys([*forms, digits[-LOCAL_DIGITS:]]))


def label_words(name: str) -> list[str]:
    return [word.lower() for word in _LABEL_WORD.findall(name)]


def label_of(name: str) -> str:
    """The word that says what a value is: "order" for "orderId" and for "my order number is"."""
    for word in reversed(label_words(name)):
        stems = (word, _LABEL_ENDING.sub("", word))
        if known := next((s for s in stems if s in ID_LABELS or s in IMPERSONAL_LABELS), ""):
            return known
        if word not in _LABELS["fillers"]:
            return word
    return ""


def is_serial(code: str) -> bool:
    """Whether a code is long enough to be unique."""
    return sum(map(str.isdigit, code)) >= SERIAL_DIGITS or len(code) >= _SERIAL_CHARACTERS


def _is_long_enough(number: Identifier, follows_hash_sign: bool) -> bool:
    text = number.text
    if follows_hash_sign or number.label in ID_LABELS:
        return len(text) >= _SHORTEST_CODE
    is_short_code = sum(map(str.isdigit, text)) == _SHORTEST_CODE and len(text) > _SHORTEST_CODE
    return is_serial(text) or is_short_code or bool(_BOOKING_CODE.fullmatch(text))


def with_whole_numbers(key_words: Sequence[str], answer: str) -> tuple[str, ...]:
    """Join the digit groups of a long number into one key word, so that a part does not match."""
    wanted = list(key_words)
    for groups in map(keys, _GROUPED.findall(answer)):
        if len(whole := "".join(groups)) >= SERIAL_DIGITS and set(groups) <= set(key_words):
            at = next((at for at, key in enumerate(wanted) if key in groups), len(wanted))
            wanted = [*wanted[:at], whole, *(key for key in wanted[at:] if key not in groups)]
    return tuple(dict.fromkeys(wanted))


def has_number(numbers: set[str], number: str) -> bool:
    """Whether `numbers` contains the number, with or without its country and area codes."""
    return any(
        other == number
        or (len(local := other.lstrip("0")) >= LOCAL_DIGITS and number.endswith(local))
        for other in numbers
    )


def numbers_in(text: str) -> set[str]:
    """Every run of adjacent digit groups, joined. For example, +1 555-0147 contains 5550147."""
    return {
        "".join(groups[start:end])
        for groups in map(keys, _GROUPED.findall(text))
        for start in range(len(groups))
        for end in range(start + 1, min(start + _MOST_GROUPS, len(groups)) + 1)
    }


def shares_digits(numbers: set[str], number: str) -> bool:
    """Whether one of the numbers contains several consecutive digits of a long number."""
    parts = [
        number[at : at + _DISTINCTIVE_DIGITS] for at in range(len(number) - _DISTINCTIVE_DIGITS + 1)
    ]
    is_long = number.isdecimal() and len(number) >= SERIAL_DIGITS
    return is_long and any(part in other for other in numbers for part in parts)


def dates_in_words(answer: str) -> list[str]:
    """The usual English spellings of an ISO date. Empty if the answer is not such a date."""
    if not (date := _ISO_DATE.fullmatch(answer)):
        return []
    year, month, day = date[1], calendar.month_name[int(date[2])], int(date[3])
    return [f"{month} {day}, {year}", f"{day} {month} {year}"]


def is_made_of(answer: str, names: Sequence[str]) -> bool:
    """Whether the answer is an e-mail address that anyone could guess from the names."""
    address = _EMAIL.search(answer)
    return address is not None and set(keys(address[1])) <= set(keys(" ".join(names)))
