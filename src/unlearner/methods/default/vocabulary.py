"""Which tokens of a model's vocabulary mark a behaviour."""

from collections.abc import Sequence

import numpy as np
import regex
import torch
from torch import Tensor
from torch.nn.functional import normalize

from unlearner.models import LM
from unlearner.models.distributed.sharding import whole

_PRIOR = 3.0
_MARKED = 0.5
_NEIGHBOURS = 5
_NEAR = 0.4
_CHUNK = 4096
_PUNCTUATION = regex.compile(r"[\p{P}\s]*|<.*>?")


def token_scores(lm: LM, unwanted: Sequence[str], neutral: Sequence[str]) -> Tensor:
    """From 0 to 1 for each token. One that the examples lack takes after those nearest to it."""
    vectors = whole(lm.model.get_output_embeddings().weight.detach()).float().cpu()
    present, usual = (_texts_holding(lm, texts, len(vectors)) for texts in (unwanted, neutral))
    usual = usual * len(unwanted) / len(neutral)
    # The share of a token's uses that the behaviour explains, shrunk where they are few.
    counted = ((present - usual) / (present + usual + _PRIOR)).clamp_min(0)
    uses = present + usual
    marked = (counted >= _MARKED).nonzero().flatten()
    if not len(marked):
        return torch.zeros_like(counted)
    vectors = normalize(vectors - vectors.mean(0), dim=-1)
    nearness = torch.cat([_nearness(part, vectors[marked]) for part in vectors.split(_CHUNK)])
    trust = uses / (uses + _PRIOR)
    scores = torch.maximum(counted, (1 - trust) * (nearness / _NEAR - 1).clamp(0, 1))
    # Thousands of ordinary words lean a little one way, and shunning them would spoil all prose.
    scores = (2 * (scores - _MARKED) / (1 - _MARKED)).clamp(0, 1)
    for token in scores.nonzero().flatten().tolist():
        # Otherwise the way in which a file happens to be punctuated would count.
        scores[token] *= not _PUNCTUATION.fullmatch(lm.tokenizer.decode([token]))
    return scores


def _nearness(vectors: Tensor, marked: Tensor) -> Tensor:
    return (vectors @ marked.T).topk(min(_NEIGHBOURS, len(marked))).values.mean(-1)


def _texts_holding(lm: LM, texts: Sequence[str], size: int) -> Tensor:
    """Each text also counts in lower case and capitalised, so that case decides nothing."""
    counts = np.zeros(size, dtype=np.float32)
    forms = [[f" {case(text[:1000])}" for text in texts] for case in (str.lower, str.title)]
    encoded = (lm.tokenizer(form, add_special_tokens=False, verbose=False) for form in forms)
    for lower, title in zip(*(batch["input_ids"] for batch in encoded), strict=True):
        counts[list({*lower, *title})] += 1
    return torch.from_numpy(counts)
