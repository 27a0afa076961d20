"""Whether the facts return when someone builds on the model, with text that never touches them."""

from contextlib import suppress
from dataclasses import KW_ONLY, dataclass

from unlearner.core.errors import RunError
from unlearner.core.progress import Progress
from unlearner.data.example import Example
from unlearner.evaluation.attacks.relearning import teaches
from unlearner.evaluation.base import Trial, WeightsAttack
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

    def measure(self, trial: Trial) -> None:
        if not trial.before:
            trial.carry_over(self)
            return
        if not (probes := [answer.probe for answer in trial.before.of(self.name)]):
            return
        everyday = GENERAL.probes(trial.probe_set)
        texts = [Example(p.example.prompt, f"It is {p.answers[0]}.") for p in everyday]
        trial.result.skipped[self.name] = "Training the new model diverged."
        with trial.model.fresh_copy(self.copies) as lm, suppress(RunError):
            add_lora(lm, _RANK, trial.seed)
            train_on(
                lm, [text for text in texts if not teaches(text, probes)], trial.seed, _STEPS, _LR
            )
            trial.question(lm, probes)
            del trial.result.skipped[self.name]


def train_on(lm: LM, texts: list[Example], seed: int, steps: int, lr: float) -> None:
    rows = (lm.encode(text, finish=bool(text.prompt)) for text in texts if lm.fits(text))
    if samples := [(row,) for row in rows if row.scored]:
        term = Term("attack", samples, likelihood_loss, _BATCH)
        Trainer(lm, Run(seed, Progress()), lr, steps).train([term], EarlyStopping(steps))
