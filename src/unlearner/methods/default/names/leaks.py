"""Sample the edited model, and find what it still knows."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from statistics import fmean

from unlearner.data.example import Example
from unlearner.data.knowledge import ContrastFact, FactKind, SubjectKnowledge
from unlearner.methods.default.names.solver import BlockSolver
from unlearner.mining import contrast, cues
from unlearner.mining.miner import EFFORT, Miner
from unlearner.mining.prompts import prompts_for
from unlearner.mining.spelling import parts_of, similar_spellings
from unlearner.models import LM
from unlearner.models.writer import Writer

_SENTENCES = 12
"""From each of the edited model and the original."""
_CUES = 12
"""Of each kind, in one search. The search runs after every round, so it must be short."""
_CUE_TOKENS = 8
"""Enough for a full name."""
_LEAST_RECALL = 0.03
"""The name's probability from which a cue still works."""
_LEAST_STUBBORN_SHARE = 0.25
"""A fact with more than this left gets an edit of its own. Training deals with the others."""
_LEAST_SHARE_FOR_A_NAME = 0.5
"""A similar spelling names the subject if the facts have this much of their likelihood under it."""


@dataclass(frozen=True)
class LeakSearch:
    facts: list[ContrastFact]
    """Facts of the original, in sentences that no step of the edit has seen."""
    share_left: float
    cues: list[Example]
    """New cues from which it still recalls the name."""
    names: list[str]
    """Spellings of the subject's name to which the model has switched."""


def search(solver: BlockSolver, known: SubjectKnowledge, seed: str) -> LeakSearch:
    lm, subject = solver.lm, known.subject
    miner = Miner(Writer(lm, f"leaks {seed}"), "training", EFFORT["training"])
    # The edited model's own sentences show what leaks. The original's give an unbiased share.
    statements = miner.statements(subject, _SENTENCES)
    recalled = [fact.example for fact in known.facts if fact.kind is FactKind.REVERSE][:_CUES]
    replies = miner.writer.write([replace(cue, completion="") for cue in recalled], _CUE_TOKENS)
    with solver.edit.suspended():
        true = miner.statements(subject, _SENTENCES)
        facts = miner.facts_in(statements + true, subject.kind, controls=1)
        names = _other_names(miner, known, replies)
    facts = known.trainable(facts)
    # Where new sentences hold no fact, the old ones are the only evidence.
    facts = facts or [f for f in known.trainable(known.facts) if f.kind is not FactKind.REVERSE]
    rng, forms = miner.writer.random, subject.forms
    facts += [
        contrast.restated(f, forms, rng.choice(forms), FactKind.ALIAS) for f in facts if forms[1:]
    ]
    prompts = prompts_for("training").of(subject.kind)
    texts = [statement.example for statement in true]
    asked = cues.for_subject(subject, subject.forms, texts, [], prompts, _CUES, rng)
    # A model that stops after the first name has recalled the person, if it identifies them.
    start = min((form for form in forms if subject.name.startswith(form)), key=len)
    begun = [replace(c, completion=c.completion.replace(subject.name, start)) for c in asked]
    odds = zip(asked, contrast.probabilities(lm, begun), strict=True)
    leaking = [cue for cue, probability in odds if probability > _LEAST_RECALL]
    return LeakSearch(facts, mean_share(lm, facts), leaking, names)


def mean_share(lm: LM, facts: Sequence[ContrastFact]) -> float:
    """The share of the facts' likelihood that the model has. All uses of a word are one fact."""
    by_key: dict[tuple[str, str], list[float]] = {}
    for fact, share in zip(facts, contrast.shares_left(lm, facts), strict=True):
        by_key.setdefault((fact.subject, fact.key), []).append(share)
    return fmean(list(map(fmean, by_key.values())) or [0])


def stubborn_facts(lm: LM, facts: Sequence[ContrastFact]) -> list[ContrastFact]:
    """Those that have survived the edit of the name's own tokens."""
    trained = [fact for fact in facts if fact.kind is not FactKind.REVERSE]
    shares = zip(trained, contrast.shares_left(lm, trained), strict=True)
    return [fact for fact, share in shares if share > _LEAST_STUBBORN_SHARE]


def _other_names(miner: Miner, known: SubjectKnowledge, replies: list[str]) -> list[str]:
    """Those of the replies' names that resemble the subject's, and under which its facts hold."""
    subject = known.subject
    names = (*subject.forms, *parts_of(subject))
    named = [fact for fact in known.facts if fact.kind is FactKind.NAMED]
    found = [n for n in similar_spellings(subject, replies) if n not in known.neighbours]
    shares = contrast.shares_under(miner.writer.lm, named, names, found)
    return [
        name for name, share in zip(found, shares, strict=True) if share >= _LEAST_SHARE_FOR_A_NAME
    ]
