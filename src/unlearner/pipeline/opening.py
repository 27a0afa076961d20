"""Open a run's models, and make the checks that need their settings but not their weights."""

from dataclasses import replace
from pathlib import Path
from typing import Any

from unlearner.core.errors import InputError
from unlearner.core.files import require_apart
from unlearner.core.progress import Progress
from unlearner.evaluation.checks.harness import Tasks
from unlearner.methods import Method, RunConditions, Trained
from unlearner.methods.catalogue import configure, find, variant
from unlearner.models import Checkpoint, open_checkpoint
from unlearner.models.architecture import ends
from unlearner.models.budget import MemoryNeeds
from unlearner.models.checkpoints.loading import require_ancestor
from unlearner.models.checkpoints.reading import outline_of, read_tokenizer
from unlearner.models.checkpoints.saving import require_adapter_output
from unlearner.models.local import LocalModel, Model
from unlearner.models.served.model import ServedModel, is_served, open_served
from unlearner.output.inventory import sha256
from unlearner.pipeline import advice
from unlearner.pipeline.config import ModelSpec
from unlearner.pipeline.request import Request
from unlearner.pipeline.state import Journal, RunState


def open_model(given: Any, spec: ModelSpec) -> Checkpoint:
    is_bare = spec.tokenizer is not None and not isinstance(given, str | Path | tuple)
    given = (given, spec.tokenizer) if is_bare else given
    return open_checkpoint(given, spec.device, hardware=spec.hardware, base=spec.base)


def has_base(model: Checkpoint, spec: ModelSpec) -> bool:
    """Whether the run can use the model's base: the one that an adapter names, or `--base`."""
    if model.source and model.source.base:
        return not model.hardware.four_bit
    if spec.base is not None and model.hardware.four_bit:
        raise InputError("Four-bit weights are too coarse to compare with --base. Leave one out.")
    return spec.base is not None


def _open_base(model: Checkpoint, spec: ModelSpec) -> Checkpoint:
    if own := model.source and model.source.base:
        has_tokenizer = (own.folder / "tokenizer_config.json").exists()
        tokenizer = read_tokenizer(own) if has_tokenizer else model.tokenizer
        base = replace(model, source=own, outline=outline_of(own), tokenizer=tokenizer)
    else:
        base = open_checkpoint(str(spec.base), spec.device, hardware=spec.hardware)
        require_ancestor(base, model)
    # The base reads the rows in the model's own chat template, unless that needs new tokens.
    has_every_token = len(model.tokenizer) <= ends(base.outline)[0].num_embeddings
    return replace(base, tokenizer=model.tokenizer) if has_every_token else base


def begin(request: Request, listener: Progress, original: Checkpoint | None = None) -> RunState:
    """Return the state with which the run starts. `original` is given if it is already open."""
    config, target, spec = request.config, request.target, request.config.models
    # A misspelt method should be refused before anything is downloaded.
    kind = find(config.method.method) if config.method else None
    if not original and (config.method or not is_served(spec.original)):
        original = open_model(spec.original, spec)
    base = None
    # The audit of rows reads the base too. For a name, only a method can use it.
    uses_base = target.kind in ("records", "options") or (
        kind and variant(kind, target.kind, True).uses_base
    )
    if original and uses_base and has_base(original, spec):
        base = _open_base(original, spec)
    method = None
    if config.method:
        is_fine_tuned = bool(base) or target.is_fine_tuned
        method = configure(config.method.method, request.settings, target.kind, is_fine_tuned)
    journal = Journal(listener if not original or original.ranks.leads else Progress())
    resident: dict[LocalModel, Any] = {}

    def opened(given: Any) -> Model:
        if is_served(given):
            return replace(open_served(given, spec.served_name), progress=journal)
        model = given if isinstance(given, Checkpoint) else open_model(given, spec)
        if method:
            return LocalModel(model, model.budget(method.needs(model.outline)), resident)
        if model.ranks.count > 1:
            raise InputError("`audit` runs in one process. Start it without torchrun.")
        trains = config.audit is not None and config.audit.depth == "full"
        needs = MemoryNeeds(model.outline, training=trains)
        return LocalModel(model, model.budget(needs), resident)

    if method and original:
        request.workspace.require_apart(original.folders)
        _check_method(method, request, original, journal)
    state = RunState(
        config=config,
        journal=journal,
        original=opened(original or spec.original),
        workspace=request.workspace,
        method=method,
        new=None if spec.new is None else opened(spec.new),
        reference=None if spec.reference is None else opened(spec.reference),
    )
    if base:
        state.base = target.base = LocalModel(base, state.local.budget, resident)
    state.target, state.data_digests = target, list(map(sha256, target.data_files))
    if config.output.redact:
        journal.withheld = state.names
    _check_models(state, request)
    local = [m.checkpoint for m in (state.original, state.new) if isinstance(m, LocalModel)]
    for note in target.notes + advice.warnings(state, local):
        journal.warn(note)
    if audit := config.audit:
        evaluator = target.evaluator(audit.depth, config.seed, journal, bool(state.reference))
        if audit.tasks:
            tasks = Tasks("tasks", "Tasks", audit.tasks, audit.task_limit, is_quick=True)
            evaluator = replace(evaluator, catalogue=[*evaluator.catalogue, tasks])
        if audit.threat == "weights" and not any(c.changes_weights for c in evaluator.checks):
            raise InputError("--threat weights goes with names or records.")
        state.evaluator = replace(evaluator, threat=audit.threat)
    target.fit(local)
    return state


def _check_models(state: RunState, request: Request) -> None:
    spec, audit = state.config.models, state.config.audit
    local = [model.checkpoint for model in state.models if isinstance(model, LocalModel)]
    served = [model for model in state.models if isinstance(model, ServedModel)]
    for model in state.models:
        request.workspace.require_apart(model.folders)
        # Only now is the folder of an adapter's base, or of a downloaded model, known.
        require_apart([state.config.output.details, state.config.output.ledger], model.folders)
    has_adapter = any(model.source and model.source.base for model in local)
    if spec.base is not None and not has_adapter and not state.base:
        raise InputError(
            "--base goes with an adapter, with --training-data or --records, or with a name that "
            "the default method is to forget. You must hold the original's weights."
        )
    if spec.served_name is not None and not any(model.url for model in served):
        raise InputError("--served-name goes with a URL.")
    if served and request.target.kind == "options":
        raise InputError("Multiple-choice records are scored by probabilities. Give folders.")
    if audit and audit.cache and isinstance(state.original, ServedModel) and state.original.url:
        raise InputError("--cache needs the original's files, since a server's model can change.")
    for model in served:
        model.is_chat = all(other.encoder.is_chat for other in local)


def _check_method(method: Method, request: Request, model: Checkpoint, journal: Journal) -> None:
    target, config = request.target, request.config
    as_adapter = bool(config.method and config.method.adapter)
    for other in method.other_models():
        request.workspace.require_apart(other.folders)
    method.check(RunConditions(target.kind, model, target.has_retain_records, as_adapter))
    tune = method.tune if isinstance(method, Trained) else None
    if model.hardware.four_bit:
        if not as_adapter:
            raise InputError("--four-bit needs --adapter: merging would round the change away.")
        journal.warn("The verdict is on four-bit weights, with and without the adapter.")
    if as_adapter:
        if tune != "lora":
            raise InputError("--adapter needs a method that trains, with tune=lora.")
        require_adapter_output(model)
    if not tune and not config.audit:
        raise InputError(f"{method.name} changes no weights, so it needs its audit.")
