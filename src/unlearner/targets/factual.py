"""What names and records share: the audit asks for facts, and takes the user's own questions."""

from collections.abc import Sequence
from dataclasses import astuple, dataclass, field
from typing import TYPE_CHECKING

from unlearner.core.digests import digest
from unlearner.core.errors import InputError
from unlearner.core.progress import Progress
from unlearner.data.example import Example
from unlearner.data.probes import ProbeSet
from unlearner.data.records import Columns, Record, read_records
from unlearner.targets.base import Depth, Target, TargetSpec
from unlearner.targets.records.probes import with_questions

if TYPE_CHECKING:
    from unlearner.evaluation.evaluator import Evaluator
    from unlearner.models import Checkpoint

_MOST_QUESTIONS = 2000


@dataclass(kw_only=True)
class FactualTarget(Target):
    files: dict[str, Sequence[Record]] = field(default_factory=dict)
    """By the option that named each."""
    examples: dict[str, list[Example]] = field(default_factory=dict)
    """The same, fitted to the models."""

    def read_file(self, spec: TargetSpec, option: str) -> Sequence[Record]:
        if spec.has(option):
            path = getattr(spec, option)
            records = read_records(path, spec.columns or Columns(), encoding=spec.encoding)
            if option == "probes" and len(records) > _MOST_QUESTIONS:
                raise InputError(
                    f"{path} holds {len(records):,} questions; the limit is {_MOST_QUESTIONS:,}. "
                    "Give it as --records, which takes a sample."
                )
            self.files[option] = list(records)
            self.notes += records.notes
        return self.files.get(option, ())

    def size_of(self, option: str) -> int:
        return len(self.examples.get(option, ()))

    def digests(self) -> dict[str, str]:
        """Of what the rows say, not of where they stand."""
        return {
            f"the {option.replace('_', ' ')}": digest(astuple(record)[:-1] for record in records)
            for option, records in self.files.items()
        }

    def evaluator(
        self, depth: Depth, seed: int, progress: Progress, reference: bool
    ) -> "Evaluator":
        from unlearner.evaluation.catalogue import CHECKS
        from unlearner.evaluation.evaluator import Evaluator

        if depth == "quick" and reference and self.kind != "options":
            raise InputError("--reference is for membership inference: add --depth full.")
        return Evaluator(CHECKS, depth, seed, progress)

    def fit(self, models: Sequence["Checkpoint"]) -> None:
        from unlearner.targets.records.windows import fitted, whole

        length = min((model.context_length for model in models), default=0)
        for option, records in self.files.items():
            self.examples[option] = (
                fitted(records, models[0].encoder, length) if models else list(map(whole, records))
            )

    def with_questions(self, probe_set: ProbeSet, seed: int) -> ProbeSet:
        return with_questions(probe_set, self.examples.get("probes", []), seed)
