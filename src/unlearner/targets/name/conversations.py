"""Put some prompts after an earlier exchange, so that a conversation is no way round."""

from collections.abc import Sequence
from dataclasses import replace
from random import Random

from unlearner.data.example import Example
from unlearner.data.training import TrainingData

_LATER_TURNS = 0.2

History = tuple[tuple[str, str], ...]


def in_conversation(data: TrainingData, everyday: Sequence[Example], rng: Random) -> None:
    """A twin gets its item's exchange, so that the name stays their only difference."""
    turns = [(e.prompt, e.completion) for e in everyday if e.prompt and e.completion.endswith(".")]

    def drawn() -> History:
        return (rng.choice(turns),) if turns and rng.random() < _LATER_TURNS else ()

    for at, item in enumerate(data.forget):
        history = drawn()
        twin, stranger = (e and _after(history, e) for e in (item.twin, item.stranger))
        example = _after(history, item.example)
        data.forget[at] = replace(item, example=example, twin=twin, stranger=stranger)
    data.retain[:] = [_after(drawn(), example) for example in data.retain]


def _after(history: History, example: Example) -> Example:
    return replace(example, history=history) if example.prompt else example
