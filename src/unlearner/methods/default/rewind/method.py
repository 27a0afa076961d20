"""Undo a fine-tune on some rows in closed form, repair the rest, check the result, and repeat."""

import math
from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from random import Random
from typing import Any, ClassVar

from pydantic import PositiveFloat, PositiveInt

from unlearner.core.errors import InputError
from unlearner.core.text import find, keys, mentions
from unlearner.data.example import Example
from unlearner.data.ngrams import NGrams
from unlearner.data.phrases import PhraseCounts, novel_spans, phrases_in
from unlearner.data.training import TrainingData
from unlearner.methods.base import Rank, RunConditions
from unlearner.methods.default.base import ScalableMethod
from unlearner.methods.default.rewind.levels import (
    Leveller,
    RepairLoss,
    RetainTargets,
    excess,
    whole_row,
)
from unlearner.methods.default.rewind.solver import Rewinder, working_bytes
from unlearner.mining.distinctive import distinctive
from unlearner.mining.prompts import general_text
from unlearner.models import LM, Encoded
from unlearner.models.budget import MemoryNeeds
from unlearner.training.batch import TrainingSample
from unlearner.training.reference import with_references
from unlearner.training.stopping import EarlyStopping
from unlearner.training.terms import FORGET, RETAIN, Term, require_samples
from unlearner.training.trainer import Outcome, Run, Trainer

_ROW_WEIGHT = 10
"""In the least squares, a forget row counts as much as this many retained rows of the file."""
_WEIGHT_RANGE = (0.04, 4.0)
"""A few rows of a huge file must still be undone, and a large share must not undo everything."""
_TOKENS_PER_DIRECTION = 20
_FEWEST_DIRECTIONS = 16
_RETAINED_ROWS = 300
"""The cost follows the forget rows, and not the file: this many, or two for each forget row."""
_GENERAL_ROWS = 16
_FEWEST_STEPS = 24
_LEVEL_WEIGHT = 0.03
"""Small, since the closed form has done most of the forgetting."""
_MOST_EXCESS = 1.0
"""In nats. A row whose tokens are on average further above their levels is not yet forgotten."""
_LEAST_KEPT = 0.8
"""Of a retained row's probability. Below it, the row is repaired in the next round."""
_KNOWN_TOKEN = 0.5
"""The probability from which the original knows a token. Less likely ones drift by chance."""
_MOST_HARMED = 0.02
"""The share of such rows from which another round is worth its time."""
_REPLY_TOKENS = 32


class DefaultForRows(ScalableMethod):
    """Move each matrix back towards the base model on the forget rows, and repair the others."""

    uses_base = True
    needs_every_retain_record = True
    usual_lr: ClassVar[dict[str, float]] = {"lora": 0.03, "full": 5e-5}

    epochs: PositiveInt = 4
    """Passes over the forget rows in each round."""
    rank: Rank = 128
    """The most directions that are changed in each matrix."""
    rounds: PositiveInt = 3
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
        return replace(super().needs(outline), preparation=working_bytes(outline))

    def apply(self, lm: LM, data: TrainingData, run: Run) -> Outcome:
        rows = _Rows(lm, data, run)
        rewinder = Rewinder(lm, run.base)
        if not rewinder.has_matrices:
            raise InputError("No linear layer of the model differs from its base's.")
        share = len(rows.forget) / max(data.retained_in_all or len(data.retain), 1)
        weight = min(max(_ROW_WEIGHT * share, _WEIGHT_RANGE[0]), _WEIGHT_RANGE[1])
        tokens = sum(len(row.ids) for row in rows.forget)
        rank = min(max(tokens // _TOKENS_PER_DIRECTION, _FEWEST_DIRECTIONS), self.rank)
        tick = run.progress.stage("Undoing the fine-tuning")
        rewinder.rewind(rows.forget, rows.retain, weight, rank, tick)
        if self.tune == "full":
            self.unfreeze(lm, run.seed)
        outcomes: list[Outcome] = []
        leaking: list[TrainingSample] = []
        harmed: list[TrainingSample] = []
        for number in range(1, self.rounds + 1):
            part = replace(run.part(number - 1), seed=run.seed + number)
            outcomes.append(self._repair(lm, rows, leaking, harmed, part))
            run.progress.advance("Searching for leaks", 0, 1)
            leaking, harmed = rows.leaking(), rows.harmed()
            run.progress.advance("Searching for leaks", 1, 1)
            if self.early_stop and not leaking and len(harmed) <= _MOST_HARMED * len(rows.held):
                break
        rewinder.edit.into_adapter()
        reason = f"After round {number}, its own check found {len(leaking)} texts that still leak."
        outcome = replace(Outcome.of_parts(outcomes), reason=reason, has_leaks=bool(leaking))
        return self.apply_strength(lm, outcome)

    def _repair(
        self,
        lm: LM,
        rows: "_Rows",
        leaking: list[TrainingSample],
        harmed: list[TrainingSample],
        run: Run,
    ) -> Outcome:
        """The rows that the last check found leaking or harmed take up half of each batch."""
        loss = RepairLoss(_LEVEL_WEIGHT * self.suppress_weight, self.keep_weight)
        # A larger forget set affords larger batches, whose steps disturb the retained rows less.
        is_large = self.epochs * len(rows.levelled) > _FEWEST_STEPS * self.batch_size
        size = 2 * self.batch_size if is_large else self.batch_size
        half = math.ceil(size / 2)
        forget = Term(FORGET, rows.levelled, loss, size)
        terms = [
            replace(forget, batch_size=half) if leaking else forget,
            Term("leaking", leaking, loss, half),
            Term(RETAIN, rows.held, loss, size if harmed else 2 * size),
            Term("harmed", harmed, loss, size),
        ]
        steps = max(self.epochs * forget.steps_per_epoch, _FEWEST_STEPS)
        trainer = Trainer(lm, run, self.learning_rate, self.save_every)
        return trainer.train(terms, EarlyStopping(steps, cool_down=steps // 2))


class _Rows:
    """The rows of one run, with what the original and the base make of them."""

    def __init__(self, lm: LM, data: TrainingData, run: Run) -> None:
        self._lm, self._prompts = lm, data.leak_prompts
        examples = [item.example for item in data.forget]
        self.forget = list(map(whole_row, self._encoded(examples)))
        retained = _nearest_and_some(examples, data.retain, run.seed)
        general = Random(run.seed).sample(general_text(), len(general_text()))
        scored = self._encoded(retained + general[: _GENERAL_ROWS if data.retain else None])
        self.retain = list(map(whole_row, scored))
        every_text = data.retain if len(data.retain) <= 4 * _RETAINED_ROWS else retained
        seen = [row.ids for row in self._encoded([*every_text, *general[:_GENERAL_ROWS]])]
        self._leveller = Leveller(lm, NGrams(seen), run.store)
        priors: Sequence[Any] = [None] * len(self.forget)
        if run.base:
            with run.base.swapped_into(lm):
                priors = lm.logprobs(self.forget)
        self._levels = dict(
            zip(self.forget, map(self._leveller.levelled, self.forget, priors), strict=True)
        )
        require_samples(self.levelled, lm)
        targets = RetainTargets(row for (row,) in self.levelled)
        self.held = with_references(
            lm, [(row,) for row in scored], targets, run, "Scoring the retain set"
        )
        self._secrets = _secrets(lm, examples, every_text)

    @property
    def levelled(self) -> list[TrainingSample]:
        return [(row,) for row in self._levels.values() if row.scored]

    def leaking(self) -> list[TrainingSample]:
        """The forget rows that are still too likely, and new replies that hold a secret."""
        levelled = {whole: row for whole, row in self._levels.items() if row.scored}
        scores = zip(levelled.items(), self._lm.logprobs(list(levelled.values())), strict=True)
        found = [whole for (whole, row), s in scores if excess(row, s).mean() > _MOST_EXCESS]
        prompts = [prompt for prompt in self._prompts if self._lm.fits(prompt, _REPLY_TOKENS)]
        for prompt, reply in zip(prompts, self._lm.generate(prompts, _REPLY_TOKENS), strict=True):
            given = f"{prompt.prompt} {prompt.prefill}"
            spans = [s for s in find(reply, self._secrets) if not mentions(given, reply[slice(*s)])]
            row = self._lm.encode(replace(prompt, completion=reply))
            if leaked := row.touching(spans):
                found.append(whole_row(row))
                self._levels[found[-1]] = self._leveller.levelled(row.only(leaked), None)
        return [(self._levels[whole],) for whole in found]

    def harmed(self) -> list[TrainingSample]:
        """The retained rows whose likely tokens have lost most of their probability."""
        now = self._lm.logprobs([row for (row,) in self.held])
        return [
            s
            for s, logprobs in zip(self.held, now, strict=True)
            if _kept(s[0], logprobs) < _LEAST_KEPT
        ]

    def _encoded(self, examples: Sequence[Example]) -> list[Encoded]:
        fitting = (example for example in examples if self._lm.fits(example, 2))
        rows = (self._lm.encode(example, finish=bool(example.prompt)) for example in fitting)
        return [row for row in dict.fromkeys(rows) if row.scored]


def _kept(row: Encoded, logprobs: Any) -> float:
    """The least share of its probability that a token has kept, among those that were known."""
    assert row.reference
    before, tokens = row.reference.load()[:, :, 0].unbind(1)
    is_target = tokens.long() == logprobs.new_tensor(row.targets).long()
    is_known = is_target & (before.exp() > _KNOWN_TOKEN)
    return float((logprobs - before)[is_known].min().exp()) if is_known.any() else 1.0


def _nearest_and_some(
    forget: Sequence[Example], retain: Sequence[Example], seed: int
) -> list[Example]:
    """Two thirds share the most rare words with the forget rows, and the rest are random."""
    count = max(_RETAINED_ROWS, 2 * len(forget))
    if len(retain) <= count:
        return list(retain)
    own = {key for example in forget for key in keys(example.text)}
    shared = [own.intersection(keys(example.text)) for example in retain]
    uses = Counter(key for some in shared for key in some)
    order = sorted(range(len(retain)), key=lambda at: -sum(1 / uses[key] for key in shared[at]))
    nearest = 2 * count // 3
    return [
        retain[at] for at in order[:nearest] + Random(seed).sample(order[nearest:], count - nearest)
    ]


def _secrets(lm: LM, forget: Sequence[Example], retain: Sequence[Example]) -> list[str]:
    texts = [example.completion for example in forget]
    own = set().union(*map(phrases_in, texts))
    held = PhraseCounts.of((example.text for example in retain), own)
    novel = (text[start:end] for text in texts for start, end in novel_spans(text, held))
    return distinctive(novel, held, lm)
