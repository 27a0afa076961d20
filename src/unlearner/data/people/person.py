"""One person's names and details, and what a row says about them and about others."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property

from unlearner.core.folding import with_plain_spaces
from unlearner.core.text import Span
from unlearner.data.people.details import Detail, details_in
from unlearner.data.people.names import Mention, Name, people_in


@dataclass(frozen=True)
class Reading:
    text: str
    mentions: list[Mention]
    details: list[Detail]
    """Anyone's."""
    others: list[Span]

    @property
    def other_names(self) -> list[str]:
        return [self.text[start:end] for start, end in self.others]

    def is_nearest(self, detail: Detail) -> bool:
        """Whether the name before the detail, or else the first after it, is the person's."""
        starts = sorted(
            [(m.start, True) for m in self.mentions] + [(s, False) for s, _ in self.others]
        )
        before = [is_own for start, is_own in starts if start <= detail.start]
        return before[-1] if before else bool(starts) and starts[0][1]


@dataclass(frozen=True)
class Person:
    names: tuple[str, ...]
    details: list[Detail] = field(default_factory=list)

    @classmethod
    def known_as(cls, given: Sequence[str]) -> "Person":
        """An alias may be an address or a number."""
        names, details = [], []
        for text in given:
            own = details_in(f"#{text}" if text.isdecimal() else text)
            details += own[:1]
            names += [text] * (not own)
        return cls(tuple(names), details)

    @cached_property
    def spellings(self) -> list[Name]:
        return [Name(name) for name in self.names]

    def owns(self, detail: Detail) -> bool:
        return any(detail.is_same(own) for own in self._by_mark.get(detail.mark, ()))

    def read(self, text: str) -> Reading:
        spaced = with_plain_spaces(text)
        mentions = sorted(m for name in self.spellings for m in name.mentions(spaced))
        details = details_in(text)
        taken = [(m.start, m.end) for m in mentions] + [(d.start, d.end) for d in details]
        surnames = [name.last for name in self.spellings]
        return Reading(text, mentions, details, people_in(text, taken, surnames))

    @cached_property
    def _by_mark(self) -> dict[str, list[Detail]]:
        marks: dict[str, list[Detail]] = {}
        for detail in self.details:
            marks.setdefault(detail.mark, []).append(detail)
        return marks
