"""Put what a run did and found into its report."""

from dataclasses import asdict
from typing import Any

from unlearner.methods import Method, Trained
from unlearner.models.local import LocalModel
from unlearner.pipeline import advice, provenance
from unlearner.pipeline.state import RunState
from unlearner.report import Report, Verdict
from unlearner.report.schema import Curve, Privacy
from unlearner.training.trainer import Outcome


def report_of(state: RunState) -> Report:
    original, fingerprints = state.original, {}
    local = original.checkpoint if isinstance(original, LocalModel) else None
    if state.new:
        fingerprints["original"] = provenance.fingerprint(original)
        fingerprints["new"] = provenance.whole_fingerprint(state.new)
    has_failed = state.verdict not in (None, Verdict.FORGOTTEN, Verdict.NOT_KNOWN)
    common = {
        "verdict": state.verdict,
        "created": provenance.now(),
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
        "versions": provenance.versions(),
        "warnings": state.journal.warnings,
        "findings": state.findings,
        "request": state.target.summary(state.probe_set),
        "base": state.base.name if state.base else "",
        "next_steps": advice.retraining_commands(state) if has_failed else [],
    }
    return Report.model_validate(common | (_training if state.method else _audit)(state))


def settings_of(method: Method) -> dict[str, Any]:
    rate = {"lr": method.learning_rate} if isinstance(method, Trained) else {}
    return method.model_dump(mode="json") | rate


def _kinds(state: RunState) -> dict[str, str]:
    if state.data:
        return state.data.kinds
    subjects = state.probe_set.subjects if state.target.kind == "names" else []
    return {subject.name: str(subject.kind) for subject in subjects}


def _training(state: RunState) -> dict[str, Any]:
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
        "settings": settings_of(method),
        "steps": outcome.steps,
        "stop_reason": outcome.reason,
        "findings": state.findings.model_copy(update={"curves": curves}),
    }


def _audit(state: RunState) -> dict[str, Any]:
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
