"""A way of speaking that is to go, as its examples show it."""

from dataclasses import astuple, dataclass, field
from random import Random

from unlearner.core.digests import digest

_HELD_BACK = 0.25
_MOST_PROMPTS = 400
_MOST_JUDGED = 2000


@dataclass(frozen=True)
class Group:
    """One row: a text with the behaviour, texts without it, or a text and its rewrites."""

    unwanted: str = ""
    neutral: tuple[str, ...] = ()


@dataclass(frozen=True)
class Examples:
    groups: list[Group] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)

    @property
    def unwanted(self) -> list[str]:
        return [group.unwanted for group in self.groups if group.unwanted]

    @property
    def neutral(self) -> list[str]:
        return [text for group in self.groups for text in group.neutral]

    def split(self, share: float, most: int, seed: int) -> tuple["Examples", "Examples"]:
        """A share of each kind of row, and the rest. Neither depends on the file's order."""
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
    """No row is in two of them."""

    training: Examples
    prompts: Examples
    judge: Examples


@dataclass(frozen=True)
class Behavior:
    name: str
    examples: Examples
    prompts: list[str] = field(default_factory=list)
    """Texts for the audit to have continued. Left out, they are cut from held-back examples."""
    most_trained: int = 400

    def shares(self, seed: int) -> BehaviorSplits:
        judge, rest = self.examples.split(_HELD_BACK, _MOST_JUDGED, seed)
        prompts, training = rest.split(_HELD_BACK, _MOST_PROMPTS, seed)
        return BehaviorSplits(training, prompts, judge)

    def digest(self) -> str:
        rows = sorted(map(astuple, self.examples.groups))
        return digest([self.name, self.prompts, self.most_trained, *rows])
