"""Merge a model that forgets too much with one that forgets too little."""

from dataclasses import replace
from typing import Annotated, Literal

import torch
from peft.utils.merge_utils import ties
from pydantic import Field, PositiveInt
from torch import Tensor
from torch.nn.functional import logsigmoid

from unlearner.data.training import TrainingData
from unlearner.methods.base import Rank
from unlearner.methods.losses.ascent import NPO
from unlearner.models import LM
from unlearner.models.adapters import assign, copied, trainable
from unlearner.models.architecture import Matrices
from unlearner.training.reference import kl_loss, predictions
from unlearner.training.terms import Batch, Term, require_samples
from unlearner.training.trainer import Outcome, Run

_RECIPES = ((0.4, 0.4, 0.2, 1), (0.3, 0.3, 0.4, 2))
"""For each adapter: the weights of NPO, KL and likelihood, and a multiplier of the batch size."""


class AdapterMerging(NPO):
    """Train two NPO adapters with different balances, and merge them with TIES."""

    name = "adapter-merging"
    paper = "in the style of arXiv 2503.21088"
    can_be_private = False
    needs_one_process = True

    epochs: PositiveInt = 5
    early_stop: bool = False
    rank: Rank = 32
    matrices: Matrices = "all"
    retain: Literal["none", "nll", "kl", "both"] = "both"  # type: ignore[assignment]
    """As for other methods, or `both`: the likelihood and KL together."""
    density: Annotated[float, Field(gt=0, le=1)] = 0.8
    """The share of each adapter's entries that are merged. The largest ones are chosen."""

    def forget_loss(self, batch: Batch) -> Tensor:
        log_ratio = batch.mean(batch.logprobs - batch.reference)
        return -2 / self.beta * logsigmoid(-self.beta * log_ratio)

    def apply(self, lm: LM, data: TrainingData, run: Run) -> Outcome:
        forget = self.forget_term(lm, data, run)
        require_samples(forget.samples, lm)
        examples = [] if self.retain == "none" else self.retain_set(data, run)
        retain = self.reference_term(lm, examples, run, predictions, kl_loss)
        recipes = [self._terms(forget, retain, *recipe) for recipe in _RECIPES]
        stoppings = [self.stopping(lm, data, terms[0]) for terms in recipes]
        self.unfreeze(lm, run.seed)
        weights = trainable(lm)
        start, trained, outcomes = copied(weights), [], []
        for part, (terms, stopping) in enumerate(zip(recipes, stoppings, strict=True)):
            assign(weights, start)
            outcomes.append(self.train(lm, terms, stopping, run.part(part)))
            trained.append(copied(weights))
        assign(weights, self.merged(start, trained))
        return replace(Outcome.of_parts(outcomes), reason="Two runs were merged with TIES.")

    def merged(
        self, start: dict[str, Tensor], trained: list[dict[str, Tensor]]
    ) -> dict[str, Tensor]:
        """Merge an adapter's two factors separately, as PEFT does, or the full weights' changes."""
        merged = {}
        for name, first in start.items():
            origin = first if self.tune == "full" else torch.zeros_like(first)
            changes = [weights[name] - origin for weights in trained]
            merged[name] = origin + ties(changes, torch.ones(len(changes)), self.density)
        return merged

    def _terms(
        self, forget: Term, retain: Term, npo: float, kl: float, nll: float, batch_multiplier: int
    ) -> list[Term]:
        kl = 0.0 if self.retain == "nll" else kl
        nll = 0.0 if self.retain == "kl" else nll

        def retain_loss(batch: Batch) -> Tensor:
            return kl * kl_loss(batch) - nll * batch.mean(batch.logprobs)

        size = batch_multiplier * self.batch_size
        return [
            replace(forget, weight=npo * forget.weight, batch_size=size),
            replace(retain, loss=retain_loss, batch_size=size),
        ]
