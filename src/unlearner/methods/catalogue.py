"""Every method by name, and how a name and some settings become a method."""

import difflib
import runpy
from collections.abc import Collection, Mapping
from importlib import import_module
from importlib.metadata import entry_points
from pathlib import Path
from typing import Any

from pydantic import ValidationError

from unlearner.core.errors import InputError
from unlearner.data.training import TargetKind
from unlearner.methods.base import FINE_TUNED, FINE_TUNED_NAMES, Method

_MODULES = (
    "default.method",
    "losses.ascent",
    "losses.replacement",
    "losses.duet",
    "losses.distributions",
    "losses.dual_strategy",
    "representation",
    "sequential.sugd",
    "sequential.adapter_merging",
    "sequential.retrain",
    "inference",
)
"""The modules that define the built-in methods, in the order of the listing."""


def catalogue() -> dict[str, type[Method]]:
    """The built-in methods, then those that installed packages offer."""
    modules = (import_module(f"{__package__}.{name}") for name in _MODULES)
    methods = {method.name: method for module in modules for method in _defined_in(vars(module))}
    for entry in entry_points(group="unlearner.methods"):
        methods.setdefault(entry.name, entry.load())
    return methods


def find(method: str | Method | type[Method]) -> type[Method]:
    """`method` is a name, a Python file that defines one method, or a method."""
    if not isinstance(method, str):
        return type(method) if isinstance(method, Method) else method
    if method.endswith(".py"):
        return _from_file(Path(method))
    known = catalogue()
    if (key := method.strip().lower().replace("_", "-")) not in known:
        raise InputError(f"There is no method {method!r}.{_suggestion(key, known)}")
    return known[key]


def variant(kind: type[Method], goal: TargetKind, is_fine_tuned: bool = False) -> type[Method]:
    usual = kind.variants.get(goal, kind)
    # Options are judged against each other, so a right one at the base's level would still win.
    key = {"records": FINE_TUNED, "names": FINE_TUNED_NAMES}.get(goal) if is_fine_tuned else None
    return kind.variants.get(key or goal, usual)


def setting_names(kind: type[Method], goal: TargetKind, is_fine_tuned: bool = False) -> list[str]:
    kind = variant(kind, goal, is_fine_tuned)
    return [key for key in kind.model_fields if key not in kind.fixed.get(goal, {})]


def configure(
    method: str | Method | type[Method],
    settings: Mapping[str, Any],
    goal: TargetKind = "records",
    is_fine_tuned: bool = False,
) -> Method:
    kind = find(method)
    known, kind = setting_names(kind, goal, is_fine_tuned), variant(kind, goal, is_fine_tuned)
    values = method.model_dump(exclude_unset=True) if isinstance(method, Method) else {}
    values |= settings
    for key, value in kind.fixed.get(goal, {}).items():
        # To ask for what the method does anyway is no mistake.
        if str(values.get(key)).lower() == str(value).lower():
            values.pop(key, None)
    for key in values.keys() - known:
        raise InputError(f"The method {kind.name} has no setting {key!r}.{_suggestion(key, known)}")
    try:
        return kind(**values, **kind.fixed.get(goal, {}))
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
        "is_built_in": kind.is_built_in(),
        "settings": {
            key: {"default": usual.get(key, field.default), "meaning": meaning(key)}
            for key, field in kind.model_fields.items()
        },
        "variants": {goal: describe(variant) for goal, variant in kind.variants.items()},
    }


def _defined_in(namespace: dict[str, Any]) -> list[type[Method]]:
    classes = (value for value in namespace.values() if isinstance(value, type))
    return [c for c in classes if issubclass(c, Method) and c.__module__ == namespace["__name__"]]


def _from_file(path: Path) -> type[Method]:
    if not path.is_file():
        raise InputError(f"{path}: no such file.")
    defined = _defined_in(runpy.run_path(str(path), run_name=path.stem))
    if len(defined) != 1 or not hasattr(defined[0], "name"):
        raise InputError(f"{path} must define exactly one method class, with a `name`.")
    return defined[0]


def _suggestion(given: str, known: Collection[str]) -> str:
    close = difflib.get_close_matches(given, list(known), n=1)
    return f" Did you mean {close[0]}?" if close else f" Choose from: {', '.join(known)}."
