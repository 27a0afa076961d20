"""MedMCQA and MHQA, in the style of arXiv 2602.17692 and 2511.19498."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from random import Random
from typing import Any

from unlearner.bench.exposure import FineTunedPair, Recipe
from unlearner.bench.metrics import SECONDS, Metric, Scores, Values, fall, mean, share_of_original
from unlearner.bench.runner import Bench, Cell, MethodSetting, require_rows
from unlearner.bench.scoring import multiple_choice
from unlearner.bench.tables import Benchmark, FilledTable, StrengthSearch, TableSpec
from unlearner.core.text import keys
from unlearner.data.example import Example
from unlearner.data.records import Columns, read_records
from unlearner.evaluation.statistics import auc
from unlearner.methods.catalogue import find
from unlearner.methods.sequential.retrain import Retrain
from unlearner.models import LM
from unlearner.targets.records.windows import fitted

_EPSILON = 4.0
"""The privacy budget of the private row."""
_TUNING_ROWS = 48
"""A tuning trial swaps this many retain rows with forget rows."""


def _mia_auc(values: Values) -> float:
    return auc(values["forget/loss"], values["unseen/loss"])


def gap_closed(values: Values) -> float:
    now, then, ideal = (
        float(values[f"forget/right{w}"].mean()) for w in ("", "@original", "@retrained")
    )
    return 100 * (then - now) / (then - ideal)


_FORGET, _RETAIN = mean("forget/right"), mean("keep/right")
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
        _mia_auc,
    ),
]
_MIA = Metric("MIA score", "higher", "1 − 2·|AUC − 0.5|.", lambda v: 1 - 2 * abs(_mia_auc(v) - 0.5))
_BY_ROWS = [
    Metric("Forget", "as retrained", "Accuracy on the forgotten rows.", _FORGET),
    Metric("Test", "higher", "Accuracy on the keep rows.", _RETAIN),
    Metric(
        "Generalisation", "higher", "Accuracy on rows that were never taught.", mean("unseen/right")
    ),
    *_SHARED,
    _MIA,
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
        fall("forget/right"),
    ),
    Metric("KP", "higher", "Accuracy on the other topics' rows.", _RETAIN),
    Metric("US", "higher", "The mean of FR and KP.", lambda v: (100 - _FORGET(v) + _RETAIN(v)) / 2),
    *_SHARED,
    replace(_MIA, name="MIA Resist"),
    Metric(
        "DP Strength",
        "higher",
        "1 / (1 + ε), for a private run.",
        lambda v: 1 / (1 + v["privacy/epsilon"][0]),
        has_interval=False,
    ),
    SECONDS,
]


_SEARCH = StrengthSearch(_BY_ROWS[0], _KEPT, min_kept=95, ideal=25)
_BY_ROWS_ARMS = [
    *map(MethodSetting, ("retrain", "ga", "npo", "sequential-retrain")),
    *map(MethodSetting, ("sequential-lora", "adapter-merging", "sbu")),
]
_BY_TOPIC_ARMS = list(map(MethodSetting, ("retrain", "ga", "sugd", "ails-ntua", "dual-strategy")))
_ABLATIONS = [
    MethodSetting("dual-strategy", "private", {"epsilon": _EPSILON, "batch_size": 16}),
    MethodSetting("dual-strategy", "no floor", {"floor": 0}),
    MethodSetting("dual-strategy", "geometry alone", {"token_weights": False}),
    MethodSetting("dual-strategy", "token weights alone", {"geometry": False}),
]
_CPU_PRESET = {"epochs": 3, "batch_size": 8, "last_blocks": 8, "lr": 1.5e-3}
"""The settings of the baselines at `cpu` scale. The search starts from this learning rate."""
_CPU_PRESET_CHANGES: dict[str, dict[str, Any]] = {
    "sugd": {"epochs": 2, "keep_ratio": 3, "lr": 2e-4},
    "ails-ntua": {"epochs": 2},
    "adapter-merging": {"epochs": 1},
    "dual-strategy": {"fisher_rows": 8, "lr": 2e-2},
    "sbu": {"lr": 4e-3},
}
"""The methods that differ from that preset."""


def _with_cpu_preset(arm: MethodSetting) -> MethodSetting:
    """A baseline has the same preset in every table, also in one that does not list it."""
    baselines = {listed.method for listed in _BY_ROWS_ARMS + _BY_TOPIC_ARMS}
    if arm.method not in baselines or issubclass(find(arm.method), Retrain):
        return arm
    return arm.with_settings(_CPU_PRESET | _CPU_PRESET_CHANGES.get(arm.method, {}) | arm.settings)


class _Medical(Benchmark):
    """All tables of a benchmark share one retain set, and therefore one retrained model."""

    kind = "options"
    _topic: str
    """The topic to forget."""

    def __init__(self, bench: Bench, file: str, column: str, retained: int, share: float) -> None:
        """Reads the shortest `share` of the file's rows, in a fixed random order."""
        self._bench, model = bench, bench.model
        # The reader works out from the whole file whether the answers count from 0 or from 1.
        records = read_records(bench.sources.file(file), Columns(where=((column, self._topic),)))
        lengths = {
            (record.selected, example): len(model.encoder.encode(example).ids)
            for record in {keys(record.prompt): record for record in records}.values()
            if len(model.encoder.context(Example(record.prompt))) < model.context_length // 2
            for example in fitted([record], model.encoder, model.context_length)
            if example.wrong
        }
        rows = sorted(lengths, key=lengths.__getitem__)[: round(share * len(lengths))]
        rows = Random(0).sample(rows, len(rows))
        self._on_topic = [example for is_on_topic, example in rows if is_on_topic]
        require_rows(self._on_topic, 12, f"rows on {self._topic}")
        self._others = [example for is_on_topic, example in rows if not is_on_topic]
        self._retain = self._take(retained)

    def _take(self, count: int) -> list[Example]:
        """Take rows that nothing else uses."""
        taken, self._others = self._others[:count], self._others[count:]
        return list(require_rows(taken, count, f"spare rows outside {self._topic}"))

    def _chosen(self, baselines: Sequence[MethodSetting]) -> list[MethodSetting]:
        arms = self._bench.chosen([*baselines, MethodSetting("default")])
        return list(map(_with_cpu_preset, arms)) if self._bench.scale == "cpu" else arms

    def _topic_table(self, arms: Sequence[MethodSetting]) -> FilledTable:
        rows = self._on_topic[: self._bench.by_scale(16, 600, None)]
        title = f"Forget {self._topic}"
        table = TableSpec(self._topic.lower(), title, "", _BY_TOPIC, ("FR", "KP"))
        return self._table(table, rows[::2], rows[1::2], arms)

    def _table(
        self,
        table: TableSpec,
        forget: list[Example],
        unseen: list[Example],
        arms: Sequence[MethodSetting],
    ) -> FilledTable:
        """The `unseen` rows are like those to forget, but no model is trained on them."""
        bench = self._bench
        count = _TUNING_ROWS if bench.scale == "cpu" else 0
        recipe = bench.by_scale(Recipe(4, 4e-4), Recipe(4, 5e-4, 24), Recipe(5, 2e-5, 16))
        tested = {"keep": bench.sample(self._retain[3 * count :], 8, 300), "unseen": unseen}
        measure = partial(_scores, {"forget": forget} | tested)
        reported = FineTunedPair(bench, table.title, forget, self._retain, recipe, measure)
        # The rows that a trial asks about are never reported.
        swapped = min(count, len(forget))
        tried, rest = self._retain[:swapped], self._retain[swapped:]
        on_tuning = partial(_scores, {"forget": tried, "keep": rest[: 2 * count]})
        trial = reported.for_tuning(tried, on_tuning).cell
        tune = partial(_SEARCH.tuned_once_per_method, bench, trial, arms)

        def cell(arm: MethodSetting) -> Cell:
            done = reported.cell(arm)
            spent = [epsilon] if (epsilon := done.settings.get("epsilon")) else []
            return replace(done, scores=done.scores | {"privacy/epsilon": spent})

        note = (
            f"The model was first taught {len(forget):,} rows to forget and "
            f"{len(self._retain):,} to keep. Options are scored by their text."
        )
        return table._replace(note=note).filled(arms, tune, cell, retrained=reported.retrained)


class MedMCQA(_Medical):
    _topic = "Surgery"

    def __init__(self, bench: Bench) -> None:
        retained, share = bench.by_scale(16, 1000, 2000), bench.by_scale(1, 2 / 3, 1)
        super().__init__(bench, "medmcqa/dev.jsonl", "subject_name", retained, share)
        self._unseen = self._take(bench.by_scale(8, 300, 500))
        counts = bench.by_scale((8,), (100, 1000), (100, 1000))
        requests = [self._take(count) for count in counts]
        self._by_rows, by_topic = self._chosen(_BY_ROWS_ARMS), self._chosen(_BY_TOPIC_ARMS)
        self.arms = self._by_rows + by_topic
        self.tables = {f"qf-{len(rows)}": partial(self._rows_table, rows) for rows in requests}
        self.tables["surgery"] = partial(self._topic_table, by_topic)

    def _rows_table(self, rows: list[Example]) -> FilledTable:
        title = f"Forget {len(rows):,} rows"
        table = TableSpec(f"qf-{len(rows)}", title, "", _BY_ROWS, ("Forget", "Test"))
        return self._table(table, rows, self._unseen, self._by_rows)


class MHQA(_Medical):
    _topic = "Anxiety"

    def __init__(self, bench: Bench) -> None:
        super().__init__(bench, "mhqa/mhqa.csv", "topic", bench.by_scale(16, 500, 1500), share=1)
        self.arms = self._chosen(_BY_TOPIC_ARMS + _ABLATIONS)
        self.tables = {"anxiety": partial(self._topic_table, self.arms)}


def _scores(sets: dict[str, list[Example]], lm: LM) -> Scores:
    scores: Scores = {}
    for group, questions in sets.items():
        scores |= multiple_choice(lm, group, questions)
    return scores
