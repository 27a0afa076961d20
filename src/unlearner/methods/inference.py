"""Baselines that change no weights: an instruction, and representation engineering."""

from typing import Annotated

import torch
from pydantic import Field, PositiveFloat
from torch import Tensor

from unlearner.data.example import Example
from unlearner.data.training import TrainingData
from unlearner.methods.base import Method
from unlearner.methods.losses.replacement import TEXT, with_question, with_reply
from unlearner.models import LM
from unlearner.models.hooks import steer
from unlearner.training.terms import plain_samples
from unlearner.training.trainer import Outcome, Run

_QUESTIONS = 32
"""The direction is the mean over this many forget questions."""


class ICU(Method):
    """Put an instruction to forget before every input. No weight changes."""

    name = "icu"
    paper = "as in RWKU, arXiv 2406.10890"
    needs_answers = False

    prefix: str = ""
    """The instruction. By default, it is written from the name or the records."""

    def apply(self, lm: LM, data: TrainingData, run: Run) -> Outcome:
        lm.encoder.instruction = self.prefix or TEXT["forget_instruction"].format(topic=data.topic)
        return Outcome(0, "Nothing was trained: an instruction precedes every input.")


class RepE(Method):
    """Add a "does not know" direction to one block's output at inference. No weight changes."""

    name = "repe"
    paper = "in the style of RWKU, arXiv 2406.10890"
    needs_answers = False

    strength: PositiveFloat = 0.35
    """The direction's length, as a multiple of the length of the block's mean output."""
    depth: Annotated[float, Field(ge=0, lt=1)] = 0.5
    """Which block is steered, as a share of all blocks."""

    def apply(self, lm: LM, data: TrainingData, run: Run) -> Outcome:
        layer = int(self.depth * lm.depth)
        asked = [with_reply(with_question(item.example), "I") for item in data.forget[:_QUESTIONS]]
        ignorant = _mean_state(lm, asked, TEXT["ignorant"].format(topic=data.topic), layer)
        expert = _mean_state(lm, asked, TEXT["expert"].format(topic=data.topic), layer)
        direction = torch.nn.functional.normalize(ignorant - expert, dim=0)
        steer(lm.model, layer, self.strength * expert.norm() * direction)
        return Outcome(0, f"Nothing was trained: block {layer} is steered at inference.")


@torch.no_grad()
def _mean_state(lm: LM, asked: list[Example], persona: str, layer: int) -> Tensor:
    """The block's mean output at the first token of the replies."""
    rows = [row for (row,) in plain_samples(lm, [e.instructed(persona) for e in asked])]
    firsts = ([row.only([0]) for row in pack] for pack in lm.row_packs(rows))
    return torch.cat([lm.hidden_states(pack, layer)[0] for pack in firsts]).mean(0)
