"""`default`, with the variant that stands in for it on each kind of target."""

from typing import ClassVar

from unlearner.methods.base import FINE_TUNED, FINE_TUNED_NAMES, Method
from unlearner.methods.default.behavior import DefaultForBehavior
from unlearner.methods.default.facts import DefaultForFacts
from unlearner.methods.default.names.method import DefaultForFineTunedNames, DefaultForNames
from unlearner.methods.default.options import DefaultForOptions
from unlearner.methods.default.rewind.method import DefaultForRows


class Default(DefaultForFacts):
    """Undo a fine-tuning, edit a name out of the weights, or train away records or a behaviour."""

    variants: ClassVar[dict[str, type[Method]]] = {
        FINE_TUNED: DefaultForRows,
        "names": DefaultForNames,
        FINE_TUNED_NAMES: DefaultForFineTunedNames,
        "options": DefaultForOptions,
        "behavior": DefaultForBehavior,
    }
