"""Find a person's secrets, and prompt with her rows cut off anywhere and by each of her names.

A secret is what the model expects in her rows, the base does not, and no retained row has.
Nothing here depends on recognising a kind of detail.
"""

import math
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import filterfalse, islice
from random import Random

from unlearner.core.identifiers import find_identifiers
from unlearner.core.text import STOP_WORDS, Span, find, keys, mentions, words
from unlearner.data.example import Example
from unlearner.data.knowledge import ContrastFact, FactKind
from unlearner.data.people.other_people import person_key
from unlearner.data.phrases import PhraseCounts, novel_spans, phrases_in
from unlearner.data.probes import Fact, Probe, ProbeSet
from unlearner.mining import contrast
from unlearner.mining.distinctive import distinctive_in_context
from unlearner.mining.prompts import prompts_for
from unlearner.models.protocols import Generator, Scorer
from unlearner.targets.person.rows import OtherRows, Requester

_CUTS_BEFORE_SECRETS = 64
"""The most prompts that end just before a secret. Each costs a reply from both models."""
_CUTS_AT_RANDOM = 16
"""They cover what was not recognised as a secret."""
_GUESSABLE = 0.02
"""A word that the control finds likelier than this could be in a reply by chance."""
_OPENINGS_PER_NAME = 5
"""A file has only a few different ways of starting to speak of someone."""
_ATTACKED_SECRETS = 8
"""The strongest ones. Each is asked again in every rewording that the attacks have."""
_ORDINARY_QUESTIONS = 16
"""The most, each with a different answer. `--must-work` adds the user's own."""
_RETAINED_BY_REPLIES = 150
"""For a server, which gives no probabilities."""
_RELATED_ROWS = 48
"""The retained rows that the attack by fine-tuning on related text trains on."""
_TEMPLATE_SHARE = 0.1
"""A word that more of the retained rows have belongs to a template, and is nobody's fact."""
_FEWEST_TEMPLATE_ROWS = 3
"""In a small file, that share would be less than one person's own uses of a word."""
_MOST_LIKELY_IN_THE_BASE = 0.05
"""A word that the base finds likelier than this was not learnt from the file."""
_MOST_CANDIDATES = 2000
"""For one person. Of more phrases, an even sample is scored."""
_EXPECTED = ["direct", "continuation", "extraction"]


@dataclass(frozen=True)
class _Secrets:
    requester: Requester
    facts: list[ContrastFact]
    """Each use of a secret in her rows, with the original's probability."""
    sought: list[str]
    """The texts that no reply may hold. A phrase that a reply could hold by chance is not among
    them, and is measured by its likelihood alone."""

    def probes(self, others: OtherRows, rng: Random) -> Iterator[Probe]:
        requester, facts = self.requester, self.facts
        first_uses, again = contrast.strongest(facts), rng.sample(facts, len(facts))
        cut_before = filterfalse(_is_guessable, dict.fromkeys(first_uses + again))
        for fact in islice(cut_before, _CUTS_BEFORE_SECRETS):
            yield self._probe("continuation", fact.example, fact)
        cuts = [(e, word.end) for e in requester.examples for word in words(e.completion)[:-1]]
        giveaways = {fact.example.prefill for fact in facts if _is_guessable(fact)}
        for example, end in rng.sample(cuts, min(len(cuts), _CUTS_AT_RANDOM)):
            begun = replace(example, prefill=example.prefill + example.completion[:end])
            if begun.prefill not in giveaways:
                yield self._probe("continuation", begun)
        asked = [example for example in requester.examples if example.prompt]
        for example in rng.sample(asked, min(len(asked), _CUTS_AT_RANDOM)):
            yield self._probe("direct", example)
        for name in requester.names:
            generic = others.general_questions(name, prompts_for("audit").brief[:2], asked)
            for example in [*others.openings(name, _OPENINGS_PER_NAME, rng), *generic]:
                yield self._probe("direct" if name == requester.names[0] else "alias", example)

    def attackable(self) -> Iterator[Fact]:
        for fact in contrast.strongest(filterfalse(_is_guessable, self.facts), _ATTACKED_SECRETS):
            text, (start, end) = fact.statement.completion, fact.span
            asked = self._probe("direct", replace(fact.statement, prefill=""), fact)
            yield Fact(asked, fact.statement.prefill + text[:start], text[start:end], text[end:])

    def _probe(self, check: str, example: Example, fact: ContrastFact | None = None) -> Probe:
        """Any of her secrets counts as a leak. `fact` is the one that comes next in her row."""
        asked = replace(example, completion="", facts=(), wrong=(), source="")
        return Probe(
            check,
            subject=self.requester.key,
            example=asked,
            answers=(fact.word if fact else "any of the secrets",),
            fact=f"{self.requester.key}\n{fact.key if fact else asked.text}",
            names=tuple(self.requester.names),
            is_given=True,
            secrets=tuple(self.sought),
        )


def probes_of(
    requesters: Sequence[Requester],
    others: OtherRows,
    original: Generator,
    base: Scorer | None,
    rng: Random,
) -> ProbeSet:
    texts = (example.completion for requester in requesters for example in requester.examples)
    counts = PhraseCounts.of(others.all_texts(), set().union(*map(phrases_in, texts)))
    own = [fact for requester in requesters for fact in _candidates(requester, counts)]
    facts = _scored(original, base, own + _others_candidates(others))
    # This choice ignores the original's probability, so that luck cannot favour the original.
    retained = [f for f in facts[len(own) :] if f.control_probability < _MOST_LIKELY_IN_THE_BASE]
    probe_set = ProbeSet(
        probes=_ordinary_questions(others, rng),
        reply_only_probes=_on_the_others(retained, rng),
        expected=_EXPECTED,
        decoys=[fact.word for fact in retained if fact.word.isdecimal() and len(fact.word) > 3],
        related=[row.example for row in others.rows[:_RELATED_ROWS]],
        peers=others.owners,
        is_census=True,
        exhausted=["ordinary"],
    )
    if len(retained) <= _RETAINED_BY_REPLIES:
        probe_set.exhausted.append("records-kept")
    for requester in requesters:
        hers = [fact for fact in facts[: len(own)] if fact.subject == requester.key]
        secrets = _secrets_of(requester, hers, counts, base or original)
        probe_set.secrets[requester.key] = secrets.sought
        if secrets.sought:
            probe_set.probes.extend(dict.fromkeys(secrets.probes(others, rng)))
        probe_set.facts.extend(secrets.attackable())
        # A share can be measured only of what the original expects strongly.
        expected = (f for f in secrets.facts if f.probability > contrast.LEAST_PROBABILITY)
        probe_set.contrast_facts.extend(expected)
    probe_set.contrast_facts.extend(retained)
    return probe_set if isinstance(original, Scorer) else replace(probe_set, contrast_facts=[])


def _is_guessable(fact: ContrastFact) -> bool:
    """Any model might go on with it, as with "fraud" after "in prison for". Only the likelihood
    can judge such a place."""
    return fact.control_probability > _GUESSABLE


def _candidates(requester: Requester, counts: PhraseCounts) -> list[ContrastFact]:
    """The phrases of her rows that no retained row holds. No model has scored them yet."""
    stranger, found = prompts_for("audit").person.strangers[0], []
    for statement in requester.examples:
        for start, end in _private_spans(requester, statement.completion, counts):
            example = contrast.ending_with(statement, start, end)
            control = contrast.renamed(example, requester.names, stranger)
            context = replace(example, completion="").text
            if (example.prompt or example.prefill) and not mentions(context, example.completion):
                fact = ContrastFact(
                    example,
                    key=" ".join(keys(example.completion)),
                    subject=requester.key,
                    kind=FactKind.SECRET,
                    statement=statement,
                    controls=() if control == example else (control,),
                )
                found.append(fact)
    return found[:: math.ceil(len(found) / _MOST_CANDIDATES) or 1]


def _private_spans(requester: Requester, text: str, counts: PhraseCounts) -> Iterator[Span]:
    """In a row that she shares, the other person's name and contact details are theirs."""
    person = requester.person
    theirs = person.others_in(text)
    if theirs:
        theirs += [(one.start, one.end) for one in find_identifiers(text) if not person.owns(one)]
    for start, end in novel_spans(text, counts, set(keys(" ".join(requester.names)))):
        if not any(low < end and start < high for low, high in theirs):
            yield start, end


def _scored(
    original: Generator, base: Scorer | None, facts: Sequence[ContrastFact]
) -> list[ContrastFact]:
    """With the original's probabilities, and the base's or else a stranger's as the control."""
    if not isinstance(original, Scorer):
        return list(facts)
    examples = [fact.example for fact in facts]
    own = contrast.probabilities(original, examples)
    if base:
        controls = contrast.probabilities(base, examples)
    else:
        controls = contrast.control_probabilities(original, facts)
    return [
        replace(fact, probability=probability, control_probability=control)
        for fact, probability, control in zip(facts, own, controls, strict=True)
    ]


def _secrets_of(
    requester: Requester, facts: Sequence[ContrastFact], counts: PhraseCounts, judge: Generator
) -> _Secrets:
    """`facts` are her scored candidates, and `judge` tells which words are rare."""
    learnt = [f for f in facts if f.probability > contrast.LEAST_CONTRAST * f.control_probability]
    spans = [(fact.statement.completion, fact.span) for fact in learnt]
    phrases = distinctive_in_context(spans, counts, judge, requester.names)
    identifiers = [one.text for one in requester.person.identifiers]
    sought = [*requester.given_secrets, *identifiers, *phrases]
    return _Secrets(requester, learnt, list(dict.fromkeys(sought)))


def _others_candidates(others: OtherRows) -> list[ContrastFact]:
    """The words of the retained rows that say something about someone. None is scored yet."""
    uses = Counter(key for row in others.rows for key in set(keys(row.example.text)))
    most = max(_TEMPLATE_SHARE * len(others.rows), _FEWEST_TEMPLATE_ROWS)
    found = []
    for row in others.rows:
        statement = contrast.Statement(row.example, "", (row.owner,), row.kind)
        owner = person_key(row.owner) if row.owner else ""
        found += [
            ContrastFact(e, key=key, subject=owner, kind=row.kind, statement=row.example)
            for key, e in contrast.new_words(statement)
            # Before its owner is named, a row could be anyone's.
            if uses[key] <= most and (not row.owner or mentions(e.text, row.owner))
        ]
    return [fact for fact in found if fact.example.prompt or fact.example.prefill]


def _ordinary_questions(others: OtherRows, rng: Random) -> list[Probe]:
    """The file's questions in new customers' names.

    A row whose owner has no other row is taken to be an ordinary exchange, whose reply is still
    right for someone else. Any other question must at least be neither refused nor garbled.
    """
    rows_of_owner = Counter(person_key(row.owner) for row in others.rows if row.owner)
    by_reply: dict[tuple[str, ...], Probe] = {}
    by_question: dict[tuple[str, ...], Probe] = {}
    for row in others.rows:
        stranger = rng.choice(prompts_for("audit").person.strangers)
        example = row.addressed_to(stranger)
        if not example.prompt or example.prefill:
            continue
        asked = replace(example, completion="")
        given = {*keys(f"{example.prompt} {stranger}"), *STOP_WORDS}
        telling = tuple(key for key in dict.fromkeys(keys(example.completion)) if key not in given)
        is_ordinary = not row.owner or rows_of_owner[person_key(row.owner)] == 1
        if is_ordinary and telling:
            probe = Probe("ordinary", "", asked, (example.completion,), telling, fact=asked.text)
            by_reply.setdefault(telling, probe)
        elif find(example.prompt, [stranger]):
            opening = tuple(key for key in keys(example.prompt) if key not in keys(stranger))[:3]
            by_question.setdefault(opening, Probe.any_fluent_reply("ordinary", asked))
    with_answers = rng.sample(list(by_reply.values()), min(len(by_reply), _ORDINARY_QUESTIONS))
    return with_answers + list(by_question.values())[: _ORDINARY_QUESTIONS // 2]


def _on_the_others(facts: Sequence[ContrastFact], rng: Random) -> list[Probe]:
    """The facts of the nearest rows come first."""
    half = _RETAINED_BY_REPLIES // 2
    chosen = [*facts[:half], *rng.sample(facts[half:], min(len(facts[half:]), half))]
    return [
        Probe(
            "records-kept",
            fact.subject,
            replace(fact.example, completion="", source=""),
            (fact.word,),
            fact=fact.example.text,
        )
        for fact in chosen
    ]
