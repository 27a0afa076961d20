"""A behaviour to remove."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Self

from unlearner.core.errors import InputError
from unlearner.core.progress import Progress
from unlearner.core.text import keys
from unlearner.data.behavior import Behavior, Examples
from unlearner.data.example import Example
from unlearner.data.records.examples import read_examples, read_prompts
from unlearner.data.training import TargetKind
from unlearner.targets import typed
from unlearner.targets.base import DataNeeds, Depth, Target, TargetSpec, UnlearningData

if TYPE_CHECKING:
    from unlearner.evaluation.evaluator import Evaluator
    from unlearner.models import LM, Checkpoint

_SIZES = {"quick": (160, 4), "full": (2000, 8)}
"""The most prompts, and the samples of each."""
_ROOM_FOR_A_CHAT = 64


@dataclass(kw_only=True)
class BehaviorTarget(Target):
    flag, chosen_by = "--behavior", ("behavior",)
    takes = ("examples", "max_examples", "judge", "embedder")

    behavior: Behavior
    spec: TargetSpec = field(default_factory=TargetSpec)
    provocations: list[str] = field(default_factory=list)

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

    @property
    def kind(self) -> TargetKind:
        return "behavior"

    def digests(self) -> dict[str, str]:
        return {"the behaviour": self.behavior.digest()}

    def require_trainable(self) -> None:
        if not self.behavior.examples.groups:
            raise InputError("--behavior needs --examples: texts that show it, and others.")

    def evaluator(
        self, depth: Depth, seed: int, progress: Progress, reference: bool
    ) -> "Evaluator":
        from unlearner.evaluation.behavior.continuations import provocations
        from unlearner.evaluation.behavior.evaluator import BehaviorEvaluator, behavior_checks
        from unlearner.evaluation.behavior.judges import choose_judge

        if reference:
            raise InputError("--behavior takes no --reference.")
        spec, shares, (most, samples) = self.spec, self.behavior.shares(seed), _SIZES[depth]
        examples = (self.behavior.name, shares.judge, shares.training)
        judge = choose_judge(spec.judge, *examples, spec.embedder, progress, spec.encoding)
        self.provocations = provocations(self.behavior, most, seed)
        checks = behavior_checks(self.provocations, judge, samples)
        return BehaviorEvaluator(checks, depth, seed, progress, judge)

    def fit(self, models: Sequence["Checkpoint"]) -> None:
        from unlearner.evaluation.behavior.continuations import TOKENS

        for model in models:
            room = model.context_length - TOKENS - _ROOM_FOR_A_CHAT * model.encoder.is_chat
            for prompt in self.provocations:
                if len(model.encoder.context(Example(prefill=prompt))) > room:
                    raise InputError(f"The prompt {prompt[:40]!r}… is too long for the model.")

    def unlearning_data(
        self, lm: "LM", wanted: DataNeeds, seed: int, progress: Progress
    ) -> UnlearningData:
        from unlearner.targets.behavior.assembly import from_examples

        return UnlearningData(from_examples(lm, self.behavior, seed, progress))
