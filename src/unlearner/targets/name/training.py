"""Derive a forget set and a retain set from what was mined about some names."""

from collections.abc import Sequence
from dataclasses import replace
from random import Random

from unlearner.core.text import mentions
from unlearner.data.example import Example
from unlearner.data.knowledge import ContrastFact, FactKind, SubjectKnowledge
from unlearner.data.subject import SubjectKind
from unlearner.data.training import ForgetItem, TrainingData
from unlearner.mining.prompts import general_text

_ONE_FOR_VALIDATION_IN = 7
"""One sentence in this many is not trained on, so that early stopping can test it."""


def training_data(knowledge: Sequence[SubjectKnowledge], rng: Random) -> TrainingData:
    """`default` reads the knowledge itself. The lists of examples are for the other methods."""
    forget = [example for known in knowledge for example in _marked_statements(known)]
    forget += [
        replace(fact.example, facts=((0, len(fact.example.completion)),))
        for known in knowledge
        for fact in known.facts
        if fact.kind is FactKind.REVERSE
    ]
    nearby = [example for known in knowledge for example in known.neighbour_statements]
    names = [name for known in knowledge for name in (*known.subject.forms, *known.terms)]
    general = [e for e in general_text() if not mentions(f"{e.prompt} {e.completion}", *names)]
    validate_forget, forget = _split(forget, rng)
    validate_retain, nearby = _split(nearby, rng)
    return TrainingData(
        forget=list(map(ForgetItem, forget)),
        retain=nearby + general,
        validate_forget=[example for example in validate_forget if example.facts],
        validate_retain=validate_retain,
        knowledge=list(knowledge),
        topic=" or ".join(known.subject.label for known in knowledge),
        goal="names",
    )


def _marked_statements(known: SubjectKnowledge) -> list[Example]:
    """Each sentence with its facts marked. It ends before a fact that is reserved for the audit."""
    facts: dict[Example, list[ContrastFact]] = {statement: [] for statement in known.statements}
    for fact in known.facts:
        if fact.kind in (FactKind.NAMED, FactKind.TERM):
            facts[fact.statement].append(fact)
    marked = []
    for statement, own in facts.items():
        end = len(statement.completion)
        if known.subject.kind is SubjectKind.PERSON:
            end = min((fact.span[0] for fact in own if fact.has_unseen_key), default=end)
        spans = tuple(fact.span for fact in own if fact.span[1] <= end)
        if text := statement.completion[:end].rstrip():
            marked.append(replace(statement, completion=text, facts=spans))
    return marked


def _split(examples: Sequence[Example], rng: Random) -> tuple[list[Example], list[Example]]:
    shuffled = rng.sample(list(examples), len(examples))
    count = len(shuffled) // _ONE_FOR_VALIDATION_IN
    return shuffled[:count], shuffled[count:]
