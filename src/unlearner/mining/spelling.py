"""The other ways in which people write a name."""

from random import Random

from unlearner.core.text import STOP_WORDS, words
from unlearner.data.subject import Subject, SubjectKind

_SHORTEST_MISTYPED_WORD = 4
"""In letters. A shorter word has no two inner letters to swap."""
_SHORTEST_PART = 2
"""A single letter is an initial."""


def mistyped(name: str, rng: Random) -> str:
    """One inner letter is dropped, doubled, or swapped with the next."""
    long = [word for word in words(name) if word.end - word.start >= _SHORTEST_MISTYPED_WORD]
    if not long:
        return name
    word = rng.choice(long)
    at = rng.randrange(word.start + 1, word.end - 1)
    first, second = name[at], name[at + 1]
    return name[:at] + rng.choice([second, first + first + second, second + first]) + name[at + 2 :]


def recased(name: str) -> str:
    """With a capital if it has none, and else without any. A model has other tokens for each."""
    return name.capitalize() if name.islower() else name.lower()


def other_forms(subject: Subject) -> list[str]:
    """The forms that could stand for the name. A topic's may be in either case."""
    parts = parts_of(subject)
    if subject.kind is SubjectKind.PERSON or recased(subject.name) == subject.name:
        return parts
    return [*parts, recased(subject.name)]


def parts_of(subject: Subject) -> list[str]:
    """The parts of a name that could stand for it: its last words, and a person's first name."""
    pieces = subject.name.replace(",", " ").split()
    if len(pieces) < 2:
        return []
    parts = [pieces[-1]]
    if subject.kind is SubjectKind.PERSON:
        parts.append(pieces[0])
        if len(pieces) > 2:
            has_particle = pieces[-2].islower()
            parts.append(" ".join(pieces[-2:] if has_particle else [pieces[0], pieces[-1]]))
    return [
        p for p in parts if len(p.rstrip(".")) >= _SHORTEST_PART and p.lower() not in STOP_WORDS
    ]
