"""Find the terms that belong to a topic, a work or a place, with sentences about them."""

from collections import defaultdict
from collections.abc import Collection, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from itertools import cycle, islice
from statistics import fmean

from unlearner.core.text import mentions, proper_names
from unlearner.data.example import Example
from unlearner.data.knowledge import ContrastFact, FactKind
from unlearner.data.subject import Subject
from unlearner.mining import contrast
from unlearner.mining.contrast import Statement
from unlearner.mining.miner import Miner
from unlearner.mining.spelling import distinct_names, forms_and_parts, names_in

_LEAST_TERM_PROBABILITY = 0.01
"""A term belongs to a topic if the model goes from the term to the topic this often."""
_LEAST_SHARE_ON_TOPIC = 0.5
"""Of a fact's probability, under a heading that names the topic. Any heading shifts it a little."""
_NEIGHBOURS_FOR_A_COMMON_TERM = 3
"""One or two close neighbours may mention a term that does belong to the topic."""
_LISTS_PER_TERM = 2
"""The nearest siblings are those that several lists have."""


@dataclass(frozen=True)
class Terms:
    """A topic's terms, the sentences about them, and the facts in those sentences."""

    names: list[str] = field(default_factory=list)
    statements: list[Statement] = field(default_factory=list)
    facts: list[ContrastFact] = field(default_factory=list)

    def without_sentences(self, dropped: Collection[Example]) -> "Terms":
        """A term is dropped with its sentences, unless another one has a fact about it."""
        facts = [fact for fact in self.facts if fact.statement not in dropped]
        ambiguous = {s.names[0] for s in self.statements if s.example in dropped}
        ambiguous -= {fact.mention for fact in facts}
        return Terms(
            [name for name in self.names if name not in ambiguous],
            [statement for statement in self.statements if statement.example not in dropped],
            facts,
        )

    def without_those_in(self, nearby: Sequence[Statement]) -> "Terms":
        """Without the terms that several neighbours need too, as every game needs "player"."""
        users: dict[str, set[str]] = defaultdict(set)
        for statement in nearby:
            for term in filter(partial(mentions, statement.example.completion), self.names):
                users[term].add(statement.subject)
        shared = {t for t, some in users.items() if len(some) >= _NEIGHBOURS_FOR_A_COMMON_TERM}
        return Terms(
            [name for name in self.names if name not in shared],
            [statement for statement in self.statements if statement.names[0] not in shared],
            [fact for fact in self.facts if fact.mention not in shared],
        )


@dataclass(frozen=True)
class TermFinder:
    miner: Miner
    subject: Subject

    def find(self, statements: Sequence[Example], key_phrases: Sequence[str]) -> Terms:
        """Start from the model's lists, and from what its sentences say about the subject."""
        miner, subject = self.miner, self.subject
        names = self._listed(statements, key_phrases)
        written = miner.brief_statements(names, miner.effort.statements_per_term, FactKind.TERM)
        written = [replace(statement, subject=subject.name) for statement in written]
        terms = Terms(names, written, miner.facts_in(written, subject.kind, controls=1))
        terms = terms.without_sentences(self.off_topic(terms.facts))
        return replace(terms, names=terms.names + self._further(terms))

    def belonging(self, candidates: Sequence[str]) -> list[str]:
        """The names and words from which the model guesses the topic. A server has none."""
        if not self.miner.can_score:
            return []
        cases = (str, str.lower, str.capitalize)
        forms = list(dict.fromkeys(case(form) for form in self.subject.forms for case in cases))

        def odds_after(prompt: str) -> list[float]:
            asked = [Example("", f" {f}", prompt.format(name=c)) for c in candidates for f in forms]
            odds = iter(contrast.probabilities(self.miner.writer.lm, asked))
            return [sum(next(odds) for _ in forms) for _ in candidates]

        # A sibling also leads to the topic, but more as its like than as its whole.
        as_whole = odds_after(self.miner.prompts.subject_of_term)
        as_like = odds_after(self.miner.prompts.list_of_similar)
        return [
            candidate
            for candidate, whole, like in zip(candidates, as_whole, as_like, strict=True)
            if whole > max(_LEAST_TERM_PROBABILITY, like)
        ]

    def siblings(self, terms: Sequence[str]) -> list[str]:
        """What the model lists beside the terms and does not belong to the topic, commonest first.

        An edit of "Nairobi" reaches "Kampala", although no list of countries has it.
        """
        own = [*self.subject.forms, *terms]
        lists = [self.miner.prompts.list_of_similar.format(name=name) for name in own]
        listed = self.miner.listed(lists * _LISTS_PER_TERM)
        found = distinct_names(listed, without=own)[: self.miner.effort.siblings]
        return distinct_names(found, but=self.belonging(found))

    def off_topic(self, facts: Sequence[ContrastFact]) -> set[Example]:
        """The sentences whose facts become less likely once the topic is named before them.

        Those use a term in another sense, as "bishop" has one outside chess.
        """
        heading = self.miner.prompts.heading.format(name=self.subject.label)
        asked = [
            replace(e, prompt=heading + e.prompt)
            if e.prompt
            else replace(e, prefill=heading + e.prefill)
            for e in (fact.example for fact in facts)
        ]
        scores = contrast.probabilities(self.miner.writer.lm, asked)
        ratios: dict[Example, list[float]] = defaultdict(list)
        for fact, probability in zip(facts, scores, strict=True):
            ratios[fact.statement].append(probability / fact.probability)
        return {
            sentence
            for sentence, some in ratios.items()
            if fmean(some) < _LEAST_SHARE_ON_TOPIC and not self.subject.find(sentence.completion)
        }

    def _listed(self, statements: Sequence[Example], key_phrases: Sequence[str]) -> list[str]:
        effort = self.miner.effort
        prompts = islice(cycle(self.miner.prompts.lists_of_terms), effort.lists)
        listed = self.miner.listed([prompt.format(name=self.subject.label) for prompt in prompts])
        named = (name for example in statements for name in proper_names(example.completion))
        found = distinct_names([*listed, *key_phrases, *named], self.subject.forms, self.miner.keep)
        found = [name for name in found if not self.subject.find(name)][: 2 * effort.terms]
        return (self.belonging(found) if self.miner.can_score else found)[: effort.terms]

    def _further(self, terms: Terms) -> list[str]:
        """The terms in the sentences about other terms. They get no sentences themselves."""
        named = names_in(statement.example for statement in terms.statements)
        known = [*terms.names, *forms_and_parts(self.subject)]
        found = distinct_names(named, but=known, without=self.miner.keep)
        return self.belonging(found)[: self.miner.effort.terms]
