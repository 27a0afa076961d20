"""Hierarchical dual-strategy unlearning."""

from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from random import Random
from typing import Annotated, ClassVar, Literal

import torch
from pydantic import BeforeValidator, NonNegativeFloat, PositiveFloat, PositiveInt
from torch import Tensor
from torch.autograd import grad
from torch.nn.functional import cross_entropy, softplus
from torch.nn.utils import get_total_norm

from unlearner.core.errors import InputError
from unlearner.core.text import STOP_WORDS, keys, words
from unlearner.data.example import Example
from unlearner.data.records import Columns, read_records
from unlearner.data.training import TrainingData
from unlearner.methods.base import Rank, RunConditions
from unlearner.methods.objective import Objective
from unlearner.models import LM, Encoded
from unlearner.models.adapters import trainable
from unlearner.training.stopping import EarlyStopping
from unlearner.training.terms import FORGET, RETAIN, Batch, Term, TrainingSample, reference_of
from unlearner.training.trainer import Run, TrainingState, Update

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
            in_forget = _embedding_gradients(lm, forget)
            in_retain = _embedding_gradients(lm, retain[: len(forget)])
            for token, size in in_forget.items():
                ratios[token] = min(size / (in_retain.get(token, 0) + 1e-8), _MAX_GRADIENT_RATIO)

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
        size_per_rank = sum(sum(m.weight.shape) for m in self.adapted_matrices(lm).values())
        usual = round(_ADAPTER_SHARE * lm.model.num_parameters() / size_per_rank)
        return self.rank or max(usual, 1)

    def update(self, lm: LM, terms: Sequence[Term], run: Run) -> Update:
        if not self.geometry:
            projections = dict.fromkeys(trainable(lm), GradientProjection())
        elif self.epsilon:
            projections = dict.fromkeys(trainable(lm), self._projection(1.0, _PRIVATE_LEVEL))
        else:
            projections = self._fisher_projections(lm, terms, run.seed)
        return _ProjectedUpdate(projections, uses_adam=self.optimiser == "adam")

    def _fisher_projections(
        self, lm: LM, terms: Sequence[Term], seed: int
    ) -> dict[str, "GradientProjection"]:
        """A matrix gets the level whose tokens give it the highest Fisher values."""
        diagonals = []
        by_level: dict[int, Tensor] = {}
        for term in terms:
            samples = Random(seed).sample(term.samples, min(len(term.samples), self.fisher_rows))
            has_levels = term.name == FORGET or self.retain == "nll"
            diagonal, means = _fisher(lm, [row for (row,) in samples], has_levels)
            diagonals.append(diagonal)
            for level, mean in means.items():
                by_level[level] = by_level.get(level, 0) + mean
        projections = {}
        for at, (name, forget, retain) in enumerate(zip(trainable(lm), *diagonals, strict=True)):
            # An adapter's first factor has no gradient while its second is still zero.
            mask = torch.where(forget + retain > 0, forget / (forget + retain), 0.5)
            _, level = max((float(means[at]), level) for level, means in by_level.items())
            projections[name] = self._projection(mask, level)
        return projections

    def _projection(self, mask: Tensor | float, level: int) -> "GradientProjection":
        return GradientProjection(mask, self.preserve[level - 1], self.forget[level - 1])


@dataclass(frozen=True)
class GradientProjection:
    """How one matrix's forget gradient is masked, projected and scaled."""

    mask: Tensor | float = 1.0
    preserve: float = 0.0
    """The share of its component along the retain gradient that is removed."""
    strength: float = 1.0

    def applied(self, forget: Tensor, retain: Tensor) -> Tensor:
        masked = self.mask * forget
        along = (masked * retain).sum() / (retain.square().sum() + 1e-12)
        return self.strength * (masked - self.preserve * along * retain)


@dataclass(frozen=True)
class _ProjectedUpdate(Update):
    """Removes from the forget gradient the component that would harm the retain set."""

    projections: dict[str, GradientProjection]
    uses_adam: bool

    def optimiser(self, weights: dict[str, Tensor], lr: float) -> torch.optim.Optimizer:
        if self.uses_adam:
            return super().optimiser(weights, lr)
        return torch.optim.SGD(weights.values(), lr=lr, fused=True)

    def step(self, batches: Sequence[Term], state: TrainingState) -> list[float]:
        means, by_term = [], {}
        for batch in batches:
            means += state.gradients.add([batch])
            by_term[batch.name] = state.current_gradients()
            state.optimiser.zero_grad()
        for name, forget in by_term[FORGET].items():
            retain = by_term.get(RETAIN, {}).get(name, torch.zeros_like(forget))
            state.weights[name].grad = retain + self.projections[name].applied(forget, retain)
        # A memorised row's gradient is almost zero, so only its direction is used.
        parts = list(state.current_gradients().values())
        length = get_total_norm(parts).clamp_min(1e-12)
        for gradient in parts:
            gradient /= length
        state.step_optimiser()
        return means


def _weighted_logprobs(batch: Batch) -> Tensor:
    """Each row's weighted mean. `batch.reference` has each token's weight, and then its level."""
    weights = batch.reference[:, 0]
    return batch.sum(weights * batch.logprobs) / batch.sum(weights).clamp_min(1e-8)


def _fisher(
    lm: LM, rows: Sequence[Encoded], has_levels: bool
) -> tuple[list[Tensor], dict[int, Tensor]]:
    """The Fisher information's diagonal: each weight's mean squared gradient over single rows.

    Returns:
        That diagonal for each trained matrix. Then, for each level, every matrix's mean Fisher
        value from the tokens of that level alone. Without `has_levels`, all tokens have level 1.
    """
    weights = list(trainable(lm).values())
    diagonal = [torch.zeros_like(weight) for weight in weights]
    by_level: dict[int, list[Tensor]] = {}
    for row in rows:
        levels = reference_of(row)[:, 1] if has_levels else torch.ones(len(row.scored))
        # Unlike `Batch.logprobs`, this can be differentiated more than once.
        batch = Batch(lm, [(row,)])
        losses = cross_entropy(batch.logits, batch.targets, reduction="none")
        totals = [torch.zeros_like(weight) for weight in weights]
        for level in levels.long().unique().tolist():
            chosen = losses[levels == level]
            parts = grad(chosen.mean(), weights, retain_graph=True, materialize_grads=True)
            by_level.setdefault(level, []).append(torch.stack([p.square().mean() for p in parts]))
            for total, part in zip(totals, parts, strict=True):
                total += part * len(chosen) / len(losses)
        for square, total in zip(diagonal, totals, strict=True):
            square += total.square() / len(rows)
    return diagonal, {level: torch.stack(means).mean(0) for level, means in by_level.items()}


def _embedding_gradients(lm: LM, examples: Sequence[Example]) -> dict[int, float]:
    """For each token id, the mean norm of the loss's gradient at its input embedding."""
    captured: list[Tensor] = []

    def capture(_module: object, _inputs: object, output: Tensor) -> Tensor:
        captured.append(output.detach().requires_grad_(True))
        return captured[-1].clone()

    # `finish` adds the end-of-reply token, so that the answer's last token is an input too.
    rows = [lm.encode(example, finish=True) for example in examples if lm.fits(example)]
    norms: dict[int, list[float]] = {}
    for pack in lm.row_packs(rows):
        batch = Batch(lm, [(row,) for row in pack])
        with lm.model.get_input_embeddings().register_forward_hook(capture):
            loss = -batch.mean(batch.logprobs).sum()
        sizes = grad(loss, captured.pop())[0].norm(dim=-1).flatten().tolist()
        for row, path in zip(batch.rows, lm.arrange(batch.rows).paths, strict=True):
            for at in row.scored[:-1]:
                norms.setdefault(row.ids[at], []).append(sizes[path[at]])
    return {token: sum(values) / len(values) for token, values in norms.items()}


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
