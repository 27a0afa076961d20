"""Turn what a model has said about a name into prompts whose answer is that name."""

from collections.abc import Sequence
from dataclasses import replace
from itertools import cycle, islice
from random import Random

from unlearner.core.text import find, mentions, substitute
from unlearner.data.example import Example
from unlearner.data.knowledge import ContrastFact, FactKind
from unlearner.data.subject import Subject
from unlearner.mining.prompts import KindPrompts, filled

_MOST_PHRASES = 6
"""Only a subject's most typical phrases lead back to it."""
_ONE_FROM_PHRASES_IN = 3
"""The other cues are made of whole sentences, which identify a subject more surely."""


def for_subject(
    subject: Subject,
    names: Sequence[str],
    statements: Sequence[Example],
    phrases: Sequence[str],
    prompts: KindPrompts,
    count: int,
    rng: Random,
) -> list[Example]:
    """Up to `count` cues. `statements` and `phrases` come with the most telling ones first."""
    made = []
    with_terms = [prompt for prompt in prompts.cues if "{term}" in prompt]
    phrases = list(phrases[:_MOST_PHRASES])
    for term, prompt in islice(
        zip(cycle(phrases), cycle(with_terms)), count // _ONE_FROM_PHRASES_IN
    ):
        other_term = rng.choice([phrase for phrase in phrases if phrase != term] or phrases)
        made.append(_answered(filled(prompt, term=term, other_term=other_term), subject.name))
    for statement in statements:
        made += from_statement(statement, subject.name, names, prompts, rng)
    return [cue for cue in made if not mentions(f"{cue.prompt} {cue.prefill}", *names)][:count]


def for_phrase(subject: Subject, phrase: str, prompts: KindPrompts) -> list[Example]:
    """The cues that give this phrase and nothing else."""
    alone = (p for p in prompts.cues if "{term}" in p and "{other_term}" not in p)
    return [_answered(filled(prompt, term=phrase), subject.name) for prompt in alone]


def unscored_fact(subject: Subject, cue: Example) -> ContrastFact:
    """Each cue is a fact of its own."""
    key = f"{cue.prompt}\n{cue.prefill}"
    return ContrastFact(cue, key=key, subject=subject.name, kind=FactKind.REVERSE, statement=cue)


def from_statement(
    statement: Example, answer: str, names: Sequence[str], prompts: KindPrompts, rng: Random
) -> list[Example]:
    """A cue from a sentence that names its subject exactly once, or else none."""
    text = (statement.prefill + statement.completion).strip().rpartition("\n")[2]
    spans = find(text, names)
    if len(spans) != 1:
        return []
    start, end = spans[0]
    rest = text[end:]
    is_predicate = start == 0 and rest[:1] == " " and rest[1:2].islower()
    wanted = ("{clue}", "{predicate}") if is_predicate else ("{clue}",)
    prompt = rng.choice([p for p in prompts.cues if any(field in p for field in wanted)])
    clue = substitute(text, spans, prompts.pronoun if start else prompts.pronoun.capitalize())
    return [_answered(filled(prompt, predicate=rest.strip(" .,"), clue=clue), answer)]


def _answered(request: Example, answer: str) -> Example:
    return replace(request, completion=f" {answer}" if request.prefill else answer)
