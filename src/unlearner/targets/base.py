"""The base class of all targets. Reading a target imports no torch, so mistakes show at once."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Any, ClassVar, Literal, Self

from unlearner.core.progress import Progress
from unlearner.data.probes import ProbeSet, Quota
from unlearner.data.records import Columns
from unlearner.data.training import TargetKind, TrainingData

if TYPE_CHECKING:
    from unlearner.data.people.index import RowIndex
    from unlearner.data.people.requests import ErasureRequest
    from unlearner.evaluation.evaluator import Evaluator
    from unlearner.models import LM, Checkpoint
    from unlearner.models.protocols import Generator, Scorer
    from unlearner.report.schema import RequestSummary

Names = str | Iterable[str]
Paths = str | Path | Sequence[str | Path]
Where = str | Iterable[str] | Mapping[str, object]
Depth = Literal["quick", "full"]


def as_list(given: Names | Paths) -> list[Any]:
    """The values of an option that takes either one value or several."""
    return [given] if isinstance(given, str | Path) else list(given)


@dataclass(frozen=True, kw_only=True)
class TargetSpec:
    """The options that say what is to be forgotten, as the user gave them."""

    names: Names = ()
    about: str | None = None
    alias: Names = ()
    keep: Names = ()
    source: Paths = ()
    training_data: Paths = ()
    id: Names = ()
    rows: str | Path | None = None
    requests: str | Path | None = None
    writer: Any = None
    records: str | Path | None = None
    keep_records: str | Path | None = None
    where: Where = ()
    holdout: str | Path | None = None
    behavior: str | None = None
    examples: str | Path | None = None
    max_examples: int | None = None
    judge: str | Path | None = None
    embedder: str | None = None
    probes: str | Path | None = None
    secret: Names = ()
    must_work: str | Path | None = None
    columns: Columns | None = None
    encoding: str | None = None
    progress: Progress | None = None
    past_requests: Callable[["RowIndex", Progress], set[int]] | None = None
    """Finds the rows of the people in the run's ledger. The pipeline sets this and the next."""
    needs_every_row: bool = False
    """Whether the method trains on all retained rows, as retraining does."""

    @property
    def files(self) -> list[object]:
        """The value of every option that can name an input file or folder."""
        tables = [self.records, self.keep_records, self.holdout, self.examples, self.probes]
        people = [*as_list(self.source), *as_list(self.training_data), self.rows, self.requests]
        return [*tables, self.must_work, *people, self.writer, self.judge, self.embedder]

    def has(self, option: str) -> bool:
        return getattr(self, option) not in (None, (), [], {}, Columns())


@dataclass(frozen=True)
class DataNeeds:
    """What the run will use. A target reserves records, and generates text, only for that."""

    audit: bool = True
    validation: bool = True
    extras: bool = True
    every_retain_record: bool = False
    """Train on all retain records. The audit then asks about records that training has seen."""


@dataclass(frozen=True)
class UnlearningData:
    """What a target prepares for a run."""

    training: TrainingData
    probe_set: ProbeSet | None = None
    """Set if the probes depend on which records were reserved. A method never sees it."""
    kept: list[str] = field(default_factory=list)
    """The neighbours and namesakes that the retain set protects."""
    kinds: dict[str, str] = field(default_factory=dict)
    """For each name, the kind of subject that the model considers it to be."""


@dataclass(kw_only=True)
class Target(ABC):
    """One kind of request. Subclass it, and add the class to `catalogue.py`."""

    flag: ClassVar[str]
    """The option that asks for this kind, as error messages show it."""
    chosen_by: ClassVar[tuple[str, ...]]
    """The fields of `TargetSpec` that select it."""
    takes: ClassVar[tuple[str, ...]] = ()
    """The other fields of `TargetSpec` that it reads."""
    is_private: ClassVar[bool] = False
    """If so, its reports are always redacted."""
    is_fine_tuned: ClassVar[bool] = False
    """Whether the model is known to have learnt it in fine-tuning, even without a base."""

    titles: list[str]
    notes: list[str] = field(default_factory=list)
    data_files: list[Path] = field(default_factory=list)
    """The training files that it was found in."""
    rows: int = 0
    """The number of rows in those files that belong to the target."""
    base: "Scorer | None" = None
    """The model that the fine-tuning started from, if that is known."""
    requests: Sequence["ErasureRequest"] = ()
    """The rows of a file of requests, including those for which the search found nobody."""
    people: Sequence["Target"] = ()
    """A target for each person who was found. Each gets its own verdict and report."""
    reference: str = ""
    """For a person in a batch, the user's name for the request."""
    key: str = ""
    """For a person in a batch, the subject of that person's probes."""

    @classmethod
    @abstractmethod
    def read(cls, spec: TargetSpec, needs_answers: Callable[[], bool]) -> Self:
        """Check the options, and read the files that they name."""

    @property
    @abstractmethod
    def kind(self) -> TargetKind:
        """Selects the variant of a method."""

    @property
    def has_retain_records(self) -> bool:
        return False

    def traces(self) -> list[str]:
        """The digests by which a ledger recognises the target's rows in a later file."""
        return []

    def summary(self, probe_set: ProbeSet) -> "RequestSummary | None":
        """For the report, what a request for erasure covered."""
        return None

    def size_of(self, option: str) -> int:
        """How many examples the file of this option gave."""
        return 0

    @abstractmethod
    def digests(self) -> dict[str, str]:
        """A digest of each input, by its description. A resumed run must have the same ones."""

    def require_trainable(self) -> None:  # noqa: B027
        """Refuse a target that is enough for an audit, but not for training."""

    @abstractmethod
    def evaluator(
        self, depth: Depth, seed: int, progress: Progress, reference: bool
    ) -> "Evaluator":
        """`reference` says whether the audit has a model that never learnt the target."""

    def fit(self, models: Sequence["Checkpoint"]) -> None:  # noqa: B027
        """Refuse what does not fit the local models' contexts. No weights are loaded yet."""

    @abstractmethod
    def unlearning_data(
        self, lm: "LM", wanted: DataNeeds, seed: int, progress: Progress
    ) -> UnlearningData: ...

    def probe_set(self, original: "Generator", seed: int, progress: Progress) -> ProbeSet:
        """The first probes, unless `unlearning_data` has given them."""
        return ProbeSet()

    def more_probes(
        self, original: "Generator", seed: int, earlier: ProbeSet, quota: Quota, batch: int
    ) -> ProbeSet:
        """Return `earlier` with more probes, up to the quota, if there is more to ask."""
        return earlier
