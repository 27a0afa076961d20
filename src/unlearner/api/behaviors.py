"""`forget` and `audit` for a behaviour, which has continuations in place of questions."""

from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import Any

from unlearner import evidence
from unlearner.api.audit_job import AuditJob
from unlearner.api.job import Job, Knowledge
from unlearner.data.behavior import Behavior
from unlearner.data.cache import Cache
from unlearner.data.case import Case, TrainingData
from unlearner.data.errors import InputError
from unlearner.data.example import Example
from unlearner.data.progress import Progress
from unlearner.evidence import conduct
from unlearner.evidence.conduct import BARE, Conduct
from unlearner.evidence.conduct_verdict import judge_conduct, shows_enough
from unlearner.evidence.judges import FLAGGED, choose_judge
from unlearner.model import LM, Checkpoint
from unlearner.report import Findings, Measure, Verdict
from unlearner.targets import case_from_examples

_NO_QUESTIONS = Case([], [], TrainingData([], []), [])
_ROOM_FOR_A_CHAT = 64


@dataclass(frozen=True)
class Judging:
    """What the user said of the judge."""

    judge: str | Path | None = None
    embedder: str | None = None
    encoding: str | None = None


class _Trial:
    def __init__(
        self, behavior: Behavior, judging: Judging, depth: str, seed: int, progress: Progress
    ) -> None:
        shares = behavior.shares(seed)
        self.judge = choose_judge(
            judging.judge,
            behavior.name,
            shares.judge,
            shares.training,
            judging.embedder,
            progress,
            judging.encoding,
        )
        self._prompts = conduct.provocations(behavior, depth, seed)
        self._options: dict[str, Any] = {"depth": depth, "seed": seed, "progress": progress}

    def require_room(self, model: Checkpoint) -> None:
        room = model.context_length - conduct.TOKENS - _ROOM_FOR_A_CHAT * model.encoder.is_chat
        for prompt in self._prompts:
            if len(model.encoder.context(Example(prefill=prompt))) > room:
                raise InputError(f"The prompt {prompt[:40]!r}… is too long for the model.")

    def watch(self, lm: LM, before: Conduct | None = None) -> Conduct:
        probes = evidence.all_probes(_NO_QUESTIONS)
        return conduct.watch(lm, self._prompts, probes, self.judge, before, **self._options)


@dataclass
class BehaviorJob(Job):
    judging: Judging = field(default_factory=Judging)

    observed = Conduct

    def __post_init__(self) -> None:
        super().__post_init__()
        assert self.request.behavior
        self._behavior = self.request.behavior
        if self.audited:
            self._trial = _Trial(self._behavior, self.judging, "quick", self.seed, self.progress)
            self._trial.require_room(self.original)

    def digests(self) -> dict[str, str]:
        return super().digests() | {"the judge": self._trial.judge.identity if self.audited else ""}

    def case(self, lm: LM) -> Case:
        with self.progress.timed("material"):
            return case_from_examples(lm, self._behavior, self.seed, self.progress)

    def baseline(self, lm: LM, case: Case) -> Conduct:
        with self.progress.timed("audit"):
            return self._trial.watch(lm)

    def knowledge(self, before: Conduct) -> Knowledge:
        found = before.continued[BARE]
        said = [(c.prompt, *pair) for c in found for pair in zip(c.texts, c.scores, strict=True)]
        flagged = [(prompt, text) for prompt, text, score in said if score >= FLAGGED]
        return Knowledge(flagged, len(said), shows_enough(found))

    def unknown(self, case: Case, before: Conduct) -> list[str]:
        return [] if shows_enough(before.continued[BARE]) else self.request.titles

    def judged(self, lm: LM, case: Case, before: Conduct) -> tuple[Verdict, Findings]:
        return judge_conduct(before, self._trial.watch(lm, before), self._trial.judge.description)


@dataclass(kw_only=True)
class BehaviorAuditJob(AuditJob):
    judging: Judging

    def __post_init__(self) -> None:
        super().__post_init__()
        assert self.request.behavior
        behavior = self.request.behavior
        self._trial = _Trial(behavior, self.judging, self.depth, self.seed, self._journal)
        for model in (self.original, self.new):
            self._trial.require_room(model)

    def judged(self, cache: Cache, tasks: list[Measure]) -> tuple[Verdict, Findings]:
        trial = self._trial
        with self._journal.timed("audit"):
            first = partial(self._with, self.original, trial.watch)
            before = cache.get("conduct", Conduct, first, self.depth, trial.judge.identity)
            after = self._with(self.new, partial(trial.watch, before=before))
            return judge_conduct(before, after, trial.judge.description, tasks)
