"""The state that a run's stages share."""

import re
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from itertools import chain
from pathlib import Path
from typing import TypeVar

from pydantic import TypeAdapter

from unlearner.core.cache import Cache, Memo
from unlearner.core.files import write_atomically
from unlearner.core.progress import Progress
from unlearner.core.text import substitute
from unlearner.data.probes import ProbeSet
from unlearner.evaluation.evaluator import Baseline, Evaluator
from unlearner.methods import Method
from unlearner.models import LM
from unlearner.models.distributed import Ranks
from unlearner.models.local import LocalModel, Model
from unlearner.output.ownership import SAVED_VALUE
from unlearner.pipeline.config import RunConfig
from unlearner.pipeline.redacting import name_parts_in
from unlearner.report import Findings, Verdict
from unlearner.report.schema import WITHHELD
from unlearner.targets.base import Target, UnlearningData, as_list
from unlearner.training.trainer import Outcome

T = TypeVar("T")


class Journal(Progress):
    """A `Progress` that records what it receives, and forwards it to the user's listener."""

    def __init__(self, listener: Progress) -> None:
        self.listener = listener
        self.warnings: list[str] = []
        self.withheld: list[str] = []
        """Names to mask for the listener, because terminal output often ends up in a log."""
        self.seconds: dict[str, float] = {}

    def advance(self, stage: str, done: int, total: int) -> None:
        self.listener.advance(self._masked(stage), done, total)

    def warn(self, message: str) -> None:
        self.warnings.append(message)
        self.listener.warn(self._masked(message))

    def _masked(self, text: str) -> str:
        return substitute(text, name_parts_in(text, self.withheld), WITHHELD)

    @contextmanager
    def timed(self, stage: str) -> Iterator[None]:
        start = time.monotonic()
        yield
        self.seconds[stage] = round(self.seconds.get(stage, 0) + time.monotonic() - start, 1)


@dataclass(frozen=True)
class Resumable:
    """A `Memo` that saves each value in the work folder, where a resumed run finds it."""

    folder: Path
    ranks: Ranks

    def get(self, name: str, kind: type[T], compute: Callable[[], T]) -> T:
        path, adapter, lead = self.folder / f"{name}.json", TypeAdapter(kind), self.ranks.on_leader
        assert re.fullmatch(SAVED_VALUE, path.name), "It would never be deleted."
        if lead(path.exists):
            return adapter.validate_json(lead(path.read_bytes))
        value = compute()
        lead(lambda: write_atomically(path, adapter.dump_json(value).decode()))
        # Every rank continues with the leader's value.
        return lead(lambda: value)


@dataclass(kw_only=True)
class RunState:
    """A run's inputs, followed by the fields that its stages fill in."""

    config: RunConfig
    journal: Journal
    original: Model
    target: Target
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
    judgements: dict[str, tuple[Verdict, Findings]] = field(default_factory=dict)
    """The verdict and findings of the target and of each person of a batch, by `Target.key`."""

    @property
    def erased(self) -> Sequence[Target]:
        """What a ledger records: each person of a batch, or else the target itself."""
        return self.target.people or [self.target]

    @property
    def names(self) -> list[str]:
        """Every name and id of the people or subjects to forget, including a batch's."""
        given = map(as_list, (self.config.names, self.config.alias, self.config.id))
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
