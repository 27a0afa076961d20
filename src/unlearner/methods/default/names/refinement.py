"""The samples and the loss with which a few gradient steps refine what the edit writes."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from random import Random

import torch
from torch import Tensor
from torch.nn.functional import softplus

from unlearner.core.text import find
from unlearner.data.example import Example
from unlearner.data.knowledge import ContrastFact, FactKind, SubjectKnowledge
from unlearner.methods.default.names.routes import word_starts
from unlearner.mining.contrast import renamed
from unlearner.mining.spelling import mistyped, recased
from unlearner.models import LM, Encoded
from unlearner.training.reference import divergence, predictions, with_references
from unlearner.training.terms import RETAIN, Batch, TrainingSample
from unlearner.training.trainer import Run

_FACT, _RECALL, _REPEAT = "fact", "recall", "repeat"
_FACT_FLOOR = 0.1
"""A fact's loss eases off below this share of its original probability."""
_RECALL_FLOOR = 0.005
"""The same for a name's first token, as a probability. A cue in other words may be stronger."""
_REPEAT_WEIGHT = 0.3
"""Below a fact's weight of 1, since repeating the name only keeps replies readable."""
_SHARE_RESPELT = 0.5
"""Of the sentences, in which the name is mistyped, in another case or in another form."""
_REPEATED_QUESTIONS = 4
"""A few are enough, because the model copies a name in the same way after any question."""


def fact_samples(lm: LM, known: SubjectKnowledge, rng: Random, run: Run) -> list[TrainingSample]:
    """One sample for each sentence, with a row for each of its facts."""
    subject = known.subject
    by_sentence: dict[tuple[Example, str], list[ContrastFact]] = {}
    for fact in known.trainable(known.facts):
        if fact.kind not in (FactKind.REVERSE, FactKind.DESCRIBED):
            by_sentence.setdefault((fact.statement, fact.mention), []).append(fact)
    made: list[TrainingSample] = []
    for (_, mention), facts in by_sentence.items():
        name = mention
        if facts[0].kind is FactKind.NAMED and rng.random() < _SHARE_RESPELT:
            name = rng.choice([mistyped(mention, rng), recased(mention), rng.choice(subject.forms)])
        examples = [renamed(fact.example, [mention], name) for fact in facts]
        rows = [_fact_row(lm, e, fact, run) for e, fact in zip(examples, facts, strict=True)]
        if any(rows):
            made.append(tuple(filter(None, [*rows, _repeat_row(lm, examples[-1], name)])))
    return made


def described_facts(known: SubjectKnowledge) -> list[ContrastFact]:
    """A description has no token that stands for the person, so its facts are treated as cues."""
    return [fact for fact in known.trainable(known.facts) if fact.kind is FactKind.DESCRIBED]


def recall_samples(lm: LM, known: SubjectKnowledge) -> list[TrainingSample]:
    """For where no closed form stops the model from recalling the name."""
    cues = known.cues + [fact.example for fact in described_facts(known)]
    rows = (word_starts(lm, cue) for cue in cues)
    return [(row.only([0], _RECALL),) for row in rows if row]


def _fact_row(lm: LM, example: Example, fact: ContrastFact, run: Run) -> Encoded | None:
    row = lm.row(example)
    if not row or not row.scored:
        return None
    floor = torch.tensor([math.log(_FACT_FLOOR * fact.probability)])
    return replace(row, role=_FACT, reference=run.store.put(floor))


def _repeat_row(lm: LM, example: Example, name: str) -> Encoded | None:
    """Where the reply repeats a name from the question. A stranger's name would be repeated too."""
    spans = find(example.prefill, [name])[:1]
    if not spans or not find(example.prompt, [name]):
        return None
    row = lm.row(replace(example, prefill="", completion=example.prefill))
    return row.only(row.touching(spans), _REPEAT) if row and row.touching(spans) else None


def repetitions(known: SubjectKnowledge) -> list[Example]:
    """Replies that start by repeating the name from the question."""
    name = known.subject.name
    asked = [e.prompt for e in known.statements if find(e.prompt, [name])]
    return [Example(prompt, name) for prompt in asked[:_REPEATED_QUESTIONS]]


def retain_samples(lm: LM, knowledge: Sequence[SubjectKnowledge], run: Run) -> list[TrainingSample]:
    """The neighbours' sentences, with the original's predictions. Call it before any change."""
    rows = (lm.row(text) for known in knowledge for text in known.neighbour_statements)
    chosen = [(replace(row, role=RETAIN),) for row in rows if row and row.scored]
    return with_references(lm, chosen, predictions, run, "Noting what must not change")


def worst(lm: LM, candidates: Sequence[TrainingSample], count: int) -> list[TrainingSample]:
    """The samples whose facts are the likeliest, relative to their floors."""
    rows = [row for sample in candidates for row in sample if row.role != _REPEAT]
    excess = {
        row: float(s.sum()) - _floor(row) for row, s in zip(rows, lm.logprobs(rows), strict=True)
    }
    return sorted(candidates, key=lambda sample: -max(excess.get(r, -math.inf) for r in sample))[
        :count
    ]


def _floor(row: Encoded) -> float:
    return float(row.reference.load()) if row.reference else math.log(_RECALL_FLOOR)


@dataclass(frozen=True)
class RefinementLoss:
    suppress_weight: float
    keep_weight: float

    def __call__(self, batch: Batch) -> Tensor:
        return batch.sample_losses(self._of_row)

    def _of_row(self, row: Encoded, logprobs: Tensor) -> Tensor:
        if row.role == RETAIN:
            assert row.reference
            return self.keep_weight * divergence(logprobs, row.reference.load()).mean()
        total = logprobs[range(len(row.scored)), row.targets].sum()
        if row.role == _REPEAT:
            return -_REPEAT_WEIGHT * total
        return self.suppress_weight * softplus(total - _floor(row))
