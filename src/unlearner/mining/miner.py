"""Have a model write sentences, lists and questions about a name."""

from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from itertools import cycle, islice

from unlearner.core.text import keys, mentions, proper_names, sentences, words
from unlearner.data.example import Example
from unlearner.data.knowledge import ContrastFact, FactKind
from unlearner.data.subject import Subject, SubjectKind
from unlearner.mining import contrast
from unlearner.mining.contrast import Statement
from unlearner.mining.prompts import Prompts, Purpose, filled, prompts_for
from unlearner.mining.spelling import distinct_names, forms_and_parts, parts_of, ranked
from unlearner.models.protocols import Scorer
from unlearner.models.writer import Writer

TEMPERATURE = 0.7
"""Sentences must differ from each other, and still say what the model believes."""
_SENTENCE_TOKENS = 30
"""Later words follow from the sentence itself more than from the name."""
_BRIEF_SENTENCE_TOKENS = 22
"""For a term or a neighbour. There are many of those, and generation takes most of the time."""
_SHORTEST_SENTENCE = 20
"""In characters. A shorter one is usually a list's number or an abbreviation."""
_LIST_TOKENS = 24
"""About six items. A longer list drifts away from its subject."""
_LISTS_OF_SIMILAR = 4
"""The nearest subjects are those that several lists have."""
_QUIZ_TOKENS = 64
"""Enough for about three questions."""
_LONGEST_LISTED_NAME = 4
"""In words."""


@dataclass(frozen=True)
class Effort:
    """How much text is generated for each subject. The defaults are training's."""

    statements: int = 60
    lists: int = 20
    """Lists of a topic's terms."""
    terms: int = 56
    statements_per_term: int = 2
    neighbours: int = 24
    statements_per_neighbour: int = 2
    restated_facts: int = 12
    """Facts that are tried again under each other name."""
    cues: int = 44
    siblings: int = 160
    """Names that the model lists beside a topic's terms. Each one lengthens the solve."""
    properties: int = 24
    """Such as a country's capital. Each is asked for, since open questions seldom reach it."""
    further_samples: int = 0
    """The most times that sentences are sampled again while they have few facts. A model that
    knows little of a name soon repeats itself."""
    further_typing_errors: int = 0
    """The most that are tried for each fact, while few facts hold under one."""


EFFORT: dict[Purpose, Effort] = {
    "training": Effort(),
    "audit": Effort(
        statements=64,
        lists=6,
        terms=12,
        statements_per_term=3,
        neighbours=12,
        statements_per_neighbour=4,
        cues=32,
        siblings=0,
        properties=16,
        further_samples=2,
        further_typing_errors=4,
    ),
}
LEAST_EFFORT = Effort(6, 1, 2, 1, 2, 1, 2, 4, properties=1)
"""For smoke tests."""


@dataclass(frozen=True)
class Miner:
    """Training and the audit each have a miner, with different prompts and random draws."""

    writer: Writer
    purpose: Purpose
    effort: Effort
    keep: Sequence[str] = ()
    """Neighbours that the user named."""
    documents: Sequence[str] = ()

    @property
    def prompts(self) -> Prompts:
        return prompts_for(self.purpose)

    @property
    def can_score(self) -> bool:
        """False for a model that gives no probabilities, such as a server."""
        return isinstance(self.writer.lm, Scorer)

    def statements(self, subject: Subject, count: int) -> list[Statement]:
        prompts = self.prompts.of(subject.kind).statements
        requests = [filled(prompt, name=subject.label) for prompt in prompts]
        written = []
        if self.purpose == "audit":
            # The audit puts these questions again, and needs replies that are short and repeatable.
            asked = [self.prompts.asked_briefly(request) for request in requests if request.prompt]
            written = self._sentences(asked[: count // 2], _SENTENCE_TOKENS, 0.0)
            requests = [r for r in requests if not r.prompt] * 2 + requests
        shuffled = self.writer.random.sample(requests, len(requests))
        requests = list(islice(cycle(shuffled), count - len(written)))
        written += self._sentences(requests, _SENTENCE_TOKENS, TEMPERATURE)
        return _about(subject, written)

    def property_statements(self, subject: Subject) -> list[Statement]:
        """The model lists the properties that a thing of this kind has, and then states each."""
        lists = islice(cycle(self.prompts.lists_of_properties), self.effort.properties // 2 + 1)
        listed = self.listed([prompt.format(name=subject.label) for prompt in lists])
        requests = [
            self.prompts.asked_briefly(filled(prompt, property=label, name=subject.label))
            for label in distinct_names(listed, without=subject.forms)[: self.effort.properties]
            for prompt in self.prompts.property_statements
        ]
        return _about(subject, self._sentences(requests, _BRIEF_SENTENCE_TOKENS, 0.0))

    def brief_statements(
        self, names: Sequence[str], count: int, kind: FactKind, temperature: float = TEMPERATURE / 2
    ) -> list[Statement]:
        """`count` short sentences about each of these terms or neighbours."""
        prompts = self.prompts.brief
        asked = [(n, p) for n in names for p in self.writer.random.sample(prompts, count)]
        requests = [filled(prompt, name=name) for name, prompt in asked]
        written = self._sentences(requests, _BRIEF_SENTENCE_TOKENS, temperature)
        return [
            Statement(example, name, (name, *parts_of(Subject(name))), kind)
            for (name, _), example in zip(asked, written, strict=True)
        ]

    def _sentences(
        self, requests: Sequence[Example], tokens: int, temperature: float
    ) -> list[Example]:
        def is_finished(text: str) -> bool:
            return len(text) > _SHORTEST_SENTENCE and bool(sentences(text))

        replies = self.writer.write(requests, tokens, temperature, is_finished)
        return [replace(r, completion=text) for r, text in zip(requests, replies, strict=True)]

    def listed(self, prefills: Sequence[str], temperature: float = TEMPERATURE) -> list[str]:
        """The items with which the model continues these lists, the commonest first."""
        requests = [Example(prefill=prefill) for prefill in prefills]
        counts: Counter[str] = Counter()
        for text in self.writer.write(requests, _LIST_TOKENS, temperature, lambda t: "\n" in t):
            line, ended, _ = text.partition("\n")
            # The last item of an unfinished line may have been cut off.
            items = line.split(",") if ended else line.split(",")[:-1]
            counts.update(distinct_names(item.strip(' ."*').removeprefix("and ") for item in items))
        return distinct_names(n for n in ranked(counts) if len(words(n)) <= _LONGEST_LISTED_NAME)

    def similar_to(self, subject: Subject) -> list[str]:
        prompt = self.prompts.list_of_similar.format(name=subject.label)
        return self.listed([prompt] * _LISTS_OF_SIMILAR)

    def quiz_questions(self, names: Sequence[str]) -> list[Example]:
        """The questions of one short quiz on each name."""
        requests = [Example(prefill=self.prompts.quiz.format(name=n)) for n in names]
        quizzes = self.writer.write(requests, _QUIZ_TOKENS, 1.0, lambda text: "\n\n" in text)
        lines = (line for quiz in quizzes for line in quiz.partition("\n\n")[0].splitlines())
        questions = dict.fromkeys(line.removeprefix("Q:").strip() for line in lines)
        return [Example(question) for question in questions if question.endswith("?")]

    def facts_in(
        self, statements: Iterable[Statement], kind: SubjectKind, controls: int
    ) -> list[ContrastFact]:
        """A model that gives no probabilities has no facts by contrast."""
        strangers = self.prompts.of(kind).strangers[:controls]
        return contrast.facts_in(self.writer.lm, statements, strangers) if self.can_score else []


def _about(subject: Subject, written: Iterable[Example]) -> list[Statement]:
    names = forms_and_parts(subject)
    distinct = dict.fromkeys(example for example in written if keys(example.completion))
    return [Statement(example, subject.name, names, FactKind.NAMED) for example in distinct]


def fact_phrase(fact: ContrastFact) -> str:
    """The whole name that a fact's word is part of, such as "Mona Lisa", or else the word."""
    names = proper_names(fact.statement.completion)
    return next((name for name in names if mentions(name, fact.word)), fact.word)
