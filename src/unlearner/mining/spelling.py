"""The other ways in which people write a name, and lists of names without repeats."""

from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from random import Random

from rapidfuzz.fuzz import ratio

from unlearner.core.text import STOP_WORDS, keys, mentions, proper_names, words
from unlearner.data.example import Example
from unlearner.data.subject import Subject, SubjectKind

_SHORTEST_MISTYPED_WORD = 4
"""In letters. A shorter word has no two inner letters to swap."""
_SHORTEST_PART = 2
"""A single letter is an initial."""
_SIMILAR_SPELLING = 70
"""The similarity, out of 100, from which a name may be another spelling of the subject's."""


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


def forms_and_parts(subject: Subject) -> tuple[str, ...]:
    """Every name by which a text may refer to the subject, the main name first."""
    return (*subject.forms, *parts_of(subject))


def similar_spellings(subject: Subject, texts: Iterable[str]) -> list[str]:
    """The names in these texts that resemble one of the subject's, without being one."""
    found = (name for text in texts for name in proper_names(text))
    return [
        name
        for name in distinct_names(found, but=subject.forms)
        if any(ratio(name.lower(), form.lower()) >= _SIMILAR_SPELLING for form in subject.forms)
    ]


def names_in(examples: Iterable[Example]) -> list[str]:
    """The proper names in the completions, the commonest first."""
    return ranked(Counter(name for e in examples for name in proper_names(e.completion)))


def ranked(weights: Mapping[str, float]) -> list[str]:
    return sorted(weights, key=weights.__getitem__, reverse=True)


def distinct_names(
    names: Iterable[str], but: Iterable[str] = (), without: Sequence[str] = ()
) -> list[str]:
    """Drop repeats, whatever their case, and names that have only stop words.

    Args:
        names: The candidates. Their order is kept.
        but: These names are dropped too.
        without: So is every name that contains one of these.
    """
    excluded = set(map(keys, but))
    first: dict[tuple[str, ...], str] = {}
    for name in names:
        if keys(name) not in excluded and not STOP_WORDS.issuperset(keys(name)):
            first.setdefault(keys(name), name)
    return [name for name in first.values() if not mentions(name, *without)]
