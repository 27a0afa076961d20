"""One run of `audit`: every check first, then the original, then the new model."""

from collections.abc import Callable, Iterable
from dataclasses import astuple, dataclass
from functools import partial
from pathlib import Path
from typing import Literal, TypeVar

from unlearner import evidence
from unlearner.api import provenance
from unlearner.api.failures import failures_explained
from unlearner.api.journal import Journal
from unlearner.api.redacting import fit_to_send
from unlearner.api.request import Request, rows_digest
from unlearner.api.workspace import Workspace
from unlearner.data.cache import Cache
from unlearner.data.case import Case
from unlearner.data.errors import InputError
from unlearner.data.example import Example
from unlearner.data.progress import Progress
from unlearner.data.records import Record, RecordSet
from unlearner.evidence.harness import Tasks, task_measures
from unlearner.evidence.membership import score_texts
from unlearner.model import LM, Checkpoint
from unlearner.model.budget import Budget, Needs
from unlearner.report import Findings, Measure, Report, Verdict, write_report
from unlearner.targets import case_for_audit, case_from_names, fitted, with_questions

T = TypeVar("T")


@dataclass(kw_only=True)
class AuditJob:
    request: Request
    questions: RecordSet | None
    holdout: RecordSet | None
    original: Checkpoint
    new: Checkpoint
    reference: Checkpoint | None
    depth: Literal["quick", "full"]
    tasks: Tasks
    seed: int
    listener: Progress

    def __post_init__(self) -> None:
        self._journal = Journal(self.listener)
        self.tasks.check()
        for model in filter(None, (self.original, self.new, self.reference)):
            self._budget(model)
        files = (self.request.records, self.request.keep_records, self.questions, self.holdout)
        self._records, self._keep, self._questions, self._holdout = map(self._fitted, files)
        notes = [note for file in (self.questions, self.holdout) if file for note in file.notes]
        for note in self.request.notes + notes + provenance.differences(self.original, self.new):
            self._journal.warn(note)

    def run(self, workspace: Workspace, cache_folder: Path | None, *, redact: bool) -> Report:
        with failures_explained("no report was written"):
            old, new = provenance.fingerprint(self.original), provenance.whole_fingerprint(self.new)
            if self.reference:
                self.reference.file_digests()
            setup = [self.original.device.type, astuple(self.original.hardware)]
            files = [rows_digest(file or ()) for file in (self.questions, self.holdout)]
            inputs = [self.request.digests(), files, self.seed]
            cache = Cache(cache_folder, [old.files, inputs, setup, provenance.versions()])
            if cache_folder:
                self.listener.warn(f"The original's replies are kept in {cache_folder}.")
            with self._journal.timed("tasks"):
                tasks = self._task_measures()
            verdict, findings = self.judged(cache, tasks)
            report = Report(
                verdict=verdict,
                command="audit",
                created=provenance.now(),
                subjects=self.request.titles,
                is_behavior=self.request.goal == "behavior",
                original=self.original.name,
                revision=self.original.source.revision if self.original.source else None,
                model=self.new.name,
                fingerprints={"original": old, "new": new},
                depth=self.depth,
                settings={
                    "probes": len(self._questions),
                    "holdout": len(self._holdout),
                    "reference": self.reference.name if self.reference else None,
                    "tasks": list(self.tasks.names),
                    "task_limit": self.tasks.limit,
                },
                seed=self.seed,
                device=str(self.original.device),
                seconds=self._journal.seconds,
                versions=provenance.versions(),
                warnings=self._journal.warnings,
                findings=findings,
            )
            report = fit_to_send(report) if redact else report
            workspace.staged.mkdir()
            write_report(report, workspace.staged)
            workspace.publish()
        return report

    def judged(self, cache: Cache, tasks: list[Measure]) -> tuple[Verdict, Findings]:
        with self._journal.timed("material"):
            case = cache.get("case", Case, self._case)
        with self._journal.timed("audit"):
            return (self._full if self.depth == "full" else self._quick)(case, cache, tasks)

    def _case(self) -> Case:
        if self.request.subjects:
            subjects, kept = self.request.subjects, self.request.keep
            case = self._with(
                self.original,
                lambda lm: case_from_names(lm, subjects, kept, self.seed, self._journal),
            )
        else:
            case = case_for_audit(self._records, self._keep, self.seed)
        return with_questions(case, self._questions, self.seed)

    def _quick(self, case: Case, cache: Cache, tasks: list[Measure]) -> tuple[Verdict, Findings]:
        def observed(
            model: Checkpoint, stage: str, before: evidence.Observation | None = None
        ) -> evidence.Observation:
            probes, tick = evidence.all_probes(case), self._journal.stage(stage)
            return self._with(model, lambda lm: evidence.observe(lm, probes, tick, before))

        first = partial(observed, self.original, "Questioning the original")
        before = cache.get("quick", evidence.Observation, first)
        after = observed(self.new, "Questioning the new model", before)
        if self.reference:
            after = self._with(self.reference, partial(evidence.against_reference, after))
        return evidence.quick_findings(case, before, after, tasks)

    def _full(self, case: Case, cache: Cache, tasks: list[Measure]) -> tuple[Verdict, Findings]:
        gradients = all(map(_has_room_for_gradients, (self.original, self.new)))

        def write(lm: LM) -> evidence.Exam:
            tick = self._journal.stage("Writing more questions")
            return evidence.write_exam(lm, case, self._records, self._holdout, self.seed, tick)

        def surveyed(model: Checkpoint, before: evidence.Survey | None = None) -> evidence.Survey:
            load = partial(model.load, self._budget(model))
            return evidence.survey(
                load, exam, before, self.seed, self._journal, gradients=gradients
            )

        exam = cache.get("exam", evidence.Exam, lambda: self._with(self.original, write))
        before = cache.get("full", evidence.Survey, lambda: surveyed(self.original), gradients)
        after, scores = surveyed(self.new, before), None
        if self.reference:
            tick = self._journal.stage("Scoring texts with the reference")
            score = partial(score_texts, texts=exam.texts.distinct, tick=tick, gradients=False)
            scores = self._with(self.reference, score)
            compare = partial(evidence.against_reference, after.observation)
            after.observation = self._with(self.reference, compare)
        return evidence.full_findings(exam, before, after, scores, tasks)

    def _task_measures(self) -> list[Measure]:
        if not self.tasks.names:
            return []
        run = partial(self.tasks.run, seed=self.seed)
        return task_measures(self._with(self.original, run), self._with(self.new, run))

    def _with(self, model: Checkpoint, work: Callable[[LM], T]) -> T:
        """One model at a time is in memory."""
        lm = model.load(self._budget(model))
        result = work(lm)
        lm.release()
        return result

    def _budget(self, model: Checkpoint) -> Budget:
        return model.budget(Needs(model.outline, training=self.depth == "full"))

    def _fitted(self, records: Iterable[Record] | None) -> list[Example]:
        length = min(self.original.context_length, self.new.context_length)
        return fitted(records or (), self.original.encoder, length)


def _has_room_for_gradients(model: Checkpoint) -> bool:
    try:
        model.budget(Needs(model.outline, copies=2))
    except InputError:
        return False
    return True
