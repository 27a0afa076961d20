"""Build the reports of a run. A batch of requests gets one for each person, and an overview."""

import copy
from collections.abc import Iterator
from dataclasses import asdict
from datetime import UTC, datetime
from importlib.metadata import version
from pathlib import Path
from typing import Any

from unlearner._version import __version__
from unlearner.methods import Method, Trained
from unlearner.models import Checkpoint
from unlearner.models.local import LocalModel, Model
from unlearner.models.served.model import ServedModel
from unlearner.output import inventory
from unlearner.output.ownership import REQUESTS_FOLDER
from unlearner.pipeline import advice
from unlearner.pipeline.state import RunState
from unlearner.report import Report, Verdict
from unlearner.report.schema import BASE, UNRESOLVED, Curve, Fingerprint, Privacy, RequestOutcome
from unlearner.targets.base import Target
from unlearner.training.trainer import Outcome

_LIBRARIES = ("torch", "transformers", "peft")


def report_of(state: RunState) -> Report:
    original, fingerprints = state.original, {}
    local = original.checkpoint if isinstance(original, LocalModel) else None
    if state.new:
        fingerprints["original"] = fingerprint(original)
        fingerprints["new"] = whole_fingerprint(state.new)
    has_failed = state.verdict not in (None, Verdict.FORGOTTEN, Verdict.NOT_KNOWN)
    common = {
        "verdict": state.verdict,
        "created": now(),
        "subjects": state.target.titles,
        "kinds": _kinds(state),
        "is_behavior": state.target.kind == "behavior",
        "original": original.name,
        "revision": local.source.revision if local and local.source else None,
        "fingerprints": fingerprints,
        "threat": state.evaluator.threat if state.evaluator else "prompts",
        "seed": state.config.seed,
        "device": str(local.device) if local else "server",
        "seconds": state.journal.seconds,
        "versions": versions(),
        "warnings": state.journal.warnings,
        "findings": state.findings,
        "request": state.target.summary(state.probe_set),
        "base": state.base.name if state.base else "",
        "next_steps": advice.retraining_commands(state) if has_failed else [],
    }
    own = _training_fields(state) if state.method else _audit_fields(state)
    return Report.model_validate(common | own)


def settings_of(method: Method) -> dict[str, Any]:
    rate = {"lr": method.learning_rate} if isinstance(method, Trained) else {}
    return method.model_dump(mode="json") | rate


def _kinds(state: RunState) -> dict[str, str]:
    if state.data:
        return state.data.kinds
    subjects = state.probe_set.subjects if state.target.kind == "names" else []
    return {subject.name: str(subject.kind) for subject in subjects}


def _training_fields(state: RunState) -> dict[str, Any]:
    method, outcome = state.method, state.outcome
    assert method and outcome and state.data and state.config.method
    curves = state.findings.curves + _probe_curves(outcome)
    saved_as = "adapter" if state.config.method.adapter else "model"
    return {
        "resumed_from_step": outcome.resumed_from_step,
        "request_digest": state.identity,
        "kept": state.data.kept,
        "privacy": Privacy(**asdict(outcome.privacy)) if outcome.privacy else None,
        "saved_as": saved_as if state.new else "nothing",
        "method": method.name,
        "is_built_in": method.is_built_in(),
        "settings": settings_of(method),
        "steps": outcome.steps,
        "stop_reason": outcome.reason,
        "findings": state.findings.model_copy(update={"curves": curves}),
    }


def _audit_fields(state: RunState) -> dict[str, Any]:
    audit = state.config.audit
    assert audit and state.new
    settings = {
        **{option: state.target.size_of(option) for option in ("probes", "holdout")},
        "reference": state.reference.name if state.reference else None,
        "tasks": list(audit.tasks),
        "task_limit": audit.task_limit,
    }
    model = state.new.name
    return {"command": "audit", "model": model, "depth": audit.depth, "settings": settings}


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


def folder_of(person: Target, out: Path) -> Path:
    """The folder for this target's reports."""
    return out / REQUESTS_FOLDER / person.reference if person.reference else out


def each_person(state: RunState) -> Iterator[RunState]:
    """Yield the state of the run as if it had only one of its requests."""
    for person in state.target.people:
        own = copy.copy(state)
        own.target = person
        if state.evaluator:
            own.verdict, own.findings = state.judgements[person.key]
        yield own


def as_overview(report: Report, state: RunState) -> Report:
    """Add each request's outcome to the batch's report, and give it the worst verdict."""
    assert report.request
    verdicts = {own.target.reference: own.verdict for own in each_person(state)}
    outcomes = [
        RequestOutcome(reference=one.reference, outcome=verdicts.get(one.reference, UNRESOLVED))
        for one in state.target.requests
    ]
    request = report.request.model_copy(update={"outcomes": outcomes})
    changes: dict[str, object] = {"request": request}
    if report.verdict:
        given = {report.verdict, *verdicts.values()}
        if len(verdicts) < len(outcomes):
            given.add(Verdict.INCONCLUSIVE)
        # A person whom the original never learnt must not hide a leak of someone else.
        if Verdict.NOT_KNOWN in given and len(given) > 1:
            given = given - {Verdict.NOT_KNOWN} | {Verdict.INCONCLUSIVE}
        passed = sum(one.outcome == Verdict.FORGOTTEN for one in outcomes)
        reasons = [f"{passed} of {len(outcomes)} requests passed.", *report.findings.reasons]
        changes["verdict"] = next(verdict for verdict in Verdict if verdict in given)
        changes["findings"] = report.findings.model_copy(update={"reasons": reasons})
    return report.model_copy(update=changes)


def now() -> str:
    return datetime.now(UTC).isoformat(timespec="seconds")


def versions() -> dict[str, str]:
    # An editable installation's metadata keeps the version that it was installed with.
    return {"unlearner": __version__} | {name: version(name) for name in _LIBRARIES}


def fingerprint(model: Model) -> Fingerprint:
    if isinstance(model, ServedModel):
        return Fingerprint(files=model.file_digests(), chat_template="", end_tokens=[])
    return _fingerprint(model.checkpoint, model.file_digests(), [])


def whole_fingerprint(model: Model) -> Fingerprint:
    """List every file of each local folder, so that `verify` notices any added file."""
    if isinstance(model, ServedModel) or (source := model.checkpoint.source) is None:
        return fingerprint(model)
    source.fetch_weights()
    files, complete = {}, []
    for prefix, part in {"": source, **({BASE: source.base} if source.base else {})}.items():
        for name, path in inventory.model_files(part.folder).items():
            # The other files of a Hub snapshot depend on what other programs have downloaded.
            if not part.revision or inventory.is_always_listed(name):
                files[prefix + name] = inventory.sha256(path)
        if not part.revision:
            complete.append(prefix)
    return _fingerprint(model.checkpoint, files, complete)


def _fingerprint(model: Checkpoint, files: dict[str, str], complete: list[str]) -> Fingerprint:
    return Fingerprint(
        files=files,
        complete=complete,
        chat_template=str(model.tokenizer.chat_template or ""),
        end_tokens=model.end_tokens,
    )
