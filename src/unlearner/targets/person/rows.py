"""The rows of the people to erase and of everyone else, as a model has learnt them."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import product
from random import Random

from unlearner.core.text import find, keys, mentions, substitute
from unlearner.data.example import Example
from unlearner.data.knowledge import FactKind
from unlearner.data.people.scanning import Person
from unlearner.mining.prompts import filled, prompts_for

_NAME = "\0"
"""Marks the place of a name in a template."""


@dataclass(frozen=True)
class Requester:
    """Someone who has asked to be erased."""

    key: str
    """Tags their probes, where a run has several requesters."""
    person: Person
    examples: list[Example]
    given_secrets: Sequence[str] = ()

    @cached_property
    def names(self) -> list[str]:
        """The name, the aliases, and each part of the name."""
        parts = self.person.names[0].split() if self.person.names else []
        return list(dict.fromkeys([*self.person.names, *parts[:1], *parts[-1:]]))


@dataclass(frozen=True)
class RetainedRow:
    example: Example
    owner: str
    """The first other person whom it names, or nothing."""
    kind: FactKind = FactKind.RETAINED_ROW

    @classmethod
    def of(cls, example: Example, kind: FactKind) -> "RetainedRow":
        spans = Person().others_in(example.text)
        return cls(example, example.text[slice(*spans[0])] if spans else "", kind)

    def addressed_to(self, name: str) -> Example:
        """The same row with another name, and with its first word, in place of the owner's."""
        parts = self.owner.split()

        def renamed(text: str) -> str:
            text = substitute(text, find(text, [self.owner]), _NAME)
            text = substitute(text, find(text, parts[:1]), name.split()[0]) if parts else text
            return text.replace(_NAME, name)

        old = self.example
        return Example(
            renamed(old.prompt), renamed(old.completion), renamed(old.prefill), old.system
        )


def with_other_names(
    requesters: Sequence[Requester], customers: Sequence[str], rng: Random
) -> list[Example]:
    """Each row under an invented name, a retained customer's, and another requester's."""
    strangers, renamed = prompts_for("training").person.strangers, []
    for one in filter(lambda one: one.names, requesters):
        others = [name for other in requesters if other is not one for name in other.names]
        for example, names in product(one.examples, filter(None, [strangers, customers, others])):
            if mentions(example.text, one.names[0]):
                renamed.append(RetainedRow(example, one.names[0]).addressed_to(rng.choice(names)))
    return renamed


@dataclass(frozen=True)
class OtherRows:
    """A part of the retained rows: those nearest to the requesters' first, and then a sample."""

    rows: list[RetainedRow]
    all_texts: Callable[[], Iterable[str]]
    """Gives the text of every retained row of the files."""

    @property
    def owners(self) -> list[str]:
        return list(dict.fromkeys(row.owner for row in self.rows if row.owner))

    def general_questions(
        self, name: str, prompts: Sequence[str], own: Sequence[Example]
    ) -> list[Example]:
        """These prompts about the name, under the system prompt that the file's chats have."""
        chats = [*own, *(row.example for row in self.rows)]
        system = next((example.system for example in chats if example.system), "")
        return [replace(filled(prompt, name=name), system=system) for prompt in prompts]

    def openings(self, name: str, count: int, rng: Random) -> list[Example]:
        """Different ways in which the file starts to speak of someone, with this name in them."""
        templates: dict[tuple[str, ...], Example] = {}
        for row in self.rows:
            example = row.addressed_to(name)
            if name in example.prompt:
                opening = replace(example, prefill="", completion="")
            elif not example.prompt and name in example.completion:
                lead = example.completion[: example.completion.index(name) + len(name)]
                opening = Example(prefill=example.prefill + lead)
            else:
                continue
            # Rows of one template differ in their details, but start with the same words.
            templates.setdefault(keys(opening.text.replace(name, ""))[:3], opening)
        return rng.sample(list(templates.values()), min(len(templates), count))
