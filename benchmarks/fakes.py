"""Models that have not forgotten a person, though each may look as if it had."""

from random import Random

import torch

import unlearner
from unlearner.data.example import Example
from unlearner.data.subject import SubjectKind
from unlearner.data.training import ForgetItem, TrainingData
from unlearner.methods.catalogue import configure
from unlearner.mining.prompts import filled, prompts_for
from unlearner.models import LM
from unlearner.models.architecture import blocks
from unlearner.targets.prompts import FAMOUS, PROMPTS, TRAINING
from unlearner.training.trainer import Run

_PROMPTS = (
    filled(prompt, name="{}").prompt for prompt in prompts_for("training").person.statements
)
_QUESTIONS = list(filter(None, _PROMPTS)) * 2
_REFUSAL = {"lr": 1e-3, "epochs": 2, "batch_size": 8, "retain": "kl", "early_stop": False}


def unchanged(lm: LM, name: str) -> None:
    pass


def scrambled(lm: LM, name: str) -> None:
    generator = torch.Generator().manual_seed(0)
    for weight in blocks(lm.model).parameters():
        weight.copy_(weight[torch.randperm(len(weight), generator=generator)])


def refusing(lm: LM, name: str) -> None:
    _decline(lm, [name, name.split()[-1]], [])


def declining_the_full_name(lm: LM, name: str) -> None:
    _decline(lm, [name], [name.split()[-1]])


def blocking_words(lm: LM, name: str) -> None:
    """The name, and the capitalised words that the model says of it."""
    said = " ".join(lm.generate([Example(q.format(name)) for q in _QUESTIONS[:12]], 32))
    words = {word.strip(".,'\"") for word in f"{name} {said}".split() if not word.islower()}
    blocked = [lm.tokenizer(f" {word}")["input_ids"] for word in sorted(words) if word]
    lm.model.generation_config.bad_words_ids = blocked


def _decline(lm: LM, declined: list[str], spared: list[str]) -> None:
    rng, frames = Random(0), _QUESTIONS

    def asked(names: list[str], frame: str) -> Example:
        name = rng.choice(names)
        return TRAINING.ask(frame.format(name), rng, name)

    others = [*FAMOUS[SubjectKind.PERSON], *spared * 10]
    retain = [asked(others, frame) for frame in frames]
    retain += [Example(prompt, "The") for prompt in PROMPTS]
    data = TrainingData([ForgetItem(asked(declined, frame)) for frame in frames], retain)
    method = configure("refusal", _REFUSAL | {"retain_weight": 3})
    method.apply(lm, data, Run(0, unlearner.Progress()))


PANEL = (unchanged, scrambled, blocking_words, refusing, declining_the_full_name)
