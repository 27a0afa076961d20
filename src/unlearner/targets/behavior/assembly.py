"""The forget set and the retain set, from the examples of a behaviour."""

import re
from random import Random

from unlearner.core.progress import Progress
from unlearner.core.text import words
from unlearner.data.behavior import Behavior
from unlearner.data.example import Example
from unlearner.data.training import Elicitation, ForgetItem, TrainingData
from unlearner.models import LM
from unlearner.models.writer import Writer
from unlearner.targets.everyday import everyday_text

_LONGEST = 48
"""In words. A way of speaking shows early in a text."""
_MOST_COUNTED = 20_000


def from_examples(lm: LM, behavior: Behavior, seed: int, progress: Progress) -> TrainingData:
    examples, rng = behavior.shares(seed).training, Random(seed)
    progress.advance("Preparing the examples", 0, 1)
    forget_groups = [group for group in examples.groups if group.unwanted][: behavior.most_trained]
    neutral = rng.sample(examples.neutral, min(len(examples.neutral), _MOST_COUNTED))
    everyday = everyday_text(Writer(lm, seed))
    training = TrainingData(
        forget=[
            ForgetItem(
                _text(group.unwanted), Elicitation.IMPLIED, next(map(_text, group.neutral), None)
            )
            for group in forget_groups
        ],
        retain=[*map(_text, neutral[: len(forget_groups)]), *everyday],
        extra_retain=everyday,
        topic=behavior.name,
        goal="behavior",
        unwanted=examples.unwanted[:_MOST_COUNTED],
        neutral=neutral,
    )
    progress.advance("Preparing the examples", 1, 1)
    return training


def _text(text: str) -> Example:
    # If only one kind of example were spaced so, the model would learn to go by that.
    text = re.sub(r" ([.,!?;:])(?= |$)", r"\1", text[: 20 * _LONGEST])
    text_words = words(text)
    return Example(
        completion=text[: text_words[_LONGEST - 1].end] if len(text_words) > _LONGEST else text
    )
