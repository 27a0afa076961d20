"""The state that a run's stages share."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from itertools import chain
from typing import TypeVar

from unlearner.core.cache import Cache, Memo
from unlearner.data.probes import ProbeSet
from unlearner.evaluation.evaluator import Baseline, Evaluator
from unlearner.methods import Method
from unlearner.models import LM
from unlearner.models.distributed.ranks import Ranks
from unlearner.models.local import LocalModel
from unlearner.models.opening import Model
from unlearner.output.workspace import Workspace
from unlearner.pipeline.config import RunConfig
from unlearner.pipeline.journal import Journal
from unlearner.report import Findings, Report, Verdict
from unlearner.targets.base import Target, UnlearningData, as_list
from unlearner.training.trainer import Outcome

T = TypeVar("T")


@dataclass(frozen=True)
class Resumable:
    """A `Memo` that saves each value in the work folder, where a resumed run finds it."""

    workspace: Workspace
    ranks: Ranks

    def get(self, name: str, kind: type[T], compute: Callable[[], T]) -> T:
        if earlier := self.ranks.on_leader(lambda: self.workspace.recall(name, kind)):
            return earlier
        value = compute()
        return self.ranks.on_leader(lambda: self.workspace.remember(name, value))


@dataclass(kw_only=True)
class RunState:
    """A run's inputs, followed by the fields that its stages fill in."""

    config: RunConfig
    journal: Journal
    original: Model
    target: Target = field(init=False)
    workspace: Workspace | None = None
    """None in a benchmark, which keeps no model."""
    memo: Memo = field(default_factory=lambda: Cache(None, None))
    method: Method | None = None
    evaluator: Evaluator | None = None
    new: Model | None = None
    reference: Model | None = None
    base: LocalModel | None = None
    """The model that the original was fine-tuned from, if that is known."""
    identity: str = ""
    """The digest of the inputs and settings."""
    data_digests: list[str] = field(default_factory=list)
    """The digests of the training files, as they were when they were read."""

    data: UnlearningData | None = None
    probe_set: ProbeSet = field(default_factory=ProbeSet)
    baseline: Baseline = field(init=False)
    changed: LM = field(init=False)
    """The model as the method left it."""
    outcome: Outcome | None = None
    verdict: Verdict | None = None
    findings: Findings = field(default_factory=Findings)
    judgements: dict[str, tuple[Verdict, Findings]] = field(default_factory=dict)
    """For a file of requests, each person's verdict and findings, by `Target.key`."""
    ledger_numbers: list[int] = field(default_factory=list)
    """The ledger's numbers for the run's requests, in the order of `erased`."""
    report: Report = field(init=False)

    @property
    def erased(self) -> Sequence[Target]:
        """What a ledger records: each person of a batch, or else the target itself."""
        return self.target.people or [self.target]

    @property
    def names(self) -> list[str]:
        """Every name and id of the people or subjects to forget, including a batch's."""
        spec = self.config.target
        given = map(as_list, (spec.names, spec.alias, spec.id))
        listed = [(*request.names, *request.ids) for request in self.target.requests]
        return list(chain(*given, *listed))

    @property
    def ranks(self) -> Ranks:
        return self.local.checkpoint.ranks if self.method else Ranks()

    @property
    def models(self) -> list[Model]:
        return [model for model in (self.original, self.new, self.reference, self.base) if model]

    @property
    def local(self) -> LocalModel:
        """The original, in a run that trains it."""
        assert isinstance(self.original, LocalModel)
        return self.original
