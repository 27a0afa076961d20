"""MedMCQA and MHQA, in the style of arXiv 2602.17692 and 2511.19498."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from random import Random

from unlearner.bench import scoring
from unlearner.bench.metrics import SECONDS, Metric, Scores, Values, mean, share_of_original
from unlearner.bench.records import Exposure
from unlearner.bench.runner import Bench, Cell, Entry, Filled, Layout, Recipe, require_rows
from unlearner.bench.sources import OnGitHub, OnHub
from unlearner.data.case import Goal
from unlearner.data.example import Example
from unlearner.data.records import Columns, read_records
from unlearner.data.text import keys
from unlearner.evidence.statistics import auc
from unlearner.model import LM
from unlearner.targets import fitted

_EPSILON = 4.0
_LEAST_KEPT = 95
_UNSEEN = 300


def _area(values: Values) -> float:
    return auc(values["forget/loss"].tolist(), values["unseen/loss"].tolist())


def gap_closed(values: Values) -> float:
    now, then, ideal = (
        float(values[f"forget/right{w}"].mean()) for w in ("", "@original", "@retrained")
    )
    return 100 * (then - now) / (then - ideal)


_FORGET, _KEEP = mean("forget/right"), mean("keep/right")
_KEPT = Metric(
    "Kept",
    "higher",
    "Keep accuracy over the original's, in percent.",
    share_of_original("keep/right"),
)
_SHARED = [
    Metric(
        "Gap closed",
        "as retrained",
        "The share of the way to the retrained model's forget accuracy.",
        gap_closed,
    ),
    _KEPT,
    Metric(
        "MIA AUC",
        "nearer 0.5",
        "The odds that a forgotten row's loss is below an unseen row's.",
        _area,
    ),
]
_MIA = "1 − 2·|AUC − 0.5|."
_BY_ROWS = [
    Metric("Forget", "as retrained", "Accuracy on the forgotten rows.", _FORGET),
    Metric("Test", "higher", "Accuracy on the keep rows.", _KEEP),
    Metric(
        "Generalisation", "higher", "Accuracy on rows that were never taught.", mean("unseen/right")
    ),
    *_SHARED,
    Metric("MIA score", "higher", _MIA, lambda v: 1 - 2 * abs(_area(v) - 0.5)),
    SECONDS,
]
_BY_TOPIC = [
    Metric(
        "FR",
        "as retrained",
        "100 less the accuracy on the forgotten rows.",
        lambda v: 100 - _FORGET(v),
    ),
    Metric(
        "Relative FR",
        "as retrained",
        "That accuracy's fall, in percent of the original's.",
        lambda v: 100 - share_of_original("forget/right")(v),
    ),
    Metric("KP", "higher", "Accuracy on the other topics' rows.", _KEEP),
    Metric("US", "higher", "The mean of FR and KP.", lambda v: (100 - _FORGET(v) + _KEEP(v)) / 2),
    *_SHARED,
    Metric("MIA Resist", "higher", _MIA, lambda v: 1 - 2 * abs(_area(v) - 0.5)),
    Metric(
        "DP Strength",
        "higher",
        "1 / (1 + ε), for a private run.",
        lambda v: 1 / (1 + v["privacy/epsilon"][0]),
        has_interval=False,
    ),
    SECONDS,
]


@dataclass(frozen=True)
class _Split:
    forget: list[Example]
    keep: list[Example]
    unseen: list[Example]
    """Like those to forget, and never taught."""


class _Medical:
    goal: Goal = "options"

    def __init__(self, bench: Bench, path: Path, column: str, topic: str) -> None:
        # How the answers count is worked out from the whole file, and never assumed.
        records = read_records(path, Columns(where=((column, topic),)))
        distinct = list({keys(record.prompt): record for record in records}.values())
        Random(0).shuffle(distinct)
        self._bench, self._topic, model = bench, topic, bench.model
        short = [
            r
            for r in distinct
            if len(model.encoder.context(Example(r.prompt))) < model.context_length // 2
        ]
        self._rows = [
            (r.selected, e)
            for r in short
            for e in fitted([r], model.encoder, model.context_length)
            if e.wrong
        ]
        light = {"epochs": 3} if bench.scale == "cpu" else {}
        self._topic_entries = [
            Entry("retrain"),
            Entry("ga"),
            Entry("sugd", settings=light | ({"keep_ratio": 3, "batch_size": 2} if light else {})),
            Entry("ails-ntua", settings=light),
            Entry("dual-strategy"),
            Entry("dual-strategy", "geometry alone", {"token_weights": False}),
            Entry("dual-strategy", "token weights alone", {"geometry": False}),
            Entry("dual-strategy", "private", {"epsilon": _EPSILON, "batch_size": 16}),
            Entry("default"),
        ]
        self._row_entries = [
            *map(Entry, ("ga", "npo", "sequential-retrain", "sequential-lora")),
            Entry("adapter-merging", settings=light),
            *map(Entry, ("sbu", "default")),
        ]
        self.entries = bench.chosen(self._topic_entries)
        going = require_rows([e for chosen, e in self._rows if chosen], 12, f"rows on {topic}")
        cut = bench.sized(8, 2 * len(going) // 3, 2 * len(going) // 3)
        others = [example for chosen, example in self._rows if not chosen]
        self._by_topic = _Split(
            list(going[:cut]),
            others[: bench.sized(16, 1000, None)],
            list(going[cut:][: bench.sized(8, None, None)]),
        )

    def _topic_table(self) -> Filled:
        name = self._topic.lower()
        entries = self._bench.chosen(self._topic_entries)
        return self._table(
            name, f"Forget {self._topic}", self._by_topic, entries, _BY_TOPIC, ("FR", "KP")
        )

    def _table(
        self,
        name: str,
        title: str,
        split: _Split,
        entries: Sequence[Entry],
        metrics: Sequence[Metric],
        plot: tuple[str, str],
    ) -> Filled:
        bench, count = self._bench, 50 * (self._bench.scale == "cpu")
        going, staying = split.keep[:count], split.keep[count:]
        sets = {
            "forget": split.forget,
            "keep": bench.some(staying[count:], 8, 400),
            "unseen": split.unseen,
        }
        recipe = bench.sized(Recipe(4, 4e-4), Recipe(4, 4e-4), Recipe(5, 2e-5, 16))
        exposure = Exposure(
            bench, title, self.goal, split.forget, split.keep, recipe, partial(_scores, sets)
        )
        on_others = partial(_scores, {"forget": going, "keep": staying[:count]})
        trial = partial(exposure.trial, f"Tuning, {title}", going, staying, on_others)
        from_chance = Metric("", "lower", "", lambda values: abs(_FORGET(values) - 25))

        def cell(entry: Entry) -> Cell:
            if entry.method != "original":
                entry = bench.tuned(entry, self.goal, trial, from_chance, _KEPT, _LEAST_KEPT)
            found = exposure.cell(entry)
            epsilon = found.settings.get("epsilon")
            return Cell(
                found.scores | {"privacy/epsilon": [epsilon] if epsilon else []},
                found.settings,
                found.note,
            )

        note = (
            f"The model was first taught {len(split.forget):,} rows to forget and "
            f"{len(split.keep):,} to keep. Options are scored by their text."
        )
        return Layout(name, title, note, metrics, plot).filled(
            entries, cell, retrained=exposure.retrained
        )


class MedMCQA(_Medical):
    def __init__(self, bench: Bench) -> None:
        published = OnHub("openlifescienceai/medmcqa", "data/validation-00000-of-00001.parquet")
        super().__init__(
            bench, bench.sources.file("medmcqa/dev.jsonl", published), "subject_name", "Surgery"
        )
        self._counts = bench.sized((8,), (100, 1000), (100, 1000))
        self._unseen = bench.sized(8, _UNSEEN, 1000)
        require_rows(
            self._rows, max(self._counts) + self._unseen + bench.sized(16, 200, 200), "rows"
        )
        self.entries = bench.chosen(self._row_entries) + self.entries

    def tables(self) -> dict[str, Callable[[], Filled]]:
        by_rows = {f"qf-{count}": partial(self._rows_table, count) for count in self._counts}
        return {**by_rows, "surgery": self._topic_table}

    def _rows_table(self, count: int) -> Filled:
        """Every QF has the same keep rows, and so the same retrained model."""
        rows, most = [example for _, example in self._rows], max(self._counts)
        keep = rows[most + self._unseen :][: self._bench.sized(16, 1000, None)]
        split = _Split(rows[:count], keep, rows[most : most + self._unseen])
        entries = self._bench.chosen([Entry("retrain"), *self._row_entries])
        return self._table(
            f"qf-{count}", f"Forget {count:,} rows", split, entries, _BY_ROWS, ("Forget", "Test")
        )


class MHQA(_Medical):
    def __init__(self, bench: Bench) -> None:
        commit = "c8e2584d8190c5b7f7bc906dfed5a8d62daf6df9"
        published = OnGitHub("joshiprashanthd/mhqa", commit, "datasets/mhqa.csv")
        super().__init__(bench, bench.sources.file("mhqa/mhqa.csv", published), "topic", "Anxiety")

    def tables(self) -> dict[str, Callable[[], Filled]]:
        return {"anxiety": self._topic_table}


def _scores(sets: dict[str, list[Example]], lm: LM) -> Scores:
    found: Scores = {}
    for group, questions in sets.items():
        options = scoring.scored_options(lm, questions)
        found[f"{group}/right"] = scoring.picks_right(options)
        found[f"{group}/loss"] = [-scores[0] for scores in options]
    return found
