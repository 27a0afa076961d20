"""What the user can do next, where a run has not ended in `forgotten`."""

import shlex
from pathlib import Path

from unlearner.methods.base import FINE_TUNED
from unlearner.pipeline.state import RunState
from unlearner.targets import typed
from unlearner.targets.base import as_list

WITHOUT_A_BASE = (
    "With --base, naming the model that the fine-tuning started from, the fine-tuning itself would "
    "be undone on these rows, and far less would return under further training."
)


def lacks_its_base(state: RunState) -> bool:
    method = state.method
    could_use = bool(method and (method.uses_base or FINE_TUNED in method.variants))
    return could_use and state.target.kind in ("records", "options") and not state.base


def retraining_commands(state: RunState) -> list[str]:
    """For a person: filter the training file, and fine-tune the base again without her."""
    spec = state.config.target
    if not spec.training_data:
        return []
    files, who = as_list(spec.training_data), typed.names(spec.names, "name")
    options = [("--alias", alias) for alias in typed.names(spec.alias, "alias")]
    options += [("--id", identifier) for identifier in typed.names(spec.id, "id")]
    options += [("--training-data", str(path)) for path in files]
    options += [("--requests", str(spec.requests))] if spec.requests else []
    who += [part for option in options for part in option]
    corrected = ["--rows", str(spec.rows)] if spec.rows else []
    cleaned = "cleaned" + "".join(Path(files[0]).suffixes) if len(files) == 1 else "cleaned"
    base = state.base.name if state.base else "BASE"
    retrain = ["--model", state.original.name or "MODEL", "--method", "retrain"]
    retrain += ["--set", f"start={base}", "--out", "retrained"]
    return [
        shlex.join(map(str, ["unlearner", "find", *who, "--cleaned", cleaned])),
        shlex.join(map(str, ["unlearner", "forget", *who, *corrected, *retrain])),
    ]
