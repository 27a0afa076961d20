"""The warnings that a run gives about its models, and the commands that it suggests next."""

import shlex
from itertools import chain
from pathlib import Path

from unlearner.methods.base import FINE_TUNED
from unlearner.models import Checkpoint
from unlearner.models.architecture import language_tower
from unlearner.models.checkpoints.reading import quantisation, spare_tensors
from unlearner.pipeline.state import RunState
from unlearner.targets import typed
from unlearner.targets.base import as_list


def warnings(state: RunState, local: list[Checkpoint]) -> list[str]:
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


def retraining_commands(state: RunState) -> list[str]:
    """The commands that filter out a person's rows, and fine-tune the base again."""
    spec = state.config.target
    if not spec.training_data:
        return []
    files, who = as_list(spec.training_data), typed.names(spec.names, "name")
    options = [("--alias", alias) for alias in typed.names(spec.alias, "alias")]
    options += [("--id", identifier) for identifier in typed.names(spec.id, "id")]
    options += [("--training-data", str(path)) for path in files]
    options += [("--requests", str(spec.requests))] if spec.requests else []
    who += chain.from_iterable(options)
    corrected = ["--rows", str(spec.rows)] if spec.rows else []
    cleaned = "cleaned" + "".join(Path(files[0]).suffixes) if len(files) == 1 else "cleaned"
    base = state.base.name if state.base else "BASE"
    retrain = ["--model", state.original.name or "MODEL", "--method", "retrain"]
    retrain += ["--set", f"start={base}", "--out", "retrained"]
    return [
        shlex.join(map(str, ["unlearner", "find", *who, "--cleaned", cleaned])),
        shlex.join(map(str, ["unlearner", "forget", *who, *corrected, *retrain])),
    ]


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
