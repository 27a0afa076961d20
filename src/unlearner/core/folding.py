"""When two texts are the same, at three strengths. Each ignores all that the one before does.

| Strength | Also ignores | For |
|---|---|---|
| `as_typed` | Case, spacing, invisible characters, curly quotes, long dashes | Labels and rows |
| `as_fact` | Accents, vowel marks and punctuation. Signs and symbols count | Repeats of a fact |
| `as_name` | Signs, symbols, strokes through letters, and where words break | Finding a person |
"""

import string
import unicodedata

import regex

# Scripts that put no space between words, or glue particles to them, match by character.
UNSPACED = r"\p{Han}\p{Hiragana}\p{Katakana}\p{Hangul}\p{Thai}\p{Lao}\p{Khmer}\p{Myanmar}"
INVISIBLE = r"\p{Default_Ignorable_Code_Point}"
# Unicode files the modifier apostrophes of Oʻahu and OʼDowd under letters.
_LETTER = rf"[[\p{{L}}\p{{M}}\p{{N}}]--[{UNSPACED}{INVISIBLE}ʹʻʼʾʿ]]"
WORD = regex.compile(rf"[{UNSPACED}]\p{{M}}*|{_LETTER}+(?:[{INVISIBLE}]+{_LETTER}+)*", regex.V1)
_SIGN = (
    r"[[\p{S}%‰#&@]--[`|]]"
    r"|(?<=\d)[.,:/-](?=\d)|(?<!\w)[.-](?=\d)"  # 1.5, 1/5, -5
    r"|(?<=\w)-(?![\w-])|(?<=\b\w{1,2})\*(?![\w*])"  # the blood group A-, the grade A*
)
_WORD_OR_SIGN = regex.compile(rf"({WORD.pattern})|{_SIGN}", regex.V1)
_INVISIBLE = regex.compile(INVISIBLE)
_SPACE = regex.compile(r"\p{Zs}")
# Compatibility forms, less those that would make 10² into 102.
_PLAIN_DIGITS_AND_LETTERS = regex.compile(r"\P{No}+")
# Accents, and the optional vowels of Hebrew and Arabic. Other scripts' marks spell the word.
_OPTIONAL_MARK = regex.compile(
    rf"[\u0300-\u036f\u0591-\u05c7\u0610-\u061a\u0640\u064b-\u065f\u0670{INVISIBLE}]"
)
_BETWEEN_WORDS = regex.compile(r"[^\p{L}\p{M}\p{N}]+|[ʹʻʼʾʿ]")
_ASCII_BREAKS = bytes(set(range(128)) - set((string.ascii_letters + string.digits).encode()))
_TYPOGRAPHY = str.maketrans("‘’‚‛ʹʻʼʾʿ´“”„‐‑‒–−", "''''''''''\"\"\"-----")
_STROKES = str.maketrans(
    dict(zip("łøđðħŧıىة", "loddhtiيه", strict=True)) | {"æ": "ae", "œ": "oe", "þ": "th"}
)


def with_plain_spaces(text: str) -> str:
    """Every character keeps its place, so a span of the one text is a span of the other."""
    return text if text.isascii() else _SPACE.sub(" ", text)


def as_typed(text: str) -> str:
    if not text.isascii():
        text = _INVISIBLE.sub("", text).translate(_TYPOGRAPHY)
        text = _PLAIN_DIGITS_AND_LETTERS.sub(lambda run: _compatible(run[0]), text)
    return " ".join(text.casefold().split())


def as_fact(text: str) -> tuple[str, ...]:
    """Its words and signs, in order."""
    return tuple(
        _unmarked(part[0]) if part[1] else part[0]
        for part in _WORD_OR_SIGN.finditer(as_typed(text))
    )


def as_name(text: str) -> str:
    """One string, so that O'Dowd, O Dowd and ODowd are alike. Empty if there are no words."""
    return "".join(map(word_key, WORD.findall(text)))


def letters(text: str) -> str:
    """`as_name` of a long text, quickly."""
    if text.isascii():
        return text.encode().translate(None, _ASCII_BREAKS).lower().decode()
    return word_key(_BETWEEN_WORDS.sub("", text))


def word_key(word: str) -> str:
    """One word at the strength of `as_name`."""
    if word.isascii():
        return word.lower()
    return _unmarked(_compatible(word).casefold()).translate(_STROKES)


def _compatible(text: str) -> str:
    return unicodedata.normalize("NFKC", text)


def _unmarked(word: str) -> str:
    return _OPTIONAL_MARK.sub("", unicodedata.normalize("NFD", word))
