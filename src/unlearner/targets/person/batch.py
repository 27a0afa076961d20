"""Several people's rows, erased in one edit of the model."""

import math
from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from random import Random
from typing import TYPE_CHECKING, Self

from unlearner.core.digests import digest
from unlearner.core.errors import InputError
from unlearner.core.progress import Progress
from unlearner.data.probes import Probe, ProbeSet
from unlearner.targets import typed
from unlearner.targets.base import TargetSpec, as_list
from unlearner.targets.person.target import PersonTarget

if TYPE_CHECKING:
    from unlearner.data.people.index import RowIndex
    from unlearner.data.people.requests import ErasureRequest
    from unlearner.models import Checkpoint
    from unlearner.models.protocols import Generator
    from unlearner.report.schema import RequestSummary
    from unlearner.targets.person.rows import Requester

_FOR_ONE_PERSON = ("names", "alias", "id", "rows", "secret", "probes", "holdout")
_PROMPTS_IN_ALL = 200
"""About twice what one person is asked. The likelihood of every secret is measured anyway."""
_FEWEST_PROMPTS = 20
"""For each person, however many people there are."""
_ATTACKED_IN_ALL = 16
"""Secrets. Each is asked again in every rewording that the attacks have."""
_FEWEST_ATTACKED = 2
"""For each person, so that everyone in a large batch is still attacked."""


def find_requesters(
    index: "RowIndex", spec: TargetSpec, progress: Progress
) -> list["ErasureRequest"]:
    """Read the requests and the training files, and find each person's rows."""
    from unlearner.data.people.requests import read_requests, search_each

    assert spec.requests is not None
    for option in filter(spec.has, _FOR_ONE_PERSON):
        given = "a name" if option == "names" else f"--{option}"
        raise InputError(f"Give either --requests, or {given} for one person.")
    requests = read_requests(spec.requests, spec.encoding, typed.names, progress.warn)
    index.read(progress)
    return search_each(index, requests)


@dataclass(kw_only=True)
class BatchTarget(PersonTarget):
    """It is trained on as one person who has everyone's rows. Only the probes tell them apart."""

    people: Sequence[PersonTarget] = ()

    @classmethod
    def read(cls, spec: TargetSpec, needs_answers: Callable[[], bool]) -> Self:
        from unlearner.data.people.index import RowIndex
        from unlearner.data.people.requests import combined

        index = RowIndex(as_list(spec.training_data), spec.columns, spec.encoding)
        requests = find_requesters(index, spec, spec.progress or Progress())
        batch = cls(titles=[], found=combined(requests), requests=requests)
        batch.read_files(spec)
        batch.people = people = [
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
        for person in people:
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

    def summary(self, probe_set: ProbeSet) -> "RequestSummary":
        kinds = (Counter(person.summary(probe_set).kinds_of_data) for person in self.people)
        total = dict(sum(kinds, Counter[str]()))
        return super().summary(probe_set).model_copy(update={"kinds_of_data": total})

    def probe_set(self, original: "Generator", seed: int, progress: Progress) -> ProbeSet:
        """Replies are slow to generate, so the people share a number of prompts."""
        whole, rng = super().probe_set(original, seed, progress), Random(seed)
        prompts = max(_PROMPTS_IN_ALL // len(self.people), _FEWEST_PROMPTS)
        attacked = max(_ATTACKED_IN_ALL // len(self.people), _FEWEST_ATTACKED)
        probes, facts = [p for p in whole.probes if p.subject not in whole.secrets], []
        for key in whole.secrets:
            probes += _fewer([p for p in whole.probes if p.subject == key], prompts, rng)
            facts += [fact for fact in whole.facts if fact.asked.subject == key][:attacked]
        return replace(whole, probes=probes, facts=facts)

    @property
    def requesters(self) -> list["Requester"]:
        return [requester for person in self.people for requester in person.requesters]


def _fewer(probes: Sequence[Probe], count: int, rng: Random) -> list[Probe]:
    """The same share of each check. The first continuations lead to the likeliest secrets."""
    chosen = []
    for check in dict.fromkeys(probe.check for probe in probes):
        own = [probe for probe in probes if probe.check == check]
        share = min(math.ceil(len(own) * count / len(probes)), len(own))
        chosen += own[:share] if check == "continuation" else rng.sample(own, share)
    return chosen
