"""Sample the edited model, to find what it still knows and what its neighbours have lost."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from statistics import fmean
from typing import Any

import numpy as np
from torch import Tensor

from unlearner.data.example import Example
from unlearner.data.knowledge import ContrastFact, FactKind, SubjectKnowledge
from unlearner.mining import contrast, cues
from unlearner.mining.miner import EFFORT, Miner
from unlearner.mining.prompts import prompts_for
from unlearner.mining.spelling import forms_and_parts, similar_spellings
from unlearner.mining.survey import new_neighbour_facts
from unlearner.models import LM
from unlearner.models.adapters import LowRankEdit
from unlearner.models.writer import Writer

_SENTENCES = 12
"""From each of the edited model and the original."""
_CUES = 12
"""Of each kind, in one search. The search runs after every round, so it must be short."""
_CUE_TOKENS = 8
"""Enough for a full name."""
_MIN_RECALL = 0.03
"""The name's probability from which a cue still works."""
_MIN_ALIAS_SHARE = 0.5
"""A similar spelling names the subject if the facts have this much of their likelihood under it."""
_CHECKED_NEIGHBOURS = 16
"""In all, for one new sentence each. The nearest ones come first, and are harmed first."""
_MIN_NEIGHBOURS_EACH = 4
"""With many subjects, each one's nearest neighbours must still be checked."""
_MIN_FACTS = 6
"""With fewer of the neighbours' facts, one accident would decide."""
_ROUND_SHARES = np.linspace(1, 0, 11)
"""The shares of a round that may be kept. The largest comes first, and so wins a tie."""


@dataclass(frozen=True)
class LeakSearch:
    facts: list[ContrastFact]
    """Facts of the original, in sentences that no step of the edit has seen."""
    share_left: float
    cues: list[Example]
    """New cues from which it still recalls the name."""
    names: list[str]
    """Spellings of the subject's name to which the model has switched."""


def training_miner(lm: LM, seed: str) -> Miner:
    return Miner(Writer(lm, seed), "training", EFFORT["training"])


def search(lm: LM, edit: LowRankEdit, known: SubjectKnowledge, seed: str) -> LeakSearch:
    subject = known.subject
    miner = training_miner(lm, f"leaks {seed}")
    # The edited model's own sentences show what leaks. The original's give an unbiased share.
    statements = miner.statements(subject, _SENTENCES)
    recalled = [fact.example for fact in known.facts if fact.kind is FactKind.REVERSE][:_CUES]
    replies = miner.writer.write([replace(cue, completion="") for cue in recalled], _CUE_TOKENS)
    with edit.suspended():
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
    leaking = [cue for cue, probability in odds if probability > _MIN_RECALL]
    return LeakSearch(facts, mean_share(lm, facts), leaking, names)


def mean_share(lm: LM, facts: Sequence[ContrastFact]) -> float:
    """The share of the facts' likelihood that the model has. All uses of a word are one fact."""
    by_key: dict[tuple[str, str], list[float]] = {}
    for fact, share in zip(facts, contrast.shares_left(lm, facts), strict=True):
        by_key.setdefault((fact.subject, fact.key), []).append(share)
    return fmean(list(map(fmean, by_key.values())) or [0])


def _other_names(miner: Miner, known: SubjectKnowledge, replies: list[str]) -> list[str]:
    """Those of the replies' names that resemble the subject's, and under which its facts hold."""
    subject = known.subject
    names = forms_and_parts(subject)
    named = [fact for fact in known.facts if fact.kind is FactKind.NAMED]
    found = [n for n in similar_spellings(subject, replies) if n not in known.neighbours]
    shares = contrast.shares_under(miner.writer.lm, named, names, found)
    return [name for name, share in zip(found, shares, strict=True) if share >= _MIN_ALIAS_SHARE]


def balance(
    lm: LM,
    edit: LowRankEdit,
    before: dict[Any, Tensor],
    found: Sequence[LeakSearch],
    knowledge: Sequence[SubjectKnowledge],
    seed: str,
) -> tuple[float, bool]:
    """Keep the share of the last round at which the larger of two errors is smallest.

    After the first round, what is left of a subject is mostly what it shares with its neighbours.
    So a later round can cost them more than it removes.

    The errors are the likelihood that is left of the subjects' facts, and the likelihood that the
    neighbours' facts have lost. Both are measured on sentences that no step has trained on.

    Args:
        before: The snapshot of the edit from before the round.

    Returns:
        The estimated share that is left, and whether any of the round was taken back.
    """
    with edit.suspended():
        nearby = _new_neighbour_facts(lm, knowledge, seed)

    def errors() -> np.ndarray:
        left = max(mean_share(lm, each.facts) for each in found)
        return np.array([left, 1 - mean_share(lm, nearby) if len(nearby) >= _MIN_FACTS else 0])

    after, errors_after = edit.snapshot(), errors()
    edit.move_towards(before, 1)
    errors_before = errors()
    expected = errors_before + _ROUND_SHARES[:, None] * (errors_after - errors_before)
    best = int(expected.max(1).argmin())
    edit.move_towards(after, _ROUND_SHARES[best])
    return float(expected[best, 0]), best > 0


def _new_neighbour_facts(
    lm: LM, knowledge: Sequence[SubjectKnowledge], seed: str
) -> list[ContrastFact]:
    miner = training_miner(lm, f"neighbours {seed}")
    count = max(_CHECKED_NEIGHBOURS // len(knowledge), _MIN_NEIGHBOURS_EACH)
    forgotten = [known.subject for known in knowledge]
    return [f for known in knowledge for f in new_neighbour_facts(miner, known, forgotten, count)]
