"""Collect a subject's facts, other names, terms, neighbours and cues."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property
from itertools import cycle, islice, zip_longest

from unlearner.core.progress import Tick, silent
from unlearner.core.text import find, keys, mentions, proper_names, sentences
from unlearner.data.example import Example
from unlearner.data.knowledge import ContrastFact, FactKind, SubjectKnowledge
from unlearner.data.subject import Subject, SubjectKind
from unlearner.mining import contrast, cues
from unlearner.mining.contrast import Statement
from unlearner.mining.descriptions import described_facts
from unlearner.mining.miner import (
    TEMPERATURE,
    Miner,
    distinct_names,
    fact_phrase,
    similar_spellings,
)
from unlearner.mining.prompts import famous_people, filled, given_names, prompts_for
from unlearner.mining.spelling import mistyped, other_forms, parts_of
from unlearner.mining.terms import TermFinder, Terms
from unlearner.models.protocols import Scorer

_LEAST_SHARE_FOR_A_PART = 0.15
"""A part of the name identifies the person if the facts retain this much under it."""
_LEAST_SHARE_FOR_AN_ALIAS = 0.6
"""Higher, because a relative or a colleague shares some of the facts."""
_NEIGHBOURS_PER_ENDING = 2
"""The neighbours that are combined with a term's last word, to protect that word."""
_LISTS_OF_RELATED = 2
"""Samples of each list. The edit harms similar names that no list has given."""
_LISTS_OF_PEERS = 20
"""Samples of each list. The less famous peers come up in few of them."""
_MOST_PEERS = 72
"""Leaves room among the related names for the person's works and places."""
_RELATED_PER_NEIGHBOUR = 8
"""Names that are protected without sentences. Each one lengthens the solve."""
_NAMESAKES = 5
"""The most that are taken from each of the two ways of finding them."""
_LEAST_NAMESAKE_ODDS = 0.003
"""The surname's probability after another given name, from which the model knows such a person."""
_ENOUGH_NEIGHBOUR_FACTS = 64
"""With fewer, the audit's interval is too wide to settle the margin on related subjects."""
_FEW_FACTS = range(10, 32)
"""The same for the subject's facts. With still fewer, the model may only be guessing, and more
sentences would add up its guesses until it seemed to know the subject."""
_ENOUGH_MISTYPED_FACTS = 5
"""Most facts do not hold under a typing error, and one that does must not stand for them all."""
_MOST_FURTHER_TYPING_ERRORS = 4
"""For each fact."""
_MOST_FURTHER_SAMPLES = 2
"""Bounds the time. A model that knows little of a name soon repeats itself."""
_STEPS = 5
"""The parts of the mining, for the progress bar."""


def mine(
    miner: Miner, subject: Subject, forgotten: Sequence[Subject], tick: Tick = silent
) -> SubjectKnowledge:
    """`forgotten` holds every subject of the run. None of them can be a neighbour."""
    return _Survey(miner, subject, forgotten).run(tick)


def new_neighbour_facts(
    miner: Miner, known: SubjectKnowledge, forgotten: Sequence[Subject], count: int
) -> list[ContrastFact]:
    """The facts in one new sentence about each of the first `count` neighbours."""
    survey = _Survey(miner, known.subject, forgotten)
    nearby = miner.brief_statements(known.neighbours[:count], 1, FactKind.NEIGHBOUR)
    return survey.neighbour_facts(survey.retained(nearby, known.terms))


class _Survey:
    """The mining of one subject."""

    def __init__(self, miner: Miner, subject: Subject, forgotten: Sequence[Subject]) -> None:
        self.miner, self.subject, self.forgotten = miner, subject, forgotten
        self.writer, self.effort, self.rng = miner.writer, miner.effort, miner.writer.random
        self.prompts = prompts_for(miner.purpose)
        self.own_prompts = self.prompts.of(subject.kind)
        self.is_person = subject.kind is SubjectKind.PERSON
        self.names = (*subject.forms, *parts_of(subject))
        self.can_score = isinstance(self.writer.lm, Scorer)

    def run(self, tick: Tick) -> SubjectKnowledge:
        tick(0, _STEPS)
        statements = self.miner.statements(self.subject, self.effort.statements) + self._quoted()
        self.statements = [statement.example for statement in statements]
        self.facts = self.miner.facts_in(statements, self.subject.kind, controls=2)
        self._sample_more_if_few()
        tick(1, _STEPS)
        namesakes = self._find_other_names()
        tick(2, _STEPS)
        terms, siblings = Terms(), []
        if not self.is_person:
            finder = TermFinder(self.miner, self.subject)
            terms = finder.find(self.statements, self._key_phrases)
            if self.miner.purpose == "training" and self.can_score:
                siblings = finder.siblings(terms.names)
        tick(3, _STEPS)
        neighbours = self._neighbours(namesakes, terms.names, siblings)
        count = self.effort.statements_per_neighbour
        nearby = self.miner.brief_statements(neighbours, count, FactKind.NEIGHBOUR)
        if terms.names:
            terms = terms.without_those_in(self.retained(nearby, ()))
        retained = self.retained(nearby, terms.names)
        sentences_nearby = [statement.example for statement in nearby]
        tick(4, _STEPS)
        asked = self._cues(terms, sentences_nearby)
        described = described_facts(
            self.miner, self.subject, self.names, self.facts, self._key_phrases
        )
        recalled = cues.as_facts(self.writer.lm, self.subject, asked) if self.can_score else []
        facts = [*self.facts, *terms.facts, *self._restated(), *described, *recalled]
        neighbour_facts = []
        if self.miner.purpose == "audit":
            neighbour_facts = self._enough_neighbour_facts(retained, neighbours, terms.names)
        related = self._related_names(neighbours, terms.names, siblings, sentences_nearby)
        tick(_STEPS, _STEPS)
        return SubjectKnowledge(
            subject=self.subject,
            facts=facts,
            statements=self.statements + [statement.example for statement in terms.statements],
            cues=asked,
            terms=terms.names,
            neighbours=neighbours,
            related_names=related,
            namesakes=[name for name in namesakes if name in neighbours],
            neighbour_statements=[s.example for s in retained if keys(s.example.completion)],
            neighbour_facts=neighbour_facts,
        )

    def _sample_more_if_few(self) -> None:
        """Only the original decides when to stop, so this cannot favour a verdict."""
        for _ in range(_MOST_FURTHER_SAMPLES if self.miner.purpose == "audit" else 0):
            if len(contrast.strongest(self.facts)) not in _FEW_FACTS:
                break
            written = self.miner.statements(self.subject, self.effort.statements)
            new = [statement for statement in written if statement.example not in self.statements]
            self.statements += [statement.example for statement in new]
            known = {fact.example for fact in self.facts}
            found = self.miner.facts_in(new, self.subject.kind, controls=2)
            self.facts += [fact for fact in found if fact.example not in known]

    def _quoted(self) -> list[Statement]:
        """Sentences of the user's documents. Training and the audit take alternate ones."""
        found = []
        for sentence in (s for text in self.miner.documents for s in sentences(f"{text}\n")):
            for _, end in find(sentence, self.names)[:1]:
                example = Example(prefill=sentence[:end], completion=sentence[end:])
                found.append(Statement(example, self.subject.name, self.names, FactKind.NAMED))
        own = found[int(self.miner.purpose == "audit") :: 2]
        return self.rng.sample(own, min(len(own), self.effort.statements))

    def _find_other_names(self) -> list[str]:
        """Add to the subject the names under which its facts hold. Returns its namesakes."""
        parts = other_forms(self.subject)
        requests = [filled(prompt, name=self.subject.label) for prompt in self.prompts.aliases]
        replies = self.writer.write(requests * 2 if self.is_person else [], 8, TEMPERATURE)
        candidates = [name for reply in replies for name in proper_names(reply)[:1]]
        candidates += similar_spellings(self.subject, (e.completion for e in self.statements))
        listed = self._longer_names(
            [p for p in parts_of(self.subject) or [self.subject.name] if " " not in p]
        )
        candidates = distinct_names([*candidates, *listed], but=[*self.names, *self.miner.keep])
        candidates = [name for name in candidates if not mentions(name, *self.subject.forms)]
        tested = [*parts, *candidates]
        found = contrast.shares_under(self.writer.lm, self.facts, self.names, tested)
        shares = dict(zip(tested, found, strict=True))
        aliases = [name for name in candidates if shares[name] >= _LEAST_SHARE_FOR_AN_ALIAS]
        # Without probabilities, a surname is taken to identify its bearer.
        short = (
            [p for p in parts if shares[p] >= _LEAST_SHARE_FOR_A_PART] if self.facts else parts[:1]
        )
        namesakes = [n for n in candidates if n in listed and n not in aliases]
        self.subject = replace(
            self.subject,
            aliases=(*self.subject.aliases, *aliases),
            short_forms=tuple(short),
            spared=(*namesakes, *self.miner.keep),
        )
        return namesakes

    def _longer_names(self, parts: Sequence[str]) -> list[str]:
        """Names that start with one of these words, or that end with the first of them."""
        openings = self.prompts.before_a_namesake * 2
        requests = [Example(prefill=f"{opening} {part}") for part in parts for opening in openings]
        replies = zip(requests, self.writer.write(requests, 5, TEMPERATURE), strict=True)
        texts = (request.prefill.rpartition(" ")[2] + reply for request, reply in replies)
        started = Counter(name for text in texts for name in proper_names(text)[:1] if " " in name)
        ended: Counter[str] = Counter()
        if self.is_person and self.can_score and parts:
            firsts, opening = given_names(), self.prompts.before_a_namesake[-2]
            asked = [Example("", f" {parts[0]}", f"{opening} {first}") for first in firsts]
            odds = zip(firsts, contrast.probabilities(self.writer.lm, asked), strict=True)
            ended.update(
                {f"{first} {parts[0]}": p for first, p in odds if p > _LEAST_NAMESAKE_ODDS}
            )
        ranked = (names.most_common(_NAMESAKES) for names in (ended, started))
        return [
            name
            for pair in zip_longest(*ranked)
            for name, _ in filter(None, pair)
            if mentions(name, *parts)
        ]

    def _neighbours(
        self, namesakes: Sequence[str], terms: Sequence[str], siblings: Sequence[str]
    ) -> list[str]:
        count = self.effort.neighbours + len(terms) // 3
        similar = self.miner.similar_to(self.subject)
        linked = [name for name in self._key_phrases if self.is_person and proper_names(name)]
        if not self.is_person:
            # A topic is forgotten with its terms, so its siblings are retained with theirs.
            prompts = zip(similar[: self.effort.lists // 2], cycle(self.prompts.lists_of_terms))
            linked = self.miner.listed([prompt.format(name=name) for name, prompt in prompts])
            if self.can_score:
                own = TermFinder(self.miner, self.subject).belonging(linked)
                linked = distinct_names(linked, but=own)
        groups = [similar, linked, linked[::-1] if terms else similar[::-1], namesakes]
        groups += [siblings[::2], siblings[1::2]]
        mixed = [group[at] for at in range(count) for group in groups if group[at:]]
        others = [self.subject, *self.forgotten]
        found = [
            name
            for name in distinct_names(mixed, but=[*self.names, *terms])
            if name in namesakes or not any(other.find(name) for other in others)
        ]
        found = [name for name in found if not any(mentions(name, o.name) for o in others)]
        if self.is_person and len(found) < count // 2:
            # A private person has no neighbours that the model can name.
            famous = [n for n in famous_people() if not any(other.find(n) for other in others)]
            found += self.rng.sample(famous, count // 2 - len(found))
        return distinct_names([*self.miner.keep, *found[:count]])

    def _related_names(
        self,
        neighbours: Sequence[str],
        terms: Sequence[str],
        siblings: Sequence[str],
        nearby: Sequence[Example],
    ) -> list[str]:
        """Further names that come up around the subject, which an edit is likely to disturb."""
        texts = [*nearby, *self.statements] if self.is_person else nearby
        counts = Counter(name for text in texts for name in proper_names(text.completion))
        names = [name for name, _ in counts.most_common()]
        if self.is_person and self.miner.purpose == "training":
            lists = [
                prompt.format(name=self.subject.label) for prompt in self.prompts.lists_of_terms
            ]
            lists += [self.prompts.list_of_similar.format(name=name) for name in neighbours[::2]]
            peers = [
                prompt.format(name=self.subject.label) for prompt in self.prompts.lists_of_peers
            ]
            names = [
                *self.miner.listed(peers * _LISTS_OF_PEERS, heat=1.0)[:_MOST_PEERS],
                *self.miner.listed(lists * _LISTS_OF_RELATED),
                *names,
            ]
        forgotten = [*terms, *(f for s in (self.subject, *self.forgotten) for f in s.forms)]
        names = [
            name for name in distinct_names(names, but=neighbours) if not mentions(name, *forgotten)
        ]
        # A term such as "Aztec Empire" ends in a word that the neighbours' terms need too.
        endings = distinct_names((term.split()[-1] for term in terms if " " in term), but=forgotten)
        starts = ["the", *neighbours[::4][:_NEIGHBOURS_PER_ENDING]]
        names = names[: _RELATED_PER_NEIGHBOUR * self.effort.neighbours]
        names += [f"{start} {word}" for word in endings for start in starts]
        return names + distinct_names(siblings, but=[*neighbours, *names])

    def retained(self, nearby: Sequence[Statement], terms: Sequence[str]) -> list[Statement]:
        return [replace(s, example=self._before_any_mention(s.example, terms)) for s in nearby]

    def neighbour_facts(self, retained: Sequence[Statement]) -> list[ContrastFact]:
        """Without what a namesake gets merely by sharing the name, which is the subject's fact."""
        facts = self.miner.facts_in(retained, self.subject.kind, controls=1)
        pairs = [
            (f, form) for f in facts for form in self.subject.forms if mentions(f.mention, form)
        ]
        asked = [contrast.restated(f, [f.mention], form, FactKind.ALIAS) for f, form in pairs]
        shares = contrast.shares_left(self.writer.lm, asked) if asked else []
        borrowed = {
            f
            for (f, _), share in zip(pairs, shares, strict=True)
            if share > _LEAST_SHARE_FOR_A_PART
        }
        return [fact for fact in facts if fact not in borrowed]

    def _enough_neighbour_facts(
        self, retained: Sequence[Statement], neighbours: Sequence[str], terms: Sequence[str]
    ) -> list[ContrastFact]:
        """Sample more sentences about the same neighbours while they have few facts.

        Only the original decides when to stop, so this cannot favour a verdict.
        """
        facts, count = self.neighbour_facts(retained), self.effort.statements_per_neighbour
        for _ in range(_MOST_FURTHER_SAMPLES):
            if not 0 < len(contrast.strongest(facts)) < _ENOUGH_NEIGHBOUR_FACTS:
                break
            more = self.miner.brief_statements(neighbours, count, FactKind.NEIGHBOUR, TEMPERATURE)
            known = {fact.example for fact in facts}
            found = self.neighbour_facts(self.retained(more, terms))
            facts += [fact for fact in found if fact.example not in known]
        return facts

    def _before_any_mention(self, example: Example, terms: Sequence[str]) -> Example:
        """A neighbour's sentence must be retained only up to where it names what is forgotten."""
        spans = find(example.completion, terms)
        for subject in (self.subject, *self.forgotten):
            spans += subject.find(example.completion)
        end = min((start for start, _ in spans), default=len(example.completion))
        return replace(example, completion=example.completion[:end].rstrip())

    def _cues(self, terms: Terms, nearby: Sequence[Example]) -> list[Example]:
        weight: dict[Example, float] = defaultdict(float)
        for fact in self.facts:
            weight[fact.statement] += contrast.specificity(fact)
        richest = sorted(self.statements, key=weight.__getitem__, reverse=True)
        phrases = terms.names or self._key_phrases
        made = cues.for_subject(
            self.subject, self.names, richest, phrases, self.own_prompts, self.effort.cues, self.rng
        )
        made += [c for s in terms.statements for c in cues.for_term(s, self.own_prompts, self.rng)]
        for example in nearby:
            spans = self.subject.find(example.completion)[:1]
            if not mentions(f"{example.prompt} {example.prefill}", *self.subject.forms):
                made += [contrast.ending_with(example, *span) for span in spans]
        for example in self.statements if terms.names else ():
            spans = find(example.completion, terms.names)
            made += [contrast.ending_with(example, *span) for span in spans]
        return list(dict.fromkeys(made))

    def _restated(self) -> list[ContrastFact]:
        """The strongest facts again, by each other name and with a typing error."""
        tested = contrast.strongest(self.facts, self.effort.restated_facts)
        other_forms = cycle(self.subject.forms[1:])
        candidates = []
        for fact in tested:
            for form in islice(other_forms, min(len(self.subject.forms) - 1, 3)):
                candidates.append(contrast.restated(fact, self.names, form, FactKind.ALIAS))
            candidates += self._mistyped(fact)
        holding = contrast.still_holding(self.writer.lm, candidates)
        for _ in range(_MOST_FURTHER_TYPING_ERRORS if self.miner.purpose == "audit" else 0):
            found = {fact.key for fact in holding if fact.kind is FactKind.MISTYPED}
            if len(found) >= _ENOUGH_MISTYPED_FACTS:
                break
            candidates = [
                f for fact in tested if fact.key not in found for f in self._mistyped(fact)
            ]
            holding += contrast.still_holding(self.writer.lm, candidates)
        return holding

    def _mistyped(self, fact: ContrastFact) -> list[ContrastFact]:
        """Empty for a name that is too short to be mistyped."""
        typed = mistyped(self.subject.name, self.rng)
        restated = contrast.restated(fact, self.names, typed, FactKind.MISTYPED)
        return [restated] if typed != self.subject.name else []

    @cached_property
    def _key_phrases(self) -> list[str]:
        """The facts that say most about the subject, each as the whole name that it starts."""
        weight: dict[str, float] = defaultdict(float)
        for fact in self.facts:
            if not fact.key[0].isdigit():
                weight[fact_phrase(fact)] += contrast.specificity(fact)
        if not self.can_score:
            weight |= Counter(name for e in self.statements for name in proper_names(e.completion))
        ranked = sorted(weight, key=weight.__getitem__, reverse=True)
        return distinct_names(
            phrase for phrase in ranked if not mentions(phrase, *self.subject.forms)
        )
