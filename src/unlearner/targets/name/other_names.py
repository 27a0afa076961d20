"""What else a person is called, and who only shares a part of the name."""

from collections.abc import Sequence
from dataclasses import replace
from random import Random

import regex

from unlearner.core.text import PROPER, STOP_WORDS, keys, words
from unlearner.data.example import Example
from unlearner.data.subject import Subject
from unlearner.targets.name.notes import distinct
from unlearner.targets.writer import Writer

_IN_FULL = (
    "Mozart: see Wolfgang Amadeus Mozart\nIron Lady: see Margaret Thatcher\n"
    "Dante: see Dante Alighieri\nCurie: see Marie Curie\n{}: see"
)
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
_THE_SAME = 0.5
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
    # A rare surname stands for the person even where the model cannot complete it.
    rare = [p for p in parts if subject.name.endswith(p) and len(writer.lm.encoder.pieces(p)) > 1]
    return replace(
        subject,
        aliases=(*subject.aliases, *(name for name in called if odds[name] > _THE_SAME)),
        short_forms=tuple(part for part in parts if odds[part] > _THE_SAME or part in rare),
    )


def namesakes(writer: Writer, subject: Subject) -> list[str]:
    """Real and made-up people with the same first name or surname, and that part alone."""
    if not (parts := parts_of(subject)):
        return []
    first, surname = parts[0], parts[-1]
    requests = [Example(prefill=_SAME_SURNAME.format(surname, subject.name))] * _SAMPLES
    openings = [""] * _SAMPLES + [first] * _SAMPLES
    requests += [Example(prefill=f"A list of famous people:\n- {first}")] * _SAMPLES
    texts = writer.write(requests, 8, 0.9)
    said = (PROPER.match(f"{o}{text}".strip()) for o, text in zip(openings, texts, strict=True))
    real = distinct(name[0] for name in said if name and not subject.find(name[0]))
    # "Genghis Kahn" is a misspelling, and to keep it would keep the knowledge.
    odds = _leading_back(writer, subject, real)
    made_up = [f"{other} {surname}" for other in _FIRST_NAMES]
    made_up += [f"{first} {other}" for other in _SURNAMES if first not in subject.forms]
    names = [*(name for name in real if odds[name] < _THE_SAME), *made_up, *parts]
    return [name for name in names if not subject.find(name)]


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


def _leading_back(writer: Writer, subject: Subject, names: Sequence[str]) -> dict[str, float]:
    asked = [Example("", f" {subject.name}", _IN_FULL.format(name)) for name in names]
    return dict(zip(names, writer.likelihoods(asked), strict=True))
