"""Run the stages of `forget` or `audit` inside the run's work folder."""

from collections.abc import Iterable
from contextlib import ExitStack
from dataclasses import astuple

from unlearner._version import __version__
from unlearner.core.cache import Cache, cache_folder
from unlearner.core.digests import digest
from unlearner.core.errors import InputError
from unlearner.models.budget import Budget
from unlearner.models.local import LocalModel
from unlearner.pipeline import evidence
from unlearner.pipeline.failures import failures_explained
from unlearner.pipeline.reporting import versions
from unlearner.pipeline.stages import AUDIT, FORGET, Stage
from unlearner.pipeline.state import Resumable, RunState
from unlearner.report import Report


def run(state: RunState, stages: Iterable[Stage]) -> RunState:
    for stage in stages:
        stage(state)
    return state


def run_forget(state: RunState) -> Report:
    output, workspace, lead = state.config.output, state.workspace, state.ranks.on_leader
    assert workspace
    inputs, model = _inputs(state), state.local
    written = [evidence.signer(state), bool(output.details), output.keep_probes]
    state.identity = digest([inputs, output.redact, *written])
    state.memo = Resumable(workspace, state.ranks)
    if output.resume:
        finished = lead(lambda: workspace.finished(state.identity, overwrite=output.overwrite))
        if finished:
            lead(lambda: evidence.record_finished(state))
            return finished
    with ExitStack() as held:
        claim = workspace.claim(inputs, resume=output.resume, overwrite=output.overwrite)
        lead(lambda: held.enter_context(claim))
        if not all(state.ranks.gather(workspace.folder.exists())):
            raise InputError(f"{workspace.out.parent} must be a folder that all machines share.")
        state.ledger_numbers = lead(lambda: evidence.record_request(state))
        with failures_explained():
            # Another batch size would round differently, so a resumed run reuses its first budget.
            name = f"budget-{digest(_setup(state))[:12]}"
            model.budget = state.memo.get(name, Budget, lambda: model.budget)
            report = run(state, FORGET).report
        lead(lambda: evidence.record_outcome(state))
        return report


def run_audit(state: RunState) -> Report:
    output, audit = state.config.output, state.config.audit
    assert state.workspace and state.evaluator and audit
    # A redacted audit must not store forgotten text, unless the user names a cache folder.
    folder = cache_folder(False if output.redact and audit.cache is True else audit.cache)
    with (
        state.workspace.claim({}, resume=False, overwrite=output.overwrite),
        failures_explained("no report was written"),
        ExitStack() as running,
    ):
        for model in state.models:
            running.callback(model.close)
        # A model that cannot be downloaded or reached stops the run before any work.
        files = [model.file_digests() for model in state.models]
        interfaces = [astuple(model.interface) for model in state.models]
        if folder:
            inputs = [files[0], state.target.digests(), state.config.seed, state.evaluator.identity]
            inputs += [state.base.digest()] if state.base else []
            key = [inputs, interfaces[:2], _setup(state), versions()]
            state.memo = Cache(folder, key)
            state.journal.listener.warn(f"The original's replies are kept in {folder}.")
        state.ledger_numbers = evidence.record_request(state)
        report = run(state, AUDIT).report
        evidence.record_outcome(state)
        return report


def _setup(state: RunState) -> list[object]:
    """The hardware settings that affect a run's numbers."""
    if not isinstance(state.original, LocalModel):
        return [state.original.is_chat]
    model = state.original.checkpoint
    return [*astuple(model.hardware), model.ranks.count, model.device.type]


def _inputs(state: RunState) -> dict[str, str]:
    """What must be unchanged for an interrupted run to be resumed."""
    method, model = state.method, state.local.checkpoint
    assert method and state.config.method
    settings = method.model_dump(exclude={"save_every"})
    others = [other.digest() for other in method.other_models()]
    return state.target.digests() | {
        "the model": model.digest(),
        "the method or its settings": digest([method.name, settings, others]),
        "the base": state.base.digest() if state.base else "",
        "the seed": str(state.config.seed),
        "--adapter": str(state.config.method.adapter),
        "--dtype": state.config.method.dtype,
        "--bfloat16": str(model.hardware.bfloat16),
        "--four-bit": str(model.hardware.four_bit),
        "--no-audit or the judge": state.evaluator.identity if state.evaluator else "",
        "--threat": state.evaluator.threat if state.evaluator else "",
        "unlearner's version": __version__,
    }
