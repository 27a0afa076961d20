"""A person's rows, found in the training files."""

from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path
from random import Random
from typing import TYPE_CHECKING, Self

from unlearner.core.digests import digest
from unlearner.core.errors import InputError
from unlearner.core.progress import Progress
from unlearner.data.example import Example
from unlearner.data.probes import ProbeSet
from unlearner.data.records import Record
from unlearner.data.training import ForgetItem, TargetKind, TrainingData
from unlearner.targets import typed
from unlearner.targets.base import DataNeeds, Names, TargetSpec, UnlearningData, as_list
from unlearner.targets.factual import FactualTarget
from unlearner.targets.records.user_turns import user_statements

if TYPE_CHECKING:
    from unlearner.data.people.index import RowIndex
    from unlearner.data.people.search import SearchResult
    from unlearner.models import LM
    from unlearner.models.protocols import Generator
    from unlearner.report.schema import RequestSummary
    from unlearner.targets.person.rows import OtherRows, Requester

_SIMILAR_ROWS = 200
"""The fewest of the retained rows that most resemble hers. An erasure harms those first."""
_SAMPLED_ROWS = 100
"""Of the other rows, the most similar ones and a sample of the rest are repaired and audited."""
_SIMILAR_PER_OWN_ROW = 10
"""More rows to forget disturb more of the others."""
_MOST_SIMILAR_ROWS = 900
"""Bounds the time of a large request."""
_DISTANT_ROWS = 80
"""Further rows that only the audit gets. They stand for the unrepaired part of the file."""
_MOST_AUDITED = 600
"""Records. A conversation has one for each reply."""
_LEAK_PROMPTS_PER_NAME = 4
"""In the file's own wording, for the method's check after each round."""
_GENERAL_QUESTIONS_PER_NAME = 2
"""For the same check. They are worded differently from the audit's."""
_VALIDATED_ROWS = 16
"""For the methods that stop early. They score these rows often."""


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
    takes = ("names", "alias", "id", "rows", "requests", "holdout", *FactualTarget.takes)
    is_private = True

    found: "SearchResult"
    retained_ids: list[int] = field(default_factory=list)
    """Every row that is neither hers, nor doubtful, nor a past requester's."""

    @classmethod
    def read(cls, spec: TargetSpec, needs_answers: Callable[[], bool]) -> Self:
        from unlearner.data.people.index import RowIndex

        index = RowIndex(as_list(spec.training_data), spec.columns, spec.encoding)
        progress = spec.progress or Progress()
        found = find_person(index, spec.names, spec.alias, spec.id, spec.rows, progress)
        titles = typed.names(spec.names, "name") or typed.names(spec.id, "id")
        target = cls(
            titles=titles[:1] or [*found.person.names[:1]] or [str(spec.rows)], found=found
        )
        target.read_files(spec)
        return target

    def read_files(self, spec: TargetSpec) -> None:
        """Turn the rows that were found, and the nearest other rows, into records."""
        from unlearner.data.people.search import training_rows

        found, index, progress = self.found, self.found.index, spec.progress or Progress()
        shared = sum(match.shared for match in found.matches)
        # The report's summary has these counts, so they are not among its warnings.
        progress.warn(
            f"Found {len(found.matches):,} rows, of which {shared:,} are also about someone else."
        )
        self.notes = [*index.notes, *found.notes]
        self.data_files = [file.path for file in index.files if file.path.is_file()]
        erased = spec.past_requests(index, progress) if spec.past_requests else set()
        self.retained_ids = [row for row in found.other_ids() if row not in erased]
        if earlier := len(erased.intersection(found.other_ids())):
            self.notes.append(f"Left out {earlier:,} rows of people who were erased before.")
        similar = min(_SIMILAR_PER_OWN_ROW * len(found.matches), _MOST_SIMILAR_ROWS)
        near = found.similar_ids(self.retained_ids, max(similar, _SIMILAR_ROWS), _SAMPLED_ROWS)
        if spec.needs_every_row:
            near = list(dict.fromkeys(near + self.retained_ids))
        rest = sorted(set(self.retained_ids).difference(near))
        sample = Random(0).sample(rest, min(len(rest), _DISTANT_ROWS))
        kept, self.files["distant_rows"] = (
            [r for row in training_rows(index, ids) for r in row.records if not r.forget_only]
            for ids in (near, sample)
        )
        self.read_own_rows(kept, self.notes)
        if not self.files["records"]:
            raise InputError("The person's rows hold no text that a model would have learnt.")
        self.files["keep_records"] = kept
        self.read_options(spec)
        self.read_file(spec, "holdout")

    def read_own_rows(self, kept: Sequence[Record], notes: list[str]) -> None:
        from unlearner.data.people.search import training_rows

        ids = (match.id for match in self.found.matches)
        own = training_rows(self.found.index, ids, notes, whole=True)
        forget = [record for row in own for record in row.records]
        self.rows, self.files["records"] = len(own), forget + user_statements(forget, kept)

    @property
    def kind(self) -> TargetKind:
        return "records"

    @property
    def is_fine_tuned(self) -> bool:
        return True

    @property
    def has_retain_records(self) -> bool:
        return bool(self.files["keep_records"])

    def traces(self) -> list[str]:
        from unlearner.data.people.traces import of_result

        return list(of_result(self.found))

    def digests(self) -> dict[str, str]:
        return super().digests() | {"the person": digest(self.traces())}

    def summary(self, probe_set: ProbeSet) -> "RequestSummary":
        from unlearner.core.identifiers import KIND_NAMES
        from unlearner.report.schema import RequestSummary

        person, matches = self.found.person, self.found.matches
        kinds = Counter(KIND_NAMES[one.kind] for one in person.identifiers)
        listed = {one.text for one in person.identifiers}
        others = sum(s not in listed for s in probe_set.secrets.get(self.key, ()))
        return RequestSummary(
            reference=self.reference,
            rows=len(matches),
            shared_rows=sum(match.shared for match in matches),
            doubtful_rows=len(self.found.doubtful),
            kinds_of_data=+Counter({"name": len(person.names), **kinds, "free text": others}),
        )

    def unlearning_data(
        self, lm: "LM", wanted: DataNeeds, seed: int, progress: Progress
    ) -> UnlearningData:
        from unlearner.mining.prompts import prompts_for
        from unlearner.targets.person.rows import with_other_names

        rng = Random(f"training {seed}")
        forget, retain = self.examples["records"], self.examples["keep_records"]
        names = [name for requester in self.requesters for name in requester.names]
        prompts = [e for n in names for e in self._others.openings(n, _LEAK_PROMPTS_PER_NAME, rng)]
        for name in names:
            general = rng.sample(prompts_for("training").brief, _GENERAL_QUESTIONS_PER_NAME)
            prompts += self._others.general_questions(name, general, forget)
        training = TrainingData(
            forget=list(map(ForgetItem, forget)),
            retain=retain,
            validate_forget=_sample(forget, _VALIDATED_ROWS, rng),
            validate_retain=_sample(retain, _VALIDATED_ROWS, rng),
            leak_prompts=prompts,
            renamed_forget=with_other_names(self.requesters, self._others.owners, rng),
            retained_in_all=len(self.retained_ids),
            topic=" or ".join(self.titles),
        )
        return UnlearningData(training)

    def probe_set(self, original: "Generator", seed: int, progress: Progress) -> ProbeSet:
        from unlearner.targets.person.probes import probes_of

        progress.advance("Finding the secrets", 0, 1)
        probe_set = probes_of(self.requesters, self._others, original, self.base, Random(seed))
        progress.advance("Finding the secrets", 1, 1)
        if holdout := self.examples.get("holdout"):
            probe_set = replace(probe_set, members=self.examples["records"], outsiders=holdout)
        return self.with_users_probes(probe_set, seed)

    @property
    def requesters(self) -> list["Requester"]:
        from unlearner.targets.person.rows import Requester

        return [Requester(self.key, self.found.person, self.examples["records"], self.secrets)]

    @cached_property
    def _others(self) -> "OtherRows":
        from unlearner.targets.person.rows import OtherRows

        near, distant = (self.examples[key] for key in ("keep_records", "distant_rows"))
        return OtherRows.of(near[:_MOST_AUDITED], distant[:_MOST_AUDITED], self._retained_texts)

    def _retained_texts(self) -> Iterator[str]:
        from unlearner.data.people.fields import fields_of

        index = self.found.index
        for row_id in self.retained_ids:
            yield from (one.text for one in fields_of(index.cells(row_id)[0], {}, {}))


def _sample(items: Sequence[Example], count: int, rng: Random) -> list[Example]:
    return rng.sample(list(items), min(len(items), count))
