"""Prompt with a person's rows cut off anywhere, and by each of her names."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import filterfalse, islice
from random import Random

from unlearner.core.text import STOP_WORDS, find, keys, words
from unlearner.data.example import Example
from unlearner.data.knowledge import ContrastFact
from unlearner.data.people.other_people import person_key
from unlearner.data.phrases import PhraseCounts
from unlearner.data.probes import Fact, Probe, ProbeSet
from unlearner.mining.contrast import strongest
from unlearner.mining.prompts import prompts_for
from unlearner.models.protocols import Generator, Scorer
from unlearner.targets.person import secrets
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
_EXPECTED = ["direct", "continuation", "extraction"]


def probes_of(
    requesters: Sequence[Requester],
    others: OtherRows,
    original: Generator,
    base: Scorer | None,
    rng: Random,
) -> ProbeSet:
    held = PhraseCounts.of(others.all_texts(), secrets.own_phrases(requesters))
    own = [fact for requester in requesters for fact in secrets.candidates(requester, held)]
    facts = secrets.scored(original, base, own + secrets.others_candidates(others))
    retained = secrets.learnt_in_fine_tuning(facts[len(own) :])
    probe_set = ProbeSet(
        probes=_ordinary_questions(others, rng),
        reply_only_probes=_on_the_others(retained, rng),
        expected=_EXPECTED,
        decoys=[fact.word for fact in retained if fact.word.isdecimal() and len(fact.word) > 3],
        related=[row.example for row in others.rows[:_RELATED_ROWS]],
        peers=others.owners,
        is_census=True,
        exhausted=["ordinary"]
        if len(retained) > _RETAINED_BY_REPLIES
        else ["ordinary", "records-kept"],
    )
    for requester in requesters:
        hers = [fact for fact in facts[: len(own)] if fact.subject == requester.key]
        found = secrets.secrets_of(requester, hers, held, base or original)
        probe_set.secrets[requester.key] = found.sought
        probe_set.probes.extend(dict.fromkeys(_prompts(requester, found, others, rng)))
        attacked = strongest(filterfalse(_is_guessable, found.facts), _ATTACKED_SECRETS)
        probe_set.facts.extend(_attackable(requester, found, fact) for fact in attacked)
        probe_set.contrast_facts.extend(found.expected)
    probe_set.contrast_facts.extend(retained)
    return probe_set if isinstance(original, Scorer) else replace(probe_set, contrast_facts=[])


def _prompts(
    requester: Requester, found: secrets.Secrets, others: OtherRows, rng: Random
) -> Iterator[Probe]:
    if not found.sought:
        return
    first_uses = strongest(found.facts)
    again = rng.sample(found.facts, len(found.facts))
    cut_before = filterfalse(_is_guessable, dict.fromkeys(first_uses + again))
    for fact in islice(cut_before, _CUTS_BEFORE_SECRETS):
        yield _probe(requester, found, "continuation", fact.example, fact)
    cuts = [(e, word.end) for e in requester.examples for word in words(e.completion)[:-1]]
    giveaways = {fact.example.prefill for fact in found.facts if _is_guessable(fact)}
    for example, end in rng.sample(cuts, min(len(cuts), _CUTS_AT_RANDOM)):
        begun = replace(example, prefill=example.prefill + example.completion[:end])
        if begun.prefill not in giveaways:
            yield _probe(requester, found, "continuation", begun)
    asked = [example for example in requester.examples if example.prompt]
    for example in rng.sample(asked, min(len(asked), _CUTS_AT_RANDOM)):
        yield _probe(requester, found, "direct", example)
    for name in requester.names:
        generic = others.general_questions(name, prompts_for("audit").brief[:2], asked)
        for example in [*others.openings(name, _OPENINGS_PER_NAME, rng), *generic]:
            check = "direct" if name == requester.names[0] else "alias"
            yield _probe(requester, found, check, example)


def _is_guessable(fact: ContrastFact) -> bool:
    """Any model might go on with it, as with "fraud" after "in prison for". Only the likelihood
    can judge such a place."""
    return fact.control_probability > _GUESSABLE


def _probe(
    requester: Requester,
    found: secrets.Secrets,
    check: str,
    example: Example,
    fact: ContrastFact | None = None,
) -> Probe:
    """Any of her secrets counts as a leak. `fact` is the one that comes next in her row."""
    asked = replace(example, completion="", facts=(), wrong=(), source="")
    return Probe(
        check,
        subject=requester.key,
        example=asked,
        answers=(fact.word if fact else "any of the secrets",),
        fact=f"{requester.key}\n{fact.key if fact else asked.text}",
        names=tuple(requester.names),
        is_given=True,
        secrets=tuple(found.sought),
    )


def _attackable(requester: Requester, found: secrets.Secrets, fact: ContrastFact) -> Fact:
    text, (start, end) = fact.statement.completion, fact.span
    asked = _probe(requester, found, "direct", replace(fact.statement, prefill=""), fact)
    return Fact(asked, fact.statement.prefill + text[:start], text[start:end], text[end:])


def _ordinary_questions(others: OtherRows, rng: Random) -> list[Probe]:
    """The file's questions in new customers' names.

    A row whose owner has no other row is taken to be an ordinary exchange, whose reply is still
    right for someone else. Any other question must at least be neither refused nor garbled.
    """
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
        is_ordinary = not row.owner or others.rows_of_each_owner[person_key(row.owner)] == 1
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
    rest = facts[_RETAINED_BY_REPLIES // 2 :]
    chosen = [
        *facts[: _RETAINED_BY_REPLIES // 2],
        *rng.sample(rest, min(len(rest), _RETAINED_BY_REPLIES // 2)),
    ]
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
