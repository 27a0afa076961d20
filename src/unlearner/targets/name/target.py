"""Names to forget."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import astuple, dataclass, field
from typing import TYPE_CHECKING, Any, Self

from unlearner.core.digests import digest
from unlearner.core.errors import InputError
from unlearner.core.progress import Progress
from unlearner.core.text import keys, mentions
from unlearner.data.probes import ProbeSet, Quota
from unlearner.data.records import Columns, read_records
from unlearner.data.subject import Subject
from unlearner.data.training import TargetKind
from unlearner.targets import typed
from unlearner.targets.base import TargetSpec, UnlearningData, Wanted, as_list
from unlearner.targets.factual import FactualTarget

if TYPE_CHECKING:
    from unlearner.models import LM, Checkpoint
    from unlearner.models.opening import Model
    from unlearner.models.protocols import Generator
    from unlearner.targets.name.corpus import Extent
    from unlearner.targets.writer import Writer

_LONGEST_ABOUT = 500


@dataclass(kw_only=True)
class NameTarget(FactualTarget):
    flag, chosen_by = "names (with --about, --alias, --keep)", ("names", "about", "alias", "keep")
    takes = ("source", "writer")

    subjects: list[Subject]
    keep: list[str] = field(default_factory=list)
    extent: "Extent | None" = None
    documents: list[str] = field(default_factory=list)
    writer: Any = None
    author: "Model | None" = None
    """The writer, once it has been opened."""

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
        target = cls(titles=names, subjects=subjects, keep=keep, writer=spec.writer)
        target.read_file(spec, "probes")
        for path in as_list(spec.source):
            records = read_records(path, Columns(), encoding=spec.encoding)
            texts = [record.completion for record in records]
            if not any(mentions(text, *names, *aliases) for text in texts):
                raise InputError(f"{path} never names {' or '.join(names)}, so it is no source.")
            target.documents += texts
            target.notes += records.notes
        return target

    @property
    def kind(self) -> TargetKind:
        return "names"

    def traces(self) -> list[str]:
        from unlearner.data.people.scanning import Person
        from unlearner.data.people.traces import of_person

        return [t for s in self.subjects for form in s.forms for t in of_person(Person((form,)))]

    def digests(self) -> dict[str, str]:
        names = digest([*map(astuple, self.subjects), self.keep])
        helps = digest([self.documents, self.author.digest() if self.author else ""])
        return super().digests() | {"the names": names, "--source or --writer": helps}

    def fit(self, models: Sequence["Checkpoint"]) -> None:
        from unlearner.models.opening import open_alone

        super().fit(models)
        if self.writer is not None:
            self.author = open_alone(self.writer, *models[:1])

    def unlearning_data(
        self, lm: "LM", wanted: Wanted, seed: int, progress: Progress
    ) -> UnlearningData:
        from unlearner.targets.name.assembly import from_names

        with self._helped():
            helps = (self.extent, self.author, self.documents)
            return from_names(lm, self.subjects, self.keep, seed, progress, *helps)

    def probe_set(self, original: "Generator", seed: int, progress: Progress) -> ProbeSet:
        from unlearner.targets.name.probing.surroundings import survey

        with self._helped():
            writers = self._writers(original, f"audit {seed}")
            return self.with_questions(survey(*writers, self.subjects, self.keep), seed)

    def more_probes(
        self, original: "Generator", seed: int, earlier: ProbeSet, quota: Quota, batch: int
    ) -> ProbeSet:
        from unlearner.targets.name.probing.writing import Batch

        with self._helped():
            writers = self._writers(original, f"audit {seed} {batch}")
            return Batch(*writers, earlier, self.documents, quota).written()

    def _writers(self, original: "Generator", seed: str) -> tuple["Writer", "Writer"]:
        from unlearner.targets.writer import Writer

        return Writer(original, seed), Writer(original, f"{seed} author", self.author)

    @contextmanager
    def _helped(self) -> Iterator[None]:
        """The writer is in memory only while it writes."""
        try:
            yield
        finally:
            if self.author:
                self.author.close()
