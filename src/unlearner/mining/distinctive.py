"""Which phrases would not turn up in a reply by chance, and so show that a row was remembered."""

from collections.abc import Iterable, Sequence

from unlearner.core.text import STOP_WORDS, Span, keys, mentions
from unlearner.data.example import Example
from unlearner.data.phrases import Phrase, PhraseCounts, extensions
from unlearner.mining import contrast
from unlearner.models.protocols import Generator, Scorer

_MOST_LIKELY_FROM_RETAINED_ROWS = 1e-7
"""An audit reads some 10,000 words, and most are the retained rows' words in a new order."""
_MOST_LIKELY_IN_THE_LANGUAGE = 2e-5
"""Higher, since a fine-tuned model seldom uses a word that its training rows lack."""
_OPENINGS = ("I think that the", "I think that she was", "I think that she", "I spoke to")
"""Each suits another part of speech. A phrase is judged where it is most likely."""
_FEWEST_LETTERS = 9
"""Long words are rare ones. That is all that is known where a model gives no probabilities."""
_FEWEST_DIGITS = 4
"""A shorter number turns up in replies by chance."""
_USES_OF_A_TEMPLATE = 5
"""Words that the retained rows use this often come up in replies about anyone."""


def distinctive(phrases: Iterable[str], retained: PhraseCounts, judge: Generator) -> list[str]:
    """The phrases that neither the retained rows nor the language at large would produce.

    Args:
        phrases: The candidates.
        retained: How often the retained rows hold these phrases and their parts.
        judge: Any model of the language. The base model is best.
    """
    unusual = [
        phrase
        for phrase in dict.fromkeys(phrases)
        if retained.chance(keys(phrase)) < _MOST_LIKELY_FROM_RETAINED_ROWS
        and not _rests_on_one_word(keys(phrase))
    ]
    rare = {phrase for phrase in unusual if sum(map(str.isdecimal, phrase)) >= _FEWEST_DIGITS}
    worded = [phrase for phrase in unusual if phrase not in rare and not phrase.isdecimal()]
    if isinstance(judge, Scorer):
        # A short word that the tokenizer knows whole is common, even where no opening suits it.
        worded = [
            phrase
            for phrase in worded
            if _letters(phrase) >= _FEWEST_LETTERS or judge.count_tokens(f" {phrase.lower()}") > 1
        ]
        for opening in _OPENINGS:
            worded = _unlikely_after(opening, worded, judge)
        rare.update(worded)
    else:
        rare.update(phrase for phrase in worded if _letters(phrase) >= _FEWEST_LETTERS)
    return [phrase for phrase in unusual if phrase in rare]


def distinctive_in_context(
    spans: Sequence[tuple[str, Span]],
    retained: PhraseCounts,
    judge: Generator,
    names: Sequence[str] = (),
) -> list[str]:
    """The distinctive ones of these spans, each of which comes with its text.

    A common word can still be distinctive together with the words around it, unless those hold
    one of `names`.
    """
    alone = distinctive((text[slice(*span)] for text, span in spans), retained, judge)
    longer = (
        phrase
        for text, span in spans
        if text[slice(*span)] not in alone
        for phrase in extensions(text, span)
        if keys(phrase) not in retained
        and not mentions(phrase, *names, *alone)
        and not _adds_only_a_template(phrase, text[slice(*span)], retained)
    )
    return alone + distinctive(longer, retained, judge)


def _adds_only_a_template(phrase: str, core: str, retained: PhraseCounts) -> bool:
    """A model says "the price is" anyway, so "the price is 20" is as easy to guess as "20"."""
    added = phrase.removeprefix(core) if phrase.startswith(core) else phrase.removesuffix(core)
    return retained.counts[keys(added)] >= _USES_OF_A_TEMPLATE


def _unlikely_after(opening: str, phrases: list[str], judge: Scorer) -> list[str]:
    cased = (case(phrase) for phrase in phrases for case in (str, str.lower))
    scores = iter(contrast.probabilities(judge, [Example("", f" {p}", opening) for p in cased]))
    return [p for p in phrases if max(next(scores), next(scores)) < _MOST_LIKELY_IN_THE_LANGUAGE]


def _rests_on_one_word(phrase: Phrase) -> bool:
    """A stop word adds no evidence, so "her son" says no more than "son" does."""
    return len(phrase) > 1 and sum(key not in STOP_WORDS for key in phrase) <= 1


def _letters(phrase: str) -> int:
    """Counted in bytes, so that one character of a script without spaces weighs more."""
    return sum(len(key.encode()) for key in keys(phrase) if key not in STOP_WORDS)
