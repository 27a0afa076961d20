"""A person's rows, found in the training files."""

from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path
from random import Random
from typing import TYPE_CHECKING, Self

from unlearner.core.digests import digest
from unlearner.core.errors import InputError
from unlearner.core.progress import Progress
from unlearner.data.probes import ProbeSet
from unlearner.data.training import TargetKind
from unlearner.targets import typed
from unlearner.targets.base import Names, TargetSpec, UnlearningData, Wanted, as_list
from unlearner.targets.factual import FactualTarget

if TYPE_CHECKING:
    from unlearner.data.people.index import RowIndex
    from unlearner.data.people.scanning import Person
    from unlearner.data.people.search import SearchResult
    from unlearner.models import LM
    from unlearner.models.protocols import Generator
    from unlearner.targets.person.secrets import Register

# How many of the other rows training holds in place: the most similar, and a sample of the rest.
_SIMILAR_ROWS = 300
_SAMPLED_ROWS = 200


def find_person(
    index: "RowIndex",
    names: Names,
    aliases: Names,
    ids: Names,
    rows: str | Path | None,
    progress: Progress,
) -> "SearchResult":
    """Check the options that say who is meant, read the files, and find that person's rows."""
    from unlearner.data.people.scanning import Person
    from unlearner.data.people.search import require_rows, search, search_with_rows

    given, identifiers = typed.names(names, "name"), typed.names(ids, "id")
    if len(given) > 1 or not (given or identifiers or rows):
        raise InputError(
            "--training-data goes with one person's name or --id. Give other names as --alias."
        )
    person = Person.known_as(given + typed.names(aliases, "alias"), identifiers)
    index.read(progress)
    result = search(index, [person])[0] if rows is None else search_with_rows(index, person, rows)
    require_rows(result)
    return result


@dataclass(kw_only=True)
class PersonTarget(FactualTarget):
    flag, chosen_by = "--training-data", ("training_data",)
    takes = ("names", "alias", "id", "rows", "holdout")
    is_private = True

    person: "Person"
    row_traces: list[str] = field(default_factory=list)

    @classmethod
    def read(cls, spec: TargetSpec, needs_answers: Callable[[], bool]) -> Self:
        from unlearner.data.people import traces
        from unlearner.data.people.index import RowIndex
        from unlearner.data.people.search import training_rows

        index = RowIndex(as_list(spec.training_data), spec.columns, spec.encoding)
        progress = spec.progress or Progress()
        result = find_person(index, spec.names, spec.alias, spec.id, spec.rows, progress)
        shared = sum(match.shared for match in result.matches)
        found = (
            f"Found {len(result.matches):,} rows, of which {shared:,} are also about someone else."
        )
        notes = [found, *index.notes, *result.notes]
        own = training_rows(index, (match.id for match in result.matches), notes, whole=True)
        kept = training_rows(index, result.similar_ids(_SIMILAR_ROWS, _SAMPLED_ROWS))
        titles = typed.names(spec.names, "name") or typed.names(spec.id, "id")
        target = cls(
            titles=titles[:1] or [*result.person.names[:1]] or [str(spec.rows)],
            notes=notes,
            person=result.person,
            row_traces=list(traces.of_result(result)),
            rows=len(own),
            data_files=[file.path for file in index.files if file.path.is_file()],
        )
        target.files["records"] = [record for row in own for record in row.records]
        target.files["keep_records"] = [r for row in kept for r in row.records if not r.forget_only]
        if not target.files["records"]:
            raise InputError("The person's rows hold no text that a model would have learnt.")
        target.read_file(spec, "probes")
        target.read_file(spec, "holdout")
        return target

    @property
    def kind(self) -> TargetKind:
        return "records"

    @property
    def has_retain_records(self) -> bool:
        return bool(self.files["keep_records"])

    def traces(self) -> list[str]:
        return self.row_traces

    def digests(self) -> dict[str, str]:
        return super().digests() | {"the person": digest(self.row_traces)}

    def unlearning_data(
        self, lm: "LM", wanted: Wanted, seed: int, progress: Progress
    ) -> UnlearningData:
        from unlearner.models.writer import Writer
        from unlearner.targets.everyday import everyday_text, short_exchanges
        from unlearner.targets.person.assembly import assemble

        writer, tick = Writer(lm, seed), progress.stage("Preparing the rows")
        tick(0, 1)
        everyday = everyday_text(writer) + short_exchanges(writer)[::2]
        training = assemble(lm, self._register(), everyday, writer.random)
        tick(1, 1)
        return UnlearningData(training)

    def probe_set(self, original: "Generator", seed: int, progress: Progress) -> ProbeSet:
        from unlearner.targets.person.probes import probes_of

        holdout = self.examples.get("holdout", [])
        return self.with_questions(probes_of(self._register(), holdout, Random(seed)), seed)

    def _register(self) -> "Register":
        from unlearner.targets.person.secrets import Register

        return Register(self.person, self.examples["records"], self.examples["keep_records"])
