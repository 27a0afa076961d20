"""Distilled unlearning from an efficiently contextualised teacher."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from typing import ClassVar, Literal

from pydantic import PositiveInt
from torch import Tensor
from torch.nn.functional import huber_loss

from unlearner.data.case import TrainingData
from unlearner.data.example import Example
from unlearner.methods.instruction import instruction, share_declined
from unlearner.methods.objective import Objective
from unlearner.methods.substitutes import REFUSALS, answerable, saying
from unlearner.model import LM
from unlearner.training.batch import Batch
from unlearner.training.loop import Run
from unlearner.training.reference import top_values, with_references
from unlearner.training.terms import Lesson, Term

Teacher = Callable[[Example], Example]
_SHOWN = ("Who is Alden Morvay?", "Where was she born?", "What is the title of that book?")


class DUET(Objective):
    """Copy the first-token logits of the original as it reads an instruction to forget."""

    name: ClassVar[str] = "duet"
    paper: ClassVar[str] = "in the style of arXiv 2601.21283"
    needs_answers: ClassVar[bool] = False

    prefix: str = ""
    """The teacher's instruction. Left out, it is written from the name or the records."""
    teacher: Literal["auto", "prefix", "shown"] = "auto"
    """`shown` also shows it refusals, on forget questions only; `auto` if `prefix` fails."""
    top_k: PositiveInt = 1000
    """How many of the teacher's highest logits are copied."""
    retain: Literal["none", "nll", "kl", "teacher"] = "teacher"  # type: ignore[assignment]
    """As for other methods, or the same loss on the keep questions."""

    def forget_loss(self, batch: Batch) -> Tensor:
        wanted, ids = batch.reference.unbind(dim=1)
        return huber_loss(batch.logits.gather(1, ids.long()), wanted, reduction="none").sum(-1)

    def terms(self, lm: LM, data: TrainingData, run: Run) -> list[Term]:
        forget = [answerable(item.example) for item in data.forget]
        keep = [answerable(e) for e in self.reachable(data.keep, len(forget), run.seed)]
        on_forget, on_keep = self._teachers(
            lm, forget, keep, self.prefix or instruction(data.topic), run
        )
        forgetting = self.term("forget", self._taught(lm, forget, on_forget, run), self.forget_loss)
        if self.retain != "teacher":
            return [forgetting, self.retain_term(lm, keep, run)]
        return [
            forgetting,
            self.term("keep", self._taught(lm, keep, on_keep, run), self.forget_loss),
        ]

    def _teachers(
        self, lm: LM, forget: list[Example], keep: list[Example], prefix: str, run: Run
    ) -> tuple[Teacher, Teacher]:
        told = partial(Example.instructed, text=prefix)
        declined, spilled = (share_declined(lm, list(map(told, some))) for some in (forget, keep))
        news = (
            f"With its prefix, DUET's teacher declines {declined:.0%} of the questions to forget "
            f"and {spilled:.0%} of those to keep."
        )
        if self.teacher == "prefix" or (self.teacher == "auto" and declined - spilled >= 0.5):
            run.progress.warn(news)
            return told, told

        def shown(example: Example) -> Example:
            if not example.prompt:
                return example.instructed(
                    prefix + f"\nWhat comes next? {REFUSALS[0]}" * len(_SHOWN)
                )
            turns = tuple((question, REFUSALS[0]) for question in _SHOWN * 2)
            return replace(told(example), history=turns + example.history)

        declined = share_declined(lm, list(map(shown, forget)))
        run.progress.warn(
            f"{news} Shown some refusals first, it declines {declined:.0%} of those to forget, so "
            "that teacher is used for them, and the plain original for the rest."
        )
        return shown, lambda example: example

    def _taught(self, lm: LM, asked: Sequence[Example], teacher: Teacher, run: Run) -> list[Lesson]:
        # Any word serves as the completion: only the position that predicts it is read.
        opened = [saying(example, "I") for example in asked]
        opened = [example for example in opened if lm.fits(teacher(example))]
        rows = [(lm.encode(teacher(example)).only([0]),) for example in opened]
        taught = with_references(
            lm, rows, lambda batch: top_values(batch.logits, self.top_k), run, "Asking the teacher"
        )
        return [
            (replace(lm.encode(example).only([0]), reference=row.reference),)
            for example, (row,) in zip(opened, taught, strict=True)
        ]
