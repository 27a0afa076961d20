"""Ordinary fine-tuning: make a model learn some examples."""

from collections.abc import Callable, Sequence

from unlearner.data.example import Example
from unlearner.models import LM
from unlearner.training.stopping import EarlyStopping
from unlearner.training.terms import Term, likelihood_loss
from unlearner.training.trainer import Outcome, Run, Trainer

_COOL_DOWN_SHARE = 0.75
"""The learning rate falls to zero over this share of the steps, so that the weights settle."""


def finetune(
    lm: LM,
    examples: Sequence[Example],
    run: Run,
    *,
    epochs: int,
    lr: float,
    batch_size: int,
    save_every: int = 50,
) -> Outcome:
    """Train the weights that require gradients."""
    term = likelihood_term(lm, examples, batch_size)
    steps = epochs * term.steps_per_epoch
    schedule = EarlyStopping(steps, cool_down=int(_COOL_DOWN_SHARE * steps))
    return Trainer(lm, run, lr, save_every).train([term], schedule)


def finetune_watched(
    lm: LM,
    examples: Sequence[Example],
    run: Run,
    after_epoch: Callable[[int], None],
    *,
    epochs: int,
    lr: float,
    batch_size: int,
) -> None:
    """Fine-tune, and call `after_epoch` with the number of each finished epoch.

    The learning rate is constant, so each epoch ends where a shorter training would end.
    """
    term = likelihood_term(lm, examples, batch_size)

    def after_step(step: int) -> None:
        if step % term.steps_per_epoch == 0:
            after_epoch(step // term.steps_per_epoch)

    train_steps(lm, term, run, epochs * term.steps_per_epoch, lr, after_step)


def train_steps(
    lm: LM, term: Term, run: Run, steps: int, lr: float, watch: Callable[[int], None] | None = None
) -> None:
    """Train at a constant learning rate, and call `watch` with the number of each finished step."""
    if term.samples:
        Trainer(lm, run, lr, steps, after_step=watch).train([term], EarlyStopping(steps))


def likelihood_term(
    lm: LM, examples: Sequence[Example], batch_size: int, name: str = "teach"
) -> Term:
    """The examples that fit the model. `name` seeds the shuffles, so it affects the result."""
    rows = (lm.encode(e, finish=bool(e.prompt)) for e in examples if lm.fits(e))
    return Term(name, [(row,) for row in rows if row.scored], likelihood_loss, batch_size)
