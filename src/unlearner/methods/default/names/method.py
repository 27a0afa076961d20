"""Remove a name with a closed-form edit, refine it, check the result, and repeat."""

from collections.abc import Sequence
from dataclasses import replace
from itertools import cycle
from random import Random
from typing import Any, ClassVar

from pydantic import PositiveFloat, PositiveInt
from torch import Tensor

from unlearner.core.text import mentions
from unlearner.data.example import Example
from unlearner.data.knowledge import ContrastFact, SubjectKnowledge
from unlearner.data.training import TrainingData
from unlearner.methods.base import Rank
from unlearner.methods.default.base import ScalableMethod
from unlearner.methods.default.names import leaks, refinement, routes
from unlearner.methods.default.names.balance import balance
from unlearner.methods.default.names.solver import BlockSolver, mention_blocks
from unlearner.mining.contrast import renamed
from unlearner.mining.prompts import famous_people, general_text, prompts_for
from unlearner.models import LM, Encoded
from unlearner.models.adapters import LowRankEdit, trainable
from unlearner.training.stopping import EarlyStopping
from unlearner.training.terms import FORGET, RETAIN, Term, TrainingSample
from unlearner.training.trainer import Outcome, Run, Trainer

_MOST_LEFT = 0.05
"""Well inside the audit's margin of 10%, because the audit asks in other words."""
_FEWEST_STEPS = 8
"""A subject with few facts needs as many steps as a famous one."""
_MENTIONS_OF_OTHER_SUBJECTS = 8
"""An edit for one subject must not undo another's."""
_EPOCHS_WITHOUT_AN_EDIT = 4
"""Gradient steps alone need more passes than steps that start from the closed form."""
_MOST_TWINS = 128
"""Sentences of the subject with a neighbour's name in them. Each one lengthens the solve."""
_RESTORING_RANK_FACTOR = 2
"""Many neighbours have drifted in more directions than one subject needs."""
_RETAINED_PER_FORGOTTEN = 0.5
"""Sentences in a batch. The closed form already protects the neighbours' names."""


class DefaultForNames(ScalableMethod):
    """Edit the weights so that a name is as unfamiliar as an invented one, and is not recalled."""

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
        retained = refinement.retain_samples(lm, data.knowledge, run)
        samples = [s for k in data.knowledge for s in refinement.fact_samples(lm, k, rng, run)]
        if self.tune == "full" or not mention_blocks(lm):
            samples += [s for known in data.knowledge for s in refinement.recall_samples(lm, known)]
            self.unfreeze(lm, run.seed)
            outcome = self._refine(lm, samples, retained, run, _EPOCHS_WITHOUT_AN_EDIT)
        else:
            outcome = self._edit(lm, data, samples, retained, run)
        return self.apply_strength(lm, outcome)

    def first_edit(self, lm: LM, knowledge: Sequence[SubjectKnowledge], run: Run) -> LowRankEdit:
        """The edit that this method extends. It is empty unless a fine-tuning can be undone."""
        return LowRankEdit(lm)

    def _edit(
        self,
        lm: LM,
        data: TrainingData,
        samples: list[TrainingSample],
        retained: list[TrainingSample],
        run: Run,
    ) -> Outcome:
        edit = self.first_edit(lm, data.knowledge, run)
        rng, tick = Random(run.seed), run.progress.stage("Reading general text")
        solver = BlockSolver(lm, edit, _general_rows(lm, data.knowledge, rng), run.store, tick)
        subjects = [_EditedSubject(solver, known, self.rank, rng) for known in data.knowledge]
        for done, subject in enumerate(run.progress.track("Solving the edit", subjects)):
            subject.solve(subjects[:done])
        outcomes, emphasised = [], samples
        before: dict[Any, Tensor] = {}
        for number in range(1, self.rounds + 1):
            part = replace(run.part(number - 1), seed=run.seed + number)
            seed = f"{run.seed} {number}"
            outcomes.append(self._refine(lm, emphasised, retained, part))
            for subject in run.progress.track("Restoring related subjects", subjects):
                subject.restore_neighbours(subjects)
            if number == 1:
                for subject in run.progress.track("Editing descriptions", subjects):
                    subject.suppress_described_facts()
            searched = run.progress.track("Searching for leaks", subjects)
            found = [leaks.search(solver, subject.knowledge, seed) for subject in searched]
            left, is_balanced = max(each.share_left for each in found), False
            if before:
                knowledge = [subject.knowledge for subject in subjects]
                left, is_balanced = balance(solver, before, found, knowledge, seed)
            for subject, each in zip(subjects, found, strict=True):
                subject.solve_again(each, subjects)
            is_clean = left <= _MOST_LEFT and not any(each.names for each in found)
            if number == self.rounds or ((is_clean or is_balanced) and self.early_stop):
                break
            before = solver.edit.snapshot()
            for subject, each in zip(subjects, found, strict=True):
                subject.suppress_stubborn_facts(each.facts)
                fresh = replace(subject.knowledge, facts=each.facts)
                samples = samples + refinement.fact_samples(lm, fresh, rng, run)
            emphasised = refinement.worst(lm, samples, len(samples) // 3 + 1)
        solver.edit.into_adapter()
        reason = (
            f"After round {number}, {left:.0%} of the likelihood of newly sampled facts was left."
        )
        return replace(Outcome.of_parts(outcomes), reason=reason)

    def _refine(
        self,
        lm: LM,
        samples: list[TrainingSample],
        retained: list[TrainingSample],
        run: Run,
        repeats: int = 1,
    ) -> Outcome:
        if not samples or not trainable(lm):
            return Outcome(0, "The model showed no knowledge of the name to train against.")
        loss = refinement.RefinementLoss(self.suppress_weight, self.keep_weight)
        forget = Term(FORGET, samples, loss, self.batch_size)
        few = max(round(_RETAINED_PER_FORGOTTEN * self.batch_size), 1)
        steps = repeats * self.epochs * max(forget.steps_per_epoch, _FEWEST_STEPS)
        trainer = Trainer(lm, run, self.learning_rate, self.save_every)
        terms = [forget, Term(RETAIN, retained, loss, few)]
        return trainer.train(terms, EarlyStopping(steps, cool_down=steps // 4))


class _EditedSubject:
    """One subject's keys, which later rounds extend."""

    def __init__(self, solver: BlockSolver, knowledge: SubjectKnowledge, rank: int, rng: Random):
        self.solver, self.knowledge, self.rank, self.rng = solver, knowledge, rank, rng
        self.mentions = routes.mentions_of(knowledge, rng)
        self.neighbours = routes.in_some_contexts(
            knowledge.neighbours + knowledge.related_names, rng
        )
        self.strangers = prompts_for("training").of(knowledge.subject.kind).strangers

    def solve(self, earlier: Sequence["_EditedSubject"]) -> None:
        self._estrange(self.mentions, [], earlier)
        # Denied its usual form of the name, the model would switch to another.
        subject, cues = self.knowledge.subject, self.knowledge.cues
        named = [cue for cue in cues if cue.completion.strip() == subject.name]
        forms = zip(named, cycle([form for form in subject.forms[1:] if " " in form]), strict=False)
        self._suppress(cues + [replace(cue, completion=f" {form}") for cue, form in forms])

    def restore_neighbours(self, everyone: Sequence["_EditedSubject"]) -> None:
        """Undo what the gradient steps have done to related names, most of which they never see."""
        texts = self.knowledge.neighbour_statements[1::2]
        unchanged = self.mentions + self._some_mentions(everyone)
        rank = _RESTORING_RANK_FACTOR * self.rank
        routes.estrange(
            self.solver, [], self.neighbours, unchanged, self._rows(texts), [], rank, self.rng
        )

    def suppress_described_facts(self) -> None:
        self._suppress_facts(refinement.described_facts(self.knowledge))

    def solve_again(self, found: leaks.LeakSearch, everyone: Sequence["_EditedSubject"]) -> None:
        """Add the names and cues that still work."""
        if added := routes.in_some_contexts(found.names, self.rng):
            self._estrange(added, self.mentions, everyone)
            self.mentions += added
        subject = self.knowledge.subject
        subject = replace(subject, aliases=(*subject.aliases, *found.names))
        self.knowledge = replace(self.knowledge, subject=subject)
        if found.names or found.cues:
            self._suppress(found.cues + self.knowledge.cues)

    def suppress_stubborn_facts(self, fresh: Sequence[ContrastFact]) -> None:
        """A fact that the name's tokens do not carry is removed where it is about to be said."""
        facts = [*self.knowledge.trainable(self.knowledge.facts), *fresh]
        self._suppress_facts(leaks.stubborn_facts(self.solver.lm, facts))

    def _estrange(
        self,
        new: list[routes.NameInContext],
        old: list[routes.NameInContext],
        subjects: Sequence["_EditedSubject"],
    ) -> None:
        unchanged = old + self._some_mentions(subjects)
        texts = self._rows(self.knowledge.neighbour_statements[::2])
        routes.estrange(
            self.solver, new, self.neighbours, unchanged, texts, self.strangers, self.rank, self.rng
        )

    def _some_mentions(self, subjects: Sequence["_EditedSubject"]) -> list[routes.NameInContext]:
        others = (subject for subject in subjects if subject is not self)
        return [m for other in others for m in other.mentions[:_MENTIONS_OF_OTHER_SUBJECTS]]

    def _suppress_facts(self, facts: Sequence[ContrastFact]) -> None:
        """The same sentences about neighbours are retained, since they often share such a fact."""
        known = self.knowledge
        sentences = {(fact.statement, fact.key): fact for fact in facts}.values()
        twins = [
            renamed(fact.example, [fact.mention, *known.subject.forms], neighbour)
            for fact in sentences
            for neighbour in known.neighbours
        ]
        twins = self.rng.sample(twins, min(len(twins), _MOST_TWINS))
        cues, retained = [fact.example for fact in facts], twins + known.neighbour_statements
        routes.suppress_facts(self.solver, cues, self._rows(retained), self.rank)

    def _suppress(self, cues: Sequence[Example]) -> None:
        known = self.knowledge
        retained = self._rows([*refinement.repetitions(known), *known.neighbour_statements[1::2]])
        routes.suppress_recall(self.solver, cues, known.subject.forms, retained, self.rank)

    def _rows(self, texts: Sequence[Example]) -> list[Encoded]:
        return [row for text in texts if (row := routes.every_position(self.solver.lm, text))]


def _general_rows(lm: LM, knowledge: Sequence[SubjectKnowledge], rng: Random) -> list[Encoded]:
    """General text and famous names, except where they mention what is to be forgotten."""
    names = [n for known in knowledge for n in (*known.subject.forms, *known.terms)]
    texts = [e for e in general_text() if not mentions(f"{e.prompt} {e.completion}", *names)]
    contexts = prompts_for("training").contexts
    people = [name for name in famous_people() if not mentions(name, *names)]
    rows = [routes.every_position(lm, text) for text in texts]
    rows += [routes.mention_row(lm, c, name) for name in people for c in rng.sample(contexts, 2)]
    return list(filter(None, rows))
