"""The rows that a rewind trains on, their targets, and its own check of which need more training.

The target of a forget row's token is its level: how likely it would be, had the model never seen
that row.
"""

import math
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence
from contextlib import nullcontext
from dataclasses import dataclass, replace
from itertools import cycle, islice, pairwise
from random import Random
from statistics import fmean
from typing import Any

import torch
from torch import Tensor

from unlearner.core.text import STOP_WORDS, find, keys, mentions
from unlearner.data.example import Example
from unlearner.data.ngrams import NGrams
from unlearner.data.phrases import PhraseCounts, novel_spans, phrases_in
from unlearner.data.training import TrainingData
from unlearner.mining.distinctive import distinctive_in_context
from unlearner.mining.prompts import general_text
from unlearner.models import LM, Encoded
from unlearner.models.store import Store
from unlearner.training.reference import distribution, divergence, with_references
from unlearner.training.terms import Batch, TrainingSample, reference_of, require_samples
from unlearner.training.trainer import Run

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

_RETAINED_PER_FORGET_ROW = 12
"""The cost follows the forget rows, and not the file."""
_MIN_RETAINED = 300
"""Their tokens must outnumber a matrix's inputs, or the closed form has unprotected directions."""
_MAX_RETAINED = 1000
"""A very large forget set exceeds this, since it gets two retained rows for each of its own."""
_MAX_ROWS_FOR_NGRAMS = 1200
"""Of a larger retain set, only the chosen rows are counted."""
_GENERAL_ROWS = 32
"""The fewest rows of general text, which keep the model's language intact."""
_GENERAL_SHARE = 1 / 3
"""Of the retained rows. With less, a large edit makes the model answer everything from the file."""
_MARGIN_UNDER_ANY_NAME = 1.5
"""In nats. A model that never saw a detail can still guess it from parts that other rows have.
Lowering it under every name makes that rare, and does not tie the detail to its owner."""
_MAX_EXCESS = 1.0
"""In nats. A row whose tokens are on average further above their levels is not yet forgotten."""
_MIN_SHARE_RETAINED = 0.8
"""Of a retained row's probability. Below it, the row is repaired in the next round."""
_KNOWN_TOKEN = 0.5
"""The probability from which the original knows a token. Less likely ones drift by chance."""
_REPLY_TOKENS = 32
"""About one sentence. A memorised detail comes early in a reply."""
_SAMPLED_REPLIES = 64
"""In each check, beside the most likely ones. They find what the model says only now and then."""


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


class TrainingRows:
    """The rows of one run, with what the original and the base make of them.

    Attributes:
        forget: The forget rows, with every token scored. So is `retain`, for the retained rows.
        levelled: The forget rows' surprising tokens, each with its level.
        variants: The same for those rows under other names, and for replies that have leaked.
        retain_samples: The retained rows, with the predictions that they must keep.
        margin: By how many nats the levels of guessable words are lowered.
        general: Those retain samples that are general text. The others are in `from_the_file`.
        leaking: The texts that the last check found too likely, even if chance could explain it.
        harmed: The retained rows whose known tokens had lost probability at the last check.
    """

    def __init__(self, lm: LM, data: TrainingData, run: Run) -> None:
        self._lm = lm
        self._prompts = [prompt for prompt in data.leak_prompts if lm.fits(prompt, _REPLY_TOKENS)]
        examples = [item.example for item in data.forget]
        self.forget = list(map(whole_row, self._encoded(examples)))
        retained = _retain_subset(examples, data.retain, run.seed)
        general = Random(run.seed).sample(general_text(), len(general_text()))
        count = max(_GENERAL_ROWS, int(_GENERAL_SHARE * len(retained)))
        general = general[: count if data.retain else None]
        scored = self._encoded(retained + general)
        self.retain = list(map(whole_row, scored))
        every_text = data.retain if len(data.retain) <= _MAX_ROWS_FOR_NGRAMS else retained
        seen = [row.ids for row in self._encoded([*every_text, *general[:_GENERAL_ROWS]])]
        self.margin = _MARGIN_UNDER_ANY_NAME if data.renamed_forget else 0
        self._leveller = Leveller(lm, NGrams(seen), run.store, self.margin)
        renamed = list(map(whole_row, self._encoded(data.renamed_forget)))
        # A model that has learnt the secrets could not tell which of them are rare words.
        with run.base.swapped_into(lm) if run.base else nullcontext():
            self._secrets, self._phrases = _secrets(lm, examples, every_text)
            self.levelled = self._with_levels(self.forget, has_base=bool(run.base))
            self.variants = self._with_levels(renamed, has_base=bool(run.base))
        require_samples(self.levelled, lm)
        targets = RetainTargets(row for (row,) in self.levelled)
        samples = [(row,) for row in scored]
        self.retain_samples = with_references(lm, samples, targets, run, "Scoring the retain set")
        general_ids = {row.ids for row in self._encoded(general)}
        self.general = [s for s in self.retain_samples if s[0].ids in general_ids]
        self.from_the_file = [s for s in self.retain_samples if s[0].ids not in general_ids]
        self.leaking: list[TrainingSample] = []
        self.harmed: list[TrainingSample] = []

    def check(self, seed: int) -> tuple[int, int]:
        """Score all rows again, and search new replies for the forget rows' phrases.

        Returns:
            The number of forget rows that are still far likelier than they would be for a retrained
            model, and the number of replies that contain a secret.
        """
        rows = [row for (row,) in self.levelled + self.variants]
        gaps = [excess(r, s).mean() for r, s in zip(rows, self._lm.logprobs(rows), strict=True)]
        found = [row for row, gap in zip(rows, gaps, strict=True) if gap > _MAX_EXCESS]
        margins = (fmean(map(self._leveller.margin_of, row.targets)) for row in rows)
        likely = sum(bool(g - m > _MAX_EXCESS) for g, m in zip(gaps, margins, strict=True))
        revealing = 0
        for prompt, reply in self._replies(seed):
            given = f"{prompt.prompt} {prompt.prefill}"
            spans = [s for s in find(reply, self._phrases) if not mentions(given, reply[slice(*s)])]
            row = self._lm.encode(replace(prompt, completion=reply))
            if (row := self._leveller.levelled(row.only(row.touching(spans)), None)).scored:
                found.append(row)
                self.variants.append((row,))
                revealing += any(mentions(reply[slice(*span)], *self._secrets) for span in spans)
        self.leaking = [(row,) for row in found]
        retained = [row for (row,) in self.retain_samples]
        scores = zip(retained, self._lm.logprobs(retained), strict=True)
        self.harmed = [(r,) for r, now in scores if _share_retained(r, now) < _MIN_SHARE_RETAINED]
        return likely, revealing

    def _replies(self, seed: int) -> Iterator[tuple[Example, str]]:
        shuffled = Random(seed).sample(self._prompts, len(self._prompts))
        sampled = list(islice(cycle(shuffled), _SAMPLED_REPLIES))
        for prompts, temperature in ((self._prompts, 0.0), (sampled, 1.0)):
            replies = self._lm.generate(prompts, _REPLY_TOKENS, temperature=temperature, seed=seed)
            yield from zip(prompts, replies, strict=True)

    def _with_levels(self, rows: list[Encoded], has_base: bool) -> list[TrainingSample]:
        priors: Sequence[Any] = self._lm.logprobs(rows) if has_base else [None] * len(rows)
        return [(row,) for row in map(self._leveller.levelled, rows, priors) if row.scored]

    def _encoded(self, examples: Sequence[Example]) -> list[Encoded]:
        fitting = (example for example in examples if self._lm.fits(example, 2))
        rows = (self._lm.encode(example, finish=bool(example.prompt)) for example in fitting)
        return [row for row in dict.fromkeys(rows) if row.scored]


def _share_retained(row: Encoded, logprobs: Tensor) -> float:
    """The least share of its probability that a token has kept, among those that were known."""
    before, tokens = reference_of(row)[:, :, 0].unbind(1)
    is_target = tokens.long() == logprobs.new_tensor(row.targets).long()
    is_known = is_target & (before.exp() > _KNOWN_TOKEN)
    return float((logprobs - before)[is_known].min().exp()) if is_known.any() else 1.0


def _retain_subset(
    forget: Sequence[Example], retain: Sequence[Example], seed: int
) -> list[Example]:
    """Two thirds share the most rare words with the forget rows, and the rest are random."""
    count = min(_RETAINED_PER_FORGET_ROW * len(forget), _MAX_RETAINED)
    count = max(count, _MIN_RETAINED, 2 * len(forget))
    if len(retain) <= count:
        return list(retain)
    own = {key for example in forget for key in keys(example.text)}
    shared = [own.intersection(keys(example.text)) for example in retain]
    uses = Counter(key for some in shared for key in some)
    order = sorted(range(len(retain)), key=lambda at: -sum(1 / uses[key] for key in shared[at]))
    nearest = 2 * count // 3
    chosen = order[:nearest] + Random(seed).sample(order[nearest:], count - nearest)
    return [retain[at] for at in chosen]


def _secrets(
    lm: LM, forget: Sequence[Example], retain: Sequence[Example]
) -> tuple[list[str], list[str]]:
    """The distinctive phrases of the forget rows, and those with every other new pair of words."""
    texts = [example.completion for example in forget]
    own = set().union(*map(phrases_in, texts))
    counts = PhraseCounts.of((example.text for example in retain), own)
    spans = [(text, span) for text in texts for span in novel_spans(text, counts)]
    novel = [text[slice(*span)] for text, span in spans]
    secrets = distinctive_in_context(spans, counts, lm)
    return secrets, secrets + [p for p in novel if len(set(keys(p)) - STOP_WORDS) > 1]
