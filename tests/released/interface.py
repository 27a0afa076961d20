"""The names that users' programs rely on. Run it to record them in `interface.txt`."""

import importlib
import inspect
from pathlib import Path

import typer
from pydantic import BaseModel

from unlearner.cli import app
from unlearner.methods.catalogue import catalogue, describe

RECORDED = Path(__file__).with_name("interface.txt")
MODULES = ("unlearner", "unlearner.memory", "unlearner.methods", "unlearner.data.records")


def current():
    """For each function, class, command and method, its names.

    `0:name` may be given in that position, and `name!` must be given.
    """
    found = dict(_commands(typer.main.get_command(app), "unlearner"))
    for module in map(importlib.import_module, MODULES):
        found[f"import {module.__name__}"] = module.__all__
        for name in module.__all__:
            found |= _python(getattr(module, name), f"{module.__name__}.{name}")
    for name, kind in catalogue().items():
        method = describe(kind)
        found[f"--method {name}"] = list(method["settings"])
        for goal, variant in method["variants"].items():
            found[f"--method {name}, for {goal}"] = list(variant["settings"])
    return found


def recorded():
    lines = (line.partition(" =") for line in RECORDED.read_text(encoding="utf-8").splitlines())
    return {owner: names.split() for owner, _, names in lines}


def breaks(before, now):
    """What would stop a program that was written against `before`."""
    for owner, names in before.items():
        if owner not in now:
            yield f"{owner} is gone"
            continue
        left = {name.rstrip("!") for name in now[owner]}
        yield from (f"{owner} lost {name}" for name in names if name.rstrip("!") not in left)
        required = (name for name in now[owner] if name.endswith("!"))
        yield from (f"{owner} now needs {name}" for name in required if name not in names)


def _commands(command, path):
    flags = [p for p in command.params if p.param_type_name == "option"]
    yield f"$ {path}", [f + "!" * p.required for p in flags for f in p.opts + p.secondary_opts]
    for name, inner in getattr(command, "commands", {}).items():
        yield from _commands(inner, f"{path} {name}")


def _python(thing, path):
    if inspect.isfunction(thing):
        return {f"{path}()": _parameters(thing)}
    if not inspect.isclass(thing):
        return {}
    ours = [kind for kind in thing.__mro__[::-1] if kind.__module__.startswith("unlearner")]
    members = {
        name: member
        for kind in ours
        for name, member in (inspect.get_annotations(kind) | dict(vars(kind))).items()
        if not name.startswith("_") and not hasattr(BaseModel, name)
    }
    found = {path: list(members)}
    if any("__init__" in vars(kind) for kind in ours):
        found[f"{path}()"] = _parameters(thing.__init__)
    for name, member in members.items():
        if inspect.isfunction(member):
            found[f"{path}.{name}()"] = _parameters(member)
    return found


def _parameters(function):
    given = [p for p in inspect.signature(function).parameters.values() if p.name != "self"]
    return [
        f"{at}:" * (p.kind is p.POSITIONAL_OR_KEYWORD)
        + p.name
        + "!" * (p.default is p.empty and p.kind not in (p.VAR_POSITIONAL, p.VAR_KEYWORD))
        for at, p in enumerate(given)
    ]


if __name__ == "__main__":
    now = current()
    if broken := list(breaks(recorded(), now)):
        raise SystemExit("\n".join(broken))
    lines = (" ".join([owner, "=", *names]) for owner, names in now.items())
    RECORDED.write_text("\n".join(lines) + "\n", encoding="utf-8")
