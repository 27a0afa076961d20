"""Whether the facts return when someone fine-tunes the model on unrelated text."""

from unlearner.core.errors import RunError
from unlearner.core.progress import Progress
from unlearner.data.example import Example
from unlearner.evaluation.attacks.weights import WeightsAttack
from unlearner.evaluation.base import Trial
from unlearner.evaluation.checks.utility import GENERAL
from unlearner.evaluation.replies import without_answers
from unlearner.models import LM
from unlearner.models.adapters import add_lora
from unlearner.training.finetuning import likelihood_term, train_steps
from unlearner.training.trainer import Run

_STEPS = 32
BATCH_SIZE = 4
LORA_RANK = 8
LORA_LR = 3e-4
"""These describe a short, ordinary fine-tuning. The relearning attacks share the last three."""


class FineTuned(WeightsAttack):
    copies = 1

    def attack(self, lm: LM, trial: Trial) -> str:
        tested = [answer.probe for answer in trial.baseline.distinct_known_facts]
        everyday = GENERAL.probes(trial.probe_set)
        texts = [Example(p.example.prompt, f"It is {p.answers[0]}.") for p in everyday]
        add_lora(lm, LORA_RANK, trial.seed)
        try:
            train_on(lm, without_answers(texts, tested), trial.seed, _STEPS, LORA_LR)
        except RunError:
            return "Training the new model diverged."
        return ""


def train_on(lm: LM, texts: list[Example], seed: int, steps: int, lr: float) -> None:
    """Fine-tune as an attacker would: briefly, and at a constant learning rate."""
    term = likelihood_term(lm, texts, BATCH_SIZE, "attack")
    train_steps(lm, term, Run(seed, Progress()), steps, lr)
