"""Every kind of target, and which one the options ask for."""

from unlearner.core.errors import InputError
from unlearner.targets.base import Target, TargetSpec
from unlearner.targets.behavior.target import BehaviorTarget
from unlearner.targets.name.target import NameTarget
from unlearner.targets.person.batch import BatchTarget
from unlearner.targets.person.target import PersonTarget
from unlearner.targets.records.target import QuestionsTarget, RecordsTarget

KINDS: tuple[type[Target], ...] = (NameTarget, PersonTarget, RecordsTarget, BehaviorTarget)


def kind_of(spec: TargetSpec) -> type[Target]:
    given = [kind for kind in KINDS if any(map(spec.has, kind.chosen_by))]
    # A name with --training-data asks for that person's rows, and not for the name alone.
    taken = {option for kind in given for option in kind.takes}
    chosen = [kind for kind in given if set(filter(spec.has, kind.chosen_by)) - taken]
    flags = ", ".join(kind.flag for kind in KINDS[:-1]) + f" or {KINDS[-1].flag}"
    if len(chosen) > 1:
        raise InputError(f"Give either {flags}.")
    kind = chosen[0] if chosen else QuestionsTarget
    for option in dict.fromkeys(option for other in KINDS for option in other.takes):
        if spec.has(option) and option not in kind.takes + kind.chosen_by:
            owners = " or ".join(other.flag for other in KINDS if option in other.takes)
            raise InputError(f"--{option.replace('_', '-')} goes with {owners}.")
    if not any(map(spec.has, kind.chosen_by)):
        raise InputError(
            "Give a name, --records, --behavior or --probes: what should be forgotten?"
        )
    if spec.has("columns") and not (spec.records or spec.probes or spec.training_data):
        raise InputError("The column options go with --records, --training-data or --probes.")
    return BatchTarget if spec.has("requests") else kind
