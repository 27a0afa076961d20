"""The stages of a run. Each skips what the configuration does not ask for."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from pathlib import Path

from unlearner.core.errors import InputError
from unlearner.data.probes import ProbeSet
from unlearner.evaluation.interim_analysis import USUAL
from unlearner.methods import Trained
from unlearner.models import open_checkpoint
from unlearner.models.base_weights import BaseWeights
from unlearner.models.checkpoints import saving
from unlearner.models.local import LocalModel
from unlearner.models.precision import HALF
from unlearner.models.store import Store
from unlearner.pipeline import advice, evidence
from unlearner.pipeline.redacting import fit_to_send, name_parts_in
from unlearner.pipeline.reporting import as_overview, each_person, folder_of, report_of
from unlearner.pipeline.state import RunState
from unlearner.report import Report, write_report
from unlearner.targets.base import DataNeeds, UnlearningData
from unlearner.training.trainer import Run

Stage = Callable[[RunState], None]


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
            wanted = DataNeeds(
                audit=bool(state.evaluator),
                validation=method.stops_early,
                extras=method.uses_extras,
                every_retain_record=method.needs_every_retain_record,
            )
            state.data = state.memo.get(
                "data",
                UnlearningData,
                lambda: target.unlearning_data(state.local.loaded(), wanted, seed, journal),
            )
        if state.evaluator:
            state.probe_set = (state.data and state.data.probe_set) or state.memo.get(
                "probes", ProbeSet, lambda: target.probe_set(state.original, seed, journal)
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
    assert state.method and state.data
    run = Run(state.config.seed, state.journal)
    if state.workspace:
        store = Store(state.workspace.folder)
        run = replace(run, state_file=state.workspace.training_state, store=store)
    if state.base and state.method.uses_base:
        run = replace(run, base=BaseWeights.of(state.base.loaded(), run.store))
    state.changed = state.local.take()
    data = state.data.training
    # Differential privacy assumes that each row occurs once, so rows must not be duplicated.
    is_private = getattr(state.method, "epsilon", None) is not None
    if state.changed.interface.thinks and state.target.kind != "behavior" and not is_private:
        data = data.in_both_modes()
    with state.journal.timed("training"):
        state.outcome = state.method.apply(state.changed, data, run)
    if state.outcome.has_leaks:
        state.journal.warn("The method's own check still found a leak. Retraining is exact.")
        for command in advice.retraining_commands(state):
            state.journal.listener.warn(f"To retrain: {command}")


def save(state: RunState) -> None:
    assert state.workspace and state.config.method
    if not isinstance(state.method, Trained):
        return
    folder, original = state.workspace.staged / "model", state.local.checkpoint
    with state.journal.timed("saving"):
        state.ranks.on_leader(state.workspace.staged.mkdir)
        spec = state.config.method
        base = _base_to_withhold(state)
        options = {"as_adapter": spec.adapter, "names_base": base is None}
        saving.save(state.changed, original, folder, dtype=spec.dtype, **options)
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
    source, spec = state.local.checkpoint.source, state.config.method
    if not (source and spec and spec.adapter) or source.root.revision:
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
        state.verdict, state.findings = evaluator.judge(*measured)
        parts = evaluator.by_requester(measured)
        state.judgements = {key: evaluator.judge(*part) for key, part in parts.items()}


def keep_probes(state: RunState) -> None:
    if state.config.output.keep_probes:
        state.ranks.on_leader(lambda: evidence.keep_probes(state))


def publish(state: RunState) -> None:
    """Write the reports, and move the finished folder into place."""
    workspace = state.workspace
    assert workspace

    def write_one(own: RunState, whole: Report) -> Report:
        report = fit_to_send(whole) if state.config.output.redact else whole
        folder = folder_of(own.target, workspace.staged)
        folder.mkdir(parents=True, exist_ok=True)
        write_report(report, folder)
        evidence.sign(own, report, folder)
        return report

    def write() -> Report:
        for own in each_person(state):
            write_one(own, report_of(own))
        whole = report_of(state)
        if state.target.requests:
            whole = as_overview(whole, state)
        report = write_one(state, whole)
        evidence.write_details(state, whole)
        return report

    # Nothing is published unless every rank has come this far.
    state.report = state.ranks.gather(state.ranks.on_leader(write))[0]
    state.ranks.on_leader(workspace.publish)


FORGET = (load, prepare, baseline, train, save, evaluate, keep_probes, publish)
AUDIT = (prepare, baseline, evaluate, keep_probes, publish)
DRY_RUN = (load, prepare, baseline)
