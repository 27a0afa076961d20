"""Every method by name, and how a name and some settings become a method."""

import difflib
import runpy
from collections.abc import Mapping
from importlib.metadata import entry_points
from pathlib import Path
from typing import Any

from pydantic import ValidationError

from unlearner.core.errors import InputError
from unlearner.data.training import TargetKind
from unlearner.methods.base import Method
from unlearner.methods.default.facts import Default
from unlearner.methods.inference.icu import ICU
from unlearner.methods.inference.repe import RepE
from unlearner.methods.losses.altpo import AltPO
from unlearner.methods.losses.ceu import CEU
from unlearner.methods.losses.dpo import DPO
from unlearner.methods.losses.dual_strategy import DualStrategy
from unlearner.methods.losses.duet import DUET
from unlearner.methods.losses.flat import FLAT
from unlearner.methods.losses.ga import GradientAscent
from unlearner.methods.losses.grad_diff import GradientDifference
from unlearner.methods.losses.npo import NPO
from unlearner.methods.losses.pdu import PDU
from unlearner.methods.losses.refusal import Refusal
from unlearner.methods.losses.satimp import SatImp
from unlearner.methods.losses.sbu import SBU
from unlearner.methods.losses.simnpo import SimNPO
from unlearner.methods.losses.undial import UNDIAL
from unlearner.methods.losses.wga import WGA
from unlearner.methods.representation.adaptive_rmu import AdaptiveRMU
from unlearner.methods.representation.cosine_rmu import CosineRMU
from unlearner.methods.representation.probe_direction import ProbeDirection
from unlearner.methods.representation.rmu import RMU
from unlearner.methods.sequential.adapter_merging import AdapterMerging
from unlearner.methods.sequential.retrain import Retrain, SequentialRetrain
from unlearner.methods.sequential.sugd import AILSNTUA, SUGD, SequentialLoRA

_BUILT_IN: tuple[type[Method], ...] = (
    *(Default, GradientAscent, GradientDifference, NPO, SimNPO, DPO, FLAT, Refusal, DUET),
    *(UNDIAL, AltPO, WGA, SatImp, CEU, PDU, RMU, AdaptiveRMU, CosineRMU, ProbeDirection),
    *(SBU, DualStrategy, SUGD, AILSNTUA, SequentialLoRA, AdapterMerging),
    *(Retrain, SequentialRetrain, ICU, RepE),
)


def catalogue() -> dict[str, type[Method]]:
    """The built-in methods, then those that installed packages offer."""
    found = {method.name: method for method in _BUILT_IN}
    for entry in entry_points(group="unlearner.methods"):
        found.setdefault(entry.name, entry.load())
    return found


def find(method: str | Method | type[Method]) -> type[Method]:
    """`method` is a name, a Python file that defines one method, or a method."""
    if isinstance(method, str):
        return _find(method)
    return type(method) if isinstance(method, Method) else method


def configure(
    method: str | Method | type[Method], settings: Mapping[str, Any], goal: TargetKind = "records"
) -> Method:
    kind = find(method)
    kind = kind.variants.get(goal, kind)
    values = method.model_dump(exclude_unset=True) if isinstance(method, Method) else {}
    values |= settings
    for key in values.keys() - kind.model_fields.keys():
        raise InputError(
            f"The method {kind.name} has no setting {key!r}.{_suggestion(key, kind.model_fields)}"
        )
    try:
        return kind(**values)
    except ValidationError as error:
        problem = error.errors()[0]
        key = str(problem["loc"][0]) if problem["loc"] else "the settings"
        raise InputError(f"Bad value for {key}, {problem['input']!r}: {problem['msg']}.") from None


def describe(kind: type[Method]) -> dict[str, Any]:
    def meaning(setting: str) -> str:
        inherited = (getattr(base, "model_fields", {}).get(setting) for base in kind.__mro__)
        return next((field.description for field in inherited if field and field.description), "")

    usual = {"lr": getattr(kind, "usual_lr", None)}
    return {
        "name": kind.name,
        "summary": (kind.__doc__ or "").strip(),
        "paper": kind.paper,
        "settings": {
            key: {"default": usual.get(key, field.default), "meaning": meaning(key)}
            for key, field in kind.model_fields.items()
        },
        "variants": {goal: describe(variant) for goal, variant in kind.variants.items()},
    }


def _find(name: str) -> type[Method]:
    if name.endswith(".py"):
        return _from_file(Path(name))
    known = catalogue()
    if (key := name.strip().lower().replace("_", "-")) not in known:
        raise InputError(f"There is no method {name!r}.{_suggestion(key, known)}")
    return known[key]


def _from_file(path: Path) -> type[Method]:
    if not path.is_file():
        raise InputError(f"{path}: no such file.")
    defined = [
        value
        for value in runpy.run_path(str(path), run_name=path.stem).values()
        if isinstance(value, type) and issubclass(value, Method) and value.__module__ == path.stem
    ]
    if len(defined) != 1 or not hasattr(defined[0], "name"):
        raise InputError(f"{path} must define exactly one method class, with a `name`.")
    return defined[0]


def _suggestion(given: str, known: Mapping[str, Any]) -> str:
    close = difflib.get_close_matches(given, list(known), n=1)
    return f" Did you mean {close[0]}?" if close else f" Choose from: {', '.join(known)}."
