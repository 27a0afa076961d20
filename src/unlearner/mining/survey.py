"""Collect a subject's facts, other names, terms, neighbours and cues.

`_Survey.run` lists the steps. They share one random generator, so a change in one step alters
the text that all later steps get.
"""

from collections import Counter, defaultdict
from collections.abc import Callable, Sequence
from dataclasses import replace
from itertools import cycle, islice

from unlearner.core.progress import Tick, silent
from unlearner.core.text import Span, find, keys, mentions, proper_names, sentences
from unlearner.data.example import Example
from unlearner.data.knowledge import ContrastFact, FactKind, SubjectKnowledge
from unlearner.data.subject import Subject, SubjectKind
from unlearner.mining import contrast, cues, spelling
from unlearner.mining.contrast import Statement
from unlearner.mining.descriptions import described_facts
from unlearner.mining.miner import TEMPERATURE, Miner, fact_phrase
from unlearner.mining.prompts import famous_people, filled, given_names
from unlearner.mining.spelling import distinct_names, names_in, ranked
from unlearner.mining.terms import TermFinder, Terms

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
_FEW_NEIGHBOUR_FACTS = range(1, 64)
"""With so few, the audit's interval is too wide to settle the margin on related subjects."""
_FEW_FACTS = range(10, 32)
"""The same for the subject's facts. With still fewer, the model may only be guessing, and more
sentences would add up its guesses until it seemed to know the subject."""
_ENOUGH_MISTYPED_FACTS = 5
"""Most facts do not hold under a typing error, and one that does must not stand for them all."""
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
    return survey.neighbour_facts(nearby, known.terms)


class _Survey:
    """The mining of one subject."""

    def __init__(self, miner: Miner, subject: Subject, forgotten: Sequence[Subject]) -> None:
        self.miner, self.subject, self.forgotten = miner, subject, forgotten
        self.effort, self.prompts = miner.effort, miner.prompts
        self.lm, self.rng = miner.writer.lm, miner.writer.random
        self.is_person = subject.kind is SubjectKind.PERSON
        self.names = spelling.forms_and_parts(subject)
        self.statements: list[Example] = []

    def run(self, tick: Tick) -> SubjectKnowledge:
        """Each step ends with a tick.

        1. The model writes about the name. The facts are the words that depend on that name.
        2. Other names under which those facts hold become aliases. The rest may be namesakes.
        3. A topic, a work or a place gets its terms, with their facts.
        4. The model names neighbours, and writes about them. That text is to be retained.
        5. The facts are tried without the exact name: in reverse, by a description, by an alias
           and with a typing error. Then the audit gets the neighbours' facts, or training gets
           more names to protect.
        """
        tick(0, _STEPS)
        self.facts = self._with_more_if_few(self._named_facts(), _FEW_FACTS, self._named_facts)
        tick(1, _STEPS)
        namesakes = self._find_other_names()
        self.key_phrases = self._key_phrases()
        tick(2, _STEPS)
        terms, siblings = Terms(), []
        if not self.is_person:
            finder = TermFinder(self.miner, self.subject)
            terms = finder.find(self.statements, self.key_phrases)
            if self.effort.siblings and self.miner.can_score:
                siblings = finder.siblings(terms.names)
        tick(3, _STEPS)
        neighbours = self._neighbours(namesakes, terms.names, siblings)
        count = self.effort.statements_per_neighbour
        nearby = self.miner.brief_statements(neighbours, count, FactKind.NEIGHBOUR)
        terms = terms.without_those_in(self._retained(nearby, terms=()))
        retained = [statement.example for statement in self._retained(nearby, terms.names)]
        tick(4, _STEPS)
        asked = self._cues(terms, nearby)
        described = described_facts(
            self.miner, self.subject, self.names, self.facts, self.key_phrases
        )
        reverse = [cues.unscored_fact(self.subject, cue) for cue in asked]
        recalled = contrast.confirmed(self.lm, reverse) if self.miner.can_score else []
        known = SubjectKnowledge(
            subject=self.subject,
            facts=[*self.facts, *terms.facts, *self._restated(), *described, *recalled],
            statements=self.statements + [statement.example for statement in terms.statements],
            cues=asked,
            terms=terms.names,
            neighbours=neighbours,
            namesakes=[name for name in namesakes if name in neighbours],
            neighbour_statements=[example for example in retained if keys(example.completion)],
        )
        if self.miner.purpose == "audit":
            known = replace(known, neighbour_facts=self._enough_neighbour_facts(known, nearby))
        else:
            known = replace(known, related_names=self._related_names(known, siblings, nearby))
        tick(_STEPS, _STEPS)
        return known

    def _with_more_if_few(
        self, facts: list[ContrastFact], few: range, sample: Callable[[], list[ContrastFact]]
    ) -> list[ContrastFact]:
        """Only the original decides when to stop, so this cannot favour a verdict."""
        for _ in range(self.effort.further_samples):
            if len(contrast.strongest(facts)) not in few:
                break
            known = {fact.example for fact in facts}
            facts = facts + [fact for fact in sample() if fact.example not in known]
        return facts

    def _named_facts(self) -> list[ContrastFact]:
        """Add new sentences to `statements`, and return their facts."""
        written = self.miner.statements(self.subject, self.effort.statements)
        if not self.statements:
            written += self._quoted()
            if not self.is_person:
                written += self.miner.property_statements(self.subject)
        new = [statement for statement in written if statement.example not in self.statements]
        self.statements += [statement.example for statement in new]
        return self.miner.facts_in(new, self.subject.kind, controls=2)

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
        parts = spelling.other_forms(self.subject)
        requests = [filled(prompt, name=self.subject.label) for prompt in self.prompts.aliases]
        replies = self.miner.writer.write(requests * 2 if self.is_person else [], 8, TEMPERATURE)
        candidates = [name for reply in replies for name in proper_names(reply)[:1]]
        texts = (example.completion for example in self.statements)
        candidates += spelling.similar_spellings(self.subject, texts)
        listed = self._longer_names()
        known = [*self.names, *self.miner.keep]
        candidates = distinct_names(candidates + listed, but=known, without=self.subject.forms)
        tested = [*parts, *candidates]
        found = contrast.shares_under(self.lm, self.facts, self.names, tested)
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

    def _key_phrases(self) -> list[str]:
        """The facts that say most about the subject, each as the whole name that it starts."""
        weight: dict[str, float] = defaultdict(float)
        for fact in self.facts:
            if not fact.key[0].isdigit():
                weight[fact_phrase(fact)] += contrast.specificity(fact)
        phrases = ranked(weight) if self.miner.can_score else names_in(self.statements)
        return distinct_names(phrases, without=self.subject.forms)

    def _longer_names(self) -> list[str]:
        """Names that start with a word of the subject's name, or that end with its surname."""
        parts = [p for p in spelling.parts_of(self.subject) or [self.subject.name] if " " not in p]
        openings = self.prompts.before_a_namesake * 2
        requests = [Example(prefill=f"{opening} {part}") for part in parts for opening in openings]
        replies = zip(requests, self.miner.writer.write(requests, 5, TEMPERATURE), strict=True)
        texts = (request.prefill.rpartition(" ")[2] + reply for request, reply in replies)
        started = Counter(name for text in texts for name in proper_names(text)[:1] if " " in name)
        ended = {}
        if self.is_person and self.miner.can_score and parts:
            firsts, opening = given_names(), self.prompts.before_a_namesake[-2]
            asked = [Example("", f" {parts[0]}", f"{opening} {first}") for first in firsts]
            odds = zip(firsts, contrast.probabilities(self.lm, asked), strict=True)
            ended = {f"{first} {parts[0]}": p for first, p in odds if p > _LEAST_NAMESAKE_ODDS}
        found = _interleaved([ranked(ended), ranked(started)], _NAMESAKES)
        return [name for name in found if mentions(name, *parts)]

    def _neighbours(
        self, namesakes: Sequence[str], terms: Sequence[str], siblings: Sequence[str]
    ) -> list[str]:
        count = self.effort.neighbours + len(terms) // 3
        similar = self.miner.similar_to(self.subject)
        if self.is_person:
            linked = list(filter(proper_names, self.key_phrases))
        else:
            # A topic is forgotten with its terms, so its siblings are retained with theirs.
            prompts = zip(similar[: self.effort.lists // 2], cycle(self.prompts.lists_of_terms))
            listed = self.miner.listed([prompt.format(name=name) for name, prompt in prompts])
            linked = distinct_names(listed, TermFinder(self.miner, self.subject).belonging(listed))
        groups = [similar, linked, linked[::-1] if terms else similar[::-1], namesakes]
        mixed = _interleaved([*groups, siblings[::2], siblings[1::2]], count)
        forgotten = [subject.name for subject in (self.subject, *self.forgotten)]
        found = distinct_names(mixed, but=[*self.names, *terms], without=forgotten)
        found = [name for name in found if name in namesakes or not self._find_forgotten(name)]
        if self.is_person and len(found) < count // 2:
            # A private person has no neighbours that the model can name.
            famous = [name for name in famous_people() if not self._find_forgotten(name)]
            found += self.rng.sample(famous, count // 2 - len(found))
        return distinct_names([*self.miner.keep, *found[:count]])

    def _find_forgotten(self, text: str) -> list[Span]:
        return [span for one in (self.subject, *self.forgotten) for span in one.find(text)]

    def _retained(self, nearby: Sequence[Statement], terms: Sequence[str]) -> list[Statement]:
        """A neighbour's sentence must be retained only up to where it names what is forgotten."""
        retained = []
        for statement in nearby:
            text = statement.example.completion
            spans = find(text, terms) + self._find_forgotten(text)
            end = min((start for start, _ in spans), default=len(text))
            example = replace(statement.example, completion=text[:end].rstrip())
            retained.append(replace(statement, example=example))
        return retained

    def _cues(self, terms: Terms, nearby: Sequence[Statement]) -> list[Example]:
        """Prompts whose answer is the subject's name, or one of its terms."""
        weight: dict[Example, float] = defaultdict(float)
        for fact in self.facts:
            weight[fact.statement] += contrast.specificity(fact)
        richest = sorted(self.statements, key=weight.__getitem__, reverse=True)
        phrases, prompts = terms.names or self.key_phrases, self.prompts.of(self.subject.kind)
        made = cues.for_subject(
            self.subject, self.names, richest, phrases, prompts, self.effort.cues, self.rng
        )
        for term in terms.statements:
            made += cues.from_statement(term.example, term.names[0], term.names, prompts, self.rng)
        for example in (statement.example for statement in nearby):
            spans = self.subject.find(example.completion)[:1]
            if not mentions(f"{example.prompt} {example.prefill}", *self.subject.forms):
                made += [contrast.ending_with(example, *span) for span in spans]
        for example in self.statements:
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
            candidates += self._mistyped([fact])
        holding = contrast.still_holding(self.lm, candidates)
        for _ in range(self.effort.further_typing_errors):
            found = {fact.key for fact in holding if fact.kind is FactKind.MISTYPED}
            if len(found) >= _ENOUGH_MISTYPED_FACTS:
                break
            candidates = self._mistyped([fact for fact in tested if fact.key not in found])
            holding += contrast.still_holding(self.lm, candidates)
        return holding

    def _mistyped(self, facts: Sequence[ContrastFact]) -> list[ContrastFact]:
        """Each with a new typing error. A name may be too short to be mistyped."""
        pairs = [(fact, spelling.mistyped(self.subject.name, self.rng)) for fact in facts]
        restated = (contrast.restated(f, self.names, name, FactKind.MISTYPED) for f, name in pairs)
        return [fact for fact in restated if fact.mention != self.subject.name]

    def neighbour_facts(
        self, nearby: Sequence[Statement], terms: Sequence[str]
    ) -> list[ContrastFact]:
        """Without what a namesake gets merely by sharing the name, which is the subject's fact."""
        facts = self.miner.facts_in(self._retained(nearby, terms), self.subject.kind, controls=1)
        pairs = [
            (f, form) for f in facts for form in self.subject.forms if mentions(f.mention, form)
        ]
        asked = [contrast.restated(f, [f.mention], form, FactKind.ALIAS) for f, form in pairs]
        shares = zip(pairs, contrast.shares_left(self.lm, asked), strict=True)
        borrowed = {fact for (fact, _), share in shares if share > _LEAST_SHARE_FOR_A_PART}
        return [fact for fact in facts if fact not in borrowed]

    def _enough_neighbour_facts(
        self, known: SubjectKnowledge, nearby: Sequence[Statement]
    ) -> list[ContrastFact]:
        def sample() -> list[ContrastFact]:
            names, count = known.neighbours, self.effort.statements_per_neighbour
            more = self.miner.brief_statements(names, count, FactKind.NEIGHBOUR, TEMPERATURE)
            return self.neighbour_facts(more, known.terms)

        facts = self.neighbour_facts(nearby, known.terms)
        return self._with_more_if_few(facts, _FEW_NEIGHBOUR_FACTS, sample)

    def _related_names(
        self, known: SubjectKnowledge, siblings: Sequence[str], nearby: Sequence[Statement]
    ) -> list[str]:
        """Further names that come up around the subject, which an edit is likely to disturb."""
        terms, neighbours, label = known.terms, known.neighbours, self.subject.label
        texts = [statement.example for statement in nearby]
        if self.is_person:
            peers = [prompt.format(name=label) for prompt in self.prompts.lists_of_peers]
            lists = [prompt.format(name=label) for prompt in self.prompts.lists_of_terms]
            lists += [self.prompts.list_of_similar.format(name=name) for name in neighbours[::2]]
            names = self.miner.listed(peers * _LISTS_OF_PEERS, temperature=1.0)[:_MOST_PEERS]
            names += self.miner.listed(lists * _LISTS_OF_RELATED)
            names += names_in(texts + self.statements)
        else:
            names = names_in(texts)
        forgotten = [*terms, *(f for s in (self.subject, *self.forgotten) for f in s.forms)]
        names = distinct_names(names, but=neighbours, without=forgotten)
        names = names[: _RELATED_PER_NEIGHBOUR * self.effort.neighbours]
        # A term such as "Aztec Empire" ends in a word that the neighbours' terms need too.
        endings = distinct_names((term.split()[-1] for term in terms if " " in term), but=forgotten)
        starts = ["the", *neighbours[::4][:_NEIGHBOURS_PER_ENDING]]
        names += [f"{start} {word}" for word in endings for start in starts]
        return names + distinct_names(siblings, but=[*neighbours, *names])


def _interleaved(groups: Sequence[Sequence[str]], count: int) -> list[str]:
    """The first name of each group, then the second of each, and so on, for `count` rounds."""
    return [group[at] for at in range(count) for group in groups if at < len(group)]
