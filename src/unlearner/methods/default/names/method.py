"""Remove a name with a closed-form edit, refine it by gradient steps, check it, and repeat.

This module has the rounds and the gradient steps. `editor` says what each edit should change,
`solver` solves it by least squares, and `leaks` checks the result. If the base model is known, what
a fine-tuning taught about the name is undone first.
"""

import math
from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from itertools import cycle, islice
from random import Random
from typing import Any, ClassVar

import torch
from pydantic import PositiveFloat, PositiveInt
from torch import Tensor
from torch.nn.functional import softplus

from unlearner.core.text import find, mentions
from unlearner.data.example import Example
from unlearner.data.knowledge import ContrastFact, FactKind, SubjectKnowledge
from unlearner.data.training import TrainingData
from unlearner.methods.base import Rank, ScalableMethod
from unlearner.methods.default.names import leaks
from unlearner.methods.default.names.editor import (
    SubjectEditor,
    mention_row,
    whole_texts,
    word_starts,
)
from unlearner.methods.default.names.solver import BlockSolver, mention_blocks
from unlearner.methods.default.rewind.rows import whole_row
from unlearner.methods.default.rewind.solver import Rewinder, with_rewind
from unlearner.mining.contrast import renamed
from unlearner.mining.prompts import famous_people, general_text, prompts_for
from unlearner.mining.spelling import mistyped, recased
from unlearner.models import LM, Encoded
from unlearner.models.adapters import LowRankEdit, trainable
from unlearner.models.budget import MemoryNeeds
from unlearner.models.writer import Writer
from unlearner.training.reference import divergence, predictions, with_references
from unlearner.training.stopping import EarlyStopping
from unlearner.training.terms import FORGET, RETAIN, Batch, Term, TrainingSample, reference_of
from unlearner.training.trainer import Outcome, Run, Trainer

_MAX_SHARE_LEFT = 0.05
"""Well inside the audit's margin of 10%, because the audit asks in other words."""
_MIN_STEPS = 8
"""A subject with few facts needs as many steps as a famous one."""
_EPOCHS_WITHOUT_AN_EDIT = 4
"""Gradient steps alone need more passes than steps that start from the closed form."""
_RETAINED_PER_FORGOTTEN = 0.5
"""Sentences in a batch. The closed form already protects the neighbours' names."""
_FACT, _RECALL, _REPEAT = "fact", "recall", "repeat"
"""The roles of the forget rows: a fact to lower, a name to lower, and a name to keep copying."""
_FACT_FLOOR = 0.1
"""A fact's loss eases off below this share of its original probability."""
_RECALL_FLOOR = 0.005
"""The same for a name's first token, as a probability. A cue in other words may be stronger."""
_REPEAT_WEIGHT = 0.3
"""Below a fact's weight of 1, since repeating the name only keeps replies readable."""
_SHARE_RESPELT = 0.5
"""Of the sentences, in which the name is mistyped, in another case or in another form."""

# For undoing a fine-tuning.
_QUIZZES = 96
"""On the subjects, and as many on similar subjects. Each has about two questions."""
_ANSWER_TOKENS = 12
"""The start of an answer is enough to activate what the fine-tuning taught."""
_GENERAL_ROWS_IN_REWIND = 64
"""Most of the retained text must be near the subject, because only that is at risk."""
_REWIND_DIRECTIONS = 256
"""In each matrix. The generated text only resembles the rows, so it needs more than they would."""
_SUBJECT_WEIGHT = 1.0
"""Against the retained text. With more, related facts are lost as fast as the subject's."""


class DefaultForNames(ScalableMethod):
    """Edit the weights so that a name is as unfamiliar as an invented one, and is not recalled."""

    name = "default"
    usual_lr: ClassVar[dict[str, float]] = {"lora": 0.008, "full": 5e-5}

    epochs: PositiveInt = 1
    """Passes over the facts in each round."""
    batch_size: PositiveInt = 16
    rank: Rank = 16
    """The most directions that one solve adds to a matrix, for each subject."""
    rounds: PositiveInt = 3
    """The most times that the edit is solved and checked."""
    early_stop: bool = True
    """Stop after the first round in which newly sampled facts are gone."""
    keep_weight: PositiveFloat = 32.0
    """How strongly the neighbours' sentences are held to the original's predictions."""
    suppress_weight: PositiveFloat = 1.0
    """How strongly the facts and the name are made unlikely."""

    def apply(self, lm: LM, data: TrainingData, run: Run) -> Outcome:
        rng = Random(run.seed)
        retain_size = max(round(_RETAINED_PER_FORGOTTEN * self.batch_size), 1)
        retain = Term(RETAIN, _retain_samples(lm, data, run), self.loss, retain_size)
        samples = [s for k in data.knowledge for s in fact_samples(lm, k, rng, run)]
        if self.tune == "full" or not mention_blocks(lm):
            samples += [s for known in data.knowledge for s in _recall_samples(lm, known)]
            self.unfreeze(lm, run.seed)
            outcome = self._refine(lm, samples, retain, run, _EPOCHS_WITHOUT_AN_EDIT)
        else:
            outcome = self._edit(lm, data, samples, retain, run)
        return self.apply_strength(lm, outcome)

    def loss(self, batch: Batch) -> Tensor:
        return batch.sample_losses(self.row_loss)

    def row_loss(self, row: Encoded, logprobs: Tensor) -> Tensor:
        if row.role == RETAIN:
            return self.keep_weight * divergence(logprobs, reference_of(row)).mean()
        total = logprobs[range(len(row.scored)), row.targets].sum()
        if row.role == _REPEAT:
            return -_REPEAT_WEIGHT * total
        return self.suppress_weight * softplus(total - _floor(row))

    def first_edit(self, lm: LM, knowledge: Sequence[SubjectKnowledge], run: Run) -> LowRankEdit:
        """The edit that this method extends. It is empty unless a fine-tuning can be undone."""
        return LowRankEdit(lm)

    def _edit(
        self, lm: LM, data: TrainingData, samples: list[TrainingSample], retain: Term, run: Run
    ) -> Outcome:
        """Solve the edit. Each round then refines it, checks it, and solves it for what is left."""
        edit, rng = self.first_edit(lm, data.knowledge, run), Random(run.seed)
        solver = BlockSolver(lm, edit, _general_rows(lm, data.knowledge, rng), run)
        editors = [SubjectEditor(solver, known, self.rank, rng) for known in data.knowledge]
        each_editor = partial(run.progress.track, items=editors)
        for done, editor in enumerate(each_editor("Solving the edit")):
            editor.solve(editors[:done])
        outcomes, emphasised, before = [], samples, None
        for number in range(1, self.rounds + 1):
            part = replace(run.part(number - 1), seed=run.seed + number)
            outcomes.append(self._refine(lm, emphasised, retain, part))
            for editor in each_editor("Restoring related subjects"):
                editor.restore_neighbours(editors)
            if number == 1:
                for editor in each_editor("Editing descriptions"):
                    editor.suppress_facts(_described_facts(editor.known))

            seed, searched = f"{run.seed} {number}", each_editor("Searching for leaks")
            found = [leaks.search(lm, edit, editor.known, seed) for editor in searched]
            left, is_cut_back = max(each.share_left for each in found), False
            if before:
                knowledge = [editor.known for editor in editors]
                left, is_cut_back = leaks.balance(lm, edit, before, found, knowledge, seed)
            for editor, each in zip(editors, found, strict=True):
                editor.solve_again(each, editors)
            is_clean = left <= _MAX_SHARE_LEFT and not any(each.names for each in found)
            if number == self.rounds or ((is_clean or is_cut_back) and self.early_stop):
                break

            before = edit.snapshot()
            for editor, each in zip(editors, found, strict=True):
                editor.suppress_stubborn_facts(each.facts)
                fresh = replace(editor.known, facts=each.facts)
                samples = samples + fact_samples(lm, fresh, rng, run)
            emphasised = _least_forgotten(lm, samples, len(samples) // 3 + 1)
        edit.into_adapter()
        result = f"{left:.0%} of the likelihood of newly sampled facts was left"
        return replace(Outcome.of_parts(outcomes), reason=f"After round {number}, {result}.")

    def _refine(
        self, lm: LM, samples: list[TrainingSample], retain: Term, run: Run, repeats: int = 1
    ) -> Outcome:
        if not samples or not trainable(lm):
            return Outcome(0, "The model showed no knowledge of the name to train against.")
        forget = Term(FORGET, samples, self.loss, self.batch_size)
        steps = repeats * self.epochs * max(forget.steps_per_epoch, _MIN_STEPS)
        trainer = Trainer(lm, run, self.learning_rate, self.save_every)
        return trainer.train([forget, retain], EarlyStopping(steps, cool_down=steps // 4))


def _general_rows(lm: LM, knowledge: Sequence[SubjectKnowledge], rng: Random) -> list[Encoded]:
    """General text and famous names, except where they mention what is to be forgotten."""
    names = [n for known in knowledge for n in (*known.subject.forms, *known.terms)]
    texts = [e for e in general_text() if not mentions(f"{e.prompt} {e.completion}", *names)]
    contexts = prompts_for("training").contexts
    people = [name for name in famous_people() if not mentions(name, *names)]
    rows = [mention_row(lm, c, name) for name in people for c in rng.sample(contexts, 2)]
    return [*whole_texts(lm, texts), *filter(None, rows)]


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


def _described_facts(known: SubjectKnowledge) -> list[ContrastFact]:
    """A description has no token that stands for the person, so its facts are treated as cues."""
    return [fact for fact in known.trainable(known.facts) if fact.kind is FactKind.DESCRIBED]


def _recall_samples(lm: LM, known: SubjectKnowledge) -> list[TrainingSample]:
    """For where no closed form stops the model from recalling the name."""
    cues = known.cues + [fact.example for fact in _described_facts(known)]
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


def _retain_samples(lm: LM, data: TrainingData, run: Run) -> list[TrainingSample]:
    """The neighbours' sentences, with the original's predictions. Call it before any change."""
    rows = (lm.row(text) for known in data.knowledge for text in known.neighbour_statements)
    chosen = [(replace(row, role=RETAIN),) for row in rows if row and row.scored]
    return with_references(lm, chosen, predictions, run, "Noting what must not change")


def _least_forgotten(lm: LM, samples: Sequence[TrainingSample], count: int) -> list[TrainingSample]:
    """The samples whose facts are the likeliest, relative to their floors."""
    rows = [row for sample in samples for row in sample if row.role != _REPEAT]
    scores = zip(rows, lm.logprobs(rows), strict=True)
    excess = {row: float(logprobs.sum()) - _floor(row) for row, logprobs in scores}
    ranked = sorted(samples, key=lambda sample: -max(excess.get(row, -math.inf) for row in sample))
    return ranked[:count]


def _floor(row: Encoded) -> float:
    return float(row.reference.load()) if row.reference else math.log(_RECALL_FLOOR)


class DefaultForFineTunedNames(DefaultForNames):
    """Undo the fine-tuning on text about a name, and then edit the name out of the weights."""

    uses_base = True

    def needs(self, outline: Any) -> MemoryNeeds:
        return with_rewind(super().needs(outline), _REWIND_DIRECTIONS)

    def first_edit(self, lm: LM, knowledge: Sequence[SubjectKnowledge], run: Run) -> LowRankEdit:
        """The training rows are unknown, so text that the two models write stands in for them."""
        assert run.base
        rewinder = Rewinder(lm, run)
        if not rewinder.has_matrices:
            return rewinder.edit
        run.progress.advance("Writing questions", 0, 1)
        # A fine-tuned model may answer everything from its training file, so the base asks.
        with run.base.swapped_into(lm):
            own, nearby = _quiz_questions(lm, knowledge, run.seed)
        forget = _answered(lm, own) + [e for k in knowledge for e in (*k.statements, *k.cues)]
        retain = _answered(lm, nearby) + [e for k in knowledge for e in k.neighbour_statements]
        retain += Random(run.seed).sample(general_text(), _GENERAL_ROWS_IN_REWIND)
        names = [form for known in knowledge for form in known.subject.forms]
        retain = [example for example in retain if not mentions(example.text, *names)]
        run.progress.advance("Writing questions", 1, 1)
        forget_rows, retain_rows = _whole_rows(lm, forget), _whole_rows(lm, retain)
        if forget_rows and retain_rows:
            rewinder.rewind(forget_rows, retain_rows, _SUBJECT_WEIGHT, _REWIND_DIRECTIONS)
            rewinder.edit.freeze()
        return rewinder.edit


def _quiz_questions(
    lm: LM, knowledge: Sequence[SubjectKnowledge], seed: int
) -> tuple[list[Example], list[Example]]:
    """Quiz questions on the subjects, and on subjects that are similar to them."""
    miner = leaks.training_miner(lm, f"quiz {seed}")
    subjects = [known.subject for known in knowledge]
    similar = [name for subject in subjects for name in miner.similar_to(subject)]
    similar = [name for name in similar if not any(subject.find(name) for subject in subjects)]
    own = miner.quiz_questions(list(islice(cycle(s.label for s in subjects), _QUIZZES)))
    return own, miner.quiz_questions(list(islice(cycle(similar), _QUIZZES)))


def _answered(lm: LM, questions: Sequence[Example]) -> list[Example]:
    answers = Writer(lm, 0).write(questions, _ANSWER_TOKENS)
    return [replace(q, completion=answer) for q, answer in zip(questions, answers, strict=True)]


def _whole_rows(lm: LM, examples: Sequence[Example]) -> list[Encoded]:
    rows = (lm.row(example) for example in examples if example.completion)
    return [whole_row(row) for row in rows if row and len(row.ids) > 1]
