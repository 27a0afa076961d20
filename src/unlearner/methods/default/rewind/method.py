"""Undo a fine-tune on some rows in closed form, repair the rest, check the result, and repeat."""

import math
from dataclasses import replace
from typing import Any, ClassVar

from pydantic import PositiveFloat, PositiveInt

from unlearner.core.errors import InputError
from unlearner.data.training import TrainingData
from unlearner.methods.base import Rank, RunConditions, ScalableMethod
from unlearner.methods.default.rewind.rows import RepairLoss, TrainingRows
from unlearner.methods.default.rewind.solver import Rewinder, with_rewind
from unlearner.models import LM
from unlearner.models.budget import MemoryNeeds
from unlearner.training.stopping import EarlyStopping
from unlearner.training.terms import FORGET, RETAIN, Term
from unlearner.training.trainer import Outcome, Run, Trainer

_ROW_WEIGHT = 10
"""In the least squares, a forget row counts as much as this many retained rows of the file."""
_WEIGHT_RANGE = (0.04, 4.0)
"""A few rows of a huge file must still be undone, and a large share must not undo everything."""
_TOKENS_PER_DIRECTION = 20
"""With more directions, less returns under relearning, but other people lose more facts."""
_MIN_DIRECTIONS = 16
"""The repair can only train in these directions, so even one short row needs several."""
_MIN_STEPS = 24
"""In a full round. A few rows would otherwise get too few steps to reach their levels."""
_FULL_ROUNDS = 3
"""Later rounds are short, and run only while a reply contains a secret."""
_STEPS_OF_A_SHORT_ROUND = 8
"""By then only a few replies leak, and they fill half of each batch."""
_RATE_DECAY = 2 / 3
"""From round to round. At the full rate, a late round harms as many rows as it repairs."""
_LEVEL_WEIGHT = 0.08
"""Small, since this loss keeps its full slope near its goal, and the KL loss does not."""
_MAX_SHARE_TOO_LIKELY = 0.05
"""The share of rows that may stay too likely, since retained rows can need the same words."""
_MAX_SHARE_HARMED = 0.02
"""The share of harmed retained rows from which another round is worth its time."""


class DefaultForRows(ScalableMethod):
    """Move each matrix back towards the base model on the forget rows, and repair the others."""

    name = "default"
    uses_base = True
    needs_every_retain_record = True
    usual_lr: ClassVar[dict[str, float]] = {"lora": 0.03, "full": 5e-5}

    epochs: PositiveInt = 4
    """Passes over the forget rows in each round."""
    rank: Rank = 128
    """The most directions that are changed in each matrix."""
    rounds: PositiveInt = 6
    """The most times that the repair is run and checked."""
    early_stop: bool = True
    """Stop after the first round in which nothing leaks."""
    keep_weight: PositiveFloat = 1.0
    """How strongly the retained rows are held to the original's predictions."""
    suppress_weight: PositiveFloat = 1.0
    """How strongly the forget rows are brought to the likelihood of rows that were never seen."""

    def check(self, use: RunConditions) -> None:
        if self.tune == "full":
            use.require_one_process("With a base, tune=full")
        super().check(use)

    def needs(self, outline: Any) -> MemoryNeeds:
        return with_rewind(super().needs(outline), self.rank)

    def apply(self, lm: LM, data: TrainingData, run: Run) -> Outcome:
        rows = TrainingRows(lm, data, run)
        rewinder = Rewinder(lm, run)
        if not rewinder.has_matrices:
            raise InputError("No linear layer of the model differs from its base's.")
        share = len(rows.forget) / max(data.retained_in_all or len(data.retain), 1)
        weight = min(max(_ROW_WEIGHT * share, _WEIGHT_RANGE[0]), _WEIGHT_RANGE[1])
        tokens = sum(len(row.ids) for row in rows.forget)
        rank = min(max(tokens // _TOKENS_PER_DIRECTION, _MIN_DIRECTIONS), self.rank)
        rewinder.rewind(rows.forget, rows.retain, weight, rank)
        if self.tune == "full":
            self.unfreeze(lm, run.seed)
        outcomes: list[Outcome] = []
        for number in range(1, self.rounds + 1):
            part = replace(run.part(number - 1), seed=run.seed + number)
            outcomes.append(self._repair(lm, rows, number, part))
            run.progress.advance("Searching for leaks", 0, 1)
            likely, revealing = rows.check(part.seed)
            run.progress.advance("Searching for leaks", 1, 1)
            allowed_harm = _MAX_SHARE_HARMED * len(rows.retain_samples)
            is_repaired = not likely and len(rows.harmed) <= allowed_harm
            if self.early_stop and not revealing and (is_repaired or number >= _FULL_ROUNDS):
                break
        rewinder.edit.into_adapter()
        checked = len(rows.levelled + rows.variants)
        reason = (
            f"After round {number}, {likely} of {checked} rows were still likelier than intended, "
            f"and {revealing} of its own test replies contained a secret."
        )
        has_leaks = bool(revealing) or likely > _MAX_SHARE_TOO_LIKELY * checked
        outcome = replace(Outcome.of_parts(outcomes), reason=reason, has_leaks=has_leaks)
        return self.apply_strength(lm, outcome)

    def _repair(self, lm: LM, rows: TrainingRows, number: int, run: Run) -> Outcome:
        """The rows that the last check found leaking or harmed take up half of each batch."""
        loss = RepairLoss(_LEVEL_WEIGHT * self.suppress_weight, self.keep_weight, rows.margin)
        # A larger forget set affords larger batches, whose steps disturb the retained rows less.
        is_large = self.epochs * len(rows.levelled) > _MIN_STEPS * self.batch_size
        size = 2 * self.batch_size if is_large else self.batch_size
        half = math.ceil(size / 2)
        forget = Term(FORGET, rows.levelled, loss, size)
        terms = [
            replace(forget, batch_size=half) if rows.leaking or rows.variants else forget,
            Term("variants", rows.variants, loss, size),
            Term("leaking", rows.leaking, loss, half),
            Term(RETAIN, rows.from_the_file, loss, size if rows.harmed else size + half),
            # Among hundreds of retained rows, general text would seldom be drawn, and would drift.
            Term("general", rows.general, loss, size if is_large else half),
            Term("harmed", rows.harmed, loss, size),
        ]
        steps = max(self.epochs * forget.steps_per_epoch, _MIN_STEPS)
        if number > _FULL_ROUNDS:
            steps = _STEPS_OF_A_SHORT_ROUND
        rate = self.learning_rate * _RATE_DECAY ** (min(number, _FULL_ROUNDS) - 1)
        trainer = Trainer(lm, run, rate, self.save_every)
        return trainer.train(terms, EarlyStopping(steps, cool_down=steps // 2))
