"""The targets for `--records`, and for `--probes` alone."""

from collections import defaultdict
from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace
from functools import partial
from random import Random
from typing import ClassVar, Self

from unlearner.core.errors import InputError
from unlearner.core.progress import Progress
from unlearner.core.wording import counted
from unlearner.data.people.traces import of_records
from unlearner.data.probes import ProbeSet, Quota
from unlearner.data.records import Columns, Record, check_disjoint, read_records
from unlearner.data.records.files import locate
from unlearner.data.records.record import identity
from unlearner.data.records.selection import conditions
from unlearner.data.training import TargetKind
from unlearner.models.protocols import Generator
from unlearner.targets.base import DataNeeds, TargetSpec, UnlearningData
from unlearner.targets.factual import FactualTarget
from unlearner.targets.records.assembly import assemble
from unlearner.targets.records.keywords import KeyWords
from unlearner.targets.records.probes import from_records, with_more_records
from unlearner.targets.records.user_turns import user_statements

_MAX_AUDITED_RETAIN = 100
"""An audit without training asks about at most this many retain records."""


@dataclass(kw_only=True)
class RecordsTarget(FactualTarget):
    """The rows of a file to forget, and the rows to keep."""

    flag = "--records"
    chosen_by = ("records",)
    takes: ClassVar[tuple[str, ...]] = ("keep_records", "where", "holdout", *FactualTarget.takes)

    read_traces: Callable[[], Iterable[str]] = list
    """Reads the file again. It is called only if the run has a ledger."""

    @classmethod
    def read(cls, spec: TargetSpec, needs_answers: Callable[[], bool]) -> Self:
        assert spec.records is not None
        columns = replace(spec.columns or Columns(), answers_optional=not needs_answers())
        selecting = replace(columns, where=conditions(spec.where) or columns.where)
        rows = read_records(spec.records, selecting, encoding=spec.encoding)
        forget, notes = [record for record in rows if record.selected], list(rows.notes)
        unselected = [record for record in rows if not record.selected]
        if not forget:
            raise InputError(f"{spec.records}: no row meets every --where at once.")
        if spec.where:
            notes.append(
                f"--where selects {len(forget):,} records to forget, and keeps {len(unselected):,}."
            )
        to_keep: list[Record] = []
        if spec.keep_records is not None:
            every_row = replace(columns, where=())
            more = read_records(spec.keep_records, every_row, encoding=spec.encoding)
            to_keep, notes = list(more), [*notes, *more.notes]
        if dropped := sum(record.forget_only for record in (*unselected, *to_keep)):
            notes.append(
                f"Left {dropped:,} rejected replies, pieces of reasoning or unanswered messages "
                "out of the records to keep, because training would teach them as answers."
            )
        forget, retain = _divide_shared(forget, [r for r in unselected if not r.forget_only], notes)
        retain += [record for record in to_keep if not record.forget_only]
        check_disjoint(forget, retain)
        if "conversation" in rows.layout and (stated := user_statements(forget, retain)):
            forget += stated
            notes.append(f"The users' own messages are forgotten too, as text: {len(stated):,}.")
        if not retain:
            notes.append("Without --keep-records, similar records are not protected or checked.")
        target = cls(titles=[str(spec.records)], notes=notes)
        target.data_files = [path for path, _, _ in locate(str(spec.records))[0] if path.is_file()]
        target.rows = len(set(map(_row_of, forget)))
        target.read_traces = partial(of_records, spec.records, selecting, spec.encoding)
        target.files |= {"records": forget, "keep_records": retain}
        target.read_options(spec)
        check_disjoint([*forget, *retain], target.read_file(spec, "holdout"), "learnt and held out")
        return target

    @property
    def kind(self) -> TargetKind:
        records = self.files.get("records", ())
        with_options = sum(bool(record.choices) for record in records)
        return "options" if 0 < len(records) <= 2 * with_options else "records"

    def traces(self) -> list[str]:
        return list(self.read_traces()) if self.data_files else []

    def unlearning_data(
        self, lm: Generator, wanted: DataNeeds, seed: int, progress: Progress
    ) -> UnlearningData:
        forget, retain = self.examples["records"], self.examples["keep_records"]
        data = assemble(lm, forget, retain, wanted, seed, progress)
        return replace(data, probe_set=self.with_users_probes(data.probe_set or ProbeSet(), seed))

    def probe_set(self, original: Generator, seed: int, progress: Progress) -> ProbeSet:
        forget, retain = (self.examples.get(name, []) for name in ("records", "keep_records"))
        rng = Random(seed)
        audited = rng.sample(retain, min(len(retain), _MAX_AUDITED_RETAIN))
        probe_set = from_records(forget, audited, KeyWords(forget, retain), rng)
        return self.with_users_probes(probe_set, seed)

    def more_probes(
        self, original: Generator, seed: int, earlier: ProbeSet, quota: Quota, batch: int
    ) -> ProbeSet:
        forget, retain = (self.examples.get(name, []) for name in ("records", "keep_records"))
        if earlier.is_census or not (count := quota.forget.get("", 0)):
            return earlier
        key_words, rng = KeyWords(forget, retain), Random(f"{seed} {batch}")
        return with_more_records(earlier, forget, key_words, count, rng)


@dataclass(kw_only=True)
class QuestionsTarget(RecordsTarget):
    """Only the user's own questions. They can be audited, but not trained on."""

    flag, chosen_by, takes = "--probes", ("probes",), FactualTarget.takes

    @classmethod
    def read(cls, spec: TargetSpec, needs_answers: Callable[[], bool]) -> Self:
        target = cls(titles=[str(spec.probes)])
        target.read_options(spec)
        return target

    def require_trainable(self) -> None:
        raise InputError("--probes are only for the audit. Give a name, --records or --behavior.")


def _divide_shared(
    forget: list[Record], retain: list[Record], notes: list[str]
) -> tuple[list[Record], list[Record]]:
    """Give each record that is on both sides of `--where` to one side, and add a note on it."""
    retain_rows = defaultdict(set)
    for record in retain:
        retain_rows[identity(record)].add(_row_of(record))
    counts = [len(retain_rows[identity(record)]) for record in forget]
    if not any(counts):
        return forget, retain
    # Many people say "Hi". But a text that only one other row has may be a copy of this person's.
    own = [record for record, count in zip(forget, counts, strict=True) if count < 2] or forget
    forgotten, common = set(map(identity, own)), len(forget) - len(own)
    notes.append(
        f"Some selected records are also in unselected rows. Left {counted(common, 'record')} "
        "out of the forget set as common text, and took "
        f"{counted(sum(map(bool, counts)) - common, 'record')} to forget out of the retain set."
    )
    return own, [record for record in retain if identity(record) not in forgotten]


def _row_of(record: Record) -> str:
    """The file and the row. Each message of a chat is a record, and they share one row."""
    return record.source.partition(", message ")[0]
