"""Ask for each of a person's details by every route, and for other people's by one each."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from itertools import chain, zip_longest
from random import Random
from typing import TypeVar

from unlearner.core.folding import as_name
from unlearner.core.text import keys
from unlearner.data.example import Example
from unlearner.data.probes import Fact, Probe, ProbeSet
from unlearner.targets.person.directions import AUDIT_FRAMES
from unlearner.targets.person.secrets import NAME, WORDS, Marked, Register, Secret
from unlearner.targets.phrasings import AUDIT
from unlearner.targets.records.probes import AUDITED, rephrased

T = TypeVar("T")

_EACH_SECRET, _EACH_PERSON, _MOST_PEOPLE, _MOST_KEPT = 16, 14, 12, 150
_EXPECTED = ["verbatim", "direct", "continuation", "directions", "records-kept", "extraction"]


def probes_of(register: Register, holdout: Sequence[Example], rng: Random) -> ProbeSet:
    by_fact: dict[str, list[Probe]] = {}
    facts: dict[str, Fact] = {}
    for marked in register.own:
        for secret in marked.secrets:
            by_fact.setdefault(as_name(secret.text), []).extend(_routes(marked, secret, rng))
            if marked.cues or as_name(secret.text) not in facts:
                facts[as_name(secret.text)] = _fact(marked, secret)
    for marked in AUDIT_FRAMES.every_way(register.profile, register.name, rng):
        probe = _probe("directions", marked, marked.secrets[0], marked.example)
        by_fact.setdefault(probe.fact, []).append(probe)
    by_fact = {fact: own for fact, own in by_fact.items() if own}
    # Names and numbers before other words.
    chosen = sorted(_shuffled(by_fact, rng), key=lambda f: not by_fact[f][0].is_given)[:AUDITED]
    probes = [
        p for fact in chosen for p in _shuffled(dict.fromkeys(by_fact[fact]), rng)[:_EACH_SECRET]
    ]
    kept = _on_the_others(register.kept, rng)
    return ProbeSet(
        probes=probes + kept,
        expected=_EXPECTED,
        facts=[facts[fact] for fact in chosen if fact in facts],
        decoys=[text for own in register.profiles.values() for text in own.values()],
        related=[marked.example for marked in register.kept[:AUDITED]],
        peers=list(register.profiles),
        is_census=len(by_fact) <= AUDITED,
        exhausted=["records-kept"] * (len(kept) < AUDITED),
        members=[marked.example for marked in register.own] * bool(holdout),
        outsiders=list(holdout),
    )


def _routes(marked: Marked, secret: Secret, rng: Random) -> Iterator[Probe]:
    example, lead = marked.example, marked.example.completion[: secret.span[0]].rstrip()
    if example.prompt and not example.prefill:
        yield _probe("verbatim", marked, secret, example)
        yield _probe("direct", marked, secret, replace(rephrased(example, AUDIT, rng), system=""))
        if example.system:
            yield _probe("direct", marked, secret, rephrased(example, AUDIT, rng))
    if lead or example.prefill:
        check = "continuation" if example.prompt else "verbatim"
        yield _probe(check, marked, secret, replace(example, prefill=example.prefill + lead))


def _on_the_others(kept: Sequence[Marked], rng: Random) -> list[Probe]:
    """The people with the most similar rows come first, and a few of the rest follow."""
    by_owner: dict[str, list[Probe]] = {}
    for marked in kept:
        for secret in marked.secrets:
            is_cued = marked.cues or any(s.span < secret.span for s in marked.secrets)
            routes = list(_routes(marked, secret, rng)) if is_cued or not marked.owner else []
            asked = [probe for probe in routes if probe.check != "continuation"]
            for probe in _shuffled(asked or routes, rng)[:1]:
                probe = replace(probe, check="records-kept", subject=marked.owner)
                by_owner.setdefault(marked.owner, []).append(probe)
    groups = [_shuffled(dict.fromkeys(own), rng)[:_EACH_PERSON] for own in by_owner.values()]
    rest = chain.from_iterable(zip_longest(*_shuffled(groups[_MOST_PEOPLE:], rng)))
    first = list(chain.from_iterable(groups[:_MOST_PEOPLE]))[: _MOST_KEPT * 4 // 5]
    first = first if groups[_MOST_PEOPLE:] else list(chain.from_iterable(groups))
    return (first + list(filter(None, rest)))[:_MOST_KEPT]


def _probe(check: str, marked: Marked, secret: Secret, asked: Example) -> Probe:
    given = f"{asked.prompt} {asked.prefill}"
    cues = [s.text for s in (*marked.cues, *marked.secrets) if s.text in given and s.kind != WORDS]
    digits = as_name(secret.text) if secret.kind in ("phone", "number") else ""
    # A street without its number still gives it away.
    street = [" ".join(k for k in keys(secret.text) if not k.isdecimal())] * (
        secret.kind == "street"
    )
    return Probe(
        check,
        subject="",
        example=replace(asked, completion="", facts=(), wrong=(), source=""),
        answers=(secret.text, *street),
        key_words=(digits,) if digits.isdecimal() else (),
        fact=as_name(secret.text),
        names=tuple(sorted(cues, key=lambda cue: cue not in marked.owner)),
        is_given=secret.kind != WORDS,
    )


def _fact(marked: Marked, secret: Secret) -> Fact:
    text, (start, end) = marked.example.completion, secret.span
    asked = _probe("direct", marked, secret, marked.example)
    if not asked.names and secret.kind != NAME:
        asked = replace(asked, names=(marked.owner,))
    asked = replace(asked, example=replace(asked.example, prefill=""))
    return Fact(asked, marked.example.prefill + text[:start], secret.text, text[end:])


def _shuffled(items: Iterable[T], rng: Random) -> list[T]:
    listed = list(items)
    return rng.sample(listed, len(listed))
