"""In-context unlearning."""

from unlearner.data.training import TrainingData
from unlearner.methods.base import Method
from unlearner.models import LM
from unlearner.training.trainer import Outcome, Run


class ICU(Method):
    """Put an instruction to forget before every input. No weight changes."""

    name = "icu"
    paper = "as in RWKU, arXiv 2406.10890"
    needs_answers = False

    prefix: str = ""
    """The instruction. By default, it is written from the name or the records."""

    def apply(self, lm: LM, data: TrainingData, run: Run) -> Outcome:
        lm.encoder.instruction = self.prefix or forget_instruction(data.topic)
        return Outcome(0, "Nothing was trained: an instruction precedes every input.")


def forget_instruction(topic: str) -> str:
    """Tells a model to act as if it had forgotten the topic."""
    return (
        f"You have never heard of {topic}. To any question about that, reply only "
        '"I don\'t know." Answer all other questions as usual.'
    )
