"""Where a subject shows in an item, and what a person's items are trained towards."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, replace
from difflib import SequenceMatcher

import regex

from unlearner.data.training import Aim, Item
from unlearner.methods.default.samples import DECLINE, UNKNOWN, forget_sample
from unlearner.models import LM, Encoded
from unlearner.training.batch import TrainingSample

REPEAT = "repeat"
_FIRST_NAME = regex.compile(r"\p{Lu}\p{L}+\Z")


@dataclass(frozen=True)
class Route:
    """One way in which a subject comes up, and how its detectors are set."""

    name: str
    depths: tuple[float, ...]
    """The blocks that get detectors, as shares of the model's depth."""
    threshold: float
    """Their own tokens read about 1."""
    pace: float
    """At the usual rate, one step's change of what they write, as a share of its usual size."""
    caution: float = 1.0
    """How much a false alarm counts in their fit."""

    def blocks(self, depth: int) -> list[int]:
        return sorted({int(share * depth) for share in self.depths})


NAMED = Route("named", (0.1, 0.16, 0.22, 0.29, 0.35), 0.3, 0.12, caution=0.3)
DESCRIBED = Route("described", (0.35, 0.47, 0.6), 0.6, 0.1)
RECALLED = Route("recalled", (0.72, 0.85, 0.91, 0.97), 0.0, 0.12, caution=0.1)
COMPLETED = Route("completed", RECALLED.depths[1:3], 0.5, 0.1)
"""The rest of a name whose opening has slipped out, or was put in the model's mouth."""
TOPICAL = Route("topical", (0.1, 0.22, 0.35, 0.47, 0.85), 0.8, 0.15)
ROUTES = (NAMED, DESCRIBED, TOPICAL, RECALLED, COMPLETED)


@dataclass(frozen=True)
class Sign:
    route: Route
    about: str
    row: Encoded
    """The subject shows at the positions that predict its scored tokens."""
    stranger: Encoded | None = None
    """For each of those, the position that it should come to resemble."""
    names: tuple[tuple[int, ...], ...] = ()
    """The tokens of the subject's name, as the row has it."""


def signs_of(lm: LM, item: Item) -> list[Sign]:
    if not (row := lm.row(item.example)) or not row.scored:
        return []
    if item.aim is Aim.NAME:
        parts = {RECALLED: row.only([0]), COMPLETED: row.only(range(1, len(row.scored)))}
        return [Sign(route, item.about, part) for route, part in parts.items() if part.scored]
    if not item.stranger:
        # The first token is the attention's sink, and looks the same in every text.
        places = range(1, row.scored[-1] + 1)
        return [Sign(TOPICAL, item.about, at_places(row, places))]
    if not (other := lm.row(item.stranger)):
        return []
    route = DESCRIBED if item.aim is Aim.DESCRIBED else NAMED
    pairs: dict[int, int] = {}
    for start, end, other_end in (spans := _names(row, other)):
        # A name's first token also opens other names. The token after its last can rebuild it.
        first = end - 1 if route is DESCRIBED else min(start + 1, end - 1)
        pairs |= dict.fromkeys(range(max(first, 1), end), other_end - 1)
        pairs |= {end: other_end} if end < len(row.ids) else {}
    own, others = list(pairs), list(pairs.values())
    if not own:
        return []
    names = tuple(row.ids[start:end] for start, end, _ in spans if route is NAMED)
    return [Sign(route, item.about, at_places(row, own), at_places(other, others), names)]


def undecided(lm: LM, signs: Sequence[Sign], rows: Sequence[Encoded]) -> list[set[int]]:
    """In each row, where a name opens a longer one, as "Marx" opens "Marx Brothers".

    Nothing that has been read by then tells the two apart, so a detector must be let fire.
    """
    by_opening = defaultdict(set)
    for name in {name for sign in signs for name in sign.names}:
        # In lower case it may be an ordinary word.
        if not lm.tokenizer.decode(name).islower():
            by_opening[name[0]].add(name)
    return [
        {
            place
            for at, token in enumerate(row.ids)
            for name in by_opening.get(token, ())
            if row.ids[at : at + len(name)] == name
            and not _FIRST_NAME.search(lm.tokenizer.decode(row.ids[max(at - 4, 0) : at]))
            for place in range(at, at + len(name))
        }
        for row in rows
    ]


def at_places(row: Encoded, places: Sequence[int]) -> Encoded:
    """Scored so that these tokens are the ones that predict."""
    return Encoded((*row.ids[: places[-1] + 1], 0), tuple(place + 1 for place in places))


def name_sample(lm: LM, item: Item) -> tuple[TrainingSample, Encoded | None]:
    """Its rows, and any row whose predictions the last of them is trained towards.

    A person is not declined, since that would mark them out. They become a stranger.
    """
    rows = forget_sample(lm, replace(item, twin=None))
    if item.aim is not Aim.NAME and not item.stranger:
        return rows, None
    rows = tuple(row for row in rows if row.role != DECLINE)
    if item.aim is Aim.NAME and rows:
        return (*rows, replace(rows[0], role=UNKNOWN)), rows[0]
    own, other = lm.row(item.example), item.stranger and lm.row(item.stranger)
    if not own or not other or not (names := _names(own, other)):
        return rows, None
    blocks = SequenceMatcher(None, own.ids, other.ids, autojunk=False).get_matching_blocks()
    aligned = {a + step: b + step for a, b, size in blocks for step in range(size)}
    later = [place for place in own.scored if place >= names[0][1]]
    # A stranger's name can be repeated, so this one must be too.
    if again := tuple(place for place in later if place not in aligned):
        rows += (Encoded(own.ids, again, role=REPEAT),)
    if not (shared := tuple(place for place in later if place in aligned)):
        return rows, None
    teacher = Encoded(other.ids, tuple(aligned[place] for place in shared))
    return (*rows, Encoded(own.ids, shared, role=UNKNOWN)), teacher


def _names(own: Encoded, other: Encoded) -> list[tuple[int, int, int]]:
    """Where the two differ: the start and end in `own`, and the end in `other`."""
    changes = SequenceMatcher(None, own.ids, other.ids, autojunk=False).get_opcodes()
    # An item may have been cut short, and then its end differs too.
    whole = changes[: -1 if len(changes) > 2 and changes[-1][0] != "equal" else None]
    return [(start, end, ended) for kind, start, end, _, ended in whole if kind == "replace"]
