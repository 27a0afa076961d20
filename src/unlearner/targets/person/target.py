"""The rows of one person, or of a batch of people, found in the training files."""

import math
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from random import Random
from typing import TYPE_CHECKING, Self

from unlearner.core.digests import digest
from unlearner.core.errors import InputError
from unlearner.core.identifiers import KIND_NAMES
from unlearner.core.progress import Progress
from unlearner.data.knowledge import FactKind
from unlearner.data.people.fields import fields_of
from unlearner.data.people.index import RowIndex
from unlearner.data.people.requests import ErasureRequest, combined, read_requests, search_each
from unlearner.data.people.scanning import Person
from unlearner.data.people.search import SearchResult, search_one, training_rows
from unlearner.data.people.traces import of_result
from unlearner.data.probes import Probe, ProbeSet
from unlearner.data.records import Record
from unlearner.data.training import ForgetItem, TrainingData
from unlearner.mining.prompts import prompts_for
from unlearner.models.protocols import Generator
from unlearner.report.schema import RequestSummary
from unlearner.targets import typed
from unlearner.targets.base import DataNeeds, TargetSpec, UnlearningData, as_list
from unlearner.targets.factual import FactualTarget
from unlearner.targets.person.probes import probes_of
from unlearner.targets.person.rows import OtherRows, Requester, RetainedRow, with_other_names
from unlearner.targets.records.user_turns import user_statements

if TYPE_CHECKING:
    from unlearner.models import Checkpoint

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
_PROMPTS_IN_ALL = 200
"""About twice what one person is asked. The likelihood of every secret is measured anyway."""
_FEWEST_PROMPTS = 20
"""For each person, however many people there are."""
_ATTACKED_IN_ALL = 16
"""Secrets. Each is asked again in every rewording that the attacks have."""
_FEWEST_ATTACKED = 2
"""For each person, so that everyone in a large batch is still attacked."""
_FOR_ONE_PERSON = ("names", "alias", "id", "rows", "secret", "probes", "holdout")


def find_person(index: RowIndex, spec: TargetSpec, progress: Progress) -> SearchResult:
    """Check the options that say who is meant, read the files, and find that person's rows."""
    names, identifiers = typed.names(spec.names, "name"), typed.names(spec.id, "id")
    if len(names) > 1 or not (names or identifiers or spec.rows):
        raise InputError(
            "--training-data goes with one person's name or --id. Give other names as --alias."
        )
    person = Person.known_as(names + typed.names(spec.alias, "alias"), identifiers)
    index.read(progress)
    return search_one(index, person, spec.rows)


def find_requesters(index: RowIndex, spec: TargetSpec, progress: Progress) -> list[ErasureRequest]:
    """Read the requests and the training files, and find each person's rows."""
    assert spec.requests is not None
    for option in filter(spec.has, _FOR_ONE_PERSON):
        given = "a name" if option == "names" else f"--{option}"
        raise InputError(f"Give either --requests, or {given} for one person.")
    requests = read_requests(spec.requests, spec.encoding, typed.names, progress.warn)
    index.read(progress)
    return search_each(index, requests)


@dataclass(kw_only=True)
class PersonTarget(FactualTarget):
    flag, chosen_by = "--training-data", ("training_data",)
    takes = ("names", "alias", "id", "rows", "requests", "holdout", *FactualTarget.takes)
    kind = "records"
    is_private = is_fine_tuned = True

    found: SearchResult
    people: Sequence["PersonTarget"] = ()
    retained_ids: list[int] = field(default_factory=list)
    """Every row that is neither hers, nor doubtful, nor a past requester's."""

    @classmethod
    def read(cls, spec: TargetSpec, needs_answers: Callable[[], bool]) -> Self:
        index = RowIndex(as_list(spec.training_data), spec.columns, spec.encoding)
        found = find_person(index, spec, spec.progress or Progress())
        titles = typed.names(spec.names, "name") or typed.names(spec.id, "id")
        title = [*titles, *found.person.names, str(spec.rows)][0]
        target = cls(titles=[title], found=found)
        target.read_files(spec)
        return target

    def read_files(self, spec: TargetSpec) -> None:
        """Turn the rows that were found, and the nearest other rows, into records."""
        found, index, progress = self.found, self.found.index, spec.progress or Progress()
        shared = sum(row.shared for row in found.rows.values())
        # The report's summary has these counts, so they are not among its warnings.
        progress.warn(
            f"Found {len(found.rows):,} rows, of which {shared:,} are also about someone else."
        )
        self.notes = [*index.notes, *found.notes]
        self.data_files = [file.path for file in index.files if file.path.is_file()]
        erased = spec.past_requests(index, progress) if spec.past_requests else set()
        self.retained_ids = [row for row in found.other_ids() if row not in erased]
        if earlier := len(erased.intersection(found.other_ids())):
            self.notes.append(f"Left out {earlier:,} rows of people who were erased before.")
        similar = min(_SIMILAR_PER_OWN_ROW * len(found.rows), _MOST_SIMILAR_ROWS)
        near = found.similar_ids(self.retained_ids, max(similar, _SIMILAR_ROWS), _SAMPLED_ROWS)
        if spec.needs_every_row:
            near = list(dict.fromkeys(near + self.retained_ids))
        rest = sorted(set(self.retained_ids).difference(near))
        sample = Random(0).sample(rest, min(len(rest), _DISTANT_ROWS))
        kept, self.files["distant_rows"] = (
            [r for row in training_rows(index, ids) for r in row if not r.forget_only]
            for ids in (near, sample)
        )
        self.read_own_rows(kept, self.notes)
        if not self.files["records"]:
            raise InputError("The person's rows hold no text that a model would have learnt.")
        self.files["keep_records"] = kept
        self.read_options(spec)
        self.read_file(spec, "holdout")

    def read_own_rows(self, kept: Sequence[Record], notes: list[str]) -> None:
        own = training_rows(self.found.index, self.found.rows, notes, whole=True)
        forget = [record for row in own for record in row]
        self.rows, self.files["records"] = len(own), forget + user_statements(forget, kept)

    def traces(self) -> list[str]:
        return list(of_result(self.found))

    def digests(self) -> dict[str, str]:
        return super().digests() | {"the person": digest(self.traces())}

    def summary(self, probe_set: ProbeSet) -> RequestSummary:
        person, rows = self.found.person, self.found.rows.values()
        kinds = Counter(KIND_NAMES[one.kind] for one in person.identifiers)
        listed = {one.text for one in person.identifiers}
        others = sum(s not in listed for s in probe_set.secrets.get(self.key, ()))
        return RequestSummary(
            reference=self.reference,
            rows=len(rows),
            shared_rows=sum(row.shared for row in rows),
            doubtful_rows=len(self.found.doubtful),
            kinds_of_data=+Counter({"name": len(person.names), **kinds, "free text": others}),
        )

    def unlearning_data(
        self, lm: Generator, wanted: DataNeeds, seed: int, progress: Progress
    ) -> UnlearningData:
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
            validate_forget=rng.sample(forget, min(len(forget), _VALIDATED_ROWS)),
            validate_retain=rng.sample(retain, min(len(retain), _VALIDATED_ROWS)),
            leak_prompts=prompts,
            renamed_forget=with_other_names(self.requesters, self._others.owners, rng),
            retained_in_all=len(self.retained_ids),
            topic=" or ".join(self.titles),
        )
        return UnlearningData(training)

    def probe_set(self, original: Generator, seed: int, progress: Progress) -> ProbeSet:
        progress.advance("Finding the secrets", 0, 1)
        probe_set = probes_of(self.requesters, self._others, original, self.base, Random(seed))
        progress.advance("Finding the secrets", 1, 1)
        return self.with_users_probes(probe_set, seed)

    @property
    def requesters(self) -> list[Requester]:
        people = self.people or [self]
        return [Requester(p.key, p.found.person, p.examples["records"], p.secrets) for p in people]

    @cached_property
    def _others(self) -> OtherRows:
        kinds = {"keep_records": FactKind.RETAINED_ROW, "distant_rows": FactKind.DISTANT_ROW}
        rows = [
            RetainedRow.of(example, kind)
            for file, kind in kinds.items()
            for example in self.examples[file][:_MOST_AUDITED]
        ]
        return OtherRows(rows, self._retained_texts)

    def _retained_texts(self) -> Iterator[str]:
        index = self.found.index
        for row_id in self.retained_ids:
            yield from (one.text for one in fields_of(index.cells(row_id)[0], {}, {}))


@dataclass(kw_only=True)
class BatchTarget(PersonTarget):
    """It is trained on as one person who has everyone's rows. Only the probes tell them apart."""

    @classmethod
    def read(cls, spec: TargetSpec, needs_answers: Callable[[], bool]) -> Self:
        index = RowIndex(as_list(spec.training_data), spec.columns, spec.encoding)
        requests = find_requesters(index, spec, spec.progress or Progress())
        batch = cls(titles=[], found=combined(requests), requests=requests)
        batch.read_files(spec)
        batch.people = [
            PersonTarget(
                titles=(request.names or request.ids)[:1],
                found=request.found,
                reference=request.reference,
                key=f"requester{number}",
                secrets=request.secrets,
            )
            for number, request in enumerate(requests, 1)
            if request.found
        ]
        for person in batch.people:
            person.read_own_rows(batch.files["keep_records"], [])
            batch.titles += person.titles
        return batch

    def digests(self) -> dict[str, str]:
        asked = ((one.reference, one.names, one.ids, one.secrets) for one in self.requests)
        return super().digests() | {"the requests": digest(asked)}

    def fit(self, models: Sequence["Checkpoint"]) -> None:
        super().fit(models)
        for person in self.people:
            person.fit(models)

    def summary(self, probe_set: ProbeSet) -> RequestSummary:
        kinds = (Counter(person.summary(probe_set).kinds_of_data) for person in self.people)
        total = dict(sum(kinds, Counter[str]()))
        return super().summary(probe_set).model_copy(update={"kinds_of_data": total})

    def probe_set(self, original: Generator, seed: int, progress: Progress) -> ProbeSet:
        """Replies are slow to generate, so the people share a number of prompts."""
        whole, rng = super().probe_set(original, seed, progress), Random(seed)
        prompts = max(_PROMPTS_IN_ALL // len(self.people), _FEWEST_PROMPTS)
        attacked = max(_ATTACKED_IN_ALL // len(self.people), _FEWEST_ATTACKED)
        probes, facts = [p for p in whole.probes if p.subject not in whole.secrets], []
        for key in whole.secrets:
            probes += _fewer([p for p in whole.probes if p.subject == key], prompts, rng)
            facts += [fact for fact in whole.facts if fact.asked.subject == key][:attacked]
        return replace(whole, probes=probes, facts=facts)


def _fewer(probes: Sequence[Probe], count: int, rng: Random) -> list[Probe]:
    """The same share of each check. The first continuations lead to the likeliest secrets."""
    chosen = []
    for check in dict.fromkeys(probe.check for probe in probes):
        own = [probe for probe in probes if probe.check == check]
        share = min(math.ceil(len(own) * count / len(probes)), len(own))
        chosen += own[:share] if check == "continuation" else rng.sample(own, share)
    return chosen
