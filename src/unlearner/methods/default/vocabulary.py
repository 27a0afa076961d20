"""Find the tokens of a model's vocabulary that are typical of a behaviour."""

from collections.abc import Sequence

import numpy as np
import regex
import torch
from torch import Tensor
from torch.nn.functional import normalize

from unlearner.models import LM
from unlearner.models.distributed import whole

_PRIOR_COUNT = 3.0
"""Added to each token's count, so that a token with few uses gets a low score."""
_TYPICAL_SCORE = 0.5
"""A token with this score is at least three times as frequent in the unwanted texts."""
_NEIGHBOURS = 5
"""A rare token is compared with this many typical tokens, those with the nearest embeddings."""
_MIN_SIMILARITY = 0.4
"""Below this mean cosine with those neighbours, a rare token gets no score from them."""
_TOKENS_PER_CHUNK = 4096
"""Limits the memory of the table of cosines."""
_PUNCTUATION = regex.compile(r"[\p{P}\s]*|<.*>?")


def token_scores(lm: LM, unwanted: Sequence[str], neutral: Sequence[str]) -> Tensor:
    """Score each token from 0 to 1. A token that the texts lack is scored by similar tokens."""
    vectors = whole(lm.model.get_output_embeddings().weight.detach()).float().cpu()
    in_unwanted = _text_counts(lm, unwanted, len(vectors))
    in_neutral = _text_counts(lm, neutral, len(vectors)) * len(unwanted) / len(neutral)
    uses = in_unwanted + in_neutral
    # The share of a token's uses that the behaviour explains, shrunk where they are few.
    from_counts = ((in_unwanted - in_neutral) / (uses + _PRIOR_COUNT)).clamp_min(0)
    typical = (from_counts >= _TYPICAL_SCORE).nonzero().flatten()
    if not len(typical):
        return torch.zeros_like(from_counts)
    vectors = normalize(vectors - vectors.mean(0), dim=-1)
    cosines = (chunk @ vectors[typical].T for chunk in vectors.split(_TOKENS_PER_CHUNK))
    nearest = min(_NEIGHBOURS, len(typical))
    similarity = torch.cat([part.topk(nearest).values.mean(-1) for part in cosines])
    trust = uses / (uses + _PRIOR_COUNT)
    scores = from_counts.maximum((1 - trust) * (similarity / _MIN_SIMILARITY - 1).clamp(0, 1))
    # Thousands of ordinary words have a small score, and avoiding them would spoil all prose.
    scores = (2 * (scores - _TYPICAL_SCORE) / (1 - _TYPICAL_SCORE)).clamp(0, 1)
    for token in scores.nonzero().flatten().tolist():
        # A file's style of punctuation is not part of the behaviour.
        if _PUNCTUATION.fullmatch(lm.tokenizer.decode([token])):
            scores[token] = 0
    return scores


def _text_counts(lm: LM, texts: Sequence[str], size: int) -> Tensor:
    """For each token, the number of texts that have it, in lower case or capitalised."""
    counts = np.zeros(size, dtype=np.float32)
    forms = [[f" {case(text[:1000])}" for text in texts] for case in (str.lower, str.title)]
    encoded = (lm.tokenizer(form, add_special_tokens=False, verbose=False) for form in forms)
    for lower, title in zip(*(batch["input_ids"] for batch in encoded), strict=True):
        counts[list({*lower, *title})] += 1
    return torch.from_numpy(counts)
