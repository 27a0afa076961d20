"""Tell a name, whose letter case does not matter, from a generated id, whose case does."""

import regex

from unlearner.memory import labels

_WORD_IN_MIXED_CASE = regex.compile(r"(?=[A-Za-z0-9]*[a-z])[A-Za-z0-9]+[A-Z][A-Za-z0-9]*")
_NAME_WITH_CAPITALS_INSIDE = regex.compile(r"[A-Z]?(?:[A-Z][a-z]+)+\d*")
"""Such as McDonald, OShea or TeamBlue2."""


def same_owner(one: str | None, other: str | None) -> bool:
    """Whether two subjects or sources are one: "Dana" is "DANA", but "aB3x" is not "Ab3X"."""
    return labels.same(one, other) and exact_words(one) == exact_words(other)


def exact_words(label: str | None) -> list[str]:
    """The label's words whose capitals follow no spelling rule, and so must match exactly."""
    words = _WORD_IN_MIXED_CASE.findall(label or "")
    return [word for word in words if not _NAME_WITH_CAPITALS_INSIDE.fullmatch(word)]
