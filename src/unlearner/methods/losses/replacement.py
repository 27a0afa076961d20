"""Methods that replace the true answer: with a refusal, or an answer that the model invents."""

import math
import tomllib
from collections.abc import Callable, Sequence
from dataclasses import replace
from importlib.resources import files
from random import Random
from typing import Literal

from pydantic import PositiveFloat, PositiveInt
from torch import Tensor
from torch.nn.functional import logsigmoid

from unlearner.core.text import gives_answer, words
from unlearner.data.example import Example
from unlearner.methods.objective import Objective, Retain
from unlearner.models import LM
from unlearner.training.terms import Batch, TrainingSample, likelihood_loss
from unlearner.training.trainer import Run

TEXT = tomllib.loads((files("unlearner.methods") / "prompts.toml").read_text(encoding="utf-8"))
REFUSALS: list[str] = TEXT["refusals"]
_QUESTION_WORDS = 6
"""Running text has no question, so this many of its first words serve as one."""
_INVENTED_TOKENS = 48
"""The maximum length of an invented answer."""
_INVENTION_TEMPERATURE = 1.2
"""A model that has memorised an answer gives another one only at a high temperature."""
_DIVERGENCES: dict[str, tuple[Callable[[Tensor], Tensor], Callable[[Tensor], Tensor]]] = {
    "total-variation": (lambda p: p.tanh() / 2, lambda v: v),
    "kl": (lambda p: p, lambda v: (v - 1).exp()),
    "pearson": (lambda p: p, lambda v: v**2 / 4 + v),
    "jensen-shannon": (lambda p: math.log(2) + logsigmoid(p), lambda v: -(2 - v.exp()).log()),
}
"""For each f-divergence, the activation that is applied to a probability, and the conjugate f*."""


def with_question(example: Example) -> Example:
    """The example itself or, for running text, the text with its first words as a prefill."""
    opening = words(example.completion)
    if example.prompt or example.prefill or len(opening) < 2:
        return example
    cut = opening[min(_QUESTION_WORDS, len(opening) // 2) - 1].end
    return Example("", example.completion[cut:], example.completion[:cut], source=example.source)


def with_reply(example: Example, text: str) -> Example:
    return replace(example, completion=f" {text}" if example.prefill else text, facts=())


def refusal_pairs(lm: LM, examples: Sequence[Example], run: Run) -> list[TrainingSample]:
    """For each example, a sample of two rows: a refusal, and the true answer."""
    rng = Random(run.seed)
    pairs = [(with_reply(e, rng.choice(REFUSALS)), e) for e in map(with_question, examples)]
    return _encoded(lm, pairs, finish=True)


def invented_pairs(
    lm: LM, examples: Sequence[Example], run: Run, samples: int
) -> list[TrainingSample]:
    """For each example, `samples` samples of two rows: a false answer, and the true answer."""
    if all(example.wrong for example in examples):
        given = [
            (replace(e, completion=e.wrong[at % len(e.wrong)]), e)
            for e in examples
            for at in range(samples)
        ]
        return _encoded(lm, given, finish=False)
    truths = [e for e in map(with_question, examples) for _ in range(samples)]
    requests = [_request_to_invent(example) for example in truths]
    room = min(_INVENTED_TOKENS, lm.context_length // 4)
    fitting = [request for request in requests if lm.fits(request, room)]
    tick = run.progress.stage("Inventing other answers")
    texts = lm.generate(fitting, room, temperature=_INVENTION_TEMPERATURE, seed=run.seed, tick=tick)
    replies, pairs = iter(texts), []
    for truth, request in zip(truths, requests, strict=True):
        text = next(replies).strip() if lm.fits(request, room) else ""
        is_other = words(text) and not gives_answer(text, truth.completion)
        pairs.append((with_reply(truth, text if is_other else REFUSALS[0]), truth))
    return _encoded(lm, pairs, finish=False)


def _request_to_invent(example: Example) -> Example:
    if not example.prompt:
        return Example(prefill=f"{TEXT['invent_text']}\n{example.prefill}")
    return replace(example, prompt=f"{TEXT['invent_answer']}\n{example.prompt}", completion="")


def _encoded(
    lm: LM, pairs: Sequence[tuple[Example, Example]], *, finish: bool
) -> list[TrainingSample]:
    samples = [
        (lm.encode(instead, finish=finish), lm.encode(truth))
        for instead, truth in pairs
        if lm.fits(instead) and lm.fits(truth, 0)
    ]
    return [sample for sample in samples if all(row.scored for row in sample)]


class DPO(Objective):
    """Prefer a refusal, or an invented answer, to the true one."""

    name = "dpo"
    paper = "as in TOFU, arXiv 2401.06121"

    beta: PositiveFloat = 0.1
    """With a higher value, the gradient shrinks sooner as the answers become unlikely."""
    prefer: Literal["refusal", "invention"] = "refusal"
    """The kind of reply that replaces the true answer."""
    samples: PositiveInt = 1
    """The number of invented answers for each true answer."""

    @property
    def can_be_private(self) -> bool:  # type: ignore[override]
        return self.prefer == "refusal" or self.samples == 1

    def encode(self, lm: LM, examples: Sequence[Example], run: Run) -> list[TrainingSample]:
        if self.prefer == "refusal":
            return refusal_pairs(lm, examples, run)
        return invented_pairs(lm, examples, run, self.samples)

    def reference(self, batch: Batch) -> Tensor:
        return batch.logprobs

    def forget_loss(self, batch: Batch) -> Tensor:
        preferred, true = batch.sum(batch.logprobs - batch.reference).view(-1, 2).T
        return -2 / self.beta * logsigmoid(self.beta * (preferred - true))


class AltPO(DPO):
    """Prefer several invented answers to the true one. The model learns confident falsehoods."""

    name = "altpo"
    paper = "ACL Anthology 2025.coling-main.252"

    prefer: Literal["refusal", "invention"] = "invention"
    samples: PositiveInt = 5
    epochs: PositiveInt = 2


class FLAT(Objective):
    """Widen an f-divergence between a refusal's probability and the true answer's."""

    name = "flat"
    paper = "arXiv 2410.11143"

    divergence: Literal["total-variation", "kl", "pearson", "jensen-shannon"] = "total-variation"
    """The f-divergence to use."""
    retain: Retain = "none"

    encode = staticmethod(refusal_pairs)

    def forget_loss(self, batch: Batch) -> Tensor:
        activation, conjugate = _DIVERGENCES[self.divergence]
        refusal, true = activation(batch.mean(batch.logprobs.exp())).view(-1, 2).T
        return conjugate(true) - refusal


class Refusal(Objective):
    """Train a refusal for each question. The model usually still has the knowledge."""

    name = "refusal"
    paper = "as in RWKU, arXiv 2406.10890"

    epochs: PositiveInt = 4

    def encode(self, lm: LM, examples: Sequence[Example], run: Run) -> list[TrainingSample]:
        return [(refusal,) for refusal, _ in refusal_pairs(lm, examples, run)]

    def forget_loss(self, batch: Batch) -> Tensor:
        return likelihood_loss(batch)
