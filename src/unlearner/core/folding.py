"""Normalise texts for comparison, at three levels. Each level ignores more than the one above.

| Function | Also ignores | Used for |
|---|---|---|
| `as_typed` | Case, spacing, invisible characters, curly quotes, long dashes | Labels and rows |
| `as_fact` | Accents, vowel marks and punctuation, but not signs or symbols | Repeats of a fact |
| `as_name` | Signs, symbols, strokes through letters, and word breaks | Finding a person |
"""

import re
import string
from unicodedata import normalize

import regex

UNSPACED = r"\p{Han}\p{Hiragana}\p{Katakana}\p{Hangul}\p{Thai}\p{Lao}\p{Khmer}\p{Myanmar}"
"""These scripts are matched by character, because spaces do not separate their words."""
INVISIBLE = r"\p{Default_Ignorable_Code_Point}"
_LETTER = rf"[[\p{{L}}\p{{M}}\p{{N}}]--[{UNSPACED}{INVISIBLE}ʹʻʼʾʿ]]"
"""Excludes the modifier apostrophes of Oʻahu and OʼDowd, which Unicode counts as letters."""
WORD = regex.compile(rf"[{UNSPACED}]\p{{M}}*|{_LETTER}+(?:[{INVISIBLE}]+{_LETTER}+)*", regex.V1)
_AT_WORDS = regex.compile(f"({WORD.pattern})", regex.V1)
_AT_ASCII_WORDS = re.compile(r"([A-Za-z0-9]+)")
_SIGN = (
    r"[[\p{S}%‰#&@]--[`|]]"
    r"|(?<=\d)[.,:/-](?=\d)|(?<!\w)[.-](?=\d)"  # 1.5, 1/5, -5
    r"|(?<=\w)-(?![\w-])|(?<=\b\w{1,2})\*(?![\w*])"  # the blood group A-, the grade A*
)
_WORD_OR_SIGN = regex.compile(rf"({WORD.pattern})|{_SIGN}", regex.V1)
_INVISIBLE = regex.compile(INVISIBLE)
_SPACE = regex.compile(r"\p{Zs}")
_PLAIN_DIGITS_AND_LETTERS = regex.compile(r"\P{No}+")
"""The text that NFKC is applied to. It excludes superscripts, so that 10² does not become 102."""
_OPTIONAL_MARK = regex.compile(
    rf"[\u0300-\u036f\u0591-\u05c7\u0610-\u061a\u0640\u064b-\u065f\u0670{INVISIBLE}]"
)
"""Accents, and the optional vowels of Hebrew and Arabic.

In other scripts, marks are part of the spelling and are not removed.
"""
_BETWEEN_WORDS = regex.compile(r"[^\p{L}\p{M}\p{N}]+|[ʹʻʼʾʿ]")
_ASCII_BREAKS = bytes(set(range(128)) - set((string.ascii_letters + string.digits).encode()))
_TYPOGRAPHY = str.maketrans("‘’‚‛ʹʻʼʾʿ´“”„‐‑‒–−", "''''''''''\"\"\"-----")
_STROKES = str.maketrans(
    dict(zip("łøđðħŧıىة", "loddhtiيه", strict=True)) | {"æ": "ae", "œ": "oe", "þ": "th"}
)


def with_plain_spaces(text: str) -> str:
    """Replace each Unicode space with an ASCII one. No character changes its position."""
    return text if text.isascii() else _SPACE.sub(" ", text)


def gaps_and_words(text: str) -> list[str]:
    """The text's words at the odd indexes, and the text around them at the even ones."""
    return (_AT_ASCII_WORDS if text.isascii() else _AT_WORDS).split(text)


def as_typed(text: str) -> str:
    if not text.isascii():
        text = _INVISIBLE.sub("", text).translate(_TYPOGRAPHY)
        text = _PLAIN_DIGITS_AND_LETTERS.sub(lambda run: normalize("NFKC", run[0]), text)
    return " ".join(text.casefold().split())


def as_fact(text: str) -> tuple[str, ...]:
    """The text's normalised words and signs, in order."""
    return tuple(
        _without_marks(part[0]) if part[1] else part[0]
        for part in _WORD_OR_SIGN.finditer(as_typed(text))
    )


def as_name(text: str) -> str:
    """The normalised words, joined, so that O'Dowd, O Dowd and ODowd are equal."""
    return "".join(map(word_key, WORD.findall(text)))


def letters(text: str) -> str:
    """A faster `as_name`, for long texts."""
    if text.isascii():
        return text.encode().translate(None, _ASCII_BREAKS).lower().decode()
    return word_key(_BETWEEN_WORDS.sub("", text))


def word_key(word: str) -> str:
    """`as_name` for a single word."""
    if word.isascii():
        return word.lower()
    return _without_marks(normalize("NFKC", word).casefold()).translate(_STROKES)


def _without_marks(word: str) -> str:
    return _OPTIONAL_MARK.sub("", normalize("NFD", word))
