"""Every kind of target, and which one the options ask for."""

from unlearner.core.errors import InputError
from unlearner.targets.base import Target, TargetSpec


def kinds() -> list[type[Target]]:
    """They are imported here, so that a command without a target starts sooner."""
    from unlearner.targets.behavior.target import BehaviorTarget
    from unlearner.targets.name.target import NameTarget
    from unlearner.targets.person.target import PersonTarget
    from unlearner.targets.records.target import RecordsTarget

    return [NameTarget, PersonTarget, RecordsTarget, BehaviorTarget]


def kind_of(spec: TargetSpec) -> type[Target]:
    from unlearner.targets.person.target import BatchTarget
    from unlearner.targets.records.target import QuestionsTarget

    given = [kind for kind in kinds() if any(map(spec.has, kind.chosen_by))]
    # A name with --training-data asks for that person's rows, and not for the name alone.
    taken = {option for kind in given for option in kind.takes}
    chosen = [kind for kind in given if set(filter(spec.has, kind.chosen_by)) - taken]
    if len(chosen) > 1:
        *flags, last = (kind.flag for kind in kinds())
        raise InputError(f"Give either {', '.join(flags)} or {last}.")
    kind = chosen[0] if chosen else QuestionsTarget
    for option in dict.fromkeys(option for other in kinds() for option in other.takes):
        if spec.has(option) and option not in kind.takes + kind.chosen_by:
            owners = " or ".join(other.flag for other in kinds() if option in other.takes)
            raise InputError(f"--{option.replace('_', '-')} goes with {owners}.")
    if not any(map(spec.has, kind.chosen_by)):
        raise InputError(
            "Give a name, --records, --behavior or --probes: what should be forgotten?"
        )
    if spec.has("columns") and not (spec.records or spec.probes or spec.training_data):
        raise InputError("The column options go with --records, --training-data or --probes.")
    return BatchTarget if spec.has("requests") else kind
