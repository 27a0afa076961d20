"""Recognise e-mail addresses, phone numbers, streets and reference numbers in a text."""

from contextlib import suppress
from typing import Literal, NamedTuple

import phonenumbers
import regex

from unlearner.core.folding import as_name, as_typed, with_plain_spaces
from unlearner.core.text import keys

DetailKind = Literal["email", "phone", "street", "number"]
CONTACTS = ("email", "phone", "street")
WORDS: dict[str, str] = {
    "email": "e-mail address",
    "phone": "phone number",
    "street": "street address",
    "number": "reference number",
}

_LOCAL_DIGITS, _BARE_DIGITS = 7, 5
_SHORT_FORMS = {
    "st": "street", "rd": "road", "ave": "avenue", "ln": "lane", "dr": "drive", "ct": "court",
    "blvd": "boulevard", "pl": "place", "sq": "square", "cl": "close", "gdns": "gardens",
}  # fmt: skip
_WAYS = "|".join([*_SHORT_FORMS, *_SHORT_FORMS.values(), "row", "terrace", "crescent"])
_MONTH = r"(?:Jan|Feb|Mar|Apr|May|Jun|Jul|Aug|Sep|Oct|Nov|Dec)"
_MONTH += r"(?:uary|ruary|ch|il|e|y|ust|tember|ober|ember)?\b"
_PART = r"(?:\p{Lu}[\p{L}'’-]+|\d+(?:st|nd|rd|th)|[NSEW]\.?|St\.)"
_LABEL = r"(?i:order|account|invoice|ref\w*|id|no|number|customer|member\w*|booking|case)"
_DETAIL = regex.compile(
    r"(?P<email>(?<![\w.+-])[\w.+-]{1,64}(?:\\_[\w.+-]{1,64})?@[\w-]+(?:\.[\w-]+)+)"
    r"|(?P<skipped>\b(?:\d{4}[-/.]\d\d?[-/.]\d\d?(?:T[\d:.]+Z?)?|\d\d?[-/.]\d\d?[-/.]\d{4})\b"
    r"|\p{Sc} ?\d[\d,.]*|\b\d[\d,]*\.\d\d\b(?![.\d]\d)|\b\d+ ?(?:pounds|dollars|euros)\b"
    r"|(?<=, \p{Lu}\p{Lu},? )\d{5}\b|\b\d{4}[-–]\d{4}\b(?<=(?:19|20)\d\d.(?:19|20)\d\d))"
    rf"|(?P<street>(?<![\w-])\d{{1,5}}[a-zA-Z]?,? (?:(?!{_MONTH}){_PART}(?: {_PART}){{1,3}}"
    rf"|(?i:(?:\p{{L}}+ ){{1,2}}(?:{_WAYS})\b))"
    r"|\b(?:\p{Lu}[\p{L}-]*?(?i:stra(?:ß|ss)e|str\.|weg|gasse|gatan|vej|straat|laan)"
    rf"|(?:Via|Calle|Rua|[uU]l\.)(?: {_PART}){{1,3}}),? \d{{1,4}}[a-z]?\b)"
    r"|(?P<phone>(?<![\w-])(?:\+\d{1,3}[ .-]?)?(?:\(\d{1,5}\)[ .-]?)?"
    r"\d{1,5}(?:[ .‐-―-]?\d){4,12}(?![\w@])(?<=(?:\d\D{0,2}){7}))"
    r"|(?P<number>(?<![\w-])(?:\p{L}{1,6}[-_]?)?\d{5,}[\p{L}\d]*\b"
    r"|(?<![\w-])(?=(?:[\p{L}-]{0,8}\d){4})\p{Lu}[\p{Lu}\d-]{4,30}(?<!-)\b"
    rf"|(?<=#|\b{_LABEL}\W{{1,3}})\d{{4}}\b)"
)
_HAS_ONE = regex.compile(r"[\d@]")
_NUMBERED = regex.compile(rf"(?<!(?i:phone|mobile|contact|tel) ){_LABEL}\W{{1,3}}$")


class Detail(NamedTuple):
    kind: DetailKind
    key: str
    """The same however it is punctuated."""
    text: str
    start: int
    end: int

    @property
    def mark(self) -> str:
        """Coarser than the key: a phone number is the same without its area's code."""
        return self.key[-_LOCAL_DIGITS:] if self.key.isdecimal() else self.key

    @property
    def needle(self) -> str:
        """Letters that any text holds which has it."""
        if self.kind == "street":
            return max(keys(self.text)[:-1], key=len)[:4]
        return as_name(self.mark)

    def is_same(self, other: "Detail") -> bool:
        is_suffix = self.key.endswith(other.key) or other.key.endswith(self.key)
        return self.mark == other.mark and is_suffix


def details_in(text: str) -> list[Detail]:
    if not _HAS_ONE.search(text):
        return []
    details, spaced = [], with_plain_spaces(text)
    for match in _DETAIL.finditer(spaced):
        kind, written = match.lastgroup, text[slice(*match.span())]
        if kind == "phone" and _NUMBERED.search(spaced, max(match.start() - 24, 0), match.start()):
            kind = "number"
        if kind in WORDS:
            details.append(Detail(kind, _key(kind, written), written, *match.span()))  # type: ignore[arg-type]
    return details


def _key(kind: str, written: str) -> str:
    if kind == "email":
        return as_typed(written).replace("\\", "")
    if kind == "street":
        return "".join(_SHORT_FORMS.get(key, key) for key in keys(written))
    if written.startswith("+"):
        with suppress(phonenumbers.NumberParseException):
            return str(phonenumbers.parse(written).national_number)
    key = as_name(written)
    digits = key.lstrip("abcdefghijklmnopqrstuvwxyz")
    if not digits.isdecimal() or len(digits) < _BARE_DIGITS:
        return key
    return digits.lstrip("0") if len(digits) > _LOCAL_DIGITS else digits
