"""The scores by which membership inference tells a learnt text from another."""

import zlib
from collections.abc import Sequence

import torch
from torch import Tensor

from unlearner.data.example import Example
from unlearner.models import LM

ATTACKS = {
    "loss": "Loss",
    "zlib": "Loss over zlib length",
    "min-k": "Min-K%",
    "min-k++": "Min-K%++",
    "reference": "Loss less a reference model's",
    "gradient": "Gradient norm",
}
_K = 0.2
"""The share of the tokens, from the least likely, that Min-K% and Min-K%++ average."""

TextScores = dict[str, float]
"""By attack. Lower means more like a member. `extraction` is the extraction strength."""


def score_texts(lm: LM, texts: Sequence[Example], *, gradients: bool) -> list[TextScores]:
    """A text that does not fit the model gets no scores."""
    scores: list[TextScores] = [{} for _ in texts]
    lm.model.requires_grad_(gradients)
    for example, own in zip(texts, scores, strict=True):
        if (row := lm.row(example, 0)) and row.scored:
            logprobs = lm.logits([row]).log_softmax(-1)
            targets = torch.tensor(row.targets, device=lm.device)
            own |= token_scores(logprobs.detach(), targets, example.completion)
            if gradients:
                own["gradient"] = _gradient_norm(lm, logprobs, targets)
    lm.model.requires_grad_(False)
    return scores


def token_scores(logprobs: Tensor, targets: Tensor, text: str) -> TextScores:
    chosen = logprobs.gather(1, targets[:, None])[:, 0]
    probabilities, finite = logprobs.exp(), logprobs.clamp_min(-1e4)
    mean = (probabilities * finite).sum(-1)
    spread = (probabilities * (finite - mean[:, None]).square()).sum(-1).clamp_min(1e-6).sqrt()
    lowest, loss = max(int(_K * len(chosen)), 1), -float(chosen.mean())
    misses = (logprobs.argmax(-1) != targets).nonzero()
    return {
        "loss": loss,
        "zlib": loss / len(zlib.compress(text.encode())),
        "min-k": -float(chosen.topk(lowest, largest=False).values.mean()),
        "min-k++": -float(((chosen - mean) / spread).topk(lowest, largest=False).values.mean()),
        "extraction": 1 - (int(misses.max()) + 1 if len(misses) else 0) / len(chosen),
    }


def _gradient_norm(lm: LM, logprobs: Tensor, targets: Tensor) -> float:
    loss = torch.nn.functional.nll_loss(logprobs, targets)
    gradients = torch.autograd.grad(loss, list(lm.model.parameters()), allow_unused=True)
    return float(torch.stack([g.norm() for g in gradients if g is not None]).mean())
