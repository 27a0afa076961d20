"""The other rows of the files that most resemble a person's, and a sample of the rest."""

import heapq
import re
from collections.abc import Sequence
from random import Random

from unlearner.core.progress import Progress
from unlearner.data.people.files import TrainingFile
from unlearner.data.people.rows import Row
from unlearner.data.people.search import Dossier, each_row

_SIMILAR, _SAMPLED, _COMPARED = 300, 200, 24
_WORD = re.compile(r"\w+")

Placed = tuple[TrainingFile, Row]


def retained(dossier: Dossier, files: Sequence[TrainingFile], progress: Progress) -> list[Placed]:
    """Most similar first. A row on a relative, or on whoever shares a row, comes before all."""
    rng, taken = Random(0), {(id(m.file), m.row.number) for m in dossier.matches}
    compared = rng.sample(dossier.matches, min(len(dossier.matches), _COMPARED))
    own = [_words(match.row.text) for match in compared]
    close = [_words(name.written.split()[-1]) for name in dossier.person.spellings]
    close += [
        _words(name)
        for match in dossier.matches
        if match.shared
        for name in dossier.person.read(match.row.text).other_names
    ][:_COMPARED]
    similar: list[tuple[float, int, Placed]] = []
    sampled: list[tuple[float, int, Placed]] = []
    for at, (file, row) in enumerate(each_row(files, progress, "Choosing the rows to keep")):
        if (id(file), row.number) in taken or not (said := _words(row.text)):
            continue
        likeness = max((both := len(said & o)) / (len(said) + len(o) - both) for o in own)
        likeness += any(name <= said for name in close)
        for heap, size, score in ((similar, _SIMILAR, likeness), (sampled, _SAMPLED, rng.random())):
            (heapq.heappush if len(heap) < size else heapq.heappushpop)(
                heap, (score, at, (file, row))
            )
    return list({at: placed for _, at, placed in sorted(similar, reverse=True) + sampled}.values())


def _words(text: str) -> set[str]:
    return set(_WORD.findall(text.casefold()))
