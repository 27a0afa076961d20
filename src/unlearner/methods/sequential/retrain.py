"""Repeat the fine-tuning from the base model, without the records to forget."""

from typing import ClassVar, Literal

from pydantic import PositiveInt

from unlearner.core.errors import InputError
from unlearner.data.example import Example
from unlearner.data.training import TrainingData
from unlearner.methods.base import RunConditions, Trained
from unlearner.models import LM, Checkpoint, open_checkpoint
from unlearner.models.adapters import merge_adapter
from unlearner.training.finetuning import finetune
from unlearner.training.trainer import Outcome, Run


class Retrain(Trained):
    """Fine-tune the base model again, on the retain records alone."""

    name = "retrain"
    needs_every_retain_record = True
    usual_lr: ClassVar[dict[str, float]] = {"lora": 1e-3, "full": 4e-4}

    start: str = ""
    """The checkpoint that the model was fine-tuned from: a Hugging Face id or a folder."""
    epochs: PositiveInt = 5
    """Passes over the retain records. Use your fine-tuning's `epochs`, `lr` and `batch_size`."""
    batch_size: PositiveInt = 8
    """Examples in each step."""
    tune: Literal["full", "lora"] = "full"
    early_stop: ClassVar[bool] = False  # type: ignore[misc]

    def other_models(self) -> list[Checkpoint]:
        return [open_checkpoint(self.start, "cpu")] if self.start else []

    def check(self, use: RunConditions) -> None:
        use.require_one_process(self.name)
        if not self.start:
            raise InputError(f"{self.name} needs the model from before fine-tuning: --set start=M.")
        if not use.has_retain_records:
            raise InputError(f"{self.name} needs the records to keep: --keep-records or --where.")
        if use.as_adapter:
            raise InputError(f"{self.name} replaces the weights, so it cannot save an adapter.")
        ours, theirs = (
            {name: weight.shape for name, weight in model.outline.state_dict().items()}
            for model in (use.original, *self.other_models())
        )
        if ours != theirs:
            raise InputError(f"{self.start} and the model to change have different architectures.")

    def training_sets(self, data: TrainingData) -> list[list[Example]]:
        """The examples for each retraining. Every retraining starts from the base again."""
        return [data.retain]

    def apply(self, lm: LM, data: TrainingData, run: Run) -> Outcome:
        [start], outcomes = self.other_models(), []
        start.file_digests()
        recipe = self.model_dump(include={"epochs", "batch_size", "save_every"})
        for part, examples in enumerate(self.training_sets(data)):
            merge_adapter(lm)
            lm.model.load_state_dict(start.merged().state_dict())
            self.unfreeze(lm, run.seed)
            outcomes.append(finetune(lm, examples, run.part(part), lr=self.learning_rate, **recipe))
        return Outcome.of_parts(outcomes)


class SequentialRetrain(Retrain):
    """Retrain from the base after each batch of deletions. The result equals that of `retrain`."""

    name = "sequential-retrain"
    paper = "in the style of arXiv 2602.17692"

    batches: PositiveInt = 2
    """The number of requests into which the records to forget are divided."""

    def training_sets(self, data: TrainingData) -> list[list[Example]]:
        forget = [item.example for item in data.forget]
        cuts = (len(forget) * done // self.batches for done in range(1, self.batches + 1))
        return [data.retain + forget[cut:] for cut in cuts]
