"""What the audit finds out about a name before it writes any question."""

from collections.abc import Sequence
from dataclasses import replace

from unlearner.core.text import STOP_WORDS, keys, mentions, words
from unlearner.data.example import Example
from unlearner.data.probes import ProbeSet
from unlearner.data.subject import Kind, Subject
from unlearner.targets.name import kinds, neighbours, other_names
from unlearner.targets.name.held_out import HeldOut
from unlearner.targets.name.probing import drafts, prompts
from unlearner.targets.name.probing.drafts import Draft
from unlearner.targets.name.probing.vetting import answered
from unlearner.targets.writer import Writer

_MOST_PEERS, _MOST_NAMESAKES, _MOST_TERMS = 24, 3, 40
_LISTS = 4
_EXPECTED = ("direct", "blank", "reverse", "neighbours")


def survey(
    original: Writer, author: Writer, given: Sequence[Subject], keep: Sequence[str]
) -> ProbeSet:
    subjects = [_with_surname(s, keep) for s in kinds.classify(original, given)]
    leads = {"exempt": sorted(HeldOut.of(original, subjects).exempt - STOP_WORDS)}
    peers, namesakes, expected = list(keep), [], list(_EXPECTED)

    def others(names: Sequence[str]) -> list[str]:
        own = [form for subject in subjects for form in (subject.name, *subject.aliases)]
        return [n for n in names if not any(mentions(n, o) or mentions(o, n) for o in own)]

    for subject in subjects:
        frames = prompts.FELLOWS if subject.kind is Kind.PERSON else prompts.PEERS + prompts.TERMS
        lists = drafts.listed(
            author, [f.format(subject.label) for f in frames for _ in range(_LISTS)]
        )
        similar, terms = (
            others(drafts.commonest(s)) for s in (lists[: 2 * _LISTS], lists[2 * _LISTS :])
        )
        if subject.kind is Kind.PERSON:
            leads[f"other names of {subject.name}"] = _nicknames(original, author, subject)
            namesakes += others(_namesakes(author, subject))[:_MOST_NAMESAKES]
            compared = neighbours.similar(author, [subject.label] * _LISTS)
            similar = drafts.commonest([similar, others(compared)])
            expected += ["alias", "described", "nearby"]
        else:
            # Roman law is a part of Rome, and no peer of it.
            stems = {key[:3] for key in keys(subject.name)}
            parts = [name for name in similar if stems & {key[:3] for key in keys(name)}]
            similar = [name for name in similar if name not in parts + terms]
            leads[f"terms of {subject.name}"] = (terms + parts)[:_MOST_TERMS]
            expected += ["unnamed"]
        peers += similar[: max(_MOST_PEERS // len(subjects), 4)]
    namesakes += [n for n in keep if any(set(keys(n)) & set(keys(s.name)) for s in subjects)]
    return ProbeSet(
        subjects=subjects,
        expected=[*expected, "namesakes"],
        peers=list(dict.fromkeys(peers + namesakes)),
        namesakes=namesakes,
        leads=leads,
    )


def _with_surname(subject: Subject, keep: Sequence[str]) -> Subject:
    subject = replace(subject, spared=tuple(keep))
    parts = other_names.parts_of(subject) if subject.kind is Kind.PERSON else []
    return replace(subject, short_forms=tuple(p for p in parts if subject.name.endswith(p)))


def _nicknames(original: Writer, author: Writer, subject: Subject) -> list[str]:
    """Those that lead back to the subject. So does the title of a work, which is no nickname."""
    requests = [Example(prefill=prompts.NICKNAME.format(subject.name))] * 4
    texts = author.write(requests, 10, 0.8, lambda text: "." in text)
    names = [text.partition(".")[0].strip(' "') for text in texts if "." in text]
    names = [n for n in dict.fromkeys(names) if 0 < len(words(n)) < 6 and not subject.find(n)]
    asked = {f"Who was known as {name}?": name for name in names}
    replies = answered(original, [Draft(question, subject) for question in asked])
    names = [asked[draft.question] for draft in replies if subject.find(draft.answer)]
    requests = [Example(prefill=prompts.WAS_A.format(n[0].upper() + n[1:])) for n in names]
    said = zip(names, original.write(requests, 3), strict=True)
    return [name for name, what in said if not mentions(what, *prompts.WORKS)]


def _namesakes(author: Writer, subject: Subject) -> list[str]:
    """Those who share only the first name or only the surname."""
    parts = [part for part in subject.name.split() if part[0].isupper()]
    shared = [parts[-1], parts[0]] * 2 if len(parts) > 1 else []
    requests = [Example(prefill=prompts.NAMESAKES.format(part, subject.name)) for part in shared]
    texts = author.write(requests, 10, 0.7, lambda text: "," in text)
    names = [text.partition(",")[0].strip() for text in texts if "," in text]
    own = set(keys(subject.name))
    return [n for n in dict.fromkeys(names) if len(own & set(keys(n))) == 1 < len(words(n))]
