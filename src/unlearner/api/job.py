"""One run of `forget`: every check first, then the work, stage by stage."""

from collections.abc import Callable
from contextlib import ExitStack
from dataclasses import asdict, astuple, dataclass, replace
from importlib.metadata import version
from typing import Any, ClassVar, Literal, NamedTuple, TypeVar

from unlearner import evidence
from unlearner.api import provenance
from unlearner.api.failures import failures_explained
from unlearner.api.journal import Journal
from unlearner.api.redacting import fit_to_send
from unlearner.api.request import Request
from unlearner.api.workspace import Workspace
from unlearner.data.case import Case
from unlearner.data.digests import digest
from unlearner.data.errors import InputError
from unlearner.data.example import Example
from unlearner.data.progress import Progress
from unlearner.methods import Method, Trained, Use
from unlearner.model import LM, Checkpoint, open_checkpoint
from unlearner.model.budget import Budget
from unlearner.model.saving import require_adapter_output, save
from unlearner.model.store import Store
from unlearner.report import Findings, Report, Verdict, write_report
from unlearner.report.schema import Curve, Privacy
from unlearner.targets import Wanted, case_from_names, case_from_records, fitted
from unlearner.training.loop import Outcome, Run

T = TypeVar("T")


class Knowledge(NamedTuple):
    known: list[tuple[str, str]]
    asked: int
    is_enough: bool


@dataclass
class Job:
    request: Request
    original: Checkpoint
    method: Method
    seed: int
    as_adapter: bool
    audited: bool
    listener: Progress

    observed: ClassVar[type] = evidence.Observation
    """What `baseline` returns."""

    def __post_init__(self) -> None:
        self.progress = Journal(self.listener if self.original.ranks.leads else Progress())
        has_keep = bool(self.request.keep_records)
        self.method.check(Use(self.request.goal, self.original, has_keep, self.as_adapter))
        tune = self.method.tune if isinstance(self.method, Trained) else None
        if self.original.hardware.four_bit:
            if not self.as_adapter:
                raise InputError("--four-bit needs --adapter: merging would round the change away.")
            self.progress.warn("The verdict is on four-bit weights, with and without the adapter.")
        if self.as_adapter:
            if tune != "lora":
                raise InputError("--adapter needs a method that trains, with tune=lora.")
            require_adapter_output(self.original)
        if not tune and not self.audited:
            raise InputError(f"{self.method.name} changes no weights, so it needs its audit.")
        self.budget = self.original.budget(self.method.needs(self.original.outline))
        self._records: list[list[Example]] = [
            fitted(records, self.original.encoder, self.original.context_length)
            for records in (self.request.records, self.request.keep_records)
        ]
        for note in self.request.notes:
            self.progress.warn(note)

    def digests(self) -> dict[str, str]:
        """What must be unchanged for an interrupted run to be resumed."""
        settings = self.method.model_dump(exclude={"save_every"})
        others = [model.digest() for model in self.method.other_models()]
        return self.request.digests() | {
            "the model": self.original.digest(),
            "the method or its settings": digest([self.method.name, settings, others]),
            "the seed": str(self.seed),
            "--adapter": str(self.as_adapter),
            "--bfloat16": str(self.original.hardware.bfloat16),
            "--four-bit": str(self.original.hardware.four_bit),
            "--no-audit": str(self.audited),
            "unlearner's version": version("unlearner"),
        }

    def load(self) -> LM:
        with self.progress.timed("loading"):
            self.progress.advance("Loading the model", 0, 1)
            lm = self.original.load(self.budget)
            self.progress.advance("Loading the model", 1, 1)
        return lm

    def case(self, lm: LM) -> Case:
        with self.progress.timed("material"):
            if self.request.records:
                forget, keep = self._records
                stops_early = isinstance(self.method, Trained) and self.method.early_stop
                wanted = Wanted(
                    self.audited,
                    stops_early,
                    self.method.uses_extras,
                    self.method.needs_every_keep_record,
                )
                return case_from_records(lm, forget, keep, wanted, self.seed, self.progress)
            subjects, kept = self.request.subjects, self.request.keep
            return case_from_names(lm, subjects, kept, self.seed, self.progress)

    def baseline(self, lm: LM, case: Case) -> Any:
        with self.progress.timed("audit"):
            tick = self.progress.stage("Questioning the original")
            return evidence.observe(lm, evidence.all_probes(case), tick)

    def knowledge(self, before: Any) -> Knowledge:
        known = [
            (probe.example.prompt or probe.example.prefill, probe.answers[0])
            for probe in before.answered
            if probe.check in evidence.FORGET_CHECKS
        ]
        asked = sum(answer.probe.check in evidence.FORGET_CHECKS for answer in before.answers)
        return Knowledge(known, asked, evidence.knows_enough(before))

    def unknown(self, case: Case, before: Any) -> list[str]:
        if self.request.records and not evidence.knows_enough(before):
            return self.request.titles
        return [s.name for s in case.subjects if not evidence.knows_enough(before, s.name)]

    def judged(self, lm: LM, case: Case, before: Any) -> tuple[Verdict, Findings]:
        tick = self.progress.stage("Questioning the new model")
        return evidence.quick_findings(
            case, before, evidence.observe(lm, before.answered, tick, before)
        )

    def carry_out(
        self, workspace: Workspace, *, redact: bool, resume: bool, overwrite: bool
    ) -> Report:
        digests, ranks = self.digests(), self.original.ranks
        identity, lead = digest([digests, redact]), ranks.on_leader
        if resume and (finished := lead(lambda: workspace.finished(identity, overwrite=overwrite))):
            return finished
        with ExitStack() as held:
            claim = workspace.claim(digests, resume=resume, overwrite=overwrite)
            lead(lambda: held.enter_context(claim))
            if not all(ranks.gather(workspace.folder.exists())):
                raise InputError(
                    f"{workspace.out.parent} must be a folder that all machines share."
                )
            return self.run(workspace, identity, redact=redact)

    def run(self, workspace: Workspace, identity: str, *, redact: bool) -> Report:
        ranks = self.original.ranks

        def remembered(name: str, kind: type[T], compute: Callable[[], T]) -> T:
            if earlier := ranks.on_leader(lambda: workspace.recall(name, kind)):
                return earlier
            value = compute()
            return ranks.on_leader(lambda: workspace.remember(name, value))

        with failures_explained():
            # Other pack sizes round differently, so a resumed run keeps those that it began with.
            setup = [*astuple(self.original.hardware), ranks.count, self.original.device.type]
            self.budget = remembered(f"budget-{digest(setup)[:12]}", Budget, lambda: self.budget)
            lm = self.load()
            case = remembered("case", Case, lambda: self.case(lm))
            before = None
            if self.audited:
                before = remembered("before", self.observed, lambda: self.baseline(lm, case))
                for title in self.unknown(case, before):
                    self.progress.warn(
                        f"The original knows too little of {title} to show it forgotten."
                    )
            with self.progress.timed("training"):
                store = Store(workspace.folder)
                run = Run(self.seed, self.progress, workspace.training_state, store)
                outcome = self.method.apply(lm, case.training, run)
            ranks.on_leader(workspace.staged.mkdir)
            saved = None
            if isinstance(self.method, Trained):
                with self.progress.timed("saving"):
                    save(lm, self.original, workspace.staged / "model", as_adapter=self.as_adapter)
                # The audit reads what the user will get, and one model at a time is in memory.
                lm.release()
                saved = self._saved(workspace)
            if saved and before:
                with self.progress.timed("loading"):
                    lm = saved.load(replace(self.budget, checkpointing=False))
            report = self._report(case, outcome, identity)
            if before:
                report = self._with_verdict(report, lm, case, before)
            if saved and ranks.leads:
                report = self._fingerprinted(report, saved)
            if redact:
                report = fit_to_send(report)
            ranks.on_leader(lambda: write_report(report, workspace.staged))
            # Nothing is published unless every rank has come this far.
            report = ranks.gather(report)[0]
            ranks.on_leader(workspace.publish)
        return report

    def _saved(self, workspace: Workspace) -> Checkpoint:
        device, hardware = str(self.original.device), self.original.hardware
        return open_checkpoint(workspace.staged / "model", device, hardware=hardware)

    def _report(self, case: Case, outcome: Outcome, identity: str) -> Report:
        settings = self.method.model_dump(mode="json")
        saved_as: Literal["model", "adapter", "nothing"] = "nothing"
        if isinstance(self.method, Trained):
            settings["lr"] = self.method.learning_rate
            saved_as = "adapter" if self.as_adapter else "model"
        return Report(
            verdict=None,
            resumed_from_step=outcome.resumed_from_step,
            created=provenance.now(),
            request_digest=identity,
            subjects=self.request.titles,
            is_behavior=self.request.goal == "behavior",
            kept=case.kept,
            privacy=Privacy(**asdict(outcome.privacy)) if outcome.privacy else None,
            original=self.original.name,
            revision=self.original.source.revision if self.original.source else None,
            saved_as=saved_as,
            method=self.method.name,
            settings=settings,
            seed=self.seed,
            device=str(self.original.device),
            steps=outcome.steps,
            stop_reason=outcome.reason,
            seconds=self.progress.seconds,
            versions=provenance.versions(),
            warnings=self.progress.warnings,
            findings=Findings(curves=_probe_curves(outcome)),
        )

    def _with_verdict(self, report: Report, lm: LM, case: Case, before: Any) -> Report:
        with self.progress.timed("audit"):
            verdict, findings = self.judged(lm, case, before)
        curves = findings.curves + report.findings.curves
        findings = findings.model_copy(update={"curves": curves})
        found = {"verdict": verdict, "findings": findings, "seconds": self.progress.seconds}
        return report.model_copy(update=found)

    def _fingerprinted(self, report: Report, saved: Checkpoint) -> Report:
        original, new = provenance.fingerprint(self.original), provenance.whole_fingerprint(saved)
        return report.model_copy(update={"fingerprints": {"original": original, "new": new}})


def _probe_curves(outcome: Outcome) -> list[Curve]:
    points = outcome.probe_accuracies.items()
    each = ", ".join(f"{accuracy:.0%} in block {block}" for block, accuracy in points)
    curve = Curve(
        name="probes",
        title="The probes' accuracy by layer",
        note=f"On the original's states, for texts that no probe was fitted to: {each}.",
        x_label="Block",
        y_label="Accuracy",
        series={"probe": list(points)},
    )
    return [curve] if points else []
