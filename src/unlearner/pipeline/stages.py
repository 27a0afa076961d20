"""The stages of `forget` and `audit`. Each skips what the configuration does not ask for."""

from contextlib import ExitStack
from dataclasses import astuple, replace
from functools import partial
from pathlib import Path

from unlearner._version import __version__
from unlearner.core.cache import Cache, cache_folder
from unlearner.core.digests import digest
from unlearner.core.errors import InputError
from unlearner.data.probes import ProbeSet
from unlearner.data.training import TargetKind, TrainingData
from unlearner.evaluation.evaluator import USUAL
from unlearner.methods import Method, Trained
from unlearner.models import LM, open_checkpoint
from unlearner.models.base_weights import BaseWeights
from unlearner.models.budget import Budget
from unlearner.models.checkpoints import saving
from unlearner.models.local import LocalModel
from unlearner.models.precision import HALF
from unlearner.models.store import Store
from unlearner.output.signing import public_part, read_private_key
from unlearner.pipeline import recording
from unlearner.pipeline.failures import failures_explained
from unlearner.pipeline.redacting import name_parts_in
from unlearner.pipeline.reporting import publish, retraining_commands, versions
from unlearner.pipeline.results import RequestResult, Result
from unlearner.pipeline.state import Resumable, RunState
from unlearner.report import Report
from unlearner.targets.base import DataNeeds, UnlearningData
from unlearner.training.trainer import Outcome, Run


def run_forget(state: RunState) -> Result:
    config, workspace, lead = state.config, state.config.workspace, state.ranks.on_leader
    inputs, model = _inputs(state), state.local
    signer = "" if config.sign is None else public_part(read_private_key(config.sign))
    outputs = [config.redact, signer, bool(config.details), config.keep_probes]
    state.identity = digest([inputs, *outputs])
    state.memo = Resumable(workspace.folder, state.ranks)
    if config.resume:
        finished = lead(lambda: workspace.finished(state.identity, overwrite=config.overwrite))
        if finished:
            lead(lambda: recording.record_finished(state))
            return _result(state, finished)
    with ExitStack() as held:
        claim = workspace.claim(inputs, resume=config.resume, overwrite=config.overwrite)
        lead(lambda: held.enter_context(claim))
        if not all(state.ranks.gather(workspace.folder.exists())):
            raise InputError(f"{workspace.out.parent} must be a folder that all machines share.")
        numbers = lead(lambda: recording.record_requests(state))
        with failures_explained():
            # Another batch size would round differently, so a resumed run reuses its first budget.
            name = f"budget-{digest(_setup(state))[:12]}"
            model.budget = state.memo.get(name, Budget, lambda: model.budget)
            for stage in (load, prepare, baseline, train, save, evaluate):
                stage(state)
            lead(lambda: recording.keep_probes(state, numbers))
            report = publish(state)
        lead(lambda: recording.record_outcomes(state, numbers))
        return _result(state, report)


def run_audit(state: RunState) -> Result:
    config = state.config
    assert state.evaluator
    # A redacted audit must not store forgotten text, unless the user names a cache folder.
    folder = cache_folder(False if config.redact and config.cache is True else config.cache)
    with (
        config.workspace.claim({}, resume=False, overwrite=config.overwrite),
        failures_explained("no report was written"),
        ExitStack() as running,
    ):
        for model in state.models:
            running.callback(model.close)
        # A model that cannot be downloaded or reached stops the run before any work.
        files = [model.file_digests() for model in state.models]
        interfaces = [astuple(model.interface) for model in state.models]
        if folder:
            inputs = [files[0], state.target.digests(), config.seed, state.evaluator.identity]
            inputs += [state.base.digest()] if state.base else []
            state.memo = Cache(folder, [inputs, interfaces[:2], _setup(state), versions()])
            state.journal.listener.warn(f"The original's replies are kept in {folder}.")
        numbers = recording.record_requests(state)
        for stage in (prepare, baseline, evaluate):
            stage(state)
        recording.keep_probes(state, numbers)
        report = publish(state)
        recording.record_outcomes(state, numbers)
        return _result(state, report)


def _result(state: RunState, report: Report) -> Result:
    out = state.config.workspace.out
    return Result(report, out, [RequestResult.of(one, out) for one in state.target.requests])


def _setup(state: RunState) -> list[object]:
    """The hardware settings that affect a run's numbers."""
    if not isinstance(state.original, LocalModel):
        return [state.original.is_chat]
    model = state.original.checkpoint
    return [*astuple(model.hardware), model.ranks.count, model.device.type]


def _inputs(state: RunState) -> dict[str, str]:
    """What must be unchanged for an interrupted run to be resumed."""
    method, model = state.method, state.local.checkpoint
    assert method
    settings = method.model_dump(exclude={"save_every"})
    others = [other.digest() for other in method.other_models()]
    return state.target.digests() | {
        "the model": model.digest(),
        "the method or its settings": digest([method.name, settings, others]),
        "the base": state.base.digest() if state.base else "",
        "the seed": str(state.config.seed),
        "--adapter": str(state.config.adapter),
        "--dtype": state.config.dtype,
        "--bfloat16": str(model.hardware.bfloat16),
        "--four-bit": str(model.hardware.four_bit),
        "--no-audit or the judge": state.evaluator.identity if state.evaluator else "",
        "--threat": state.evaluator.threat if state.evaluator else "",
        "unlearner's version": __version__,
    }


def load(state: RunState) -> None:
    with state.journal.timed("loading"):
        state.journal.advance("Loading the model", 0, 1)
        state.local.loaded()
        state.journal.advance("Loading the model", 1, 1)


def prepare(state: RunState) -> None:
    """Get the forget set, the retain set and the probes from the target."""
    target, method, seed, journal = state.target, state.method, state.config.seed, state.journal
    with journal.timed("material"):
        if method:
            wanted = data_needs(method, audit=bool(state.evaluator))
            state.data = state.memo.get(
                "data",
                UnlearningData,
                lambda: target.unlearning_data(state.local.loaded(), wanted, seed, journal),
            )
        if state.evaluator:
            state.probe_set = (state.data and state.data.probe_set) or state.memo.get(
                "probes", ProbeSet, lambda: target.probe_set(state.original, seed, journal)
            )


def data_needs(method: Method, *, audit: bool) -> DataNeeds:
    return DataNeeds(
        audit=audit,
        validation=method.stops_early,
        extras=method.uses_extras,
        every_retain_record=method.needs_every_retain_record,
    )


def baseline(state: RunState) -> None:
    """Question the original. If it is about to be trained, ask it all the usual probes now."""
    if not state.evaluator:
        return
    more = partial(state.target.more_probes, state.original, state.config.seed)
    interface = state.original.interface & (state.new or state.original).interface
    if state.target.kind == "behavior" and not interface.bare_text:
        raise InputError("A behaviour is provoked with bare text, which the server does not take.")
    state.evaluator = evaluator = replace(
        state.evaluator, more=more, memo=state.memo, interface=interface
    )
    with state.journal.timed("audit"):
        state.baseline = evaluator.baseline(
            state.original, state.probe_set, USUAL if state.method else 0
        )
    for name in [subject.name for subject in state.probe_set.subjects] or [""]:
        if state.method and not evaluator.knowledge(state.baseline, name or None).is_enough:
            title = name or state.target.titles[0]
            state.journal.warn(f"The original knows too little of {title} to show it forgotten.")


def train(state: RunState) -> None:
    method, workspace = state.method, state.config.workspace
    assert method and state.data
    run = Run(state.config.seed, state.journal, workspace.training_state, Store(workspace.folder))
    if state.base and method.uses_base:
        run = replace(run, base=BaseWeights.of(state.base.loaded(), run.store))
    state.changed = lm = state.local.take()
    with state.journal.timed("training"):
        state.outcome = apply_method(method, lm, state.data.training, state.target.kind, run)
    if state.outcome.has_leaks:
        for command in retraining_commands(state):
            state.journal.listener.warn(f"To retrain: {command}")


def apply_method(method: Method, lm: LM, data: TrainingData, kind: TargetKind, run: Run) -> Outcome:
    # Differential privacy assumes that each row occurs once, so rows must not be duplicated.
    is_private = getattr(method, "epsilon", None) is not None
    if lm.interface.thinks and kind != "behavior" and not is_private:
        data = data.in_both_modes()
    outcome = method.apply(lm, data, run)
    if outcome.has_leaks:
        run.progress.warn("The method's own check still found a leak. Retraining is exact.")
    return outcome


def save(state: RunState) -> None:
    if not isinstance(state.method, Trained):
        return
    config, original = state.config, state.local.checkpoint
    folder = config.workspace.staged / "model"
    with state.journal.timed("saving"):
        state.ranks.on_leader(config.workspace.staged.mkdir)
        base = _base_to_withhold(state)
        options = {"as_adapter": config.adapter, "names_base": base is None}
        saving.save(state.changed, original, folder, dtype=config.dtype, **options)
    # The audit reads the saved files, and only one model may be in memory at a time.
    state.changed.release()
    saved = open_checkpoint(folder, str(original.device), hardware=original.hardware, base=base)
    budget = replace(state.local.budget, checkpointing=False)
    if budget.half and saved.precision not in HALF:
        budget = saved.budget()
    state.new = LocalModel(saved, budget, state.local.resident)


def _base_to_withhold(state: RunState) -> Path | None:
    """Return the base's folder if its path contains a name that is being forgotten.

    An adapter's settings normally record that path.
    """
    source = state.local.checkpoint.source
    if not (source and state.config.adapter) or source.root.revision:
        return None
    if not name_parts_in(source.root.name, state.names):
        return None
    state.journal.warn(
        "The base model's path contains a name that is being forgotten, so the adapter does not "
        "record it. Give it with --base when you use `ask`, `audit` or `verify`."
    )
    return source.root.folder


def evaluate(state: RunState) -> None:
    if not (evaluator := state.evaluator):
        return
    models = (state.original, state.new or state.changed)
    with state.journal.timed("audit"):
        measured = evaluator.measure(*models, state.baseline, state.reference)
        parts = {state.target.key: measured, **evaluator.by_requester(measured)}
        state.judgements = {key: evaluator.judge(part) for key, part in parts.items()}
