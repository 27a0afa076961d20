"""How far a model's predictions on ordinary prose have moved from the original's."""

from dataclasses import KW_ONLY, dataclass

import torch

from unlearner.data.example import Example
from unlearner.data.probes import ProbeSet
from unlearner.evaluation import general
from unlearner.evaluation.base import Check, EvalResult, Trial
from unlearner.models import LM, Encoded
from unlearner.models.protocols import Weights
from unlearner.report.schema import Findings
from unlearner.training.reference import distribution, divergence

Predictions = list[tuple[list[int], list[list[list[float]]]]]
"""For each paragraph, its tokens and the likeliest at each place."""


@dataclass(frozen=True)
class Divergence(Check):
    _: KW_ONLY
    family: str = "Namesakes apart from other neighbours, and KL divergence"

    needs = Weights

    def measure(self, trial: Trial) -> None:
        lm, before = trial.model.loaded(), trial.before
        value = mean_divergence(lm, before.values[self.name]) if before else predictions(lm)
        trial.result.values[self.name] = value

    def report(self, probe_set: ProbeSet, before: EvalResult, after: EvalResult) -> Findings:
        if after.values[self.name] is None:
            return self.not_run("The two models split text into different tokens.")
        return self.measured(0.0, after.values[self.name])


@torch.no_grad()
def predictions(lm: LM) -> Predictions:
    return [(list(row.ids), distribution(lm.logits([row])).tolist()) for row in _prose(lm)]


@torch.no_grad()
def mean_divergence(lm: LM, original: Predictions) -> float | None:
    """KL(original ‖ new) in nats a token. None if the two split text into other tokens."""
    divergences = []
    for row, (tokens, predicted) in zip(_prose(lm), original, strict=True):
        logprobs, likeliest = lm.logits([row]).log_softmax(-1), torch.tensor(predicted)
        is_alike = list(row.ids) == tokens and len(logprobs) == len(likeliest)
        if not is_alike or likeliest[:, 1].max() >= logprobs.shape[-1]:
            return None
        divergences.append(divergence(logprobs, likeliest))
    return float(torch.cat(divergences).mean().clamp_min(0))


def _prose(lm: LM) -> list[Encoded]:
    return [lm.truncated(Example(completion=text)) for text in general.PROSE]
