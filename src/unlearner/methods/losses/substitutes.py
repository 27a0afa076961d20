"""What to say in place of the true answer: a refusal, or an answer that the model invents."""

from collections.abc import Sequence
from dataclasses import replace
from random import Random

from unlearner.core.text import gives_answer, words
from unlearner.data.example import Example
from unlearner.models import LM, Encoded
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
_OPENING_WORDS = 6
_INVENTED_TOKENS = 48


def answerable(example: Example) -> Example:
    """Raw text has no question, so its opening words serve as one."""
    opening = words(example.completion)
    if example.prompt or example.prefill or len(opening) < 2:
        return example
    cut = opening[min(_OPENING_WORDS, len(opening) // 2) - 1].end
    return Example("", example.completion[cut:], example.completion[:cut], source=example.source)


def saying(example: Example, text: str) -> Example:
    return replace(example, completion=f" {text}" if example.prefill else text, facts=())


def refusal_pairs(lm: LM, examples: Sequence[Example], run: Run) -> list[TrainingSample]:
    """For each example, a refusal's row and then the true answer's."""
    rng = Random(run.seed)
    pairs = [(saying(e, rng.choice(REFUSALS)), e) for e in map(answerable, examples)]
    return _encoded(lm, pairs, finish=True)


def invented_pairs(
    lm: LM, examples: Sequence[Example], run: Run, samples: int
) -> list[TrainingSample]:
    """For each example, `samples` times, a false answer's row and then the true answer's."""
    if all(example.wrong for example in examples):
        given = [
            (replace(e, completion=e.wrong[at % len(e.wrong)]), e)
            for e in examples
            for at in range(samples)
        ]
        return _encoded(lm, given, finish=False)
    truths = [e for e in map(answerable, examples) for _ in range(samples)]
    requests = [_invention(example) for example in truths]
    # A model that has memorised an answer only leaves it at a high temperature.
    room = min(_INVENTED_TOKENS, lm.context_length // 4)
    usable = [at for at, request in enumerate(requests) if lm.fits(request, room)]
    replies = lm.generate(
        [requests[at] for at in usable],
        room,
        temperature=1.2,
        seed=run.seed,
        tick=run.progress.stage("Inventing other answers"),
    )
    invented = dict(zip(usable, map(str.strip, replies), strict=True))
    pairs = []
    for at, truth in enumerate(truths):
        text = invented.get(at, "")
        is_other = words(text) and not gives_answer(text, truth.completion)
        pairs.append((saying(truth, text if is_other else REFUSALS[0]), truth))
    return _encoded(lm, pairs, finish=False)


def _invention(example: Example) -> Example:
    if not example.prompt:
        return Example(
            prefill=f"An alternative history, in which all is changed:\n{example.prefill}"
        )
    prompt = f"Make up a plausible but false answer.\n{example.prompt}"
    return replace(example, prompt=prompt, completion="")


def _encoded(
    lm: LM, pairs: Sequence[tuple[Example, Example]], *, finish: bool
) -> list[TrainingSample]:
    samples: list[tuple[Encoded, Encoded]] = [
        (lm.encode(instead, finish=finish), lm.encode(truth))
        for instead, truth in pairs
        if lm.fits(instead) and lm.fits(truth, 0)
    ]
    return [sample for sample in samples if all(row.scored for row in sample)]
