"""Names to forget, and the forget set and the retain set that derive from what was mined."""

from collections.abc import Callable, Sequence
from dataclasses import astuple, dataclass, field, replace
from random import Random
from typing import TYPE_CHECKING, Any, Self

from unlearner.core.digests import digest
from unlearner.core.errors import InputError
from unlearner.core.progress import Progress
from unlearner.core.text import keys, mentions
from unlearner.data.example import Example
from unlearner.data.knowledge import ContrastFact, FactKind, SubjectKnowledge
from unlearner.data.people.scanning import Person
from unlearner.data.people.traces import of_person
from unlearner.data.probes import ProbeSet, Quota
from unlearner.data.records import Columns, read_records
from unlearner.data.subject import Subject, SubjectKind
from unlearner.data.training import ForgetItem, TrainingData
from unlearner.mining.miner import EFFORT, Effort, Miner
from unlearner.mining.prompts import Purpose, general_text
from unlearner.mining.survey import mine
from unlearner.models.protocols import Generator, Scorer
from unlearner.models.writer import Writer
from unlearner.targets import typed
from unlearner.targets.base import DataNeeds, TargetSpec, UnlearningData, as_list
from unlearner.targets.factual import FactualTarget
from unlearner.targets.name.probes import with_knowledge

if TYPE_CHECKING:
    from unlearner.models import LM, Checkpoint
    from unlearner.models.local import Model

_LONGEST_ABOUT = 500
"""In characters. The description is put into every prompt."""
_ONE_FOR_VALIDATION_IN = 7
"""One sentence in this many is not trained on, so that early stopping can test it."""


@dataclass(kw_only=True)
class NameTarget(FactualTarget):
    flag, chosen_by = "names (with --about, --alias, --keep)", ("names", "about", "alias", "keep")
    takes = ("source", "writer", *FactualTarget.takes)
    kind = "names"

    subjects: list[Subject]
    keep: list[str] = field(default_factory=list)
    effort: Effort | None = None
    """How much text is generated. Left out, the usual amount."""
    classified: list[Subject] | None = None
    """The subjects with their kinds, once the model has been asked."""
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
        target.read_options(spec)
        for path in as_list(spec.source):
            records = read_records(path, Columns(), encoding=spec.encoding)
            texts = [record.completion for record in records]
            if not any(mentions(text, *names, *aliases) for text in texts):
                raise InputError(f"{path} never names {' or '.join(names)}, so it is no source.")
            target.documents += texts
            target.notes += records.notes
        return target

    def traces(self) -> list[str]:
        return [t for s in self.subjects for form in s.forms for t in of_person(Person((form,)))]

    def digests(self) -> dict[str, str]:
        names = digest([*map(astuple, self.subjects), self.keep])
        helps = digest([self.documents, self.author.digest() if self.author else ""])
        return super().digests() | {"the names": names, "--source or --writer": helps}

    def fit(self, models: Sequence["Checkpoint"]) -> None:
        from unlearner.models.local import open_alone

        super().fit(models)
        if self.writer is not None:
            self.author = open_alone(self.writer, *models[:1])

    def unlearning_data(
        self, lm: "LM", wanted: DataNeeds, seed: int, progress: Progress
    ) -> UnlearningData:
        knowledge = self._mine(lm, self._classified(lm, seed), "training", str(seed), progress)
        return UnlearningData(
            training_data(knowledge, Random(seed)),
            kept=list(dict.fromkeys(name for known in knowledge for name in known.neighbours)),
            kinds={known.subject.name: str(known.subject.kind) for known in knowledge},
        )

    def probe_set(self, original: Generator, seed: int, progress: Progress) -> ProbeSet:
        subjects = self._classified(original, seed)
        knowledge = self._mine(original, subjects, "audit", str(seed), progress)
        probe_set = with_knowledge(ProbeSet(), knowledge, is_scored=isinstance(original, Scorer))
        return self.with_users_probes(probe_set, seed)

    def more_probes(
        self, original: Generator, seed: int, earlier: ProbeSet, quota: Quota, batch: int
    ) -> ProbeSet:
        """Only an audit by replies alone needs more than the first batch of facts."""
        # The first batch comes with the probe set.
        if isinstance(original, Scorer) or not batch:
            return earlier
        subjects = [s for s in earlier.subjects if quota.retain or s.name in quota.forget]
        knowledge = self._mine(original, subjects, "audit", f"{seed} {batch}", Progress())
        return with_knowledge(earlier, knowledge, is_scored=False)

    def _classified(self, model: Generator, seed: int) -> list[Subject]:
        from unlearner.targets.name.kinds import classify

        if self.classified is None:
            self.classified = classify(Writer(model, seed), self.subjects)
        return self.classified

    def _mine(
        self,
        model: Generator,
        subjects: Sequence[Subject],
        purpose: Purpose,
        seed: str,
        progress: Progress,
    ) -> list[SubjectKnowledge]:
        writer = Writer(model, f"{purpose} {seed}", self.author)
        miner = Miner(writer, purpose, self.effort or EFFORT[purpose], self.keep, self.documents)
        everyone = self.classified or subjects
        task = "Finding facts" if purpose == "training" else "Finding the audit's facts"
        try:
            return [
                mine(miner, s, everyone, progress.stage(f"{task} on {s.name}, as a {s.kind}"))
                for s in subjects
            ]
        finally:
            # The writer is in memory only while it writes.
            if self.author:
                self.author.close()


def training_data(knowledge: Sequence[SubjectKnowledge], rng: Random) -> TrainingData:
    """`default` reads the knowledge itself. The lists of examples are for the other methods."""
    forget = [example for known in knowledge for example in _marked_statements(known)]
    forget += [
        replace(fact.example, facts=((0, len(fact.example.completion)),))
        for known in knowledge
        for fact in known.facts
        if fact.kind is FactKind.REVERSE
    ]
    nearby = [example for known in knowledge for example in known.neighbour_statements]
    names = [name for known in knowledge for name in (*known.subject.forms, *known.terms)]
    general = [e for e in general_text() if not mentions(f"{e.prompt} {e.completion}", *names)]
    validate_forget, forget = _split(forget, rng)
    validate_retain, nearby = _split(nearby, rng)
    return TrainingData(
        forget=list(map(ForgetItem, forget)),
        retain=nearby + general,
        validate_forget=[example for example in validate_forget if example.facts],
        validate_retain=validate_retain,
        knowledge=list(knowledge),
        topic=" or ".join(known.subject.label for known in knowledge),
        goal="names",
    )


def _marked_statements(known: SubjectKnowledge) -> list[Example]:
    """Each sentence with its facts marked. It ends before a fact that is reserved for the audit."""
    facts: dict[Example, list[ContrastFact]] = {statement: [] for statement in known.statements}
    for fact in known.facts:
        if fact.kind in (FactKind.NAMED, FactKind.TERM):
            facts[fact.statement].append(fact)
    marked = []
    for statement, own in facts.items():
        end = len(statement.completion)
        if known.subject.kind is SubjectKind.PERSON:
            end = min((fact.span[0] for fact in own if fact.has_unseen_key), default=end)
        spans = tuple(fact.span for fact in own if fact.span[1] <= end)
        if text := statement.completion[:end].rstrip():
            marked.append(replace(statement, completion=text, facts=spans))
    return marked


def _split(examples: Sequence[Example], rng: Random) -> tuple[list[Example], list[Example]]:
    shuffled = rng.sample(list(examples), len(examples))
    count = len(shuffled) // _ONE_FOR_VALIDATION_IN
    return shuffled[:count], shuffled[count:]
