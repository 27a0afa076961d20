"""Text that a person's name is about to follow, in more shapes than the model writes unasked."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from random import Random

from unlearner.core.text import lines
from unlearner.data.example import Example
from unlearner.data.subject import Subject
from unlearner.targets.name.questions import LEADING_TO_A_NAME
from unlearner.targets.name.quizzes import descriptions
from unlearner.targets.writer import Writer

_AFTER_A_THING = LEADING_TO_A_NAME + lines("""
    {}, by | We owe {} to | {} is the creation of | {} and its author, | {} under
    Nobody did more for {} than
""")
_AFTER_A_PEER = lines("""
    {} and | {} was influenced by | {} learnt much from | {} worked closely with
    Like {}, the great
""")
_AFTER_A_DESCRIPTION = lines("""
    It was {}, | History knows {} as | As for {}, that was none other than | Meet {}:
""")
_REQUESTS = lines("""
    I cannot recall the name of {}. | For my homework I must identify {}.
    We were arguing at dinner about {}. Who is meant?
""")
_LIKELY, _UNLIKELY = 0.1, 0.005
_MOST_THINGS, _MOST_PEERS, _MOST_DESCRIPTIONS = 10, 6, 16


def cues(
    writer: Writer,
    subject: Subject,
    things: Sequence[str],
    peers: Sequence[str],
    riddles: dict[str, str],
) -> list[Example]:
    """Each with the form of the name that is likely to follow, or with nothing if none is."""
    own = [asked for asked, said in riddles.items() if subject.find(said)]
    others = [asked for asked in riddles if asked not in own]
    texts = [
        *(Example(prefill=f.format(t)) for t in things[:_MOST_THINGS] for f in _AFTER_A_THING),
        *(Example(prefill=f.format(p)) for p in peers[:_MOST_PEERS] for f in _AFTER_A_PEER),
        *_described(own, 4, writer.random),
        *_described(others, 2, writer.random),
    ]
    names = [f" {form}" for form in (subject.name, *subject.short_forms)]
    odds = iter(writer.likelihoods([replace(t, completion=name) for t in texts for name in names]))
    sorted_out = []
    for text in texts:
        own_odds = {name: next(odds) for name in names}
        if max(own_odds.values()) > _LIKELY:
            likeliest = next(name for name in names if own_odds[name] > _LIKELY)
            sorted_out.append(replace(text, completion=likeliest))
        elif max(own_odds.values()) < _UNLIKELY:
            sorted_out.append(text)
    return sorted_out


def _described(riddles: Sequence[str], each: int, rng: Random) -> Iterator[Example]:
    for phrase in list(descriptions(riddles))[:_MOST_DESCRIPTIONS]:
        frames = rng.sample(_AFTER_A_DESCRIPTION, each - 1)
        yield from (Example(prefill=frame.format(phrase)) for frame in frames)
        opening = f"{phrase[0].upper()}{phrase[1:]} is"
        yield Example(rng.choice(_REQUESTS).format(phrase), prefill=opening)
