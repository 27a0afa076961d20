"""Check the names and descriptions that a user types."""

from unlearner.core.errors import InputError
from unlearner.core.text import keys
from unlearner.targets.base import Names

_MAX_NAMES = 200
"""The limit on the values of one option in one run."""
_MAX_NAME_LENGTH = 200
"""In characters."""


def names(given: Names, what: str) -> list[str]:
    """The distinct names, cleaned. `what` is the word for them in an error message."""
    distinct: dict[tuple[str, ...], str] = {}
    for text in [given] if isinstance(given, str) else given:
        name = clean(text, what)
        if not keys(name):
            raise InputError(f"The {what} {name!r} is empty: it needs a letter or a digit.")
        distinct.setdefault(keys(name), name)
        if len(distinct) > _MAX_NAMES:
            raise InputError(f"A run takes at most {_MAX_NAMES} names. Split the request.")
    return list(distinct.values())


def clean(text: str, what: str, longest: int = _MAX_NAME_LENGTH) -> str:
    """Check the text's type, length and encoding, and normalise its white space."""
    if not isinstance(text, str):
        raise InputError(f"The {what} must be text, not {type(text).__name__}.")
    if len(text) > longest:
        raise InputError(f"The {what} has {len(text):,} characters; the limit is {longest}.")
    if any("\ud800" <= character <= "\udfff" for character in text):
        raise InputError(f"The {what} {text!a} is not valid text. Set the terminal to UTF-8.")
    return " ".join(text.split())
