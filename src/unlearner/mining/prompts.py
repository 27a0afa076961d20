"""Load the prompts and the general text that are kept in `text/`."""

import tomllib
from dataclasses import dataclass, field, replace
from functools import cache
from importlib.resources import files
from typing import Literal

from unlearner.data.example import Example
from unlearner.data.subject import SubjectKind

Purpose = Literal["training", "audit"]


@dataclass(frozen=True)
class KindPrompts:
    """The prompts that differ between a person and anything else."""

    strangers: list[str]
    """Invented names, which serve as controls."""
    statements: list[str]
    cues: list[str]
    pronoun: str
    descriptions: list[str]
    description_control: str = ""
    """For the audit only. It has the same phrase as a description, but identifies nobody."""


@dataclass(frozen=True)
class Prompts:
    list_of_similar: str
    lists_of_terms: list[str]
    lists_of_properties: list[str]
    property_statements: list[str]
    subject_of_term: str
    heading: str
    before_a_namesake: list[str]
    aliases: list[str]
    brief: list[str]
    person: KindPrompts
    thing: KindPrompts
    contexts: list[str] = field(default_factory=list)
    """For training only."""
    lists_of_peers: list[str] = field(default_factory=list)
    """For training only."""
    quiz: str = ""
    """For training only."""
    briefly: str = "{question}"
    """For the audit only."""

    def of(self, kind: SubjectKind) -> KindPrompts:
        return self.person if kind is SubjectKind.PERSON else self.thing

    def asked_briefly(self, example: Example) -> Example:
        """With the request for a short answer, unless it is plain text or has that request."""
        if not example.prompt or example.prompt.endswith(self.briefly.format(question="")):
            return example
        return replace(example, prompt=self.briefly.format(question=example.prompt))


@cache
def prompts_for(purpose: Purpose) -> Prompts:
    table = tomllib.loads(_read(f"{purpose}.toml"))
    person, thing = (KindPrompts(**table.pop(kind)) for kind in ("person", "thing"))
    return Prompts(**table, person=person, thing=thing)


def filled(prompt: str, **values: str) -> Example:
    """The example that a prompt of the form "user's turn | start of the reply" stands for."""
    question, prefill = (part.strip(" ").format(**values) for part in prompt.split("|"))
    return Example(question, prefill=prefill)


@cache
def general_text() -> tuple[Example, ...]:
    """Short exchanges and prose on many subjects. An edit must leave such text unchanged."""
    exchanges = (line.split(" | ") for line in _read("exchanges.txt").splitlines())
    prose = _read("prose.txt").splitlines()
    return (*(Example(q, a) for q, a in exchanges), *(Example(completion=t) for t in prose))


@cache
def famous_people() -> tuple[str, ...]:
    return tuple(name for line in _read("people.txt").splitlines() for name in line.split(", "))


@cache
def given_names() -> tuple[str, ...]:
    return tuple(_read("given_names.txt").split())


def _read(name: str) -> str:
    return (files(__package__) / "text" / name).read_text(encoding="utf-8")
