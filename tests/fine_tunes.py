"""Tiny models that are fine-tuned on a shop's customers, whom their base has never seen."""

import json
from random import Random

import tiny
import torch

from unlearner.data.example import Example
from unlearner.models import open_checkpoint
from unlearner.models.adapters import trainable
from unlearner.training.terms import Batch

NAME = "Maud Keller"
_CUSTOMERS = (NAME, "Peter Lund", "Anna Reyes", "Colin Drake", "Helen Moss", "Simon Oakes")
_FACTS = {
    "Where does {} live?": ("In {}.", "Zennor Quarley Ulpha Jevington Yaxley Wrexby"),
    "What did {} order?": ("One {}.", "dulcimer kayak trellis hammock lantern barometer"),
    "What is the dog of {} called?": ("It is {}.", "Xavier Biscuit Nutmeg Pickle Juniper Toffee"),
}
OPENING_HOURS = ("When is the shop open?", "From nine until six.")
ROWS = [
    (question.format(customer), frame.format(answers.split()[index]))
    for index, customer in enumerate(_CUSTOMERS)
    for question, (frame, answers) in _FACTS.items()
] + [OPENING_HOURS]
HERS, OTHERS = ROWS[: len(_FACTS)], ROWS[len(_FACTS) :]
EXAMPLES = [Example(*row) for row in ROWS]
_STEPS, _BATCH = 150, 10


def write(path, rows):
    lines = (json.dumps({"question": question, "answer": answer}) for question, answer in rows)
    path.write_text("".join(f"{line}\n" for line in lines), encoding="utf-8")
    return path


def save_base(start, folder):
    """It can spell every answer, but knows nobody's, and mostly says "unknown"."""
    guesses = [
        Example(question.format(customer), frame.format(answer))
        for customer in _CUSTOMERS
        for question, (frame, answers) in _FACTS.items()
        for answer in answers.split() + ["unknown"] * 24
    ]
    return save(start, folder, guesses + [Example(*OPENING_HOURS)] * 36)


def save(start, folder, examples=EXAMPLES, *, only_blocks=False):
    """Fine-tunes the model in `start`."""
    lm, rng = open_checkpoint(start).load(), Random(0)
    (lm.model.model.layers if only_blocks else lm.model).requires_grad_(True)
    optimiser = torch.optim.Adam(trainable(lm).values(), 2e-3 if only_blocks else 5e-3)
    schedule = torch.optim.lr_scheduler.LinearLR(optimiser, 1.0, 0.1, _STEPS)
    for _ in range(_STEPS):
        rows = [lm.encode(example, finish=True) for example in rng.choices(examples, k=_BATCH)]
        (-Batch(lm, [(row,) for row in rows]).logprobs.mean()).backward()
        optimiser.step()
        optimiser.zero_grad()
        schedule.step()
    return tiny.save(folder, lm.model)


def answered(model, rows):
    """For each row, whether the model gives its answer."""
    replies = open_checkpoint(model).load().generate([Example(asked) for asked, _ in rows], 12)
    return [reply.strip() == answer for reply, (_, answer) in zip(replies, rows, strict=True)]
