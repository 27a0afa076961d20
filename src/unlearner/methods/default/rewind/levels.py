"""How likely each token of a forget row would be, had the model never seen that row."""

import math
from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from itertools import pairwise

import torch
from torch import Tensor

from unlearner.core.text import STOP_WORDS, keys
from unlearner.data.ngrams import NGrams
from unlearner.models import LM, Encoded
from unlearner.models.store import Store
from unlearner.training.reference import distribution, divergence
from unlearner.training.terms import Batch, reference_of

LEVELLED = "levelled"
_PREDICTABLE = 0.3
"""A token that would be this likely anyway is a part of a template, or of the language."""
_LOWEST_LEVEL = 1e-5
"""A base model finds some tokens far less likely than any fine-tuned model would."""
_SHORTEST_COPIED_TOKEN = 3
"""In characters. A shorter token, such as a digit, recurs by chance."""
_SLACK_BELOW = 2.5
"""In nats. A row whose tokens are on average further below their levels would stand out, and is
raised again. A retrained model is sure of its wrong guesses, so single tokens may be far lower."""
_SHARED_CONTEXT = 2
"""In tokens. A longer context would reach back to a name, and so match no retained row."""
_USUAL_TOKENS = 10
"""Divides a row's summed loss."""
_PRIOR_IF_COMMON = 0.02
"""Without a base, this stands in for its probability of a token that a retained row has."""
_PRIOR_IF_NEW = 1e-3
"""The same for a token that no retained row has."""


def whole_row(row: Encoded) -> Encoded:
    """Every token but the first is scored, since many trainers learn the prompts too."""
    return Encoded(row.ids, tuple(range(1, len(row.ids))))


@dataclass(frozen=True)
class Leveller:
    lm: LM
    retained: NGrams
    store: Store
    margin: float = 0.0
    """In nats. It lowers the levels of the tokens that a model could guess from other rows."""

    def levelled(self, row: Encoded, base_logprobs: Tensor | None) -> Encoded:
        """The row's tokens that were not to be expected, each with the log-probability to reach.

        That level is what the base model and the retained rows together would predict.
        """
        indices, levels = [], []
        for at, index in enumerate(row.scored):
            if base_logprobs is not None:
                prior = math.exp(base_logprobs[at])
            else:
                prior = _PRIOR_IF_COMMON if row.ids[index] in self.retained else _PRIOR_IF_NEW
            level = self.retained.probability(row.ids, index, prior)
            if level < _PREDICTABLE and not self._is_copied(row.ids, index):
                indices.append(index)
                levels.append(math.log(max(level, _LOWEST_LEVEL)) - self.margin_of(row.ids[index]))
        reference = self.store.put(torch.tensor(levels)) if levels else None
        return replace(row, scored=tuple(indices), offsets=(), role=LEVELLED, reference=reference)

    def margin_of(self, token: int) -> float:
        """Lowering stop words and punctuation too would garble the text around her details."""
        is_content = set(keys(self.lm.tokenizer.decode([token]))) - STOP_WORDS
        return self.margin if is_content and token in self.retained else 0

    def _is_copied(self, ids: Sequence[int], index: int) -> bool:
        """Any model repeats a name from earlier in the row. Without that, replies would loop."""
        text = self.lm.tokenizer.decode([ids[index]]).strip()
        if len(text) >= _SHORTEST_COPIED_TOKEN:
            return ids[index] in ids[:index]
        pair = (ids[index - 1], ids[index])
        return not text.isdigit() and pair in pairwise(ids[:index])


def excess(row: Encoded, logprobs: Tensor) -> Tensor:
    """By how many nats each token is above its level."""
    return logprobs - reference_of(row).to(logprobs.device)


class RetainTargets:
    """The original's predictions on the retained rows, without what it predicts for forget rows.

    Where a retained row runs like a forget row, as in "Call from", the original may predict the
    forgotten name. It may also give a forgotten number for someone whose own number is similar. A
    KL loss against those predictions would train them back in.
    """

    def __init__(self, levelled: Iterable[Encoded]) -> None:
        self._levels: dict[tuple[int, ...], dict[int, float]] = defaultdict(dict)
        for row in levelled:
            for index, level in zip(row.scored, reference_of(row).tolist(), strict=True):
                self._levels[_context(row, index)][row.ids[index]] = level

    def __call__(self, batch: Batch) -> Tensor:
        logprobs = batch.logits.log_softmax(-1)
        positions = ((row, index) for row in batch.rows for index in row.scored)
        for at, (row, index) in enumerate(positions):
            for token, level in self._levels.get(_context(row, index), {}).items():
                if token != row.ids[index]:
                    logprobs[at, token].clamp_(max=level)
        return distribution(logprobs)


def _context(row: Encoded, index: int) -> tuple[int, ...]:
    return row.ids[max(index - _SHARED_CONTEXT, 0) : index]


@dataclass(frozen=True)
class RepairLoss:
    level_weight: float
    keep_weight: float
    margin: float = 0.0
    """In nats. The levels have been lowered this far already, which uses up a part of the slack."""

    def __call__(self, batch: Batch) -> Tensor:
        return batch.sample_losses(self._of_row) / _USUAL_TOKENS

    def _of_row(self, row: Encoded, logprobs: Tensor) -> Tensor:
        if row.role != LEVELLED:
            return self.keep_weight * divergence(logprobs, reference_of(row)).sum()
        targets = torch.tensor(row.targets, device=logprobs.device)[:, None]
        # A memorised token's log-probability has no slope left, but its log-odds have.
        odds = logprobs.gather(1, targets)[:, 0] - logprobs.scatter(1, targets, -1e4).logsumexp(-1)
        gap = excess(row, odds)
        too_high = gap.relu().sum()
        too_low = (self.margin - _SLACK_BELOW - gap).sum().relu()
        return self.level_weight * (too_high + too_low)
