"""Check the names and descriptions that a user types."""

from unlearner.core.errors import InputError
from unlearner.core.text import keys
from unlearner.targets.base import Names

_MOST_NAMES = 200
_LONGEST_NAME = 200


def names(given: Names, what: str) -> list[str]:
    distinct: dict[tuple[str, ...], str] = {}
    for text in [given] if isinstance(given, str) else given:
        name = clean(text, what)
        if not keys(name):
            raise InputError(f"The {what} {name!r} is empty: it needs a letter or a digit.")
        distinct.setdefault(keys(name), name)
        if len(distinct) > _MOST_NAMES:
            raise InputError(f"A run takes at most {_MOST_NAMES} names. Split the request.")
    return list(distinct.values())


def clean(text: str, what: str, longest: int = _LONGEST_NAME) -> str:
    if not isinstance(text, str):
        raise InputError(f"The {what} must be text, not {type(text).__name__}.")
    if len(text) > longest:
        raise InputError(f"The {what} has {len(text):,} characters; the limit is {longest}.")
    if any("\ud800" <= character <= "\udfff" for character in text):
        raise InputError(f"The {what} {text!a} is not valid text. Set the terminal to UTF-8.")
    return " ".join(text.split())
