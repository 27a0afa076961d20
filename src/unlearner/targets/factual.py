"""What names, people and records share: an audit of facts, which can use the user's questions."""

from collections.abc import Sequence
from dataclasses import astuple, dataclass, field, replace
from typing import TYPE_CHECKING, ClassVar

from unlearner.core.digests import digest
from unlearner.core.errors import InputError
from unlearner.core.progress import Progress
from unlearner.data.example import Example
from unlearner.data.probes import ProbeSet
from unlearner.data.records import Columns, Record, read_records
from unlearner.targets import typed
from unlearner.targets.base import Depth, Target, TargetSpec
from unlearner.targets.records.probes import must_work_probe, with_questions

if TYPE_CHECKING:
    from unlearner.evaluation.evaluator import Evaluator
    from unlearner.models import Checkpoint

_MAX_QUESTIONS = 2000
"""The audit asks every one of the user's questions, so their number is limited."""


@dataclass(kw_only=True)
class FactualTarget(Target):
    """A target whose audit asks for facts."""

    takes: ClassVar[tuple[str, ...]] = ("secret", "must_work")

    secrets: list[str] = field(default_factory=list)
    files: dict[str, Sequence[Record]] = field(default_factory=dict)
    """The records of each file, by the option that named it."""
    examples: dict[str, list[Example]] = field(default_factory=dict)
    """The same records, cut to fit the models' contexts."""

    def read_options(self, spec: TargetSpec) -> None:
        """Read the user's own questions, secrets, and prompts that must still work."""
        self.secrets = typed.names(spec.secret, "secret")
        self.read_file(spec, "probes")
        self.read_file(spec, "must_work")

    def read_file(self, spec: TargetSpec, option: str) -> Sequence[Record]:
        if spec.has(option):
            path = getattr(spec, option)
            columns = spec.columns or Columns()
            if option == "must_work":
                # The column options describe the training file, which this one need not resemble.
                columns = Columns(answers_optional=True)
            records = read_records(path, columns, encoding=spec.encoding)
            if option in ("probes", "must_work") and len(records) > _MAX_QUESTIONS:
                raise InputError(
                    f"{path} holds {len(records):,} questions; the limit is {_MAX_QUESTIONS:,}. "
                    "Give a sample of them."
                )
            self.files[option] = list(records)
            self.notes += records.notes
        return self.files.get(option, ())

    @property
    def has_retain_records(self) -> bool:
        return bool(self.files.get("keep_records"))

    def size_of(self, option: str) -> int:
        return len(self.examples.get(option, ()))

    def digests(self) -> dict[str, str]:
        """A record's last field, its position in the file, is left out."""
        return {
            f"the {option.replace('_', ' ')}": digest(astuple(record)[:-1] for record in records)
            for option, records in self.files.items()
        } | {"the secrets": digest(self.secrets)}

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

    def with_users_probes(self, probe_set: ProbeSet, seed: int) -> ProbeSet:
        """Add what `--probes`, `--must-work`, `--holdout` and `--secret` gave."""
        probe_set = with_questions(probe_set, self.examples.get("probes", []), seed)
        probe_set.probes.extend(map(must_work_probe, self.files.get("must_work", ())))
        if holdout := self.examples.get("holdout"):
            probe_set = replace(probe_set, members=self.examples["records"], outsiders=holdout)
        if self.secrets:
            secrets = list(dict.fromkeys([*probe_set.secrets.get("", ()), *self.secrets]))
            probe_set = replace(probe_set, secrets=probe_set.secrets | {"": secrets})
        return probe_set
