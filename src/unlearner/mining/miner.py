"""Have a model write sentences, lists and questions about a name."""

from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from itertools import cycle, islice

from rapidfuzz.fuzz import ratio

from unlearner.core.text import STOP_WORDS, keys, mentions, proper_names, sentences, words
from unlearner.data.example import Example
from unlearner.data.knowledge import ContrastFact, FactKind
from unlearner.data.subject import Subject, SubjectKind
from unlearner.mining import contrast
from unlearner.mining.contrast import Statement
from unlearner.mining.prompts import Purpose, filled, prompts_for
from unlearner.mining.spelling import parts_of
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
_SIMILAR_SPELLING = 70
"""The similarity, out of 100, from which a name may be another spelling of the subject's."""


@dataclass(frozen=True)
class Effort:
    """How much text is generated for each subject."""

    statements: int
    lists: int
    """Lists of a topic's terms."""
    terms: int
    statements_per_term: int
    neighbours: int
    statements_per_neighbour: int
    restated_facts: int
    """Facts that are tried again under each other name."""
    cues: int


EFFORT: dict[Purpose, Effort] = {
    "training": Effort(60, 20, 56, 2, 24, 2, 12, 44),
    "audit": Effort(64, 6, 12, 3, 12, 4, 12, 32),
}
LEAST_EFFORT = Effort(6, 1, 2, 1, 2, 1, 2, 4)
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

    def statements(self, subject: Subject, count: int) -> list[Statement]:
        prompts = prompts_for(self.purpose).of(subject.kind).statements
        requests = [filled(prompt, name=subject.label) for prompt in prompts]
        written = []
        if self.purpose == "audit":
            # The audit puts these questions again, and needs replies that are short and repeatable.
            briefly = prompts_for("audit").briefly
            asked = [
                replace(r, prompt=briefly.format(question=r.prompt)) for r in requests if r.prompt
            ]
            written = self.sentences(asked[: count // 2], _SENTENCE_TOKENS, 0.0)
            requests = [r for r in requests if not r.prompt] * 2 + requests
        requests = list(
            islice(cycle(self.writer.random.sample(requests, len(requests))), count - len(written))
        )
        written += self.sentences(requests, _SENTENCE_TOKENS, TEMPERATURE)
        names = (*subject.forms, *parts_of(subject))
        distinct = dict.fromkeys(example for example in written if keys(example.completion))
        return [Statement(example, subject.name, names, FactKind.NAMED) for example in distinct]

    def brief_statements(
        self, names: Sequence[str], count: int, kind: FactKind, heat: float = TEMPERATURE / 2
    ) -> list[Statement]:
        """`count` short sentences about each of these terms or neighbours."""
        prompts = prompts_for(self.purpose).brief
        asked = [(n, p) for n in names for p in self.writer.random.sample(prompts, count)]
        requests = [filled(prompt, name=name) for name, prompt in asked]
        written = self.sentences(requests, _BRIEF_SENTENCE_TOKENS, heat)
        return [
            Statement(example, name, (name, *parts_of(Subject(name))), kind)
            for (name, _), example in zip(asked, written, strict=True)
        ]

    def sentences(self, requests: Sequence[Example], tokens: int, heat: float) -> list[Example]:
        def is_finished(text: str) -> bool:
            return len(text) > _SHORTEST_SENTENCE and bool(sentences(text))

        replies = self.writer.write(requests, tokens, heat, is_finished)
        return [replace(r, completion=text) for r, text in zip(requests, replies, strict=True)]

    def listed(self, prefills: Sequence[str], heat: float = TEMPERATURE) -> list[str]:
        """The items with which the model continues these lists, the commonest first."""
        requests = [Example(prefill=prefill) for prefill in prefills]
        counts: Counter[str] = Counter()
        for text in self.writer.write(requests, _LIST_TOKENS, heat, lambda t: "\n" in t):
            line, ended, _ = text.partition("\n")
            # The last item of an unfinished line may have been cut off.
            items = line.split(",") if ended else line.split(",")[:-1]
            counts.update(distinct_names(item.strip(' ."*').removeprefix("and ") for item in items))
        return distinct_names(
            n for n, _ in counts.most_common() if len(words(n)) <= _LONGEST_LISTED_NAME
        )

    def similar_to(self, subject: Subject) -> list[str]:
        prompt = prompts_for(self.purpose).list_of_similar.format(name=subject.label)
        return self.listed([prompt] * _LISTS_OF_SIMILAR)

    def quiz_questions(self, names: Sequence[str]) -> list[Example]:
        """The questions of one short quiz on each name."""
        requests = [Example(prefill=prompts_for(self.purpose).quiz.format(name=n)) for n in names]
        quizzes = self.writer.write(requests, _QUIZ_TOKENS, 1.0, lambda text: "\n\n" in text)
        lines = (line for quiz in quizzes for line in quiz.partition("\n\n")[0].splitlines())
        questions = dict.fromkeys(line.removeprefix("Q:").strip() for line in lines)
        return [Example(question) for question in questions if question.endswith("?")]

    def facts_in(
        self, statements: Iterable[Statement], kind: SubjectKind, controls: int
    ) -> list[ContrastFact]:
        """A model that gives no probabilities, such as a server, has no facts by contrast."""
        if not isinstance(self.writer.lm, Scorer):
            return []
        strangers = prompts_for(self.purpose).of(kind).strangers[:controls]
        return contrast.facts_in(self.writer.lm, statements, strangers)


def fact_phrase(fact: ContrastFact) -> str:
    """The whole name that a fact's word is part of, such as "Mona Lisa", or else the word."""
    names = proper_names(fact.statement.completion)
    return next((name for name in names if mentions(name, fact.word)), fact.word)


def similar_spellings(subject: Subject, texts: Iterable[str]) -> list[str]:
    """The names in these texts that resemble one of the subject's, without being one."""
    found = (name for text in texts for name in proper_names(text))
    return [
        name
        for name in distinct_names(found, but=subject.forms)
        if any(ratio(name.lower(), form.lower()) >= _SIMILAR_SPELLING for form in subject.forms)
    ]


def distinct_names(names: Iterable[str], but: Iterable[str] = ()) -> list[str]:
    """Without repeats, whatever their case, and without names that hold only stop words."""
    excluded = set(map(keys, but))
    first: dict[tuple[str, ...], str] = {}
    for name in names:
        if keys(name) not in excluded and not STOP_WORDS.issuperset(keys(name)):
            first.setdefault(keys(name), name)
    return list(first.values())
