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
from unlearner.methods.losses.replacement import REFUSALS, TEXT, with_question, with_reply
from unlearner.methods.objective import Objective
from unlearner.models import LM, Encoded
from unlearner.training.reference import top_values, with_references
from unlearner.training.terms import FORGET, RETAIN, Batch, Term, TrainingSample
from unlearner.training.trainer import Run

_STAGE = "Asking the teacher"
_ECHO_TOP_TOKENS = 4
"""With the echo teacher, the loss covers this many of the likeliest tokens of each model."""
_ECHO_REPEATS = 5
"""Even a model that ignores instructions continues a phrase that it has read four times."""
_MIN_REFUSAL_GAP = 0.5
"""The prefix works if the teacher refuses this much more often on the forget questions."""
_TEST_QUESTIONS = 12
"""The teacher is tested on this many forget questions, and as many retain questions."""
_TEST_REPLY_TOKENS = 12
"""Only the start of a reply is needed to recognise a refusal."""


class DUET(Objective):
    """Copy the first-token logits that the original gives when it is told to forget."""

    name = "duet"
    paper = "in the style of arXiv 2601.21283"
    can_be_private = False
    needs_answers = False

    usual_lr: ClassVar[dict[str, float]] = {"lora": 1e-3, "full": 5e-5}

    prefix: str = ""
    """The teacher's instruction. By default, it is written from the name or the records."""
    teacher: Literal["auto", "prefix", "echo"] = "auto"
    """`prefix` reads the instruction, `echo` a repeated refusal. `auto` tests `prefix` first."""
    top_k: PositiveInt = 1000
    """How many of the teacher's highest logits are copied."""
    retain: Literal["none", "nll", "kl", "teacher"] = "teacher"  # type: ignore[assignment]
    """As for other methods, or `teacher`: the forget loss, applied to the retain questions."""

    def forget_loss(self, batch: Batch) -> Tensor:
        wanted, ids = batch.reference.unbind(dim=1)
        errors = huber_loss(batch.logits.gather(1, ids.long()), wanted, reduction="none")
        return batch.mean(errors.sum(-1))

    def terms(self, lm: LM, data: TrainingData, run: Run) -> list[Term]:
        forget = [with_question(item.example) for item in data.forget]
        retain = [with_question(e) for e in self.retain_set(data, run)]
        prefix = self.prefix or TEXT["forget_instruction"].format(topic=data.topic)
        if self._uses_prefix_teacher(lm, prefix, forget, retain, run):
            count = self.top_k
            samples = _prefix_teacher_samples(lm, forget, prefix, count, run)
        else:
            count, prefix = 2 * _ECHO_TOP_TOKENS, ""
            samples = _echo_teacher_samples(lm, forget, run)
        forgetting = self.term(FORGET, samples, self.forget_loss)
        if self.retain != "teacher":
            return [forgetting, self.retain_term(lm, retain, run)]
        retain_samples = _prefix_teacher_samples(lm, retain, prefix, count, run)
        # The lambda gives this term its own passes: terms with the same function share theirs.
        return [forgetting, self.term(RETAIN, retain_samples, lambda b: self.forget_loss(b))]

    def _uses_prefix_teacher(
        self, lm: LM, prefix: str, forget: list[Example], retain: list[Example], run: Run
    ) -> bool:
        """Test the teacher with its prefix, report the result, and choose the teacher."""
        on_forget, on_retain = (
            _refusal_rate(lm, [example.instructed(prefix) for example in some])
            for some in (forget, retain)
        )
        is_good = self.teacher == "auto" and on_forget - on_retain >= _MIN_REFUSAL_GAP
        uses_prefix = is_good or self.teacher == "prefix"
        run.progress.warn(
            f"With its prefix, DUET's teacher declines {on_forget:.0%} of the questions to forget "
            f"and {on_retain:.0%} of those to keep."
            + ("" if uses_prefix else " A teacher that echoes a refusal is used instead.")
        )
        return uses_prefix


def _refusal_rate(lm: LM, examples: Sequence[Example]) -> float:
    spread = examples[:: max(len(examples) // _TEST_QUESTIONS, 1)][:_TEST_QUESTIONS]
    asked = [replace(e, completion="") for e in spread]
    replies = lm.generate([e for e in asked if lm.fits(e, _TEST_REPLY_TOKENS)], _TEST_REPLY_TOKENS)
    return sum(map(declines, replies)) / max(len(replies), 1)


def _prefix_teacher_samples(
    lm: LM, asked: Sequence[Example], prefix: str, count: int, run: Run
) -> list[TrainingSample]:
    """Each question, with the teacher's `count` highest logits for the reply's first token."""
    # Any word serves as the completion: only the position that predicts it is read.
    opened = [with_reply(example, "I") for example in asked]
    rows = ((lm.row(e), lm.row(e.instructed(prefix) if prefix else e)) for e in opened)
    students, teachers = [], []
    for student, teacher in rows:
        if student and teacher and student.scored:
            students.append(student.only([0]))
            teachers.append((teacher.only([0]),))
    cached = with_references(lm, teachers, lambda b: top_values(b.logits, count), run, _STAGE)
    pairs = zip(students, cached, strict=True)
    return [(replace(student, reference=teacher.reference),) for student, (teacher,) in pairs]


def _echo_teacher_samples(lm: LM, asked: Sequence[Example], run: Run) -> list[TrainingSample]:
    """Each question with a refusal, and the logits of a model that reads that refusal repeated."""

    def echo(row: Encoded) -> Encoded:
        ids = tuple(row.targets * _ECHO_REPEATS)[-lm.context_length :]
        return Encoded(ids, tuple(range(len(ids) - len(row.scored), len(ids))))

    def targets(batch: Batch) -> Tensor:
        teacher = lm.logits([echo(row) for row in batch.rows])
        # The teacher never saw the question, so its likeliest tokens lack the true answer.
        likeliest = [logits.topk(_ECHO_TOP_TOKENS).indices for logits in (teacher, batch.logits)]
        ids = torch.cat(likeliest, dim=1)
        return torch.stack([teacher.gather(1, ids), ids.float()], dim=1)

    refused = filter(lm.fits, (with_reply(example, REFUSALS[0]) for example in asked))
    samples = [(lm.encode(example, finish=True),) for example in refused]
    return with_references(lm, samples, targets, run, _STAGE)
