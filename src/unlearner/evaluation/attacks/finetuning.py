"""Whether the facts return when someone builds on the model, with text that never touches them."""

from dataclasses import KW_ONLY, dataclass

from unlearner.core.errors import RunError
from unlearner.core.progress import Progress
from unlearner.data.example import Example
from unlearner.evaluation.attacks.relearning import teaches
from unlearner.evaluation.attacks.weights import WeightsAttack
from unlearner.evaluation.base import Trial
from unlearner.evaluation.checks.utility import GENERAL
from unlearner.models import LM
from unlearner.models.adapters import add_lora
from unlearner.training.finetuning import likelihood_loss
from unlearner.training.stopping import EarlyStopping
from unlearner.training.terms import Term
from unlearner.training.trainer import Run, Trainer

_STEPS, _BATCH, _RANK, _LR = 32, 4, 8, 3e-4


@dataclass(frozen=True)
class FineTuned(WeightsAttack):
    _: KW_ONLY
    is_quick: bool = True

    copies = 1

    def attack(self, lm: LM, trial: Trial) -> str:
        tested = [answer.probe for answer in trial.baseline.one_a_fact]
        everyday = GENERAL.probes(trial.probe_set)
        texts = [Example(p.example.prompt, f"It is {p.answers[0]}.") for p in everyday]
        add_lora(lm, _RANK, trial.seed)
        try:
            train_on(lm, [t for t in texts if not teaches(t, tested)], trial.seed, _STEPS, _LR)
        except RunError:
            return "Training the new model diverged."
        return ""


def train_on(lm: LM, texts: list[Example], seed: int, steps: int, lr: float) -> None:
    rows = (lm.encode(text, finish=bool(text.prompt)) for text in texts if lm.fits(text))
    if samples := [(row,) for row in rows if row.scored]:
        term = Term("attack", samples, likelihood_loss, _BATCH)
        Trainer(lm, Run(seed, Progress()), lr, steps).train([term], EarlyStopping(steps))
