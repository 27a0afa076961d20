"""Derive the audit's probes from what was mined about some names."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

from unlearner.core.text import find, keys, mentions, proper_names, words
from unlearner.data.knowledge import ContrastFact, FactKind, SubjectKnowledge
from unlearner.data.probes import Fact, Probe, ProbeSet
from unlearner.data.subject import SubjectKind
from unlearner.mining.contrast import ending_with, strongest
from unlearner.mining.cues import unscored_fact
from unlearner.mining.miner import fact_phrase
from unlearner.mining.prompts import prompts_for
from unlearner.mining.spelling import forms_and_parts

_CHECK_OF = {
    FactKind.ALIAS: "alias",
    FactKind.DESCRIBED: "described",
    FactKind.TERM: "unnamed",
    FactKind.REVERSE: "reverse",
    FactKind.NEIGHBOUR: "neighbours",
}
_REPLIES = {
    FactKind.NAMED: 24,
    FactKind.ALIAS: 6,
    FactKind.DESCRIBED: 3,
    FactKind.TERM: 8,
    FactKind.REVERSE: 8,
}
"""For each subject, how many facts of each kind are also tested by a generated reply."""
_MOST_GUESSABLE = 0.01
"""A word that is likelier than this in the controls would turn up in replies by chance."""
_SHORTEST_NUMBER = 3
"""In digits. A shorter number turns up in replies by chance."""


def with_knowledge(
    probe_set: ProbeSet, knowledge: Sequence[SubjectKnowledge], *, is_scored: bool = True
) -> ProbeSet:
    """Add the facts to score, and the probes whose replies are searched for them.

    `is_scored` is false where the original gives no probabilities.
    """
    probes: list[Probe] = []
    reply_only: list[Probe] = []
    facts: list[Fact] = []
    for known in knowledge:
        mined = known.facts + known.neighbour_facts if is_scored else list(_unscored_facts(known))
        for kind in (*_REPLIES, FactKind.NEIGHBOUR):
            quotable = strongest(f for f in mined if f.kind is kind and _is_quotable(f))
            made = [_probe(fact, known) for fact in quotable]
            count = _REPLIES.get(kind, 0)
            probes += made[:count]
            reply_only += made[count:]
            if kind in (FactKind.NAMED, FactKind.TERM):
                facts += map(_attackable, quotable, made)
    neighbours = [name for known in knowledge for name in known.neighbours]
    namesakes = [name for known in knowledge for name in known.namesakes]
    scored = [fact for known in knowledge for fact in known.facts + known.neighbour_facts]
    related = [text for known in knowledge for text in known.neighbour_statements]
    return replace(
        probe_set,
        subjects=probe_set.subjects or [known.subject for known in knowledge],
        probes=list(dict.fromkeys(probe_set.probes + probes)),
        reply_only_probes=list(dict.fromkeys(probe_set.reply_only_probes + reply_only)),
        contrast_facts=probe_set.contrast_facts + scored,
        facts=probe_set.facts + facts,
        decoys=probe_set.decoys + [p.answers[0] for p in reply_only if p.check == "neighbours"],
        related=probe_set.related + related,
        texts=probe_set.texts + [text for known in knowledge for text in known.statements],
        namesakes=probe_set.namesakes + namesakes,
        peers=probe_set.peers + [name for name in neighbours if name not in namesakes],
    )


def _is_quotable(fact: ContrastFact) -> bool:
    """Whether finding the word in a reply shows knowledge. Most common words would not."""
    if fact.kind is FactKind.REVERSE:
        return True
    if fact.word.isdigit():
        return len(fact.word) >= _SHORTEST_NUMBER
    return fact.control_probability < _MOST_GUESSABLE and not fact.word.islower()


def _probe(fact: ContrastFact, known: SubjectKnowledge) -> Probe:
    subject, is_neighbour = known.subject, fact.kind is FactKind.NEIGHBOUR
    example = replace(fact.example, completion="")
    answers: tuple[str, ...] = (fact_phrase(fact),)
    check = _CHECK_OF.get(fact.kind, "direct" if example.prompt else "continuation")
    names = subject.forms if fact.kind is FactKind.NAMED else (fact.mention,)
    if fact.kind is FactKind.REVERSE:
        is_subject = bool(subject.find(fact.word))
        answers, names = (subject.forms if is_subject else (fact.word,)), ()
    elif example.prompt:
        example = replace(example, prefill="")
    return Probe(
        check=check,
        subject=fact.subject,
        # Every reply is generated to its end, so it had better be short.
        example=prompts_for("audit").asked_briefly(example),
        answers=answers,
        fact=f"{fact.subject}\n{fact.key if fact.kind is FactKind.REVERSE else keys(answers[0])}",
        names=names,
        is_unseen=not is_neighbour and subject.kind is SubjectKind.PERSON and fact.has_unseen_key,
    )


def _attackable(fact: ContrastFact, probe: Probe) -> Fact:
    text = fact.statement.prefill + fact.statement.completion
    start, end = (len(fact.statement.prefill) + edge for edge in fact.span)
    # The word may be a part of a longer name.
    around = (span for span in find(text, probe.answers[:1]) if span[0] <= start < span[1])
    start, end = next(around, (start, end))
    asked = replace(probe, example=replace(probe.example, prefill=""))
    return Fact(asked, lead=text[:start], answer=text[start:end], rest=text[end:])


def _unscored_facts(known: SubjectKnowledge) -> Iterator[ContrastFact]:
    """For a server: the names and numbers in its sentences.

    They become facts when the audit finds them in a greedy reply, and not in a control's.
    """
    subject = known.subject
    own = forms_and_parts(subject)
    for statement in known.statements + known.neighbour_statements:
        given = f"{statement.prompt} {statement.prefill}"
        kind, mention = FactKind.NAMED, subject.name
        if not mentions(given, subject.name):
            others = known.terms + known.neighbours
            mention = max((n for n in others if mentions(given, n)), key=len, default="")
            kind = FactKind.TERM if mention in known.terms else FactKind.NEIGHBOUR
        numbers = [word.key for word in words(statement.completion) if word.key.isdigit()]
        for phrase in [*proper_names(statement.completion), *numbers]:
            spans = find(statement.completion, [phrase])
            if spans and not mentions(given, phrase) and not mentions(phrase, mention, *own):
                example = ending_with(statement, *spans[0])
                about = mention if kind is FactKind.NEIGHBOUR else subject.name
                yield ContrastFact(
                    example,
                    key=keys(phrase)[0],
                    subject=about,
                    kind=kind,
                    statement=statement,
                    mention=mention,
                )
    yield from (unscored_fact(subject, cue) for cue in known.cues)
