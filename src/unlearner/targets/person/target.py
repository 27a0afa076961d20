"""A person's rows, found in the training files."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from random import Random
from typing import TYPE_CHECKING, Self

from unlearner.core.digests import digest
from unlearner.core.errors import InputError
from unlearner.core.progress import Progress
from unlearner.data.people import traces
from unlearner.data.people.files import TrainingFile, open_files
from unlearner.data.people.person import Person
from unlearner.data.people.rows import Row
from unlearner.data.probes import ProbeSet
from unlearner.data.records import Columns, Record
from unlearner.data.records.layouts.build import build_records
from unlearner.data.records.selection import Selection
from unlearner.data.records.table import Table
from unlearner.data.training import TargetKind
from unlearner.targets import typed
from unlearner.targets.base import Names, TargetSpec, UnlearningData, Wanted, as_list
from unlearner.targets.factual import FactualTarget

if TYPE_CHECKING:
    from unlearner.models import LM
    from unlearner.models.protocols import Generator
    from unlearner.targets.person.secrets import Register


def person_asked_for(names: Names, aliases: Names, ids: Names = ()) -> Person:
    given, identifiers = typed.names(names, "name"), typed.names(ids, "id")
    if len(given) > 1 or not (given or identifiers):
        raise InputError(
            "--training-data goes with one person's name or --id. Give other names as --alias."
        )
    return Person.known_as(given + typed.names(aliases, "alias") + identifiers)


@dataclass(kw_only=True)
class PersonTarget(FactualTarget):
    flag, chosen_by = "--training-data", ("training_data",)
    takes = ("names", "alias", "id", "rows", "holdout")
    is_private = True

    person: Person
    row_traces: list[str] = field(default_factory=list)

    @classmethod
    def read(cls, spec: TargetSpec, needs_answers: Callable[[], bool]) -> Self:
        from unlearner.data.people.retained import retained
        from unlearner.data.people.search import search

        if spec.rows is not None:
            raise InputError("--rows is not supported yet.")
        asked = person_asked_for(spec.names, spec.alias, spec.id)
        columns = spec.columns or Columns()
        files = open_files(as_list(spec.training_data), columns, spec.encoding)
        dossier = search(asked, files, spec.progress or Progress())
        own = [(match.file, match.row) for match in dossier.matches]
        kept = _records(retained(dossier, files, spec.progress or Progress()), columns)
        shared = sum(match.shared for match in dossier.matches)
        found = f"Found {len(own):,} rows, of which {shared:,} are also about someone else."
        target = cls(
            titles=typed.names(spec.names, "name") or typed.names(spec.id, "id")[:1],
            notes=[found, *dossier.notes],
            person=dossier.person,
            row_traces=list(traces.of_dossier(dossier)),
            rows=len(own),
            data_files=[file.path for file in files],
        )
        target.files["records"] = _records(own, columns)
        target.files["keep_records"] = [record for record in kept if not record.forget_only]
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
        from unlearner.targets.everyday import everyday_text, short_exchanges
        from unlearner.targets.person.assembly import assemble
        from unlearner.targets.writer import Writer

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


def _records(rows: Sequence[tuple[TrainingFile, Row]], columns: Columns) -> list[Record]:
    tables: dict[str, Table] = {}
    for file, row in rows:
        tables.setdefault(file.origin, Table(file.origin)).add_named(row.place, row.cells.items())
    filled = (table for table in tables.values() if table.rows)
    return [record for table in filled for record in build_records(table, columns, Selection(()))]
