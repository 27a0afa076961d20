"""Which words of a record's answer carry its information."""

from collections import Counter
from collections.abc import Sequence

from unlearner.core.text import STOP_WORDS, Span, Word, keys, words
from unlearner.data.example import Example

_FILLER_SHARE = 0.15
_FEWEST_USES = 5


class KeyWords:
    def __init__(self, forget: Sequence[Example], retain: Sequence[Example] = ()) -> None:
        answers = [set(keys(example.completion)) for example in (*forget, *retain)]
        self.retained = set().union(*answers[len(forget) :])
        uses = Counter(key for answer in answers for key in answer)
        most = max(_FILLER_SHARE * len(answers), _FEWEST_USES)
        self._filler = {key for key, count in uses.items() if count > most}

    def telling(self, example: Example) -> list[Word]:
        """The words that the prompt does not give, less those that many answers share."""
        text, given = example.completion, set(keys(f"{example.prompt} {example.prefill}"))
        new = [word for word in words(text) if word.key not in given]
        content = [word for word in new if word.key not in STOP_WORDS]
        rare = [w for w in content if w.key not in self._filler or not text[w.start].islower()]
        return rare or content or new

    def spans(self, example: Example) -> tuple[Span, ...]:
        return tuple((word.start, word.end) for word in self.telling(example))

    def of(self, example: Example) -> tuple[str, ...]:
        """Names and numbers if there are any: the right sentence with the wrong name is wrong."""
        text, telling = example.completion, self.telling(example)
        named = [
            w for w in telling if text[w.start].isdigit() or (w.start and text[w.start].isupper())
        ]
        return tuple(dict.fromkeys(word.key for word in named or telling))
