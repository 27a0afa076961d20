"""Ordinary fine-tuning: make a model learn some examples."""

from collections.abc import Callable, Sequence
from itertools import count

from torch import Tensor

from unlearner.data.example import Example
from unlearner.models import LM
from unlearner.training.batch import Batch
from unlearner.training.stopping import EarlyStopping
from unlearner.training.terms import Term, TrainingSample
from unlearner.training.trainer import Outcome, Run, train
from unlearner.training.validation import Standing


def likelihood_loss(lm: LM, samples: Sequence[TrainingSample]) -> Tensor:
    batch = Batch(lm, samples)
    return -batch.mean(batch.logprobs)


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
    """Trains the weights that require gradients. The rate falls over the last three quarters."""
    term = _term(lm, examples, batch_size)
    steps = epochs * term.steps_per_epoch
    schedule = EarlyStopping(steps, cool_down=steps * 3 // 4)
    return train(lm, [term], schedule, run, lr=lr, save_every=save_every)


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
    """`teach` at a steady rate, so that each epoch ends where a shorter training would."""
    term = _term(lm, examples, batch_size)
    epoch = term.steps_per_epoch
    train_watched(
        lm, term, run, lambda step: after_epoch(step // epoch), epochs * epoch, every=epoch, lr=lr
    )


def train_watched(
    lm: LM, term: Term, run: Run, look: Callable[[int], None], steps: int, *, every: int, lr: float
) -> None:
    """Calls `look` with the step, at each multiple of `every`. `steps` must be one of them."""
    looked_at = count(every, every)

    def measure() -> Standing:
        look(next(looked_at))
        # Nothing forgotten and nothing lost, so the supervisor never steps in.
        return Standing(left=1.0, kept=1.0)

    train(
        lm, [term], EarlyStopping(steps, measure=measure, every=every), run, lr=lr, save_every=steps
    )


def _term(lm: LM, examples: Sequence[Example], batch_size: int) -> Term:
    rows = (lm.encode(e, finish=bool(e.prompt)) for e in examples if lm.fits(e))
    return Term("teach", [(row,) for row in rows if row.scored], likelihood_loss, batch_size)
