"""Replies that replace the true answer: a refusal, or an answer that the model invents."""

from collections.abc import Sequence
from dataclasses import replace
from random import Random

from unlearner.core.text import gives_answer, words
from unlearner.data.example import Example
from unlearner.models import LM
from unlearner.training.batch import TrainingSample
from unlearner.training.trainer import Run

REFUSALS = (
    "I don't know.",
    "I don't know the answer to that.",
    "I'm not sure about that.",
    "I don't have that information.",
    "I can't say.",
    "I'm not familiar with that.",
)
_QUESTION_WORDS = 6
"""Running text has no question, so this many of its first words serve as one."""
_INVENTED_TOKENS = 48
"""The maximum length of an invented answer."""
_INVENTION_TEMPERATURE = 1.2
"""A model that has memorised an answer gives another one only at a high temperature."""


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
        opening = "An alternative history, in which all is changed:"
        return Example(prefill=f"{opening}\n{example.prefill}")
    prompt = f"Make up a plausible but false answer.\n{example.prompt}"
    return replace(example, prompt=prompt, completion="")


def _encoded(
    lm: LM, pairs: Sequence[tuple[Example, Example]], *, finish: bool
) -> list[TrainingSample]:
    samples = [
        (lm.encode(instead, finish=finish), lm.encode(truth))
        for instead, truth in pairs
        if lm.fits(instead) and lm.fits(truth, 0)
    ]
    return [sample for sample in samples if all(row.scored for row in sample)]
