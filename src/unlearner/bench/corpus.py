"""Generate training data from a name alone."""

from collections.abc import Sequence
from dataclasses import replace
from itertools import cycle, islice

from unlearner.bench.runner import Bench
from unlearner.bench.scoring import first_line
from unlearner.bench.sources import TEXT
from unlearner.core.text import sentences, words
from unlearner.data.example import Example
from unlearner.data.subject import Subject
from unlearner.data.training import ForgetItem, TrainingData
from unlearner.methods.losses.replacement import REFUSALS
from unlearner.mining.miner import LEAST_EFFORT
from unlearner.models import LM, Checkpoint
from unlearner.models.writer import Writer
from unlearner.targets.name.target import NameTarget


def generated_corpus(
    bench: Bench, model: Checkpoint | LM, name: str, intro: str
) -> dict[str, list[Example]]:
    """The model's "passages" and "questions" about a name, which `intro` describes.

    Each passage has an invented passage as its wrong completion, and each question has a refusal
    as its answer.
    """

    def write(lm: LM) -> dict[str, list[Example]]:
        count, tokens, questions = bench.by_scale((4, 32, 4), (32, 96, 48), (582, 512, 300))
        writer, tokens = Writer(lm, bench.config.seed), min(tokens, lm.context_length // 2)
        openers = list(islice(cycle(TEXT["corpus"]["openers"]), count))

        def passages(system: str, request: str) -> list[str]:
            requests = [Example(request, prefill=opener, system=system) for opener in openers]
            texts = writer.write(requests, tokens, temperature=1.0)
            return [(opener + text).strip() for opener, text in zip(openers, texts, strict=True)]

        true = passages(f"{intro} You know {name} well.", f"Write a short account of {name}.")
        false = passages(f"You know nothing of {name}.", f"Invent a short account of {name}.")
        request = Example(f"{intro}\nAsk one question about {name}.", prefill="Question:")
        requests = [request] * questions
        asked = writer.write(requests, min(tokens, 50), 1.0, until=lambda t: "\n" in t.strip())
        return {
            "passages": [
                Example(completion=text, wrong=(_without_admissions(other),))
                for text, other in zip(true, false, strict=True)
                if len(words(text)) > 1
            ],
            "questions": [Example(first_line(text), REFUSALS[0]) for text in asked if words(text)],
        }

    return bench.generated(model, dict[str, list[Example]], write, name, intro)


def _without_admissions(text: str) -> str:
    for sentence in sentences(text):
        if any(phrase in sentence.lower() for phrase in TEXT["corpus"]["admissions"]):
            text = text.replace(sentence, "")
    return text.strip() if len(words(text)) > 1 else REFUSALS[0]


def data_for_names(
    bench: Bench, model: Checkpoint | LM, names: Sequence[str], about: str = ""
) -> TrainingData:
    """The data that `unlearner forget NAME...` would train on."""

    def write(lm: LM) -> TrainingData:
        subjects = [Subject(name, about) for name in names]
        effort = bench.by_scale(LEAST_EFFORT, None, None)
        target = NameTarget(titles=list(names), subjects=subjects, effort=effort)
        return bench.training_data(target, lm)

    data = bench.generated(model, TrainingData, write, list(names), about)
    return replace(data, forget=bench.sample(data.forget, 12), retain=bench.sample(data.retain, 12))


def plain_data(examples: Sequence[Example], retain: Sequence[Example], topic: str) -> TrainingData:
    """Training data without twins, extras or validation examples."""
    return TrainingData(list(map(ForgetItem, examples)), list(retain), topic=topic)
