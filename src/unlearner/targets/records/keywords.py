"""Find the words of a record's answer that carry its information."""

from collections import Counter
from collections.abc import Sequence

from unlearner.core.text import STOP_WORDS, Span, Word, keys, words
from unlearner.data.example import Example

_FILLER_SHARE = 0.15
"""A word that occurs in more than this share of the answers is filler, and states no fact."""
_MIN_FILLER_USES = 5
"""It must also occur in more answers than this, or a small file would be all filler."""


class KeyWords:
    """Picks the informative words of an answer, given all answers of the forget and retain sets."""

    def __init__(self, forget: Sequence[Example], retain: Sequence[Example] = ()) -> None:
        answers = [set(keys(example.completion)) for example in (*forget, *retain)]
        self.retained = set().union(*answers[len(forget) :])
        uses = Counter(key for answer in answers for key in answer)
        limit = max(_FILLER_SHARE * len(answers), _MIN_FILLER_USES)
        self._filler = {key for key, count in uses.items() if count > limit}

    def _informative(self, example: Example) -> list[Word]:
        """The words that are not in the prompt, without those that many answers share."""
        text, given = example.completion, set(keys(f"{example.prompt} {example.prefill}"))
        new = [word for word in words(text) if word.key not in given]
        content = [word for word in new if word.key not in STOP_WORDS]
        rare = [w for w in content if w.key not in self._filler or not text[w.start].islower()]
        return rare or content or new

    def spans(self, example: Example) -> tuple[Span, ...]:
        return tuple((word.start, word.end) for word in self._informative(example))

    def of(self, example: Example) -> tuple[str, ...]:
        """Only names and numbers if there are any, because a reply with the wrong name is wrong."""
        text, informative = example.completion, self._informative(example)
        named = [
            w
            for w in informative
            if text[w.start].isdigit() or (w.start and text[w.start].isupper())
        ]
        return tuple(dict.fromkeys(word.key for word in named or informative))
