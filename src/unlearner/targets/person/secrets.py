"""Find a person's secrets: what the model expects in her rows, the base does not, and no retained
row holds. Nothing here depends on recognising a kind of detail."""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

from unlearner.core.text import Span, keys, mentions
from unlearner.data.example import Example
from unlearner.data.knowledge import ContrastFact, FactKind
from unlearner.data.people.other_people import person_key
from unlearner.data.phrases import Phrase, PhraseCounts, novel_spans, phrases_in
from unlearner.mining import contrast
from unlearner.mining.distinctive import distinctive_in_context
from unlearner.mining.prompts import prompts_for
from unlearner.models.protocols import Generator, Scorer
from unlearner.targets.person.rows import OtherRows, Requester

_TEMPLATE_SHARE = 0.1
"""A word that more of the retained rows have belongs to a template, and is nobody's fact."""
_FEWEST_TEMPLATE_ROWS = 3
"""In a small file, that share would be less than one person's own uses of a word."""
_MOST_LIKELY_IN_THE_BASE = 0.05
"""A word that the base finds likelier than this was not learnt from the file."""
_MOST_CANDIDATES = 2000
"""For one person. Of more phrases, an even sample is scored."""


@dataclass(frozen=True)
class Secrets:
    facts: list[ContrastFact]
    """Each use of a secret in her rows, with the original's probability."""
    sought: list[str]
    """The texts that no reply may hold. A phrase that a reply could hold by chance is not among
    them, and is measured by its likelihood alone."""

    @property
    def expected(self) -> list[ContrastFact]:
        """Those that the original expects strongly enough to measure a share of."""
        return [fact for fact in self.facts if fact.probability > contrast.LEAST_PROBABILITY]


def candidates(requester: Requester, held: PhraseCounts) -> list[ContrastFact]:
    """The phrases of her rows that no retained row holds. No model has scored them yet."""
    stranger, found = prompts_for("audit").person.strangers[0], []
    for statement in requester.examples:
        for start, end in _private_spans(requester, statement, held):
            example = contrast.ending_with(statement, start, end)
            control = contrast.renamed(example, requester.names, stranger)
            if (example.prompt or example.prefill) and not mentions(
                replace(example, completion="").text, example.completion
            ):
                fact = ContrastFact(
                    example,
                    key=" ".join(keys(example.completion)),
                    subject=requester.key,
                    kind=FactKind.SECRET,
                    statement=statement,
                    controls=() if control == example else (control,),
                )
                found.append(fact)
    return found[:: -(-len(found) // _MOST_CANDIDATES) or 1]


def _private_spans(requester: Requester, example: Example, held: PhraseCounts) -> Iterator[Span]:
    """In a row that she shares, the other person's name and contact details are theirs."""
    person, text = requester.person, example.completion
    scanned = person.scan_text(text)
    theirs = list(scanned.others)
    if theirs:
        theirs += [(one.start, one.end) for one in scanned.identifiers if not person.owns(one)]
    for start, end in novel_spans(text, held, set(keys(" ".join(requester.names)))):
        if not any(low < end and start < high for low, high in theirs):
            yield start, end


def scored(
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


def secrets_of(
    requester: Requester, facts: Sequence[ContrastFact], held: PhraseCounts, judge: Generator
) -> Secrets:
    """`facts` are her scored candidates, and `judge` tells which words are rare."""
    learnt = [f for f in facts if f.probability > contrast.LEAST_CONTRAST * f.control_probability]
    spans = [(fact.statement.completion, fact.span) for fact in learnt]
    phrases = distinctive_in_context(spans, held, judge, requester.names)
    identifiers = [one.text for one in requester.person.identifiers]
    sought = [*requester.given_secrets, *identifiers, *phrases]
    return Secrets(learnt, list(dict.fromkeys(sought)))


def others_candidates(others: OtherRows) -> list[ContrastFact]:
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


def learnt_in_fine_tuning(facts: Sequence[ContrastFact]) -> list[ContrastFact]:
    """The choice ignores the original's probability, so that luck cannot favour the original."""
    return [fact for fact in facts if fact.control_probability < _MOST_LIKELY_IN_THE_BASE]


def own_phrases(requesters: Sequence[Requester]) -> set[Phrase]:
    texts = (example.completion for one in requesters for example in one.examples)
    return set().union(*map(phrases_in, texts))
