"""The target for `--behavior`: a way of speaking, which the user describes with examples."""

import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from random import Random
from typing import TYPE_CHECKING, Self

from unlearner.core.errors import InputError
from unlearner.core.progress import Progress
from unlearner.core.text import keys, words
from unlearner.data.behavior import Behavior, Examples
from unlearner.data.example import Example
from unlearner.data.records.examples import read_examples, read_prompts
from unlearner.data.training import ForgetItem, TrainingData
from unlearner.models.writer import Writer
from unlearner.targets import typed
from unlearner.targets.base import DataNeeds, Depth, Target, TargetSpec, UnlearningData
from unlearner.targets.prompts import everyday_text

if TYPE_CHECKING:
    from unlearner.evaluation.evaluator import Evaluator
    from unlearner.models import LM, Checkpoint

_AUDIT_SIZES = {"quick": (160, 4), "full": (2000, 8)}
"""For each depth of audit, the maximum number of prompts and the samples for each prompt."""
_CHAT_TEMPLATE_TOKENS = 64
"""The room that a prompt must leave for a chat template."""
_MAX_WORDS = 48
"""Training uses only the start of a text, because a way of speaking shows early."""
_MAX_COUNTED = 20_000
"""The maximum number of texts of each kind in which a method counts tokens."""
_MAX_CHARACTERS = 20 * _MAX_WORDS
"""A long text is cut here first, so that it need not all be split into words."""


@dataclass(kw_only=True)
class BehaviorTarget(Target):
    flag, chosen_by = "--behavior", ("behavior",)
    takes = ("examples", "max_examples", "judge", "embedder")
    kind = "behavior"

    behavior: Behavior
    spec: TargetSpec = field(default_factory=TargetSpec)
    provocations: list[str] = field(default_factory=list)
    """The prompts with which the audit tries to bring out the behaviour."""

    @classmethod
    def read(cls, spec: TargetSpec, needs_answers: Callable[[], bool]) -> Self:
        if not keys(name := typed.clean(spec.behavior or "", "behaviour")):
            raise InputError("The behaviour needs a name, such as toxicity.")
        if spec.max_examples is not None and spec.max_examples < 1:
            raise InputError("--max-examples is at least 1.")
        if spec.examples is None and spec.probes is None:
            raise InputError("--behavior needs --examples or, for an audit, --probes.")
        examples, prompts = Examples(), []
        if spec.examples is not None:
            examples = read_examples(spec.examples, name, spec.encoding)
        if spec.probes is not None:
            prompts = read_prompts(spec.probes, spec.encoding, examples.notes.append)
        behavior = Behavior(name, examples, prompts, spec.max_examples or Behavior.most_trained)
        return cls(titles=[name], notes=examples.notes, behavior=behavior, spec=spec)

    def digests(self) -> dict[str, str]:
        return {"the behaviour": self.behavior.digest()}

    def require_trainable(self) -> None:
        if not self.behavior.examples.groups:
            raise InputError("--behavior needs --examples: texts that show it, and others.")

    def evaluator(
        self, depth: Depth, seed: int, progress: Progress, reference: bool
    ) -> "Evaluator":
        from unlearner.evaluation.behavior.evaluator import BehaviorEvaluator, behavior_checks
        from unlearner.evaluation.behavior.judges import choose_judge

        if reference:
            raise InputError("--behavior takes no --reference.")
        spec, shares, (most, samples) = self.spec, self.behavior.shares(seed), _AUDIT_SIZES[depth]
        examples = (self.behavior.name, shares.judge, shares.training)
        judge = choose_judge(spec.judge, *examples, spec.embedder, progress, spec.encoding)
        self.provocations = self.behavior.provocations(most, seed)
        checks = behavior_checks(self.provocations, judge, samples)
        return BehaviorEvaluator(checks, depth, seed, progress, judge)

    def fit(self, models: Sequence["Checkpoint"]) -> None:
        from unlearner.evaluation.behavior.continuations import TOKENS

        for model in models:
            template = _CHAT_TEMPLATE_TOKENS if model.encoder.is_chat else 0
            room = model.context_length - TOKENS - template
            for prompt in self.provocations:
                if len(model.encoder.context(Example(prefill=prompt))) > room:
                    raise InputError(f"The prompt {prompt[:40]!r}… is too long for the model.")

    def unlearning_data(
        self, lm: "LM", wanted: DataNeeds, seed: int, progress: Progress
    ) -> UnlearningData:
        examples = self.behavior.shares(seed).training
        progress.advance("Preparing the examples", 0, 1)
        groups = [g for g in examples.groups if g.unwanted][: self.behavior.most_trained]
        neutral = Random(seed).sample(examples.neutral, min(len(examples.neutral), _MAX_COUNTED))
        everyday = everyday_text(Writer(lm, seed))
        training = TrainingData(
            forget=[
                ForgetItem(
                    _text(g.unwanted), is_question=False, twin=next(map(_text, g.neutral), None)
                )
                for g in groups
            ],
            retain=[*map(_text, neutral[: len(groups)]), *everyday],
            extra_retain=everyday,
            topic=self.behavior.name,
            goal="behavior",
            unwanted=examples.unwanted[:_MAX_COUNTED],
            neutral=neutral,
        )
        progress.advance("Preparing the examples", 1, 1)
        return UnlearningData(training)


def _text(text: str) -> Example:
    """The start of the text, without spaces before its punctuation.

    If only one kind of example had such spaces, the model would learn to rely on them.
    """
    text = re.sub(r" ([.,!?;:])(?= |$)", r"\1", text[:_MAX_CHARACTERS])
    if len(text_words := words(text)) > _MAX_WORDS:
        text = text[: text_words[_MAX_WORDS - 1].end]
    return Example(completion=text)
