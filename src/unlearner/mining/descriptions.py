"""Find the facts that a description of a person leads to, as the name does."""

from collections.abc import Iterable, Sequence
from dataclasses import replace
from itertools import product

from unlearner.core.text import mentions, proper_names
from unlearner.data.knowledge import ContrastFact, FactKind
from unlearner.data.subject import Subject
from unlearner.mining import contrast, cues
from unlearner.mining.miner import Miner
from unlearner.mining.prompts import Purpose

_EARLY_IN_A_SENTENCE = 50
"""In characters. A later word depends more on the sentence than on who is described."""
_MOST_DESCRIBED = 96
"""Bounds the time. That many cues are enough for the edit to carry over to other wordings."""
_PHRASES = 3
"""The phrases from which descriptions are made. Few people are identified by more."""
_LEAST_RECALL: dict[Purpose, float] = {"training": 0.05, "audit": contrast.LEAST_PROBABILITY}
"""A phrase identifies the person if it leads to the name with this probability. Training's limit
is lower, so that it covers the phrases that the audit finds with other prompts."""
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
    prompts = miner.prompts.of(subject.kind)
    if not prompts.descriptions or not facts:
        return []
    phrases = _identifying(miner, subject, [p for p in key_phrases if proper_names(p)])
    if miner.purpose == "training":
        return _for_training(miner, names, facts, phrases, prompts.descriptions)
    candidates = []
    for fact in contrast.strongest(facts, miner.effort.restated_facts):
        usable = [phrase for phrase in phrases if not mentions(phrase, fact.word)]
        for phrase in usable[:_PHRASES_FOR_A_FACT]:
            nobody = prompts.description_control.format(term=phrase)
            control = contrast.renamed(fact.example, names, nobody)
            tried = [(fact, phrase, miner.writer.random.choice(prompts.descriptions))]
            candidates += [replace(f, controls=(control,)) for f in _restated(names, tried)]
    return contrast.confirmed(miner.writer.lm, candidates)


def _identifying(miner: Miner, subject: Subject, phrases: Sequence[str]) -> list[str]:
    """The phrases from which the model recalls this person, the surest first.

    What follows "the person best known for the Olympics" is a fact about many people.
    """
    prompts = miner.prompts.of(subject.kind)
    asked = [(p, cue) for p in phrases for cue in cues.for_phrase(subject, p, prompts)]
    scores = contrast.probabilities(miner.writer.lm, [cue for _, cue in asked])
    ranked = sorted(zip(scores, (phrase for phrase, _ in asked), strict=True), reverse=True)
    recalled = (phrase for score, phrase in ranked if score > _LEAST_RECALL[miner.purpose])
    return list(dict.fromkeys(recalled))[:_PHRASES]


def _for_training(
    miner: Miner,
    names: Sequence[str],
    facts: Sequence[ContrastFact],
    phrases: Sequence[str],
    templates: Sequence[str],
) -> list[ContrastFact]:
    """Find the facts that hold under one wording, and then try them under all.

    The control stays the invented name. A control with the phrase would exclude the facts that
    are near the limit, and the audit may count those.
    """
    early = [fact for fact in facts if fact.span[0] < _EARLY_IN_A_SENTENCE]
    first = _restated(names, product(early, phrases, templates[:1]))
    found = {(fact.statement, fact.key) for fact in contrast.still_holding(miner.writer.lm, first)}
    holding = [fact for fact in early if (fact.statement, fact.key) in found]
    varied = _restated(names, product(holding, phrases, templates))
    varied = miner.writer.random.sample(varied, min(len(varied), _MOST_DESCRIBED))
    return contrast.still_holding(miner.writer.lm, varied)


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
