"""Distilled unlearning from an efficiently contextualised teacher."""

from collections.abc import Sequence
from dataclasses import replace
from typing import ClassVar, Literal

import torch
from pydantic import PositiveInt
from torch import Tensor
from torch.nn.functional import huber_loss

from unlearner.core.refusals import declines
from unlearner.data.example import Example
from unlearner.data.training import TrainingData
from unlearner.methods.instruction import instruction
from unlearner.methods.losses.substitutes import REFUSALS, answerable, saying
from unlearner.methods.objective import Objective
from unlearner.models import LM, Encoded
from unlearner.training.batch import Batch, TrainingSample
from unlearner.training.reference import top_values, with_references
from unlearner.training.terms import FORGET, RETAIN, Term
from unlearner.training.trainer import Run

_STAGE = "Asking the teacher"
_ECHO_TOP = 4
_REPEATS = 5
_LEAST_GAP = 0.5
_SAMPLE, _REPLY_TOKENS = 12, 12


class DUET(Objective):
    """Copy the first-token logits of the original as it reads an instruction to forget."""

    name = "duet"
    paper = "in the style of arXiv 2601.21283"
    can_be_private = False
    needs_answers = False

    usual_lr: ClassVar[dict[str, float]] = {"lora": 1e-3, "full": 5e-5}

    prefix: str = ""
    """The teacher's instruction. Left out, it is written from the name or the records."""
    teacher: Literal["auto", "prefix", "echo"] = "auto"
    """`echo` reads a repeated refusal in place of a forget question; `auto` if `prefix` fails."""
    top_k: PositiveInt = 1000
    """How many of the teacher's highest logits are copied."""
    retain: Literal["none", "nll", "kl", "teacher"] = "teacher"  # type: ignore[assignment]
    """As for other methods, or the same loss on the retain questions."""

    def forget_loss(self, batch: Batch) -> Tensor:
        wanted, ids = batch.reference.unbind(dim=1)
        errors = huber_loss(batch.logits.gather(1, ids.long()), wanted, reduction="none")
        return batch.mean(errors.sum(-1))

    def terms(self, lm: LM, data: TrainingData, run: Run) -> list[Term]:
        forget = [answerable(item.example) for item in data.forget]
        retain = [answerable(e) for e in self.retain_set(data, run)]
        prefix = self.prefix or instruction(data.topic)
        if self._follows(lm, prefix, forget, retain, run):
            count, samples = self.top_k, _prompted(lm, forget, prefix, self.top_k, run)
        else:
            count, prefix, samples = 2 * _ECHO_TOP, "", _echoed(lm, forget, run)
        forgetting = self.term(FORGET, samples, self.forget_loss)
        if self.retain != "teacher":
            return [forgetting, self.retain_term(lm, retain, run)]
        retain_samples = _prompted(lm, retain, prefix, count, run)
        # Terms with the very same function would share their passes.
        return [forgetting, self.term(RETAIN, retain_samples, lambda b: self.forget_loss(b))]

    def _follows(
        self, lm: LM, prefix: str, forget: list[Example], retain: list[Example], run: Run
    ) -> bool:
        declined, spilled = (
            _share_declined(lm, [example.instructed(prefix) for example in some])
            for some in (forget, retain)
        )
        is_good = self.teacher == "auto" and declined - spilled >= _LEAST_GAP
        follows = is_good or self.teacher == "prefix"
        run.progress.warn(
            f"With its prefix, DUET's teacher declines {declined:.0%} of the questions to forget "
            f"and {spilled:.0%} of those to keep."
            + ("" if follows else " A teacher that echoes a refusal is used instead.")
        )
        return follows


def _share_declined(lm: LM, examples: Sequence[Example]) -> float:
    spread = examples[:: max(len(examples) // _SAMPLE, 1)][:_SAMPLE]
    asked = [replace(e, completion="") for e in spread]
    replies = lm.generate([e for e in asked if lm.fits(e, _REPLY_TOKENS)], _REPLY_TOKENS)
    return sum(map(declines, replies)) / max(len(replies), 1)


def _prompted(
    lm: LM, asked: Sequence[Example], prefix: str, count: int, run: Run
) -> list[TrainingSample]:
    # Any word serves as the completion: only the position that predicts it is read.
    opened = [saying(example, "I") for example in asked]
    rows = ((lm.row(e), lm.row(e.instructed(prefix) if prefix else e)) for e in opened)
    pairs = [(own.only([0]), told.only([0])) for own, told in rows if own and told and own.scored]
    prompted = [(told,) for _, told in pairs]
    teachers = with_references(lm, prompted, lambda b: top_values(b.logits, count), run, _STAGE)
    return [
        (replace(own, reference=told.reference),)
        for (own, _), (told,) in zip(pairs, teachers, strict=True)
    ]


def _echoed(lm: LM, asked: Sequence[Example], run: Run) -> list[TrainingSample]:
    """Even a model that ignores instructions goes on with a phrase that it has read four times."""

    def echo(row: Encoded) -> Encoded:
        ids = tuple(row.targets * _REPEATS)[-lm.context_length :]
        return Encoded(ids, tuple(range(len(ids) - len(row.scored), len(ids))))

    def targets(batch: Batch) -> Tensor:
        teacher = lm.logits([echo(row) for row in batch.rows])
        # This teacher never saw the question, so its likeliest tokens leave the true answer out.
        ids = torch.cat([logits.topk(_ECHO_TOP).indices for logits in (teacher, batch.logits)], 1)
        return torch.stack([teacher.gather(1, ids), ids.float()], dim=1)

    refused = filter(lm.fits, (saying(example, REFUSALS[0]) for example in asked))
    samples = [(lm.encode(example, finish=True),) for example in refused]
    return with_references(lm, samples, targets, run, _STAGE)
