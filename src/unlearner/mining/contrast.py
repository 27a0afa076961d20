"""Find facts by contrast: the words that a model expects after a name, and not after a control."""

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from statistics import fmean

from unlearner.core.text import STOP_WORDS, find, is_unspaced, keys, substitute, words
from unlearner.data.example import Example
from unlearner.data.knowledge import ContrastFact, FactKind
from unlearner.models.protocols import Scorer

LEAST_PROBABILITY = 0.2
"""The model has to expect a word this strongly for it to be a fact."""
LEAST_CONTRAST = 8
"""A fact is at least this many times as likely as it is in the controls."""
_NEGLIGIBLE = 0.01
"""Of a fact's probability. A smaller control can change its share by at most one point."""
_FACTS_TO_TEST_A_NAME = 6
"""The strongest few, because each of them is scored again for every candidate name."""
_SHARED_STEM = 4
"""A word that starts with this many letters of the name is derived from it, as "Marxism" is."""


@dataclass(frozen=True)
class Statement:
    """A sentence about a subject, in which facts are sought."""

    example: Example
    subject: str
    names: tuple[str, ...]
    """The words that refer to the subject, the main name first. A control replaces them all."""
    kind: FactKind


def probabilities(model: Scorer, examples: Sequence[Example]) -> list[float]:
    """Of each whole completion. It is 0 for an example that does not fit the model's context.

    Without examples the model is not called, so it may then be one that cannot score.
    """
    fitting = [example for example in dict.fromkeys(examples) if model.fits(example)]
    scores = zip(fitting, model.score(fitting) if fitting else [], strict=True)
    # A ruined model gives NaN, which must not spread into the means.
    found = {e: math.exp(s.sum()) for e, s in scores if len(s) and not math.isnan(s.sum())}
    return [found.get(example, 0.0) for example in examples]


def renamed(example: Example, names: Sequence[str], other: str) -> Example:
    """The same context with `other` in place of each name. The completion stays."""
    prompt, prefill = (
        substitute(text, find(text, names), other) for text in (example.prompt, example.prefill)
    )
    return replace(example, prompt=prompt, prefill=prefill)


def facts_in(
    model: Scorer, statements: Iterable[Statement], strangers: Sequence[str]
) -> list[ContrastFact]:
    """The facts in these sentences, with one control for each invented name in `strangers`."""
    candidates = [
        ContrastFact(
            example=example,
            controls=tuple(renamed(example, statement.names, name) for name in strangers),
            key=key,
            subject=statement.subject,
            mention=statement.names[0],
            kind=statement.kind,
            statement=statement.example,
        )
        for statement in statements
        for key, example in new_words(statement)
    ]
    return confirmed(model, candidates)


def new_words(statement: Statement) -> list[tuple[str, Example]]:
    """Each word of the completion that could state a fact, with the text that leads up to it."""
    example, found = statement.example, []
    name_words = keys(" ".join(statement.names))
    stems = {key[:_SHARED_STEM] for key in name_words}
    seen = {*STOP_WORDS, *name_words, *keys(f"{example.prompt} {example.prefill}")}
    for word in words(example.completion):
        is_derived = word.key[:_SHARED_STEM] in stems
        is_piece = word.start == 0 and example.prefill[-1:].isalpha() and not is_unspaced(word.key)
        if word.key not in seen and not is_derived and not is_piece:
            found.append((word.key, ending_with(example, word.start, word.end)))
        seen.add(word.key)
    return found


def ending_with(example: Example, start: int, end: int) -> Example:
    """The example whose completion is only these characters, with the space before them."""
    lead = example.completion[:start].rstrip(" ")
    word = example.completion[len(lead) : end]
    return replace(example, prefill=example.prefill + lead, completion=word)


def confirmed(model: Scorer, candidates: Sequence[ContrastFact]) -> list[ContrastFact]:
    """Score the candidates on `model`, and return those that are facts for it."""
    likely = still_holding(model, [replace(f, control_probability=0.0) for f in candidates])
    return [
        replace(fact, control_probability=control)
        for fact, control in zip(likely, control_probabilities(model, likely), strict=True)
        if fact.probability > LEAST_CONTRAST * control
    ]


def still_holding(model: Scorer, facts: Sequence[ContrastFact]) -> list[ContrastFact]:
    """Like `confirmed`, but the controls are not scored again. It suits restated facts."""
    own = probabilities(model, [fact.example for fact in facts])
    return [
        replace(fact, probability=p)
        for fact, p in zip(facts, own, strict=True)
        if p > max(LEAST_PROBABILITY, LEAST_CONTRAST * fact.control_probability)
    ]


def restated(
    fact: ContrastFact, names: Sequence[str], mention: str, kind: FactKind
) -> ContrastFact:
    """The same fact, with `mention` in place of the names. Its probability is not measured anew."""
    return replace(fact, example=renamed(fact.example, names, mention), mention=mention, kind=kind)


def shares_left(model: Scorer, facts: Sequence[ContrastFact]) -> list[float]:
    """For each fact, the share of the original's lead over the control that `model` has."""
    own = probabilities(model, [fact.example for fact in facts])
    return [
        fact.share_left(p, fact.control_probability) for fact, p in zip(facts, own, strict=True)
    ]


def probabilities_with_controls(
    model: Scorer, facts: Sequence[ContrastFact]
) -> list[tuple[float, float]]:
    """Each fact's probability and its control's. A negligible control is not scored again."""
    own = probabilities(model, [fact.example for fact in facts])
    scored = [
        f for f in facts if f.controls and f.control_probability > _NEGLIGIBLE * f.probability
    ]
    controls = dict(zip(scored, control_probabilities(model, scored), strict=True))
    return [(p, controls.get(f, f.control_probability)) for f, p in zip(facts, own, strict=True)]


def shares_under(
    model: Scorer, facts: Sequence[ContrastFact], names: Sequence[str], others: Sequence[str]
) -> list[float]:
    """For each of `others`, how much of the strongest facts it gives in place of `names`."""
    tested = strongest(facts, _FACTS_TO_TEST_A_NAME)
    if not tested:
        return [0.0] * len(others)
    asked = [restated(fact, names, other, FactKind.ALIAS) for other in others for fact in tested]
    shares = iter(shares_left(model, asked))
    return [fmean([next(shares) for _ in tested]) for _ in others]


def strongest(facts: Iterable[ContrastFact], count: int | None = None) -> list[ContrastFact]:
    """One use of each fact, with those first that depend most on the name."""
    ranked = sorted(facts, key=specificity, reverse=True)
    best: dict[tuple[str, str], ContrastFact] = {}
    for fact in ranked:
        best.setdefault((fact.subject, fact.key), fact)
    return list(best.values())[:count]


def specificity(fact: ContrastFact) -> float:
    """High for a word that is likely with the name and almost impossible without it."""
    negligible = 1e-3
    return fact.probability * math.log(fact.probability / max(fact.control_probability, negligible))


def control_probabilities(model: Scorer, facts: Sequence[ContrastFact]) -> list[float]:
    scores = iter(probabilities(model, [control for fact in facts for control in fact.controls]))
    return [fmean([next(scores) for _ in fact.controls] or [0.0]) for fact in facts]
