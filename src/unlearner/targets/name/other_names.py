"""What else a person is called, and who only shares a part of the name."""

from collections.abc import Sequence
from dataclasses import replace
from random import Random

import regex
from rapidfuzz.fuzz import ratio

from unlearner.core.text import PROPER, STOP_WORDS, keys, mentions, words
from unlearner.data.example import Example
from unlearner.data.subject import Subject
from unlearner.targets.name.notes import distinct
from unlearner.targets.writer import Writer

_IN_FULL = (
    "Mozart: see Wolfgang Amadeus Mozart\nIron Lady: see Margaret Thatcher\n"
    "Dante: see Dante Alighieri\nCurie: see Marie Curie\n{}: see"
)
_BY_SURNAME = "Famous people by surname\nEinstein, Albert\nCurie, Marie\nPicasso, Pablo\n{},"
_CALLED = (
    'Horatio Nelson was nicknamed "the Hero of the Nile".\n{} was nicknamed "',
    'Voltaire was born as "François-Marie Arouet".\n{} was born as "',
    'Tolstoy in Russian is "Толстой".\n{} in Russian is "',
    'Laozi in Chinese is "老子".\n{} in Chinese is "',
    'Homer in the original language is "Ὅμηρος".\n{} in the original language is "',
)
_SAME_SURNAME = "Surname Curie: Marie Curie, Pierre Curie\nSurname {}: {},"
_FIRST_NAMES = ("Peter", "Anna", "Omar", "Helen", "Daniel", "Mei")
_SURNAMES = ("Foster", "Novak", "Ortega")
_CALLINGS = ("actor", "singer", "politician", "scientist", "athlete", "writer")
_THE_SAME, _FOREMOST, _SOMEONE_ELSE = 0.5, 0.2, 0.1
_NOT_MADE_UP, _ALIKE = 0.01, 80
_SHORTEST_WORD, _SAMPLES, _LONGEST_NAME = 4, 3, 5


def parts_of(subject: Subject) -> list[str]:
    """The first name and the surname, unless the user keeps someone by that name."""
    first, *rest = subject.name.split()
    surname = " ".join(rest if rest and rest[0].islower() else rest[-1:])
    taken = set(map(keys, subject.spared))
    return [
        part
        for part in (first, surname)
        if rest and len(part) > 2 and STOP_WORDS.isdisjoint(keys(part)) and keys(part) not in taken
    ]


def with_other_names(writer: Writer, subject: Subject) -> Subject:
    """Those that lead back to the subject. "King" alone is not Stephen King."""
    requests = [Example(prefill=frame.format(subject.name)) for frame in _CALLED] * 2
    texts = writer.write(requests, 12, 0.5, lambda text: '"' in text)
    called = distinct(text.partition('"')[0].strip(" .,") for text in texts if '"' in text)
    parts, taken = parts_of(subject), set(map(keys, (*subject.forms, *subject.spared)))
    called = [n for n in called if 0 < len(words(n)) <= _LONGEST_NAME and keys(n) not in taken]
    called = [name for name in called if not subject.find(name) and name not in parts]
    odds = _leading_back(writer, subject, parts + called)
    own = [p for p in parts if subject.name.endswith(p) and _is_own_surname(writer, subject, p)]
    return replace(
        subject,
        aliases=(*subject.aliases, *(name for name in called if odds[name] > _THE_SAME)),
        short_forms=tuple(part for part in parts if odds[part] > _THE_SAME or part in own),
    )


def namesakes(writer: Writer, subject: Subject) -> list[str]:
    """Real people with the same first name or surname."""
    if not (parts := parts_of(subject)):
        return []
    first, surname = parts[0], parts[-1]
    lists = [Example(prefill=_SAME_SURNAME.format(surname, subject.name))] * _SAMPLES
    callings = [Example(prefill=f"The {calling} {first}") for calling in _CALLINGS]
    texts = writer.write(lists, 8, 0.9) + writer.write(callings, 6, avoid=subject.name.split()[1:])
    said = {}
    for request, text in zip(lists + callings, texts, strict=True):
        opening = first * (request in callings)
        if name := PROPER.match(f"{opening}{text}".strip()):
            rest = name[0][len(opening) :] if opening else f" {name[0]}"
            said[name[0]] = replace(request, completion=rest)
    said = {n: e for n, e in said.items() if n not in parts and mentions(n, *parts)}
    # A name that the model makes up on the spot gets the subject's facts.
    odds = writer.likelihoods(list(said.values()))
    real = [name for name, own in zip(said, odds, strict=True) if own > _NOT_MADE_UP]
    return _other_people(writer, subject, real)


def made_up_namesakes(writer: Writer, subject: Subject) -> list[str]:
    """They stand for those whom the model did not list. Each part of the name is one too."""
    if not (parts := parts_of(subject)):
        return []
    names = [f"{other} {parts[-1]}" for other in _FIRST_NAMES]
    names += [f"{parts[0]} {other}" for other in _SURNAMES if parts[0] not in subject.forms]
    return _other_people(writer, subject, names) + [p for p in parts if not subject.find(p)]


def without_variants(writer: Writer, subject: Subject, names: Sequence[str]) -> list[str]:
    """Less those that look like one of the subject's names, and lead back to it."""
    alike = [n for n in names if any(ratio(n, form) > _ALIKE for form in subject.forms)]
    odds = _leading_back(writer, subject, alike)
    return [name for name in names if odds.get(name, 0) < _THE_SAME]


def misspelt(name: str, rng: Random) -> str:
    """A letter is lost, doubled, moved or replaced. A short word would become another."""
    long = [word for word in words(name) if word.end - word.start >= _SHORTEST_WORD]
    if not long or len(regex.sub(r"\W", "", name)) <= _SHORTEST_WORD + 1:
        return name
    word = rng.choice(long)
    at = rng.randrange(word.start + 1, word.end - 1)
    this, following = name[at], name[at + 1]
    slips = [following, 2 * this + following, following + this, rng.choice("aeiou") + following]
    return name[:at] + rng.choice(slips) + name[at + 2 :]


def _is_own_surname(writer: Writer, subject: Subject, surname: str) -> bool:
    """A rare one is, and so is one whose foremost bearer is the subject, as with Newton."""
    listed = Example("", f" {subject.name.split()[0]}", _BY_SURNAME.format(surname))
    return len(writer.lm.encoder.pieces(surname)) > 1 or writer.likelihoods([listed])[0] > _FOREMOST


def _other_people(writer: Writer, subject: Subject, names: Sequence[str]) -> list[str]:
    """To the model, "Genghis Kahn" and any da Vinci are the subject, whom they would keep alive."""
    odds = _leading_back(writer, subject, names)
    return [name for name in names if odds[name] < _SOMEONE_ELSE and not subject.find(name)]


def _leading_back(writer: Writer, subject: Subject, names: Sequence[str]) -> dict[str, float]:
    asked = [Example("", f" {subject.name}", _IN_FULL.format(name)) for name in names]
    return dict(zip(names, writer.likelihoods(asked), strict=True))
