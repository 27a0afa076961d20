"""Every kind of target, and which one the options ask for."""

from unlearner.core.errors import InputError
from unlearner.targets.base import Target, TargetSpec
from unlearner.targets.behavior.target import BehaviorTarget
from unlearner.targets.name.target import NameTarget
from unlearner.targets.records.target import QuestionsTarget, RecordsTarget

KINDS: tuple[type[Target], ...] = (NameTarget, RecordsTarget, BehaviorTarget)


def kind_of(spec: TargetSpec) -> type[Target]:
    chosen = [kind for kind in KINDS if any(map(spec.has, kind.chosen_by))]
    flags = ", ".join(kind.flag for kind in KINDS[:-1]) + f" or {KINDS[-1].flag}"
    if len(chosen) > 1:
        raise InputError(f"Give either {flags}.")
    kind = chosen[0] if chosen else QuestionsTarget
    for option in dict.fromkeys(option for other in KINDS for option in other.takes):
        if spec.has(option) and option not in kind.takes:
            owners = " or ".join(other.flag for other in KINDS if option in other.takes)
            raise InputError(f"--{option.replace('_', '-')} goes with {owners}.")
    if not any(map(spec.has, kind.chosen_by)):
        raise InputError(
            "Give a name, --records, --behavior or --probes: what should be forgotten?"
        )
    if spec.has("columns") and not (spec.records or spec.probes):
        raise InputError("The column options go with --records or --probes.")
    return kind
