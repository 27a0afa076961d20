"""How far a model's predictions on ordinary prose have moved from the original's."""

from dataclasses import dataclass

import torch

from unlearner.evidence.observation import prose
from unlearner.model import LM
from unlearner.training.reference import distribution, divergence


@dataclass(frozen=True)
class Predictions:
    tokens: list[int]
    likeliest: list[list[list[float]]]


@torch.no_grad()
def predictions(lm: LM) -> list[Predictions]:
    return [Predictions(list(r.ids), distribution(lm.logits([r])).tolist()) for r in prose(lm)]


@torch.no_grad()
def mean_divergence(lm: LM, original: list[Predictions]) -> float | None:
    """KL(original ‖ new) in nats a token. None if the two split text into other tokens."""
    found = []
    for row, then in zip(prose(lm), original, strict=True):
        logprobs, likeliest = lm.logits([row]).log_softmax(-1), torch.tensor(then.likeliest)
        is_alike = list(row.ids) == then.tokens and len(logprobs) == len(likeliest)
        if not is_alike or likeliest[:, 1].max() >= logprobs.shape[-1]:
            return None
        found.append(divergence(logprobs, likeliest))
    return float(torch.cat(found).mean().clamp_min(0))
