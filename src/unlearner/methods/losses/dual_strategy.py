"""Hierarchical dual-strategy unlearning."""

from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import replace
from random import Random
from typing import Annotated, ClassVar, Literal

import torch
from pydantic import BeforeValidator, NonNegativeFloat, PositiveFloat, PositiveInt
from torch import Tensor
from torch.nn.functional import softplus

from unlearner.core.errors import InputError
from unlearner.core.text import STOP_WORDS, keys, words
from unlearner.data.example import Example
from unlearner.data.records import Columns, read_records
from unlearner.data.training import TrainingData
from unlearner.methods.base import Rank, RunConditions
from unlearner.methods.objective import Objective
from unlearner.models import LM, Encoded
from unlearner.models.adapters import trainable
from unlearner.training.batch import Batch, TrainingSample
from unlearner.training.sensitivity import embedding_gradients, fisher
from unlearner.training.stopping import EarlyStopping
from unlearner.training.terms import FORGET, RETAIN, Term
from unlearner.training.trainer import Run
from unlearner.training.updates import GradientProjection, ProjectedUpdate, Update

_MAX_GRADIENT_RATIO = 10.0
"""Without a limit, the tokens that occur in no retain row would outweigh all others."""
_ADAPTER_SHARE = 0.001
"""By default, the adapter has this share of the model's parameters."""
_COOL_DOWN_SHARE = 0.3
"""The learning rate falls to zero over this share of the steps."""
_PRIVATE_LEVEL = 3
"""The level of every matrix in private training, which may not compute Fisher values."""
_SGD_LR = {"lora": 1.0, "full": 0.05}
"""With SGD, the gradient is normalised, so the learning rate is the length of a step."""

ByLevel = Annotated[
    tuple[NonNegativeFloat, NonNegativeFloat, NonNegativeFloat, NonNegativeFloat],
    BeforeValidator(lambda value: value.split(",") if isinstance(value, str) else value),
]
"""One value for each of the four levels. On the command line, commas separate them."""
TermLevels = dict[tuple[str, ...], int]
"""The level of each term, from basic vocabulary (1) to the target itself (4), by its words."""


class DualStrategy(Objective):
    """Weight tokens by their level, and project the retain direction out of the forget gradient."""

    name = "dual-strategy"
    paper = "in the style of arXiv 2511.19498"
    can_learn_weight = False
    needs_one_process = True
    usual_lr: ClassVar[dict[str, float]] = {"lora": 1.5e-2, "full": 1e-4}

    epochs: PositiveInt = 5
    batch_size: PositiveInt = 8
    forget_weight: PositiveFloat = 3.0
    rank: Rank | None = None  # type: ignore[assignment]
    """The adapter's rank. By default, the adapter has about 0.1% of the parameters."""
    last_blocks: PositiveInt | None = 8
    floor: NonNegativeFloat = 6.0
    """Ascent on a row fades out once its log-probability is below minus this. With 0, never."""
    optimiser: Literal["adam", "sgd"] = "adam"
    """`sgd` keeps the projection exact, and `lr` is then a step's length."""
    term_list: str = ""
    """A file with the columns `term` and `level` (1 to 4). By default, the data sets the levels."""
    preserve: ByLevel = (1.0, 0.8, 0.6, 0.2)
    """For each level, how strongly it is retained."""
    forget: ByLevel = (0.1, 0.3, 0.7, 1.0)
    """For each level, how strongly it is forgotten."""
    geometry: bool = True
    """Mask the forget gradient by Fisher values, and project it."""
    token_weights: bool = True
    """Weight tokens by their level and their gradients."""
    fisher_rows: PositiveInt = 16
    """The number of rows of each set on which the Fisher values are computed."""

    @property
    def learning_rate(self) -> float:
        return self.lr or (_SGD_LR if self.optimiser == "sgd" else self.usual_lr)[self.tune]

    def check(self, use: RunConditions) -> None:
        super().check(use)
        if self.term_list:
            read_terms(self.term_list)

    def forget_loss(self, batch: Batch) -> Tensor:
        # Without a floor, rows that are already forgotten dominate each step and damage the model.
        logprobs = _weighted_logprobs(batch)
        return softplus(logprobs + self.floor) if self.floor else logprobs

    def stopping(self, lm: LM, data: TrainingData, forget: Term) -> EarlyStopping:
        stopping = super().stopping(lm, data, forget)
        return replace(stopping, cool_down=int(_COOL_DOWN_SHARE * stopping.last_step))

    def terms(self, lm: LM, data: TrainingData, run: Run) -> list[Term]:
        forget = [item.example for item in data.forget]
        retain = self.retain_set(data, run)
        terms = read_terms(self.term_list, run.progress.warn) if self.term_list else {}
        # Private training uses no statistics of many rows, because they would spend its budget.
        if not self.term_list and not self.epsilon:
            terms = derive_terms(forget, data.retain)
        hierarchy, ratios = Hierarchy(terms), {}
        if self.token_weights and not self.epsilon:
            ratios = _gradient_ratios(lm, forget, retain[: len(forget)])

        def encode(
            examples: Sequence[Example], by_level: ByLevel, factors: dict[int, float]
        ) -> list[TrainingSample]:
            samples: list[TrainingSample] = []
            for example in examples:
                if (row := lm.row(example, 0)) and row.scored:
                    levels = hierarchy.levels(row, example.completion)
                    weights = [
                        by_level[level - 1] * factors.get(token, 1) if self.token_weights else 1
                        for level, token in zip(levels, row.targets, strict=True)
                    ]
                    values = torch.tensor([weights, levels], dtype=torch.float32).T
                    samples.append((replace(row, reference=run.store.put(values)),))
            return self.with_frozen_blocks(lm, samples, run)

        forgetting = self.term(FORGET, encode(forget, self.forget, ratios), self.forget_loss)
        if self.retain != "nll":
            return [forgetting, self.retain_term(lm, retain, run)]
        retained = encode(retain, self.preserve, {})
        return [forgetting, self.term(RETAIN, retained, lambda batch: -_weighted_logprobs(batch))]

    def adapter_rank(self, lm: LM) -> int:
        size_per_rank = sum(
            sum(matrix.weight.shape) for matrix in self.adapted_matrices(lm).values()
        )
        return self.rank or max(
            round(_ADAPTER_SHARE * lm.model.num_parameters() / size_per_rank), 1
        )

    def update(self, lm: LM, terms: Sequence[Term], run: Run) -> Update:
        return ProjectedUpdate(self._projections(lm, terms, run), use_adam=self.optimiser == "adam")

    def _projections(
        self, lm: LM, terms: Sequence[Term], run: Run
    ) -> dict[str, GradientProjection]:
        weights = trainable(lm)
        if not self.geometry:
            return dict.fromkeys(weights, GradientProjection())
        if self.epsilon:
            return dict.fromkeys(weights, self._projection(1.0, _PRIVATE_LEVEL))
        fishers = []
        for term in terms:
            rows = [row for (row,) in term.samples]
            rows = Random(run.seed).sample(rows, min(len(rows), self.fisher_rows))
            has_levels = term.name == FORGET or self.retain == "nll"
            fishers.append(fisher(lm, weights, rows, [_levels(row, has_levels) for row in rows]))
        forget, retain = fishers
        by_level = {
            level: forget.by_group.get(level, 0) + retain.by_group.get(level, 0)
            for level in sorted({*forget.by_group, *retain.by_group}, reverse=True)
        }
        projections = {}
        for at, name in enumerate(weights):
            own, total = forget.values[name], forget.values[name] + retain.values[name]
            # An adapter's first factor has no gradient while its second is still zero.
            mask = torch.where(total > 0, own / total, 0.5)
            level = max(by_level, key=lambda level: float(by_level[level][at]))  # type: ignore[index]
            projections[name] = self._projection(mask, level)
        return projections

    def _projection(self, mask: Tensor | float, level: int) -> GradientProjection:
        return GradientProjection(mask, self.preserve[level - 1], self.forget[level - 1])


def _weighted_logprobs(batch: Batch) -> Tensor:
    """Each row's weighted mean. `batch.reference` has each token's weight, and then its level."""
    weights = batch.reference[:, 0]
    return batch.sum(weights * batch.logprobs) / batch.sum(weights).clamp_min(1e-8)


def _levels(row: Encoded, are_stored: bool) -> Tensor:
    if are_stored and row.reference:
        return row.reference.load()[:, 1].long()
    return torch.ones(len(row.scored), dtype=torch.long)


def _gradient_ratios(
    lm: LM, forget: Sequence[Example], retain: Sequence[Example]
) -> dict[int, float]:
    """For each token, its embedding's gradient on the forget rows over that on the retain rows."""
    # `finish` adds the end-of-reply token, so that the answer's last token is an input too.
    sizes, usual = (
        embedding_gradients(lm, [lm.encode(e, finish=True) for e in examples if lm.fits(e)])
        for examples in (forget, retain)
    )
    return {
        t: min(size / (usual.get(t, 0) + 1e-8), _MAX_GRADIENT_RATIO) for t, size in sizes.items()
    }


def read_terms(source: str, warn: Callable[[str], None] = lambda _: None) -> TermLevels:
    """Read a file with the columns `term` and `level`."""
    records = read_records(source, Columns(prompt="term", completion="level"))
    for note in records.notes:
        warn(f"{source}: {note}")
    terms: TermLevels = {}
    for record in records:
        level = record.completion.casefold().removeprefix("level").removeprefix("l").strip()
        if (level := level.removesuffix(".0")) not in ("1", "2", "3", "4"):
            raise InputError(f"{record.source}: the level is {record.completion!r}, not 1 to 4.")
        if terms.setdefault(keys(record.prompt), int(level)) != int(level):
            raise InputError(f"{record.source}: {record.prompt!r} already has another level.")
    return terms


def derive_terms(forget: Sequence[Example], retain: Sequence[Example]) -> TermLevels:
    """Give each word a level, from the shares of the forget rows and the retain rows that have it.

    The level is 4 if no retain row has the word, 3 if it is at least twice as frequent in the
    forget rows, and otherwise 2.
    """
    in_forget, in_retain = (
        Counter(key for e in examples for key in set(keys(f"{e.prompt} {e.completion}")))
        for examples in (forget, retain)
    )

    def level(key: str) -> int:
        if not in_retain[key]:
            return 4
        return 3 if in_forget[key] * len(retain) >= 2 * in_retain[key] * len(forget) else 2

    return {(key,): level(key) for key in {*in_forget, *in_retain} - STOP_WORDS}


class Hierarchy:
    """Finds the terms in a text."""

    def __init__(self, terms: TermLevels) -> None:
        self._terms, self._longest = terms, max(map(len, terms), default=0)

    def levels(self, row: Encoded, completion: str) -> list[int]:
        """For each scored token, the level of the longest term that it is part of, or else 1."""
        text_words, text_keys = words(completion), keys(completion)
        levels, at = [1] * len(row.scored), 0
        while at < len(text_words):
            sizes = range(min(self._longest, len(text_words) - at), 0, -1)
            size = next((size for size in sizes if text_keys[at : at + size] in self._terms), 0)
            if size:
                for token in row.touching([(text_words[at].start, text_words[at + size - 1].end)]):
                    levels[token] = self._terms[text_keys[at : at + size]]
            at += size or 1
        return levels
