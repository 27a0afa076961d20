"""Open a run's models, and make the checks that need their settings but not their weights."""

from dataclasses import replace
from pathlib import Path
from typing import Any

from unlearner.core.errors import InputError
from unlearner.core.files import require_apart
from unlearner.core.progress import Progress
from unlearner.evaluation.checks.utility import Tasks
from unlearner.methods import Method, RunConditions, Trained
from unlearner.methods.base import FINE_TUNED
from unlearner.methods.catalogue import configure, find, variant
from unlearner.models import Checkpoint, open_checkpoint
from unlearner.models.architecture import ends, language_tower
from unlearner.models.budget import MemoryNeeds
from unlearner.models.checkpoints.loading import require_ancestor
from unlearner.models.checkpoints.reading import (
    outline_of,
    quantisation,
    read_tokenizer,
    spare_tensors,
)
from unlearner.models.checkpoints.saving import require_adapter_output
from unlearner.models.local import LocalModel, Model
from unlearner.models.served.model import ServedModel, is_served, open_served
from unlearner.output.inventory import sha256
from unlearner.pipeline.config import RunConfig
from unlearner.pipeline.state import Journal, RunState
from unlearner.targets.base import Target


def open_model(given: Any, config: RunConfig) -> Checkpoint:
    if isinstance(given, Checkpoint):
        return given
    if config.tokenizer is not None and not isinstance(given, str | Path | tuple):
        given = (given, config.tokenizer)
    return open_checkpoint(given, config.device, hardware=config.hardware, base=config.base)


def has_base(model: Checkpoint, config: RunConfig) -> bool:
    """Whether the run can use the model's base: the one that an adapter names, or `--base`."""
    if model.source and model.source.base:
        return not model.hardware.four_bit
    if config.base is not None and model.hardware.four_bit:
        raise InputError("Four-bit weights are too coarse to compare with --base. Leave one out.")
    return config.base is not None


def _open_base(model: Checkpoint, config: RunConfig) -> Checkpoint:
    if own := model.source and model.source.base:
        has_tokenizer = (own.folder / "tokenizer_config.json").exists()
        tokenizer = read_tokenizer(own) if has_tokenizer else model.tokenizer
        base = replace(model, source=own, outline=outline_of(own), tokenizer=tokenizer)
    else:
        base = open_checkpoint(str(config.base), config.device, hardware=config.hardware)
        require_ancestor(base, model)
    # The base reads the rows in the model's own chat template, unless that needs new tokens.
    has_every_token = len(model.tokenizer) <= ends(base.outline)[0].num_embeddings
    return replace(base, tokenizer=model.tokenizer) if has_every_token else base


def begin(config: RunConfig, target: Target) -> RunState:
    """Return the state with which the run starts."""
    original, base, method = None, None, None
    # A misspelt method should be refused before anything is downloaded.
    kind = find(config.method) if config.trains else None
    if config.trains or not is_served(config.original):
        original = open_model(config.original, config)
    # The audit of rows reads the base too. For a name, only a method can use it.
    method_uses_base = kind and variant(kind, target.kind, True).uses_base
    uses_base = target.kind in ("records", "options") or method_uses_base
    if original and uses_base and has_base(original, config):
        base = _open_base(original, config)
    is_leader = not original or original.ranks.leads
    journal = Journal(config.progress if config.progress and is_leader else Progress())
    if config.trains and original:
        is_fine_tuned = bool(base) or target.is_fine_tuned
        method = configure(config.method, config.settings or {}, target.kind, is_fine_tuned)
        _check_method(method, config, target, original)
        if original.hardware.four_bit:
            journal.warn("The verdict is on four-bit weights, with and without the adapter.")
    resident: dict[LocalModel, Any] = {}

    def opened(given: Any) -> Model:
        if is_served(given):
            return replace(open_served(given, config.served_name), progress=journal)
        model = open_model(given, config)
        if method:
            return LocalModel(model, model.budget(method.needs(model.outline)), resident)
        if model.ranks.count > 1:
            raise InputError("`audit` runs in one process. Start it without torchrun.")
        needs = MemoryNeeds(model.outline, training=config.depth == "full")
        return LocalModel(model, model.budget(needs), resident)

    state = RunState(
        config=config,
        journal=journal,
        original=opened(original or config.original),
        target=target,
        method=method,
        new=None if config.new is None else opened(config.new),
        reference=None if config.reference is None else opened(config.reference),
    )
    if base:
        state.base = target.base = LocalModel(base, state.local.budget, resident)
    state.data_digests = list(map(sha256, target.data_files))
    if config.redact:
        journal.withheld = state.names
    _check_models(state)
    local = [m.checkpoint for m in (state.original, state.new) if isinstance(m, LocalModel)]
    for note in target.notes + _warnings(state, local):
        journal.warn(note)
    if config.audit:
        evaluator = target.evaluator(config.depth, config.seed, journal, bool(state.reference))
        if config.tasks:
            tasks = Tasks("tasks", "Tasks", config.tasks, config.task_limit, is_quick=True)
            evaluator = replace(evaluator, catalogue=[*evaluator.catalogue, tasks])
        if config.threat == "weights" and not any(c.changes_weights for c in evaluator.checks):
            raise InputError("--threat weights goes with names or records.")
        state.evaluator = replace(evaluator, threat=config.threat)
    target.fit(local)
    return state


def _check_models(state: RunState) -> None:
    config = state.config
    local = [model.checkpoint for model in state.models if isinstance(model, LocalModel)]
    served = [model for model in state.models if isinstance(model, ServedModel)]
    for model in state.models:
        config.workspace.require_apart(model.folders)
        # Only now is the folder of an adapter's base, or of a downloaded model, known.
        require_apart([config.details, config.ledger], model.folders)
    has_adapter = any(model.source and model.source.base for model in local)
    if config.base is not None and not has_adapter and not state.base:
        raise InputError(
            "--base goes with an adapter, with --training-data or --records, or with a name that "
            "the default method is to forget. You must hold the original's weights."
        )
    if config.served_name is not None and not any(model.url for model in served):
        raise InputError("--served-name goes with a URL.")
    if served and state.target.kind == "options":
        raise InputError("Multiple-choice records are scored by probabilities. Give folders.")
    if config.cache and isinstance(state.original, ServedModel) and state.original.url:
        raise InputError("--cache needs the original's files, since a server's model can change.")
    for model in served:
        model.is_chat = all(other.encoder.is_chat for other in local)


def _check_method(method: Method, config: RunConfig, target: Target, model: Checkpoint) -> None:
    for used in (model, *method.other_models()):
        config.workspace.require_apart(used.folders)
    method.check(RunConditions(target.kind, model, target.has_retain_records, config.adapter))
    tune = method.tune if isinstance(method, Trained) else None
    if model.hardware.four_bit and not config.adapter:
        raise InputError("--four-bit needs --adapter: merging would round the change away.")
    if config.adapter:
        if tune != "lora":
            raise InputError("--adapter needs a method that trains, with tune=lora.")
        require_adapter_output(model)
    if not tune and not config.audit:
        raise InputError(f"{method.name} changes no weights, so it needs its audit.")


def _warnings(state: RunState, local: list[Checkpoint]) -> list[str]:
    """What the user should know before the run starts. `local` has the original first."""
    notes = _differences(*local) if len(local) == 2 else []
    notes += _caveats(local[-1]) if local else []
    method = state.method
    could_use_base = method and (method.uses_base or FINE_TUNED in method.variants)
    if could_use_base and state.target.kind == "records" and not state.base:
        notes.append(
            "With --base, naming the model that the fine-tuning started from, the fine-tuning "
            "would be undone on these rows, and far less would return under further training."
        )
    return notes


def _caveats(model: Checkpoint) -> list[str]:
    """Say which parts of a model the run neither changes nor audits."""
    notes = []
    reached = {weight for part in language_tower(model.outline) for weight in part.parameters()}
    if beside := [name for name, w in model.outline.named_parameters() if w not in reached]:
        notes.append(
            f"Only the language model is changed or audited, and not the {len(beside):,} tensors "
            f"beside it, such as {beside[0]}. No picture or sound is tried."
        )
    root = model.source and model.source.root
    if root and (spare := spare_tensors(root, model.outline)):
        notes.append(
            f"Transformers runs without {len(spare):,} of the model's tensors, such as {spare[0]}. "
            "They are neither changed nor audited."
        )
    if root and (method := quantisation(root)):
        notes.append(
            f"{root.name} is quantised ({method}), and was read as plain weights. If you quantise "
            "a new model, audit that one too."
        )
    return notes


def _differences(original: Checkpoint, new: Checkpoint) -> list[str]:
    """Warn of differences between two models that shift every score, whatever their weights."""
    differs = {
        "chat templates": original.tokenizer.chat_template != new.tokenizer.chat_template,
        "end-of-reply tokens": original.end_tokens != new.end_tokens,
        "vocabularies": original.tokenizer.get_vocab() != new.tokenizer.get_vocab(),
    }
    return [
        f"The two models have different {part}. Each was questioned with its own, which alone can "
        "shift every score."
        for part, is_different in differs.items()
        if is_different
    ]
