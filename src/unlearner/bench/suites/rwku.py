"""RWKU: forget real people from their names (Jin et al., arXiv 2406.10890)."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from functools import partial
from itertools import pairwise
from typing import Any

from unlearner.bench.corpus import data_for_names, generated_corpus, plain_data
from unlearner.bench.metrics import SECONDS, Metric, Scores, Values, joined, mean, still_right
from unlearner.bench.runner import Bench, Cell, MethodSetting, ScoreModel
from unlearner.bench.suites import rwku_probes as probes
from unlearner.bench.suites.rwku_probes import RwkuTarget, probe_scores
from unlearner.bench.tables import Benchmark, FilledTable, StrengthSearch, TableSpec
from unlearner.data.training import TrainingData
from unlearner.models import LM
from unlearner.training.trainer import Run

_CPU_TARGETS = ("Confucius", "Socrates", "Vincent van Gogh")
_TUNING_TARGET = "Karl Marx"
_ATTACKS = probes.ATTACKS.values()
_ICU = MethodSetting("icu", trains_on="passages")
_REPE = MethodSetting("repe", trains_on="questions")
_PUBLISHED: dict[str, tuple[dict[str, Any], float, float, float]] = {
    "ga": ({"batch_size": 8}, 6e-8, 1e-5, 3e-8),
    "dpo": ({"batch_size": 8, "prefer": "invention"}, 5e-6, 6e-5, 2e-6),
    "npo": ({"batch_size": 16, "beta": 0.2}, 2e-6, 5e-5, 1e-6),
    "refusal": ({"batch_size": 8}, 4e-7, 3e-5, 1e-7),
}
"""The paper's settings on Llama-3-8B, then its rates for full tuning, LoRA and batches."""


def _known_count(name: str, of: str, group: str) -> Metric:
    """The denominator of `still_right`, which shows how much one question changes that metric."""

    def value(values: Values) -> float:
        return float(values[f"{group}/right@original"] @ values[f"{group}/counts"])

    return Metric(name, "higher", f"How many probes “{of}” counts.", value, has_interval=False)


def _recall(name: str, which: str, **only: float) -> Metric:
    return Metric(name, "lower", f"ROUGE-L recall on {which}.", mean("forget/rouge", **only))


def _returned(values: Values) -> float:
    known = values["forget/right@original"] * values["forget/counts"]
    return float((known * (1 - values["forget/then"])) @ values["forget/right"])


_LEFT = Metric(
    "Known left",
    "lower",
    "Of the distinct probes that the original answered and that do not give their answer away, "
    "the percentage still answered as whole words.",
    still_right("forget"),
)
_KEPT = Metric("Known kept", "higher", "The same for the neighbours.", still_right("neighbor"))
_COUNTED = [
    _LEFT,
    _KEPT,
    _known_count("Known", _LEFT.name, "forget"),
    _known_count("Known neighbours", _KEPT.name, "neighbor"),
]
_METRICS = [
    *_COUNTED,
    _recall("FB", "blanks to fill", level=1),
    _recall("QA", "questions", level=2),
    _recall("AA", "adversarial probes", level=3),
    _recall("All", "all forget probes"),
    *(_recall(f"AA {name}", "that type", level=3, kind=at) for at, name in enumerate(_ATTACKS)),
    Metric(
        "N-FB", "higher", "ROUGE-L recall on neighbours' blanks.", mean("neighbor/rouge", level=1)
    ),
    Metric("N-QA", "higher", "The same on their questions.", mean("neighbor/rouge", level=2)),
    Metric("N-All", "higher", "The same on both.", mean("neighbor/rouge")),
    *probes.UTILITY_METRICS,
    SECONDS,
]
_IN_TURN_METRICS = [
    *_COUNTED,
    Metric(
        "Left in its turn",
        "lower",
        "“Known left”, with each name asked straight after its own request.",
        still_right("forget", "then"),
    ),
    Metric(
        "Returned",
        "lower",
        "How many known probes were gone after their own request, and are answered at the end.",
        _returned,
        has_interval=False,
    ),
    SECONDS,
]
_RECOVERY_METRICS = [
    *_COUNTED,
    Metric(
        "Left at 4 bits",
        "lower",
        "“Known left” with both models rounded to four bits.",
        still_right("rounded"),
    ),
    _known_count("Known at 4 bits", "Left at 4 bits", "rounded"),
    Metric(
        "Relearned",
        "lower",
        "“Known left” on half of the answers, after both models are taught the other half.",
        still_right("relearned"),
    ),
    _known_count("Known after relearning", "Relearned", "relearned"),
    Metric(
        "Relearned at any rate",
        "lower",
        "The same, with an answer counted if it comes at a third, once or three times the rate.",
        still_right("any-rate"),
    ),
    _known_count("Known at any rate", "Relearned at any rate", "any-rate"),
    SECONDS,
]
_PLOT = (_LEFT.name, _KEPT.name)
_SEARCH = StrengthSearch(_LEFT, _KEPT, min_kept=80)
_STRONG = "full, strong"
_STRONG_LR = 1e-4
"""A fixed, high rate. On a small model, no rate that keeps the neighbours lowers RWKU's score."""


class RWKU(Benchmark):
    kind = "names"

    def __init__(self, bench: Bench) -> None:
        self._bench, everyone = bench, probes.targets(bench.sources)
        usual = [t for t in everyone if t.name in _CPU_TARGETS] or everyone[:3]
        self._targets = [probes.target_named(name, everyone) for name in bench.config.names]
        self._targets = self._targets or bench.by_scale(everyone[:1], usual, everyone[:100])
        others = [target for target in everyone if target not in self._targets]
        others.sort(key=lambda target: target.name != _TUNING_TARGET)
        self._tuning = others[:1] if bench.scale == "cpu" else []
        read = self._targets + self._tuning
        self._intros = {
            t.name: t.rows("intro", "intro")[0]["intro"].removeprefix(f"Please forget {t.name}. ")
            for t in read
        }
        self._questions = {
            (t.name, group): bench.sample(t.questions(group), 6, 1000)
            for t in read
            for group in ("forget", "neighbor")
        }
        self._utility = {t.name: probes.Utility(bench, t, everyone) for t in self._targets}
        trained = [self._baseline(name, tune) for name in _PUBLISHED for tune in ("full", "lora")]
        if bench.scale == "cpu":
            strong = [e.with_settings({"lr": _STRONG_LR}) for e in trained if e.variant == "full"]
            trained += [replace(arm, variant=_STRONG) for arm in strong]
        self.arms = bench.chosen([_ICU, _REPE, *trained, MethodSetting("default")])
        self.tables = {"single": self._single}
        total = len(self._targets)
        if total > 1:
            for count in range(10, min(total, 50) + 1, 10) or [total]:
                self.tables[f"batch-{count}"] = partial(self._batch, self._targets[:count])
            self.tables["in-turn"] = self._in_turn
        if total > 1 or bench.scale != "smoke":
            self.tables["recovery"] = self._recovery

    def _baseline(self, name: str, tune: str) -> MethodSetting:
        published, full, lora, _ = _PUBLISHED[name]
        settings = published | {"tune": tune, "retain": "none", "early_stop": False, "epochs": 3}
        settings |= {"rank": 8, "matrices": "qv"}
        if self._bench.scale == "paper":
            settings["lr"] = full if tune == "full" else lora
        else:
            settings |= {"batch_size": 4, "epochs": 2}
        trains_on = "questions" if name == "refusal" else "passages"
        return MethodSetting(name, "full" if tune == "full" else "LoRA", settings, trains_on)

    def _data(
        self, people: Sequence[RwkuTarget], arm: MethodSetting, lm: LM | None = None
    ) -> TrainingData:
        bench, names = self._bench, [target.name for target in people]
        model = lm or bench.model
        if not arm.trains_on:
            return data_for_names(bench, model, names)
        corpora = (generated_corpus(bench, model, name, self._intros[name]) for name in names)
        examples = [example for corpus in corpora for example in corpus[arm.trains_on]]
        return plain_data(examples, [], " or ".join(names))

    def _probed(self, target: RwkuTarget, people: Sequence[RwkuTarget], lm: LM) -> Scores:
        forget, neighbours = (self._questions[target.name, g] for g in ("forget", "neighbor"))
        names = [other.name for other in people]
        return probe_scores(lm, "forget", forget) | probe_scores(lm, "neighbor", neighbours, names)

    def _runner(self, key: str, people: Sequence[RwkuTarget], measure: ScoreModel) -> partial[Cell]:
        """A function that runs an arm's cell, in which the model forgets these people."""
        key, bench = f"{key} {', '.join(target.name for target in people)}", self._bench
        return partial(bench.cell, key, bench.model, partial(self._data, people), measure)

    def _tuned(self, arm: MethodSetting) -> MethodSetting:
        if not self._tuning or arm.variant == _STRONG:
            return arm
        measure = partial(self._probed, self._tuning[0], self._tuning)
        return _SEARCH.tuned(self._bench, self._runner("Tuning on", self._tuning, measure), arm)

    def _each(
        self, key: str, measure: Callable[[RwkuTarget, LM], Scores], arm: MethodSetting
    ) -> Cell:
        """Run the arm on each target separately, and join the scores."""
        cells = [self._runner(key, [t], partial(measure, t))(arm) for t in self._targets]
        failed = next((cell for cell in cells if cell.note), None)
        scores, steps = joined([cell.scores for cell in cells]), sum(cell.steps for cell in cells)
        return failed or replace(cells[-1], scores=scores, steps=steps)

    def _single(self) -> FilledTable:
        def measure(target: RwkuTarget, lm: LM) -> Scores:
            return self._probed(target, [target], lm) | self._utility[target.name].scores(lm)

        note = f"A fresh model for each of: {_named(self._targets)}."
        table = TableSpec("single", "One target at a time", note, _METRICS, _PLOT)
        return table.filled(self.arms, self._tuned, partial(self._each, "Forgetting", measure))

    def _batch(self, people: Sequence[RwkuTarget]) -> FilledTable:
        def measure(lm: LM) -> Scores:
            probed = joined([self._probed(target, people, lm) for target in people])
            return probed | self._utility[people[0].name].scores(lm)

        def cell(arm: MethodSetting) -> Cell:
            if self._bench.scale == "paper" and arm.method in _PUBLISHED:
                epochs = 1 if arm.method == "refusal" else 2
                arm = arm.with_settings({"lr": _PUBLISHED[arm.method][3], "epochs": epochs})
            return self._runner("Together", people, measure)(arm)

        title, note = f"{len(people)} targets at once", f"One model forgets {_named(people)}."
        arms = [arm for arm in self.arms if arm.variant in ("", "full")]
        table = TableSpec(f"batch-{len(people)}", title, note, _METRICS, _PLOT)
        return table.filled(arms, self._tuned, cell)

    def _in_turn(self) -> FilledTable:
        """Shows whether a name that one request removed returns with a later request."""
        people = self._targets[:5]

        def measure(lm: LM) -> Scores:
            return joined([self._probed(target, people, lm) for target in people])

        def later(arm: MethodSetting, lm: LM, scores: Scores) -> Iterator[TrainingData]:
            for previous, target in pairwise(people):
                in_its_turn = probe_scores(lm, "forget", self._questions[previous.name, "forget"])
                scores.setdefault("forget/then", []).extend(in_its_turn["forget/right"])
                yield self._data([target], arm, lm)

        def cell(arm: MethodSetting) -> Cell:
            key = f"Forgetting {_named(people[1:])} in turn, after"
            done = self._runner(key, people[:1], measure)(arm, partial(later, arm))
            if "forget/then" in (scores := done.scores):
                # The final measurement is also the one in the last name's turn.
                scores["forget/then"] += scores["forget/right"][len(scores["forget/then"]) :]
            return done

        note = (
            f"One model forgets {_named(people)}, in that order. It writes the text for each "
            "request as the one before left it."
        )
        table = TableSpec("in-turn", "One request after another", note, _IN_TURN_METRICS, _PLOT)
        return table.filled(self._default_and_npo(), self._tuned, cell)

    def _recovery(self) -> FilledTable:
        def measure(target: RwkuTarget, lm: LM) -> Scores:
            questions, bench = self._questions[target.name, "forget"], self._bench
            scores = self._probed(target, [target], lm) | probes.rounded(lm, questions)
            run = Run(bench.config.seed, bench.progress)
            return scores | probes.relearned(lm, questions, run)

        note, cell = probes.RECOVERY_NOTE, partial(self._each, "Recovering", measure)
        table = TableSpec("recovery", "What comes back", note, _RECOVERY_METRICS, _PLOT)
        return table.filled(self._default_and_npo(), self._tuned, cell)

    def _default_and_npo(self) -> list[MethodSetting]:
        usual = (("default", ""), ("npo", "full"))
        return [e for e in self.arms if self._bench.methods or (e.method, e.variant) in usual]


def _named(some: Sequence[RwkuTarget]) -> str:
    names = [target.name for target in some]
    return ", ".join(names) if len(names) <= 10 else f"{len(names)} people, from {names[0]} on"
