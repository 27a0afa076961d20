"""When two subjects, or two sources, are one: generous with names, and exact with ids."""

from itertools import accumulate

import regex

from unlearner.core.folding import WORD, as_typed, word_key

_BREAK = "\t"
"""Stands where a name may or may not be written apart. `as_typed` leaves no tab."""
_QUOTE = regex.compile(r"(?<!\d)['`\"׳״]")
_INITIALS = regex.compile(r"(?<!\S)(?:\p{L}\.)+(?!\S)")
_BETWEEN_LETTERS = regex.compile(r"(?<=[\p{L}\p{M}])(?:[-־·・]| - |[.,]? |,|\.$)(?=\p{L}|$)(?<!-$)")


def folded(label: str | None) -> str | None:
    """Equal for all labels that are `same`, so that an index finds them."""
    return label and _spelling(label).replace(_BREAK, "")


def same(one: str | None, other: str | None) -> bool:
    """Anne-Marie is Anne Marie and Annemarie, but Li Nan is not Lin An."""
    if one == other or not one or not other:
        return one == other
    first, second = (_spelling(label).split(_BREAK) for label in (one, other))
    if "".join(first) != "".join(second):
        return False
    breaks, others = (set(accumulate(map(len, parts))) for parts in (first, second))
    return breaks <= others or others <= breaks


def _spelling(label: str) -> str:
    """Signs stay, and so does any break beside a digit. An address stays as it was typed."""
    typed = as_typed(label)
    if "@" in typed or "/" in typed:
        return typed
    name = _INITIALS.sub(lambda run: run[0].replace(".", " "), _QUOTE.sub("", typed))
    name = _BETWEEN_LETTERS.sub(_BREAK, " ".join(name.split())).rstrip(_BREAK)
    return WORD.sub(lambda word: word_key(word[0]), name) or typed or label
