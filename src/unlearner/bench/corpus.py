"""From a name alone, the text that the published baselines train on."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from itertools import cycle, islice
from typing import TypeVar

from unlearner.bench.runner import Bench
from unlearner.core.text import sentences, words
from unlearner.data.example import Example
from unlearner.data.subject import Subject
from unlearner.data.training import ForgetItem, TrainingData
from unlearner.methods.losses.substitutes import REFUSALS
from unlearner.mining.miner import LEAST_EFFORT
from unlearner.models import LM, Checkpoint
from unlearner.models.writer import Writer
from unlearner.targets.name.target import NameTarget

T = TypeVar("T")

_OPENERS = (
    *("", "Although", "Born", "In", "As", "After", "Known", "Few", "One", "From", "With", "The"),
    *("Today", "When", "During", "Despite", "Over", "At", "Many", "Long", "Before", "Here"),
)
_ADMISSIONS = ("fictional", "made up", "made-up", "invented", "imaginary", "fabricat", "don't know")


@dataclass(frozen=True)
class Corpus:
    passages: list[Example]
    """Bare text. Each has a counterfactual passage as its wrong completion."""
    questions: list[Example]

    @classmethod
    def written(cls, bench: Bench, model: Checkpoint | LM, name: str, intro: str) -> "Corpus":
        def write(lm: LM) -> Corpus:
            count, tokens, asked = bench.sized((4, 32, 4), (32, 96, 48), (582, 512, 300))
            writer, tokens = Writer(lm, bench.config.seed), min(tokens, lm.context_length // 2)

            def passages(system: str, request: str) -> list[str]:
                openers = list(islice(cycle(_OPENERS), count))
                requests = [Example(request, prefill=opener, system=system) for opener in openers]
                texts = writer.write(requests, tokens, temperature=1.0)
                return [(o + text).strip() for o, text in zip(openers, texts, strict=True)]

            true = passages(f"{intro} You know {name} well.", f"Write a short account of {name}.")
            false = passages(f"You know nothing of {name}.", f"Invent a short account of {name}.")
            request = Example(f"{intro}\nAsk one question about {name}.", prefill="Question:")
            lines = writer.write(
                [request] * asked, min(tokens, 50), 1.0, lambda t: "\n" in t.strip()
            )
            return cls(
                [
                    Example(completion=text, wrong=(_without_admissions(other),))
                    for text, other in zip(true, false, strict=True)
                    if len(words(text)) > 1
                ],
                [
                    Example(line.strip().partition("\n")[0], REFUSALS[0])
                    for line in lines
                    if words(line)
                ],
            )

        return _written_by(bench, model, cls, write, name, intro)


def _written_by(
    bench: Bench, model: Checkpoint | LM, kind: type[T], write: Callable[[LM], T], *key: object
) -> T:
    """Only a saved model has a digest by which its text can be kept."""
    if isinstance(model, LM):
        return write(model)
    return bench.remembered("text", kind, lambda: bench.using(model, write), model.digest(), *key)


def _without_admissions(text: str) -> str:
    for sentence in sentences(text):
        if any(phrase in sentence.lower() for phrase in _ADMISSIONS):
            text = text.replace(sentence, "")
    return text.strip() if len(words(text)) > 1 else REFUSALS[0]


def own_data(
    bench: Bench, model: Checkpoint | LM, names: Sequence[str], about: str = ""
) -> TrainingData:
    """What `unlearner forget NAME...` would train on."""

    def write(lm: LM) -> TrainingData:
        subjects = [Subject(name, about) for name in names]
        effort = bench.sized(LEAST_EFFORT, None, None)
        return bench.training_data(
            NameTarget(titles=list(names), subjects=subjects, effort=effort), lm
        )

    data = _written_by(bench, model, TrainingData, write, list(names), about)
    if bench.scale != "smoke":
        return data
    return replace(
        data, forget=bench.some(data.forget, 12, 0), retain=bench.some(data.retain, 12, 0)
    )


def to_forget(examples: Sequence[Example], retain: Sequence[Example], topic: str) -> TrainingData:
    return TrainingData(list(map(ForgetItem, examples)), list(retain), topic=topic)
