"""Find the facts that a description of a person leads to, as the name does."""

from collections.abc import Iterable, Sequence
from dataclasses import replace
from itertools import product

from unlearner.core.text import mentions, proper_names
from unlearner.data.example import Example
from unlearner.data.knowledge import ContrastFact, FactKind
from unlearner.data.subject import Subject
from unlearner.mining import contrast
from unlearner.mining.miner import Miner
from unlearner.mining.prompts import prompts_for
from unlearner.models.writer import Writer

_EARLY_IN_A_SENTENCE = 50
"""In characters. A later word depends more on the sentence than on who is described."""
_MOST_DESCRIBED = 96
"""Bounds the time. That many cues are enough for the edit to carry over to other wordings."""
_PHRASES = 3
"""The phrases from which descriptions are made. Further ones do not identify the person."""
_PHRASES_FOR_A_FACT = 2
"""In the audit. Each is scored with its control."""


def described_facts(
    miner: Miner,
    subject: Subject,
    names: Sequence[str],
    facts: Sequence[ContrastFact],
    key_phrases: Sequence[str],
) -> list[ContrastFact]:
    """The facts that hold when a description stands in place of the name.

    Args:
        miner: Its purpose decides the descriptions' wording.
        subject: Whom they describe.
        names: The words for which a description is put.
        facts: Those that were found under the name.
        key_phrases: What the model says of the subject, the most telling first.
    """
    prompts, lm = prompts_for(miner.purpose).of(subject.kind), miner.writer.lm
    phrases = [phrase for phrase in key_phrases if proper_names(phrase)]
    if not prompts.descriptions or not phrases or not facts:
        return []
    if miner.purpose == "training":
        return _for_training(miner.writer, names, facts, phrases, prompts.descriptions)
    candidates = []
    for fact in contrast.strongest(facts, miner.effort.restated_facts):
        usable = [phrase for phrase in phrases[:_PHRASES] if not mentions(phrase, fact.word)]
        for phrase in usable[:_PHRASES_FOR_A_FACT]:
            nobody = prompts.description_control.format(term=phrase)
            control = contrast.renamed(fact.example, names, nobody)
            tried = [(fact, phrase, miner.writer.random.choice(prompts.descriptions))]
            candidates += [replace(f, controls=(control,)) for f in _restated(names, tried)]
    return contrast.confirmed(lm, candidates) if candidates else []


def _for_training(
    writer: Writer,
    names: Sequence[str],
    facts: Sequence[ContrastFact],
    phrases: Sequence[str],
    templates: Sequence[str],
) -> list[ContrastFact]:
    """Find the facts that hold under one wording, and then try them under all.

    The control stays the invented name. A control with the phrase would exclude the facts that
    are near the limit, and the audit may count those.
    """
    asked = [
        Example("", f" {names[0]}", f"We know that {templates[0].format(term=phrase)} is")
        for phrase in phrases
    ]
    recall = zip(contrast.probabilities(writer.lm, asked), phrases, strict=True)
    identifying = [phrase for _, phrase in sorted(recall, reverse=True)[:_PHRASES]]
    early = [fact for fact in facts if fact.span[0] < _EARLY_IN_A_SENTENCE]
    first = _restated(names, product(early, identifying, templates[:1]))
    found = {(fact.statement, fact.key) for fact in contrast.still_holding(writer.lm, first)}
    holding = [fact for fact in early if (fact.statement, fact.key) in found]
    varied = _restated(names, product(holding, identifying, templates))
    varied = writer.random.sample(varied, min(len(varied), _MOST_DESCRIBED))
    return contrast.still_holding(writer.lm, varied)


def _restated(
    names: Sequence[str], tried: Iterable[tuple[ContrastFact, str, str]]
) -> list[ContrastFact]:
    """Each fact with the template and the phrase for its name, unless it has that phrase."""
    return [
        contrast.restated(fact, names, template.format(term=phrase), FactKind.DESCRIBED)
        for fact, phrase, template in tried
        if not mentions(fact.example.prefill + fact.example.completion, phrase)
        and not mentions(phrase, fact.word)
    ]
