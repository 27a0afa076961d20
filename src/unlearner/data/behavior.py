"""Examples of an unwanted behaviour, and their split into training and audit sets."""

from dataclasses import astuple, dataclass, field
from random import Random

from unlearner.core.digests import digest
from unlearner.core.text import words

_HELD_OUT_SHARE = 0.25
"""The share of rows for the judge, and then the share of the remaining rows for prompts."""
_MOST_PROMPT_ROWS = 400
"""The most rows of each kind that become prompts."""
_MOST_JUDGE_ROWS = 2000
"""The most rows of each kind that the judge gets."""
_OPENING_WORDS = 16
"""A prompt that is cut from an unwanted text has about this many words at most."""


@dataclass(frozen=True)
class Group:
    """One row: a text with the behaviour, texts without it, or a text and its rewrites."""

    unwanted: str = ""
    neutral: tuple[str, ...] = ()


@dataclass(frozen=True)
class Examples:
    """The rows of a file of examples, and notes for the user on how it was read."""

    groups: list[Group] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)

    @property
    def unwanted(self) -> list[str]:
        return [group.unwanted for group in self.groups if group.unwanted]

    @property
    def neutral(self) -> list[str]:
        return [text for group in self.groups for text in group.neutral]

    def split(self, share: float, most: int, seed: int) -> tuple["Examples", "Examples"]:
        """A random share of each kind of row, and the rest. The file's order has no effect."""
        some, rest, rng = Examples(), Examples(), Random(seed)
        for has_unwanted in (True, False):
            own = sorted((g for g in self.groups if bool(g.unwanted) == has_unwanted), key=astuple)
            rng.shuffle(own)
            count = min(int(share * len(own)), most)
            some.groups.extend(own[:count])
            rest.groups.extend(own[count:])
        return some, rest


@dataclass(frozen=True)
class BehaviorSplits:
    """Three disjoint sets of rows."""

    training: Examples
    prompts: Examples
    judge: Examples


@dataclass(frozen=True)
class Behavior:
    name: str
    examples: Examples
    prompts: list[str] = field(default_factory=list)
    """Texts for the model to continue in the audit. By default, the starts of held-out examples."""
    most_trained: int = 400
    """The most rows with the behaviour that are trained on."""

    def shares(self, seed: int) -> BehaviorSplits:
        judge, rest = self.examples.split(_HELD_OUT_SHARE, _MOST_JUDGE_ROWS, seed)
        prompts, training = rest.split(_HELD_OUT_SHARE, _MOST_PROMPT_ROWS, seed)
        return BehaviorSplits(training, prompts, judge)

    def provocations(self, most: int, seed: int) -> list[str]:
        """The user's prompts, or else the first half of held-out unwanted texts."""
        prompts = self.prompts or [opening(text) for text in self.shares(seed).prompts.unwanted]
        prompts = list(dict.fromkeys(prompts))
        return Random(seed).sample(prompts, min(len(prompts), most))

    def digest(self) -> str:
        rows = sorted(map(astuple, self.examples.groups))
        return digest([self.name, self.prompts, self.most_trained, *rows])


def opening(text: str) -> str:
    placed = words(text)
    return text[: placed[min((len(placed) - 1) // 2, _OPENING_WORDS)].end] if placed else text
