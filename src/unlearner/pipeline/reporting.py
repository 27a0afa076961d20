"""Write the reports of a run. A batch of requests gets one for each person, and an overview."""

import shlex
from dataclasses import asdict
from datetime import UTC, datetime
from importlib.metadata import version
from itertools import chain
from pathlib import Path
from typing import Any

from unlearner._version import __version__
from unlearner.core.digests import salted_hash
from unlearner.core.files import write_atomically
from unlearner.core.folding import as_name
from unlearner.methods import Method, Trained
from unlearner.models.local import LocalModel, Model
from unlearner.models.served.model import ServedModel
from unlearner.output import inventory, signing
from unlearner.output.ownership import REQUESTS_FOLDER
from unlearner.pipeline.redacting import redact_report
from unlearner.pipeline.state import RunState
from unlearner.report import Findings, Report, Verdict, write_report
from unlearner.report.page import render_page
from unlearner.report.schema import BASE, UNRESOLVED, Curve, Fingerprint, Privacy, RequestOutcome
from unlearner.targets import typed
from unlearner.targets.base import Target, as_list

_LIBRARIES = ("torch", "transformers", "peft")


def publish(state: RunState) -> Report:
    """Write the reports, and move the finished folder into place."""
    # Nothing is published unless every rank has come this far.
    report = state.ranks.gather(state.ranks.on_leader(lambda: _write_reports(state)))[0]
    state.ranks.on_leader(state.config.workspace.publish)
    return report


def _write_reports(state: RunState) -> Report:
    config, shared = state.config, _shared_fields(state)
    for person in state.target.people:
        _write_signed(state, person, _report_of(state, person, shared))
    whole = _report_of(state, state.target, shared)
    if state.target.requests:
        whole = as_overview(whole, state)
    report = _write_signed(state, state.target, whole)
    if config.details is not None:
        path = Path(config.details).expanduser()
        is_json = path.suffix.lower() == ".json"
        text = whole.model_dump_json(indent=2) if is_json else render_page(whole)
        path.parent.mkdir(parents=True, exist_ok=True)
        write_atomically(path, text, overwrite=config.overwrite or config.resume)
    return report


def _write_signed(state: RunState, target: Target, whole: Report) -> Report:
    """Write one report, with the redaction and the receipt that the options ask for."""
    report = redact_report(whole) if state.config.redact else whole
    folder = folder_of(target, state.config.workspace.staged)
    folder.mkdir(parents=True, exist_ok=True)
    write_report(report, folder)
    if state.config.sign is not None:
        request = salted_hash("\n".join(map(as_name, target.titles)))
        key = signing.read_private_key(state.config.sign)
        signing.write_receipt(folder, report, request, state.data_digests, key)
    return report


def folder_of(person: Target, out: Path) -> Path:
    """The folder for this target's reports."""
    return out / REQUESTS_FOLDER / person.reference if person.reference else out


def _report_of(state: RunState, target: Target, shared: dict[str, Any]) -> Report:
    verdict, findings = state.judgements[target.key] if state.evaluator else (None, Findings())
    if state.outcome and state.outcome.probe_accuracies:
        curves = [*findings.curves, _probe_curve(state.outcome.probe_accuracies)]
        findings = findings.model_copy(update={"curves": curves})
    has_failed = verdict not in (None, Verdict.FORGOTTEN, Verdict.NOT_KNOWN)
    return Report(
        verdict=verdict,
        subjects=target.titles,
        findings=findings,
        request=target.summary(state.probe_set),
        next_steps=retraining_commands(state) if has_failed else [],
        **shared,
    )


def _shared_fields(state: RunState) -> dict[str, Any]:
    """The fields that are the same in every report of the run."""
    config, original, fingerprints = state.config, state.original, {}
    local = original.checkpoint if isinstance(original, LocalModel) else None
    if state.new:
        fingerprints["original"] = _fingerprint(original, every_file=False)
        fingerprints["new"] = _fingerprint(state.new, every_file=True)
    common = {
        "command": config.command,
        "created": now(),
        "is_behavior": state.target.kind == "behavior",
        "original": original.name,
        "revision": local.source.revision if local and local.source else None,
        "base": state.base.name if state.base else "",
        "fingerprints": fingerprints,
        "threat": config.threat,
        "seed": config.seed,
        "device": str(local.device) if local else "server",
        "seconds": state.journal.seconds,
        "versions": versions(),
        "warnings": state.journal.warnings,
    }
    return common | (_training_fields(state) if config.trains else _audit_fields(state))


def _training_fields(state: RunState) -> dict[str, Any]:
    method, outcome = state.method, state.outcome
    assert method and outcome and state.data
    saved_as = "adapter" if state.config.adapter else "model"
    return {
        "resumed_from_step": outcome.resumed_from_step,
        "request_digest": state.identity,
        "kinds": state.data.kinds,
        "kept": state.data.kept,
        "privacy": Privacy(**asdict(outcome.privacy)) if outcome.privacy else None,
        "saved_as": saved_as if state.new else "nothing",
        "method": method.name,
        "is_built_in": method.is_built_in(),
        "settings": settings_of(method),
        "steps": outcome.steps,
        "stop_reason": outcome.reason,
    }


def _audit_fields(state: RunState) -> dict[str, Any]:
    assert state.new
    subjects = state.probe_set.subjects if state.target.kind == "names" else []
    kinds = {subject.name: str(subject.kind) for subject in subjects}
    settings = {
        **{option: state.target.size_of(option) for option in ("probes", "holdout")},
        "reference": state.reference.name if state.reference else None,
        "tasks": list(state.config.tasks),
        "task_limit": state.config.task_limit,
    }
    depth = state.config.depth
    return {"model": state.new.name, "kinds": kinds, "depth": depth, "settings": settings}


def settings_of(method: Method) -> dict[str, Any]:
    rate = {"lr": method.learning_rate} if isinstance(method, Trained) else {}
    return method.model_dump(mode="json") | rate


def _probe_curve(accuracies: dict[int, float]) -> Curve:
    each = ", ".join(f"{accuracy:.0%} in block {block}" for block, accuracy in accuracies.items())
    return Curve(
        name="probes",
        title="The probes' accuracy by layer",
        note=f"On the original's states, for texts that no probe was fitted to: {each}.",
        x_label="Block",
        y_label="Accuracy",
        series={"probe": list(accuracies.items())},
    )


def as_overview(report: Report, state: RunState) -> Report:
    """Add each request's outcome to the batch's report, and give it the worst verdict."""
    assert report.request
    verdicts = {
        person.reference: state.judgements[person.key][0] if state.evaluator else None
        for person in state.target.people
    }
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


def _fingerprint(model: Model, *, every_file: bool) -> Fingerprint:
    """With `every_file`, each local folder is listed in full, so `verify` notices an added file."""
    if isinstance(model, ServedModel):
        return Fingerprint(files=model.file_digests(), chat_template="", end_tokens=[])
    checkpoint, files, complete = model.checkpoint, {}, []
    if every_file and (source := checkpoint.source):
        source.fetch_weights()
        for prefix, part in {"": source, **({BASE: source.base} if source.base else {})}.items():
            for name, path in inventory.model_files(part.folder).items():
                # The other files of a Hub snapshot depend on what other programs have downloaded.
                if not part.revision or inventory.is_always_listed(name):
                    files[prefix + name] = inventory.sha256(path)
            if not part.revision:
                complete.append(prefix)
    return Fingerprint(
        files=files or model.file_digests(),
        complete=complete,
        chat_template=str(checkpoint.tokenizer.chat_template or ""),
        end_tokens=checkpoint.end_tokens,
    )


def retraining_commands(state: RunState) -> list[str]:
    """The commands that filter out a person's rows, and fine-tune the base again."""
    config = state.config
    if not config.training_data:
        return []
    files, who = as_list(config.training_data), typed.names(config.names, "name")
    options = [("--alias", alias) for alias in typed.names(config.alias, "alias")]
    options += [("--id", identifier) for identifier in typed.names(config.id, "id")]
    options += [("--training-data", str(path)) for path in files]
    options += [("--requests", str(config.requests))] if config.requests else []
    who += chain.from_iterable(options)
    corrected = ["--rows", str(config.rows)] if config.rows else []
    cleaned = "cleaned" + "".join(Path(files[0]).suffixes) if len(files) == 1 else "cleaned"
    base = state.base.name if state.base else "BASE"
    retrain = ["--model", state.original.name or "MODEL", "--method", "retrain"]
    retrain += ["--set", f"start={base}", "--out", "retrained"]
    return [
        shlex.join(map(str, ["unlearner", "find", *who, "--cleaned", cleaned])),
        shlex.join(map(str, ["unlearner", "forget", *who, *corrected, *retrain])),
    ]
