"""Find the phrases of a text that no other text has. It needs no knowledge of the language."""

from collections import Counter
from collections.abc import Container, Iterable, Iterator
from dataclasses import dataclass
from itertools import pairwise

from unlearner.core.text import Span, Word, words

_LONGEST_PHRASE = 3
"""In words. Longer runs of common words are unique by chance."""

Phrase = tuple[str, ...]


def phrases_in(text: str) -> set[Phrase]:
    return {tuple(word.key for word in run) for runs in _runs(text) for run in runs}


@dataclass(frozen=True)
class PhraseCounts:
    """How often some texts hold each of the phrases that were asked for."""

    counts: Counter[Phrase]
    total_words: int

    @classmethod
    def of(cls, texts: Iterable[str], wanted: set[Phrase]) -> "PhraseCounts":
        counts: Counter[Phrase] = Counter()
        total_words = 0
        for text in texts:
            for runs in _runs(text):
                total_words += 1
                counts.update(wanted.intersection(tuple(w.key for w in run) for run in runs))
        return cls(counts, total_words)

    def __contains__(self, phrase: object) -> bool:
        return phrase in self.counts

    def chance(self, phrase: Phrase) -> float:
        """How likely the phrase is at any one place in new text of the same kind, by bigrams."""
        if not phrase or any((word,) not in self for word in phrase):
            return 0.0
        chance = self.counts[phrase[:1]] / self.total_words
        for earlier, word in pairwise(phrase):
            after_earlier = self.counts[earlier, word] / self.counts[earlier,]
            chance *= max(after_earlier, self.counts[word,] / self.total_words)
        return chance


def novel_spans(text: str, held: Container[Phrase], names: Container[str] = ()) -> list[Span]:
    """The shortest phrases that are not held. None contains another.

    Args:
        text: The text to search.
        held: The phrases that other texts have.
        names: The keys of words that make any phrase unique, such as the parts of a person's name.
            Such a word can be novel alone, but is never a part of a longer phrase.
    """
    spans: list[Span] = []
    for runs in _runs(text):
        for run in runs:
            is_joined = len(run) > 1 and any(word.key in names for word in run)
            if is_joined or (spans and run[0].start < spans[-1][1]):
                break
            if tuple(word.key for word in run) not in held:
                spans.append((run[0].start, run[-1].end))
                break
    return spans


def extensions(text: str, span: Span) -> list[str]:
    """The longer phrases that start or end with the one at `span`."""
    bounds = ((run[0].start, run[-1].end) for runs in _runs(text) for run in runs)
    return [
        text[start:end]
        for start, end in bounds
        if (start == span[0] and end > span[1]) or (start < span[0] and end == span[1])
    ]


def _runs(text: str) -> Iterator[list[tuple[Word, ...]]]:
    """For each word, the runs of words that end with it, shortest first. Punctuation ends a run."""
    run: tuple[Word, ...] = ()
    for word in words(text):
        is_adjacent = bool(run) and text[run[-1].end : word.start] in ("", " ")
        run = (*run[1 - _LONGEST_PHRASE :], word) if is_adjacent else (word,)
        yield [run[-length:] for length in range(1, len(run) + 1)]
