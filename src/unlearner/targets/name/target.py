"""Names to forget."""

from collections.abc import Callable
from dataclasses import astuple, dataclass, field, replace
from typing import TYPE_CHECKING, Self

from unlearner.core.digests import digest
from unlearner.core.errors import InputError
from unlearner.core.progress import Progress
from unlearner.core.text import keys
from unlearner.data.probes import ProbeSet
from unlearner.data.subject import Subject
from unlearner.data.training import TargetKind
from unlearner.targets import typed
from unlearner.targets.base import TargetSpec, UnlearningData, Wanted
from unlearner.targets.factual import FactualTarget

if TYPE_CHECKING:
    from unlearner.models import LM
    from unlearner.models.protocols import Weights
    from unlearner.targets.name.corpus import Extent

_LONGEST_ABOUT = 500


@dataclass(kw_only=True)
class NameTarget(FactualTarget):
    flag, chosen_by = "names (with --about, --alias, --keep)", ("names", "about", "alias", "keep")

    subjects: list[Subject]
    keep: list[str] = field(default_factory=list)
    extent: "Extent | None" = None

    @classmethod
    def read(cls, spec: TargetSpec, needs_answers: Callable[[], bool]) -> Self:
        names, aliases = typed.names(spec.names, "name"), typed.names(spec.alias, "alias")
        keep = typed.names(spec.keep, "name to keep")
        if not names:
            raise InputError("Give a name to forget, --records with a file, or --behavior.")
        about = typed.clean(spec.about or "", "description", _LONGEST_ABOUT)
        for name in keep:
            if keys(name) in map(keys, names + aliases):
                raise InputError(f"{name!r} cannot be both forgotten and kept.")
        subjects = [Subject(names[0], about, tuple(aliases))]
        if len(names) > 1:
            # An alias could belong to any of them, so it is studied in its own right.
            subjects = [Subject(name, about) for name in typed.names(names + aliases, "name")]
        target = cls(titles=names, subjects=subjects, keep=keep)
        target.read_file(spec, "probes")
        return target

    @property
    def kind(self) -> TargetKind:
        return "names"

    def digests(self) -> dict[str, str]:
        return super().digests() | {"the names": digest([*map(astuple, self.subjects), self.keep])}

    def unlearning_data(
        self, lm: "LM", wanted: Wanted, seed: int, progress: Progress
    ) -> UnlearningData:
        from unlearner.targets.name.assembly import from_names

        data = from_names(lm, self.subjects, self.keep, seed, progress, self.extent)
        return replace(data, probe_set=self.with_questions(data.probe_set, seed))

    def probe_set(self, original: "Weights", seed: int, progress: Progress) -> ProbeSet:
        return self.unlearning_data(original.loaded(), Wanted(), seed, progress).probe_set
