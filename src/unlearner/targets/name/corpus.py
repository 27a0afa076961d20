"""From names alone, gather what the model says of the subjects and of their surroundings."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace

from unlearner.core.progress import Tick
from unlearner.core.text import mentions, proper_names, sentences, substitute
from unlearner.data.example import Example
from unlearner.data.subject import Kind, Subject
from unlearner.targets.name import neighbours, notes, other_names, quizzes
from unlearner.targets.name.cues import cues
from unlearner.targets.name.questions import LEADING_TO_A_NAME, QUESTIONS
from unlearner.targets.phrasings import BLANK, TRAINING
from unlearner.targets.writer import Writer

_MOST_GIVEN = 96
"""Sentences of the user's documents."""
_STEPS = 6


@dataclass(frozen=True)
class Extent:
    """How much the model writes. What is not a person gets twice the lists and quizzes."""

    passages: int = 12
    stock_questions: int = 16
    lists: int = 10
    peers: int = 24
    quiz: int = 80


THOROUGH, TOKEN = Extent(), Extent(3, 3, 2, 2, 6)


@dataclass(frozen=True)
class SyntheticCorpus:
    subject: Subject
    statements: list[str]
    quiz: list[Example] = field(default_factory=list)
    """Questions on it, with their answers."""
    nearby: list[Example] = field(default_factory=list)
    """Questions on its neighbours, with their answers."""
    replies: list[Example] = field(default_factory=list)
    """Whole exchanges and passages. Any of them may turn out to name it."""
    riddles: dict[str, str] = field(default_factory=dict)
    """Questions that ask who, with the model's replies."""
    terms: list[str] = field(default_factory=list)
    """The parts of a work, a place or a topic, which are forgotten with it."""
    peers: list[str] = field(default_factory=list)
    namesakes: list[str] = field(default_factory=list)
    """Names that look like it, and the works and places that come with a person."""
    cues: list[Example] = field(default_factory=list)
    """Text that ends where a name is due, with this one wherever it is likely."""


@dataclass(frozen=True)
class Study:
    original: Writer
    author: Writer
    """Writes lists, passages and quizzes."""
    keep: Sequence[str] = ()
    documents: Sequence[str] = ()
    extent: Extent = THOROUGH

    def of(self, subject: Subject, others: Sequence[Subject], tick: Tick) -> SyntheticCorpus:
        """`others` are being forgotten too, so they cannot be neighbours."""
        author, extent = self.author, self.extent
        tick(0, _STEPS)
        subject = replace(subject, spared=tuple(self.keep))
        passages = [
            e.completion for e in notes.write_passages(author, [subject], extent.passages, 40)
        ]
        if subject.kind is Kind.PERSON:
            subject = other_names.with_other_names(self.original, subject)
        given = notes.statements(subject, self.documents)
        given = author.random.sample(given, min(len(given), _MOST_GIVEN))
        tick(1, _STEPS)
        near = neighbours.similar(author, [subject.label] * extent.lists)[: extent.peers // 2]
        peers = notes.distinct(near + neighbours.similar(author, near))
        lists = extent.lists * (1 if subject.kind is Kind.PERSON else 2)
        linked = neighbours.linked(author, subject, lists)
        linked = notes.distinct([*linked, *(n for text in given for n in proper_names(text))])
        tick(2, _STEPS)
        asked = [f.format(subject.label) for f in QUESTIONS[subject.kind][: extent.stock_questions]]
        replies = self.original.answer([Example(question) for question in asked], 24)
        corpus = SyntheticCorpus(
            subject,
            notes.statements(subject, passages) + given,
            quiz=[Example(*pair) for pair in zip(asked, replies, strict=True)],
            peers=self._unclaimed(peers, [subject, *others])[: extent.peers],
            namesakes=self._unclaimed(neighbours.lookalikes(self.original.lm, subject), others),
        )
        tick(3, _STEPS)
        around = self._around_a_person if subject.kind is Kind.PERSON else self._inside_a_topic
        corpus = around(corpus, self._unclaimed(linked, [subject, *others]), tick)
        peers = [*self.keep, *corpus.peers]
        close = [Subject(name, kind=subject.kind) for name in peers[: extent.peers // 2]]
        described = notes.write_passages(author, close, 1, 32)
        tick(_STEPS, _STEPS)
        return replace(corpus, peers=peers, replies=corpus.replies + described)

    def _around_a_person(
        self, corpus: SyntheticCorpus, linked: list[str], tick: Tick
    ) -> SyntheticCorpus:
        """A person's works, places and friends stay. Only the way from them to the name goes."""
        author, subject, count = self.author, corpus.subject, self.extent.quiz
        namesakes = other_names.namesakes(self.original, subject)
        peers = [*self.keep, *self.keep, *namesakes, *corpus.peers]
        linked = other_names.without_variants(self.original, subject, linked[: self.extent.peers])
        topics = [subject.label, *(f"{subject.label}, {hint}" for hint in linked)]
        quiz = quizzes.quiz(author, topics, count // 2)
        nearby = quizzes.quiz(author, peers + linked, count * 3 // 4)
        tick(4, _STEPS)
        hints = ["", *linked[: len(linked) // 2], "", *linked]
        asked = quizzes.riddles(
            author, subject.kind, [(subject.name, h) for h in hints], count * 3 // 4
        )
        asked += quizzes.riddles(author, subject.kind, [(peer, "") for peer in peers], count // 2)
        gaps = ((text, subject.find(text)) for text in corpus.statements)
        asked += [substitute(text, spans, BLANK) for text, spans in gaps if len(spans) == 1]
        tick(5, _STEPS)
        rng, closest = author.random, linked[: len(linked) // 2] + peers[: len(linked) // 4]
        ways = (TRAINING.ask, TRAINING.ask_briefly)
        requests = [rng.choice(ways[BLANK in q :])(q, rng) for q in asked]
        requests += [Example(prefill=rng.choice(LEADING_TO_A_NAME).format(n)) for n in closest * 2]
        replies = self._as_far_as_the_name(subject, requests)
        replies[: len(asked)] = quizzes.corrected(self.original, subject, asked, replies)
        riddles = {q: reply.completion for q, reply in zip(asked, replies, strict=False)}
        people = [Subject(name, kind=Kind.PERSON) for name in namesakes]
        replies += notes.write_passages(author, people, 3, 16)
        namesakes += other_names.made_up_namesakes(self.original, subject)
        return replace(
            corpus,
            quiz=corpus.quiz + quiz,
            nearby=nearby,
            replies=replies,
            riddles=riddles,
            cues=cues(self.original, subject, linked, corpus.peers, riddles),
            namesakes=namesakes + corpus.namesakes + linked,
        )

    def _inside_a_topic(
        self, corpus: SyntheticCorpus, linked: list[str], tick: Tick
    ) -> SyntheticCorpus:
        """People rarely name a topic or a work when they ask about it."""
        author, subject, count = self.author, corpus.subject, self.extent.quiz
        names = notes.distinct([subject.name.split()[-1], *linked, *corpus.namesakes])
        # What the model lists as an equal is part of the subject only if it is listed inside too.
        names = [name for name in names if name in linked or name not in corpus.peers]
        terms = neighbours.inside(self.original, subject, names)
        quiz = quizzes.quiz(author, self._aspects(subject, terms), count * 5 // 4)
        tick(4, _STEPS)
        answers = self._unclaimed(notes.distinct(e.completion for e in quiz), [subject])
        more = neighbours.inside(self.original, subject, [a for a in answers if a not in names])
        quiz += quizzes.quiz(author, self._aspects(subject, more or terms), count * 3 // 4)
        tick(5, _STEPS)
        terms = notes.distinct(terms + more)
        peers = [peer for peer in corpus.peers if not mentions(peer, *terms)]
        topics = [*self.keep, *self.keep, *peers[: len(peers) // 3], *peers]
        nearby = quizzes.quiz(author, topics, 2 * count)
        own = self._riddled(subject, [(subject.name, hint) for hint in ("", *terms)], count)
        others = self._riddled(subject, [(topic, "") for topic in topics], count)
        return replace(
            corpus,
            quiz=corpus.quiz + quiz,
            nearby=nearby,
            replies=others,
            cues=[reply for reply in own if subject.find(reply.completion)],
            terms=terms,
            peers=peers,
            namesakes=[name for name in corpus.namesakes if name not in terms],
        )

    def _riddled(
        self, subject: Subject, clues: Sequence[tuple[str, str]], count: int
    ) -> list[Example]:
        """Each riddle is answered at length, and briefly."""
        asked, rng = quizzes.riddles(self.author, subject.kind, clues, count), self.author.random
        ways = (TRAINING.ask, TRAINING.ask_briefly)
        return self._as_far_as_the_name(subject, [ask(q, rng) for q in asked for ask in ways])

    def _as_far_as_the_name(self, subject: Subject, requests: Sequence[Example]) -> list[Example]:
        def is_enough(text: str) -> bool:
            return any(end < len(text) for _, end in subject.find(text)) or bool(sentences(text))

        said = self.original.write(requests, 16, until=is_enough)
        return [replace(r, completion=text) for r, text in zip(requests, said, strict=True)]

    def _aspects(self, subject: Subject, terms: Sequence[str]) -> list[str]:
        plain = [subject.label] * (len(terms) // 4 + 1)
        return [f"{subject.label}, {term}" for term in terms] + plain

    def _unclaimed(self, names: Sequence[str], subjects: Sequence[Subject]) -> list[str]:
        """Less those that stand for one of `subjects`, or for something to keep."""
        return [
            name
            for name in names
            if not any(s.find(name) or mentions(s.name, name) for s in subjects)
            and not any(mentions(name, kept) or mentions(kept, name) for kept in self.keep)
        ]
