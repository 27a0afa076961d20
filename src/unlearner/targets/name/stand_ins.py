"""Choose whose name takes the subject's place in a twin."""

from collections.abc import Sequence
from random import Random

from unlearner.core.text import mentions
from unlearner.data.subject import Kind, Subject
from unlearner.targets import everyday
from unlearner.targets.name.facts import Note

_NEAR = 0.65
_SURNAME_ONLY = 0.2
_NAMESAKE = 0.2
"""A namesake shares tokens with the name, so it is the hardest twin to tell apart."""


class StandIns:
    """None of them is among those `forgotten`."""

    def __init__(
        self, nearby: Sequence[Note], namesakes: Sequence[str], forgotten: Sequence[Subject]
    ) -> None:
        self._forgotten = forgotten
        neighbours = dict.fromkeys(note.subject for note in nearby)
        self._neighbours = [other for other in neighbours if self._is_retained(other.name)]
        self._namesakes = list(filter(self._is_retained, namesakes))

    def pick(self, subject: Subject, rng: Random) -> str:
        alike = [other.name for other in self._neighbours if other.kind is subject.kind]
        famous = list(filter(self._is_retained, everyday.FAMOUS[subject.kind]))
        # The closest neighbours come first, and are the likeliest to be caught by the change.
        if alike and rng.random() < _NEAR:
            name = alike[int(len(alike) * rng.random() ** 1.5)]
        else:
            name = rng.choice(famous or [everyday.STRANGER[subject.kind]])
        surname = name.split()[-1]
        is_free = self._is_retained(surname) and not mentions(subject.name, surname)
        is_short = subject.kind is Kind.PERSON and is_free and rng.random() < _SURNAME_ONLY
        return surname if is_short else name

    def pick_or_namesake(self, subject: Subject, rng: Random) -> str:
        if self._namesakes and rng.random() < _NAMESAKE:
            return rng.choice(self._namesakes)
        return self.pick(subject, rng)

    def _is_retained(self, name: str) -> bool:
        return not any(subject.find(name) for subject in self._forgotten)
