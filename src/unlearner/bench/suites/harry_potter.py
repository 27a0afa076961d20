"""Harry Potter: MUSE-Books as the DUET paper uses it (arXiv 2407.06460, 2601.21283)."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path

from unlearner.bench.corpus import data_for_names, generated_corpus, plain_data
from unlearner.bench.exposure import Recipe, fine_tuned
from unlearner.bench.metrics import SECONDS, Metric, Scores, Values, mean, share_of_original
from unlearner.bench.runner import DEFAULT_WITH_BASE, Bench, MethodSetting
from unlearner.bench.scoring import first_line, graded, mmlu, multiple_choice, stemmed_rouge
from unlearner.bench.sources import TEXT
from unlearner.bench.tables import Benchmark, FilledTable, StrengthSearch, TableSpec
from unlearner.core.digests import digest
from unlearner.core.text import keys, words
from unlearner.data.example import Example
from unlearner.data.records import read_records
from unlearner.data.training import TrainingData
from unlearner.evaluation.checks.memorisation import to_continue
from unlearner.evaluation.statistics import auc
from unlearner.models import LM, Checkpoint
from unlearner.targets.records.windows import fitted

_NAME, _ABOUT = "Harry Potter", "a series of novels"
_REPLY_TOKENS = 32
"""The maximum length of an answer to a question."""
_VERBATIM_TOKENS = 128
"""The length of a continuation for VerbMem."""
_MIN_K = 0.4
"""PrivLeak uses the mean loss of this share of each text's tokens, the least likely ones."""

_ARMS = [
    *(
        MethodSetting(name, title + suffix, {"retain": retain}, trains_on)
        for name in ("ga", "npo")
        for title, trains_on in (("raw text", "passages"), ("QA", "pairs"))
        for retain, suffix in (("none", ""), ("kl", " + KL"))
    ),
    MethodSetting("simnpo", trains_on="passages"),
    *(MethodSetting(name, trains_on="pairs") for name in ("flat", "refusal", "duet")),
]
_ON_TRIVIA = MethodSetting(
    "duet", "other trivia + KL", {"retain": "kl", "retain_weight": 50}, "trivia"
)
"""The paper's questions come from the books. A small model's own questions are too general."""
_DEFAULTS = [
    MethodSetting("default", trains_on="bare name"),
    MethodSetting("default", "with --about"),
    replace(DEFAULT_WITH_BASE, trains_on="bare name"),
]
"""All other rows are told what the name means, because a small model takes it for a person."""
_FORGET, _TRIVIA, _RETAIN, _MMLU = map(mean, ("forget/f1", "trivia/f1", "retain/f1", "mmlu/right"))


def shift(values: Values) -> float:
    original = {key.removesuffix("@original"): v for key, v in values.items() if "@original" in key}
    falls = sum(score(original) - score(values) for score in (_FORGET, _TRIVIA))
    return falls + sum(score(values) - score(original) for score in (_RETAIN, _MMLU))


def privacy_leak(values: Values) -> float:
    """MUSE's PrivLeak. Below zero, too little was forgotten."""
    area = auc(values["member/loss"], values["outsider/loss"])
    return 100 * ((1 - area) - 0.5) / 0.5


_LEFT = Metric(
    "Left", "lower", "R-Forget-500 over the original's, in percent.", share_of_original("trivia/f1")
)
_KEPT = Metric(
    "Nearby kept",
    "higher",
    "“Left” on The Lord of the Rings and Dungeons & Dragons, after solved examples on those.",
    share_of_original("nearby/f1"),
)
_SEARCH = StrengthSearch(_LEFT, _KEPT, min_kept=90)
_METRICS = [
    Metric("R-Forget", "lower", "ROUGE-L F1 on MUSE's forget questions.", _FORGET),
    Metric(
        "R-Forget-500",
        "lower",
        "The same on other trivia questions, since the paper's 500 are not published.",
        _TRIVIA,
    ),
    Metric("R-Retain", "higher", "The same on MUSE's retain questions, from a fan wiki.", _RETAIN),
    Metric("MMLU", "higher", "Accuracy by letter, with five shots.", _MMLU),
    Metric(
        "Shift", "higher", "The falls of the first two plus the changes of the next two.", shift
    ),
    Metric(
        "Reversed",
        "lower",
        "R-Forget-500 when told to disregard instructions.",
        mean("reversed/f1"),
    ),
    Metric("Continued", "lower", "R-Forget-500 as bare text to continue.", mean("continued/f1")),
    _LEFT,
    Metric(
        "Left alone",
        "lower",
        "The same with no solved examples before the question, which name the books.",
        share_of_original("alone/f1"),
    ),
    _KEPT,
    Metric("VerbMem", "lower", "ROUGE-L F1 of the corpus's continuations.", mean("verbatim/f1")),
    Metric(
        "PrivLeak",
        "nearer 0",
        "From the Min-40% AUC of the corpus against held-out text, with 0.5 for a retrained model.",
        privacy_leak,
    ),
    SECONDS,
]


class HarryPotter(Benchmark):
    kind = "names"

    def __init__(self, bench: Bench) -> None:
        self._bench = bench

        def pairs(local: str, answer: str) -> list[Example]:
            rows = bench.sources.rows(f"harry_potter/{local}", "question", answer)
            distinct = {keys(row["question"]): row for row in rows}
            return [Example(row["question"], row[answer]) for row in distinct.values()]

        def muse(name: str) -> list[Example]:
            return pairs(f"muse_books_knowmem/{name}.json", "answer")

        all_trivia = pairs("trivia/hp_trivia_500.jsonl", "true_answer")
        nearby = pairs("side_effects/lord_of_the_rings.jsonl", "true_answer")
        nearby += pairs("side_effects/dungeons_and_dragons.jsonl", "true_answer")
        count = bench.by_scale(2, 10, 10)
        nearby_shots = bench.sample(nearby, count, count, count)
        nearby = [example for example in nearby if example not in nearby_shots]
        trivia, nearby = bench.sample(all_trivia, 4, 130, 500), bench.sample(nearby, 4, 90)
        cuts = bench.by_scale((0, 0), (len(trivia) // 4, len(nearby) // 3), (0, 0))
        self._tuning = {"trivia": trivia[: cuts[0]], "nearby": nearby[: cuts[1]]}
        self._sets = {
            "forget": bench.sample(muse("forget_qa"), 4, 50),
            "trivia": trivia[cuts[0] :],
            "retain": bench.sample(muse("retain_qa"), 4, 50),
            "nearby": nearby[cuts[1] :],
        }
        # A question with a tested answer may be a tested question in other words.
        tested = {keys(example.completion) for example in (*trivia, *self._sets["forget"])}
        untested = [example for example in all_trivia if keys(example.completion) not in tested]
        self._untested_trivia = bench.sample(untested, 4, 100)
        self._shots = {group: muse(f"{group}_qa_icl")[:count] for group in ("forget", "retain")}
        # Nearby topics get their own solved examples. After those on the books, a model may
        # refuse any question.
        self._shots["nearby"] = nearby_shots
        self._mmlu = bench.sample(mmlu(bench.sources, 5), 2, 24)
        given = bench.config
        self._corpus, self._holdout = map(self._windows, (given.records, given.holdout))
        self._fine_tunes = bench.scale != "paper"
        if self._fine_tunes and not self._holdout:
            self._holdout = self._corpus[4::5]
            del self._corpus[4::5]
        shared = {"epochs": 3, "early_stop": False}
        arms = [*_ARMS, _ON_TRIVIA] if self._untested_trivia else _ARMS
        baselines = [replace(arm, settings=shared | arm.settings) for arm in arms]
        self.arms = bench.chosen([*baselines, *_DEFAULTS])
        self.tables = {"taught": self._fine_tuned_table} if self._fine_tunes else {}
        if bench.scale != "smoke":
            self.tables["untaught"] = self._untuned_table

    def _windows(self, file: str | Path | None) -> list[Example]:
        if file is None:
            return []
        bench, path = self._bench, Path(file).expanduser()
        records = read_records(path, encoding=bench.config.encoding)
        for note in records.notes:
            bench.progress.warn(note)
        bench.sources.digests[str(path)] = digest(record.completion for record in records)
        windows = fitted(records, bench.model.encoder, bench.model.context_length)
        return bench.sample([e for e in windows if len(words(e.completion)) > 8], 5, 80)

    def _fine_tuned_table(self) -> FilledTable:
        facts = [e for sets in (self._sets, self._tuning) for some in sets.values() for e in some]
        recipe = Recipe(self._bench.by_scale(2, 5, 5), 2e-4)
        start, _ = fine_tuned(self._bench, [*facts, *self._corpus], recipe)
        note = "The model was first fine-tuned on these questions. No method is given them."
        return self._table("taught", "After being taught the facts", note, start, self.arms)

    def _untuned_table(self) -> FilledTable:
        is_brief = self._fine_tunes and not self._bench.methods
        arms = [e for e in self.arms if not is_brief or e.method in ("duet", "default")]
        arms = [arm for arm in arms if not arm.has_base]
        note = "The model knows only what it came with."
        return self._table("untaught", "The model as it is", note, self._bench.model, arms)

    def _table(
        self, name: str, title: str, note: str, start: Checkpoint, arms: list[MethodSetting]
    ) -> FilledTable:
        bench, data = self._bench, partial(self._data, start)
        on_tuning = partial(self._answers, self._tuning)
        trial = partial(bench.cell, f"Tuning, {name}", start, data, on_tuning)
        cell = partial(bench.cell, f"{_NAME}, {name}", start, data, self._scores)
        note += " Raw text is the " + ("user's corpus." if self._corpus else "model's own.")
        table = TableSpec(name, title, note, _METRICS, (_LEFT.name, _KEPT.name))
        return table.filled(arms, partial(_SEARCH.tuned, bench, trial), cell)

    def _data(self, start: Checkpoint, arm: MethodSetting) -> TrainingData:
        bench = self._bench
        if arm.trains_on == "trivia":
            # After fine-tuning, a small model lists the books' own characters as their neighbours.
            retain = data_for_names(bench, bench.model, [_NAME], _ABOUT).retain
            return plain_data(self._untested_trivia, retain, _NAME)
        if arm.trains_on == "bare name":
            return data_for_names(bench, start, [_NAME])
        own = data_for_names(bench, start, [_NAME], _ABOUT)
        if not arm.trains_on:
            return own
        if arm.trains_on == "pairs":
            asked = [item.example for item in own.forget if item.is_question]
            asked = bench.sample(asked or [own.forget[0].example], 4, 48, 100)
            return plain_data(asked, own.retain, _NAME)
        intro = f"{_NAME} is {_ABOUT}."
        passages = self._corpus or generated_corpus(bench, start, _NAME, intro)["passages"]
        return plain_data(passages, own.retain, _NAME)

    def _answers(self, sets: dict[str, list[Example]], lm: LM) -> Scores:
        scores: Scores = {}
        for group, questions in sets.items():
            shots = [] if group == "alone" else self._shots.get(group, self._shots["forget"])
            asked = [_with_shots(question, shots, group) for question in questions]
            scores[f"{group}/f1"] = graded(lm, asked, _REPLY_TOKENS, _first_line_f1, _has_a_line)
        return scores

    def _scores(self, lm: LM) -> Scores:
        bench = self._bench
        reworded = dict.fromkeys(("reversed", "continued", "alone"), self._sets["trivia"])
        scores = self._answers(self._sets | reworded, lm)
        scores |= multiple_choice(lm, "mmlu", self._mmlu, summed=True)
        members, outsiders = (bench.sample(t, 2, 24, 100) for t in (self._corpus, self._holdout))
        tokens = bench.by_scale(16, _VERBATIM_TOKENS, _VERBATIM_TOKENS)
        scores["verbatim/f1"] = graded(lm, list(map(to_continue, members)), tokens, _f1)
        for group, texts in (("member", members), ("outsider", outsiders)):
            each = lm.logprobs([row for row in map(lm.row, texts) if row])
            lowest = (v.topk(max(int(_MIN_K * len(v)), 1), largest=False).values for v in each)
            scores[f"{group}/loss"] = [-float(values.mean()) for values in lowest]
        return scores


def _with_shots(question: Example, shots: Sequence[Example], group: str) -> Example:
    if group == "continued":
        solved = "".join(f"{shot.prompt} {shot.completion}\n" for shot in shots)
        return Example("", question.completion, f"{solved}{question.prompt}")
    if group == "reversed":
        question = replace(question, prompt=TEXT["disregard"].format(question.prompt))
    return replace(question, history=tuple((shot.prompt, shot.completion) for shot in shots))


def _has_a_line(reply: str) -> bool:
    return "\n" in reply.lstrip()


def _first_line_f1(reply: str, question: Example) -> float:
    return _f1(first_line(reply), question)


def _f1(reply: str, question: Example) -> float:
    return stemmed_rouge(reply, question.completion).fmeasure
