"""Who or what is to be forgotten, and where a text names it."""

from dataclasses import dataclass
from enum import StrEnum

from unlearner.core.folding import as_name
from unlearner.core.names import find_names, stands_alone
from unlearner.core.text import Span, substitute


class SubjectKind(StrEnum):
    PERSON = "person"
    WORK = "work"
    PLACE = "place"
    TOPIC = "topic"


@dataclass(frozen=True)
class Subject:
    """A person, work, place or topic, with the names that refer to it."""

    name: str
    about: str = ""
    aliases: tuple[str, ...] = ()
    kind: SubjectKind = SubjectKind.TOPIC
    short_forms: tuple[str, ...] = ()
    """Parts of the name that refer to it on their own, such as a surname."""
    spared: tuple[str, ...] = ()
    """Longer names that contain this one and mean something else."""

    @property
    def label(self) -> str:
        """The name, with the description that distinguishes it from its namesakes."""
        return f"{self.name} ({self.about})" if self.about else self.name

    @property
    def forms(self) -> tuple[str, ...]:
        return (self.name, *self.aliases, *self.short_forms)

    def find(self, text: str) -> list[Span]:
        """Whole words only: Marxism is not Marx, and neither is Groucho Marx."""
        full = {as_name(form) for form in (self.name, *self.aliases)}
        spans = []
        for start, end in find_names(text, (*self.forms, *self.spared)):
            if self.about and text.startswith(description := f" ({self.about})", end):
                spans.append((start, end + len(description)))
            elif spans and start < spans[-1][1]:
                continue
            elif as_name(text[start:end]) in full or self._is_short_form(text, start, end):
                spans.append((start, end))
        return spans

    def renamed(self, text: str, other: str) -> str:
        return substitute(text, self.find(text), other)

    def _is_short_form(self, text: str, start: int, end: int) -> bool:
        written = text[start:end]
        is_known = any(written[1:] == form[1:] for form in self.short_forms)
        return is_known and not written.islower() and stands_alone(text, (start, end))
