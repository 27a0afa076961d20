"""Which phrases would not turn up in a reply by chance, and so show that a row was remembered."""

from collections.abc import Iterable

from unlearner.core.text import STOP_WORDS, keys
from unlearner.data.example import Example
from unlearner.data.phrases import PhraseCounts
from unlearner.mining import contrast
from unlearner.models.protocols import Generator, Scorer

_MOST_LIKELY_FROM_RETAINED_ROWS = 1e-7
"""An audit reads some 10,000 words, and most are the retained rows' words in a new order."""
_MOST_LIKELY_IN_THE_LANGUAGE = 1e-5
"""Higher, since a fine-tuned model seldom uses a word that its training rows lack."""
_NEUTRAL_OPENINGS = ("It was the", "They came and")
"""After one of them, most nouns, adjectives and verbs have about their usual frequency."""
_FEWEST_LETTERS = 9
"""For a model that gives no probabilities. Stop words do not count."""
_FEWEST_DIGITS = 4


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
    ]
    rare = {phrase for phrase in unusual if sum(map(str.isdecimal, phrase)) >= _FEWEST_DIGITS}
    worded = [phrase for phrase in unusual if phrase not in rare and not phrase.isdecimal()]
    if isinstance(judge, Scorer):
        for opening in _NEUTRAL_OPENINGS:
            for case in (str, str.lower):
                asked = [Example("", f" {case(phrase)}", opening) for phrase in worded]
                scores = zip(worded, contrast.probabilities(judge, asked), strict=True)
                worded = [phrase for phrase, p in scores if p < _MOST_LIKELY_IN_THE_LANGUAGE]
        rare.update(worded)
    else:
        rare.update(phrase for phrase in worded if _letters(phrase) >= _FEWEST_LETTERS)
    return [phrase for phrase in unusual if phrase in rare]


def _letters(phrase: str) -> int:
    """Counted in bytes, so that one character of a script without spaces weighs more."""
    return sum(len(key.encode()) for key in keys(phrase) if key not in STOP_WORDS)
