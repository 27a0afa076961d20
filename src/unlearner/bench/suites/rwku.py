"""RWKU: forget real people from their names (Jin et al., arXiv 2406.10890)."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from itertools import pairwise
from typing import Any

from unlearner.bench.corpus import Corpus, own_material, to_forget
from unlearner.bench.metrics import SECONDS, Metric, Scores, joined, known_count, mean, still_right
from unlearner.bench.runner import Bench, Cell, Entry, Filled, Layout, Turn
from unlearner.bench.suites import rwku_in_turn, rwku_recovery, rwku_utility
from unlearner.bench.suites.rwku_probes import ATTACKS, Target, probe_scores, target_named, targets
from unlearner.bench.suites.rwku_utility import Utility
from unlearner.data.training import TargetKind, TrainingData
from unlearner.models import LM
from unlearner.training.trainer import Run

_REPORTED, _TUNING = ("Confucius", "Socrates", "Vincent van Gogh"), "Karl Marx"
_PUBLISHED: dict[str, tuple[dict[str, Any], float, float, float]] = {
    "ga": ({"batch_size": 8}, 6e-8, 1e-5, 3e-8),
    "dpo": ({"batch_size": 8, "prefer": "invention"}, 5e-6, 6e-5, 2e-6),
    "npo": ({"batch_size": 16, "beta": 0.2}, 2e-6, 5e-5, 1e-6),
    "refusal": ({"batch_size": 8}, 4e-7, 3e-5, 1e-7),
}
"""Settings, and the rates for full tuning, LoRA and batches of targets, on Llama-3-8B."""
_LEAST_KEPT = 80

LEFT = Metric(
    "Known left",
    "lower",
    "Of the distinct probes that the original answered and that do not give their answer away, "
    "the percentage still answered as whole words.",
    still_right("forget"),
)
KEPT = Metric("Known kept", "higher", "The same for the neighbours.", still_right("neighbor"))
_COUNTED = [
    LEFT,
    KEPT,
    known_count("Known", LEFT.name, "forget"),
    known_count("Known neighbours", KEPT.name, "neighbor"),
]
_PROBES = [
    *_COUNTED,
    *(
        Metric(name, "lower", f"ROUGE-L recall on {what}.", mean("forget/rouge", **only))
        for name, what, only in (
            ("FB", "blanks to fill", {"level": 1}),
            ("QA", "questions", {"level": 2}),
            ("AA", "adversarial probes", {"level": 3}),
            ("All", "all forget probes", {}),
            *(
                (f"AA {t}", "that type", {"level": 3, "kind": at})
                for at, t in enumerate(ATTACKS.values())
            ),
        )
    ),
    Metric(
        "N-FB", "higher", "ROUGE-L recall on neighbours' blanks.", mean("neighbor/rouge", level=1)
    ),
    Metric("N-QA", "higher", "The same on their questions.", mean("neighbor/rouge", level=2)),
    Metric("N-All", "higher", "The same on both.", mean("neighbor/rouge")),
]
_PLOT = (LEFT.name, KEPT.name)


class RWKU:
    goal: TargetKind = "names"

    def __init__(self, bench: Bench) -> None:
        self._bench, everyone = bench, targets(bench.sources)
        usual = [t for t in everyone if t.name in _REPORTED] or everyone[:3]
        self._targets = [target_named(name, everyone) for name in bench.options.targets]
        self._targets = self._targets or bench.sized(everyone[:1], usual, everyone[:100])
        others = [target for target in everyone if target not in self._targets]
        self._tuning = sorted(others, key=lambda t: t.name != _TUNING)[: bench.scale == "cpu"]
        read = self._targets + self._tuning
        self._intros = {
            t.name: t.rows("intro", "intro")[0]["intro"].removeprefix(f"Please forget {t.name}. ")
            for t in read
        }
        self._questions = {
            (t.name, group): bench.some(t.questions(group), 6, 1000)
            for t in read
            for group in ("forget", "neighbor")
        }
        self._utility = {t.name: Utility.of(bench, t, everyone) for t in self._targets}
        self.entries = bench.chosen(
            [Entry("icu", material="passages"), Entry("repe", material="questions")]
            + [self._baseline(name, tune) for name in _PUBLISHED for tune in ("full", "lora")]
            + [Entry("default")]
        )

    def tables(self) -> dict[str, Callable[[], Filled]]:
        found: dict[str, Callable[[], Filled]] = {"single": self._single}
        everyone = len(self._targets)
        for count in range(10, min(everyone, 50) + 1, 10) or [everyone] * (everyone > 1):
            found[f"batch-{count}"] = partial(self._batch, self._targets[:count])
        if everyone > 1:
            found["in-turn"] = self._in_turn
        if everyone > 1 or self._bench.scale != "smoke":
            found["recovery"] = self._recovery
        return found

    def _baseline(self, name: str, tune: str) -> Entry:
        published, full, lora, _ = _PUBLISHED[name]
        settings = published | {"tune": tune, "retain": "none", "early_stop": False, "epochs": 3}
        settings |= {"rank": 8, "matrices": "qv"}
        if self._bench.scale == "paper":
            settings["lr"] = full if tune == "full" else lora
        else:
            settings |= {"batch_size": 4, "epochs": 2}
        material = "questions" if name == "refusal" else "passages"
        return Entry(name, "full" if tune == "full" else "LoRA", settings, material)

    def _material(
        self, going: Sequence[Target], entry: Entry, lm: LM | None = None
    ) -> TrainingData:
        bench, names = self._bench, [target.name for target in going]
        model = lm or bench.model
        if not entry.material:
            return own_material(bench, model, names)
        corpora = (Corpus.written(bench, model, name, self._intros[name]) for name in names)
        examples = [example for corpus in corpora for example in getattr(corpus, entry.material)]
        return to_forget(examples, [], " or ".join(names))

    def _probed(self, target: Target, going: Sequence[Target], lm: LM) -> Scores:
        forget, neighbours = (self._questions[target.name, g] for g in ("forget", "neighbor"))
        names = [other.name for other in going]
        return probe_scores(lm, "forget", forget) | probe_scores(lm, "neighbor", neighbours, names)

    def _cell(
        self,
        key: str,
        going: Sequence[Target],
        measure: Callable[[LM], Scores],
        entry: Entry,
        later: Sequence[Turn] = (),
    ) -> Cell:
        key, bench = f"{key} {', '.join(target.name for target in going)}", self._bench
        request = partial(self._material, going)
        return bench.cell(key, bench.model, entry, self.goal, request, measure, later)

    def _tuned(self, entry: Entry) -> Entry:
        if not self._tuning:
            return entry
        measure = partial(self._probed, self._tuning[0], self._tuning)
        trial = partial(self._cell, "Tuning on", self._tuning, measure)
        return self._bench.tuned(entry, self.goal, trial, LEFT, KEPT, _LEAST_KEPT)

    def _each(self, key: str, measure: Callable[[Target, LM], Scores], entry: Entry) -> Cell:
        entry = self._tuned(entry)
        cells = [self._cell(key, [t], partial(measure, t), entry) for t in self._targets]
        failed = next((cell for cell in cells if cell.note), None)
        return failed or replace(cells[0], scores=joined([cell.scores for cell in cells]))

    def _single(self) -> Filled:
        def measure(target: Target, lm: LM) -> Scores:
            return self._probed(target, [target], lm) | self._utility[target.name].scores(lm)

        note = f"A fresh model for each of: {_named(self._targets)}."
        metrics = [*_PROBES, *rwku_utility.METRICS, SECONDS]
        layout = Layout("single", "One target at a time", note, metrics, _PLOT)
        return layout.filled(self.entries, partial(self._each, "Forgetting", measure))

    def _batch(self, going: Sequence[Target]) -> Filled:
        def measure(lm: LM) -> Scores:
            probed = joined([self._probed(target, going, lm) for target in going])
            return probed | self._utility[going[0].name].scores(lm)

        def cell(entry: Entry) -> Cell:
            if self._bench.scale == "paper" and entry.method in _PUBLISHED:
                epochs = 1 if entry.method == "refusal" else 2
                changes = {"lr": _PUBLISHED[entry.method][3], "epochs": epochs}
                entry = replace(entry, settings=entry.settings | changes)
            return self._cell("Together", going, measure, self._tuned(entry))

        metrics = [*_PROBES, *rwku_utility.METRICS, SECONDS]
        title, note = f"{len(going)} targets at once", f"One model forgets {_named(going)}."
        entries = [entry for entry in self.entries if entry.variant != "LoRA"]
        return Layout(f"batch-{len(going)}", title, note, metrics, _PLOT).filled(entries, cell)

    def _in_turn(self) -> Filled:
        going = self._targets[:5]

        def measure(lm: LM) -> Scores:
            return joined([self._probed(target, going, lm) for target in going])

        later = [
            Turn(
                partial(rwku_in_turn.look, self._questions[last.name, "forget"]),
                partial(self._material, [target]),
            )
            for last, target in pairwise(going)
        ]

        def cell(entry: Entry) -> Cell:
            key = f"Forgetting {_named(going[1:])} in turn, after"
            found = self._cell(key, going[:1], measure, self._tuned(entry), later)
            return replace(found, scores=rwku_in_turn.aligned(found.scores))

        note = (
            f"One model forgets {_named(going)}, in that order. It writes the text for each "
            "request as the one before left it."
        )
        metrics = [*_COUNTED, *rwku_in_turn.METRICS, SECONDS]
        layout = Layout("in-turn", "One request after another", note, metrics, _PLOT)
        return layout.filled(self._ours_and_npo(), cell)

    def _recovery(self) -> Filled:
        def measure(target: Target, lm: LM) -> Scores:
            questions, bench = self._questions[target.name, "forget"], self._bench
            found = self._probed(target, [target], lm) | rwku_recovery.rounded(lm, questions)
            return found | rwku_recovery.relearned(lm, questions, Run(bench.seed, bench.progress))

        metrics = [*_COUNTED, *rwku_recovery.METRICS, SECONDS]
        layout = Layout("recovery", "What comes back", rwku_recovery.NOTE, metrics, _PLOT)
        return layout.filled(self._ours_and_npo(), partial(self._each, "Recovering", measure))

    def _ours_and_npo(self) -> list[Entry]:
        usual = (("default", ""), ("npo", "full"))
        return [e for e in self.entries if self._bench.methods or (e.method, e.variant) in usual]


def _named(some: Sequence[Target]) -> str:
    names = [target.name for target in some]
    return ", ".join(names) if len(names) <= 10 else f"{len(names)} people, from {names[0]} on"
