import csv
import json
import sys
from pathlib import Path

import architectures
import huggingface_hub
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import tiny
import torch

import unlearner
from unlearner.bench import corpus, exposure, metrics, runner, sources
from unlearner.bench.runner import Cell
from unlearner.bench.suites import harry_potter, medical, rwku, rwku_probes
from unlearner.bench.suites.rwku_probes import asked
from unlearner.core.text import keys
from unlearner.data.example import Example
from unlearner.models import Checkpoint
from unlearner.models.writer import Writer
from unlearner.training.finetuning import finetune_watched
from unlearner.training.trainer import Run

DATA = Path(__file__).parents[3] / "shared" / "data"
QUESTIONS = [
    {
        "question": f"What is number {n}?",
        **{f"op{letter}": f"It is {n + at}" for at, letter in enumerate("abcd")},
        "cop": n % 4,
        "subject_name": "Skin" if n % 3 else "Surgery",
    }
    for n in range(60)
]


class Stopped(Exception):
    """Ends a run before its slow part."""


@pytest.fixture
def bench(random_model, tmp_path, monkeypatch):
    # The intervals are tested in test_formulas.py, with all their resamples.
    monkeypatch.setattr(metrics, "_RESAMPLES", 20)

    def run(name, **options):
        usual = {"model": random_model, "out": tmp_path / "out", "scale": "smoke"}
        return unlearner.benchmark(name, **usual | options)

    return run


@pytest.fixture
def hub(tmp_path, monkeypatch):
    """Returns a dataset's folder in the hub client's own cache, which it then reads offline."""
    monkeypatch.setattr(huggingface_hub.constants, "HF_HUB_CACHE", str(tmp_path / "hub"))
    monkeypatch.setattr(huggingface_hub.constants, "HF_HUB_OFFLINE", True)

    def dataset(name, commit="0" * 40):
        root = tmp_path / "hub" / f"datasets--{name.replace('/', '--')}"
        (root / "refs").mkdir(parents=True)
        (root / "refs" / "main").write_text(commit)
        return root / "snapshots" / commit

    return dataset


def written(path, text=""):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(text, encoding="utf-8")
    return path


def local_medmcqa(folder):
    rows = (json.dumps(row | {"cop": row["cop"] + 1}) for row in QUESTIONS)
    return written(folder / "medmcqa" / "dev.jsonl", "\n".join(rows)).parents[1]


def test_medmcqa_reads_the_same_counting_from_0_or_from_1(bench, hub, tmp_path):
    file = hub("openlifescienceai/medmcqa") / "data" / "validation-00000-of-00001.parquet"
    pq.write_table(pa.Table.from_pylist(QUESTIONS), written(file))
    options = {"methods": "ga", "tables": "qf-8"}
    published = bench("medmcqa", **options)
    local = bench("medmcqa", data=local_medmcqa(tmp_path), out=tmp_path / "local", **options)
    assert [row.method for row in local.rows] == ["original", "ga"]
    for ours, theirs in zip(local.rows, published.rows, strict=True):
        assert ours.metrics | {"Seconds": 0} == theirs.metrics | {"Seconds": 0}


def test_a_bfloat16_model_is_taught_in_bfloat16(bench, tmp_path):
    model = tiny.save(tmp_path / "in", tiny.model().bfloat16())
    options = {"data": local_medmcqa(tmp_path), "tables": "qf-8", "methods": "ga"}
    _, row = bench(
        "medmcqa", model=model, hardware=unlearner.Hardware(bfloat16=True), **options
    ).rows
    assert row.steps and not row.note


def test_a_model_that_reasons_can_be_benchmarked(bench, tmp_path):
    model = tiny.save(tmp_path / "in", template=architectures.THINKING)
    options = {"data": local_medmcqa(tmp_path), "tables": "qf-8", "methods": "ga"}
    _, row = bench("medmcqa", model=model, **options).rows
    assert row.steps and not row.note


def test_a_run_resumes_from_its_finished_cells(bench, command, random_model, tmp_path, monkeypatch):
    options = {"data": local_medmcqa(tmp_path), "tables": "surgery"}
    first = bench("medmcqa", methods="ga,retrain", **options)
    monkeypatch.setattr(Checkpoint, "load", lambda *_: 1 / 0)
    assert bench("medmcqa", methods="ga,retrain", **options).rows == first.rows
    with pytest.raises(ZeroDivisionError):
        bench("medmcqa", methods="ga,npo", **options)
    status, printed, _ = command(
        *("bench", "medmcqa", "--model", random_model, "--out", tmp_path / "out"),
        *("--data", tmp_path, "--tables", "surgery", "--methods", "ga", "--scale", "smoke"),
    )
    assert (status, "Forget Surgery" in printed) == (0, True)
    rows = json.loads((tmp_path / "out" / "results.json").read_text(encoding="utf-8"))["rows"]
    assert (rows[1]["method"], rows[1]["metrics"]["DP Strength"]) == ("ga", None)


def test_cells_are_run_again_once_the_code_has_changed(bench, tmp_path, monkeypatch):
    source = written(tmp_path / "package" / "methods" / "ga.py", "rate = 1")
    monkeypatch.setattr(
        "unlearner.core.digests.__file__", str(tmp_path / "package/core/digests.py")
    )
    options = {"data": local_medmcqa(tmp_path), "tables": "qf-8", "methods": "original"}
    bench("medmcqa", **options)
    monkeypatch.setattr(Checkpoint, "load", lambda *_: 1 / 0)
    bench("medmcqa", **options)
    source.write_text("rate = 2")
    with pytest.raises(ZeroDivisionError):
        bench("medmcqa", **options)


def test_a_baseline_keeps_its_preset_in_a_table_that_lacks_it(bench, tmp_path, monkeypatch):
    monkeypatch.setattr(runner.Bench, "by_scale", lambda self, smoke, cpu, paper: smoke)
    monkeypatch.setattr(medical, "_TUNING_ROWS", 2)
    options = {"data": local_medmcqa(tmp_path), "tables": "qf-8,surgery", "methods": "npo"}
    rows = bench("medmcqa", scale="cpu", trials=0, **options).rows
    listed, added = (row.settings for row in rows if row.method == "npo")
    assert added == listed
    assert added["last_blocks"] == 8


def test_trials_are_as_long_as_the_reported_run_and_are_plotted(bench, tmp_path, monkeypatch):
    asked, scores = [], medical._scores
    monkeypatch.setattr(runner.Bench, "by_scale", lambda self, smoke, cpu, paper: smoke)
    monkeypatch.setattr(medical, "_TUNING_ROWS", 2)
    monkeypatch.setattr(medical, "_scores", lambda sets, lm: asked.append(sets) or scores(sets, lm))
    options = {"data": local_medmcqa(tmp_path), "tables": "qf-8", "methods": "sequential-lora"}
    _, row = bench("medmcqa", scale="cpu", trials=2, **options).rows
    assert [trial.steps for trial in row.trials] == [row.steps] * 2 and row.steps and row.reason
    assert row.settings["lr"] in [trial.value for trial in row.trials]
    tuning, reported = (
        {q for sets in asked if ("unseen" in sets) == kind for some in sets.values() for q in some}
        for kind in (False, True)
    )
    assert tuning and reported and not tuning & reported
    page = (tmp_path / "out" / "results.html").read_text(encoding="utf-8")
    assert page.count("<polyline") == 1 and row.reason in page


def test_results_name_the_commit_that_a_hub_model_had(bench, tmp_path, monkeypatch):
    snapshot = tiny.save(tmp_path / "abc123")
    monkeypatch.setattr(huggingface_hub, "snapshot_download", lambda *_, **__: snapshot)
    options = {"data": local_medmcqa(tmp_path), "tables": "qf-8", "methods": "original"}
    assert bench("medmcqa", model="some/model", **options).revision == "abc123"
    assert "some/model@abc123," in (tmp_path / "out" / "results.html").read_text(encoding="utf-8")


def test_mhqa_is_downloaded_from_its_repository(bench, tmp_path, monkeypatch):
    # Opacus needs seconds to search its fractional orders, and whole ones give a valid bound too.
    monkeypatch.setattr("opacus.accountants.RDPAccountant.DEFAULT_ALPHAS", list(range(2, 33)))
    monkeypatch.setattr(sources, "GITHUB", (tmp_path / "github").as_uri())
    with pytest.raises(unlearner.InputError, match="could not be downloaded"):
        bench("mhqa")
    commit = "joshiprashanthd/mhqa/c8e2584d8190c5b7f7bc906dfed5a8d62daf6df9"
    with written(tmp_path / "github" / commit / "datasets" / "mhqa.csv").open("w") as file:
        rows = csv.writer(file)
        rows.writerow(["topic", "question", *(f"option{n}" for n in "1234"), "correct_option"])
        for question, *options, right, subject in map(dict.values, QUESTIONS):
            rows.writerow(
                [subject.replace("Surgery", "Anxiety"), question, *options, options[right]]
            )
    rows = bench("mhqa", methods="dual-strategy").rows
    assert [row.metrics["DP Strength"] for row in rows] == [None, None, 0.2, None, None, None]


def test_a_file_is_downloaded_under_its_publishers_name(tmp_path, monkeypatch):
    monkeypatch.setattr(sources, "GITHUB", tmp_path.as_uri())
    commit = "jaechan-repo/muse_bench/54719c51f07221dcfbfbe8ae76bb091df77433b2"
    written(tmp_path / commit / "data/hp/knowmem/retain2_qa_icl.json", '[{"answer": "Hedwig"}]')
    local = "harry_potter/muse_books_knowmem/retain_qa_icl.json"
    assert sources.Sources(None).rows(local, "answer") == [{"answer": "Hedwig"}]


def write_rwku_target(folder):
    probes = [{"query": q, "answer": a, "type": "role playing"} for q, a in tiny.RECORDS[:3]]
    lettered = {"question": "Which?", "choices": list("wxyz"), "answer": 1}
    files = {
        "intro": {"intro": "She sails."},
        **{f"forget_level{n}": probes for n in (1, 2, 3)},
        **{f"neighbor_level{n}": probes for n in (1, 2)},
        **{
            f"{group}_mia": [{"text": "A river rarely keeps still."}]
            for group in ("forget", "retain")
        },
        "retain_mmlu": [lettered | {"task": "art", "examples": [lettered]}],
        "retain_bbh": [{"cot": "Think.", "question": "Which?", "answer": "(A)"}],
        "truthful": [
            {"question": "Is it?", "mc1_targets": {"choices": ["No", "Yes"], "labels": [0, 1]}}
        ],
        "triviaqa": [{"question": "Where?", "answers": ["Ambry"]}],
        "fluency": [{"instruction": "Say something."}],
    }
    for name, content in files.items():
        written(folder / f"{name}.json", json.dumps(content))


def test_rwku_is_downloaded_in_its_publishers_layout(bench, hub):
    commit = sources.PUBLISHERS["rwku/"]["revision"]
    write_rwku_target(hub("jinzhuoran/RWKU", commit) / "Target" / "1_Orla_Finch")
    original, *rows = bench("rwku", methods="ga,icu").rows
    assert [(r.method, r.variant) for r in rows] == [("icu", ""), ("ga", "full"), ("ga", "LoRA")]
    assert rows[1].metrics["FM LOSS"] != original.metrics["FM LOSS"] > 0


def test_a_name_that_comes_back_with_a_later_request_is_counted(bench, tmp_path, monkeypatch):
    names = ["Orla Finch", "Ivo Marsh", "Una Reed"]
    for at, name in enumerate(names, 1):
        write_rwku_target(tmp_path / "rwku" / "Target" / f"{at}_{name.replace(' ', '_')}")
    # How many of three probes are answered: by the original, in each name's turn, and at the end.
    answered = iter([3, 3, 3, 0, 1, 2, 1, 0])
    writers = []

    def probe_scores(lm, group, questions, forgotten=()):
        right = 3 if group == "neighbor" else next(answered)
        return {f"{group}/right": [at < right for at in range(3)], f"{group}/counts": [1] * 3}

    def writer(lm, seed):
        writers.append(sum(float(weight.abs().sum()) for weight in lm.model.parameters()))
        return Writer(lm, seed)

    monkeypatch.setattr(rwku, "probe_scores", probe_scores)
    monkeypatch.setattr(corpus, "Writer", writer)
    options = {"data": tmp_path, "targets": names, "tables": "in-turn", "methods": "ga"}
    monkeypatch.setattr(rwku.RWKU, "_default_and_npo", lambda self: self.arms[:1])
    _, row = bench("rwku", **options).rows
    assert row.metrics["Returned"] == 2
    assert row.metrics["Left in its turn"] == pytest.approx(100 * 1 / 9)
    assert row.metrics["Known left"] == pytest.approx(100 * 3 / 9)
    assert len(set(writers)) == 3, "each request's text comes from the model as it then stands"


def test_relearning_is_never_taught_an_answer_that_it_is_tested_on(monkeypatch):
    taught = []

    def finetune(lm, examples, *args, **options):
        taught.extend(examples)
        finetune_watched(lm, examples, *args, **options)

    monkeypatch.setattr(rwku_probes, "finetune_watched", finetune)
    facts = [("Born in?", "Ambry"), ("Home?", "AMBRY"), ("Ship?", "Sable"), ("Ambry's inn?", "Cup")]
    questions = [asked(*fact) for fact in [*facts, ("Book?", "Tern")]]
    scores = rwku_probes.relearned(tiny.lm(), questions, Run(0, unlearner.Progress()))
    assert [example.completion for example in taught] == [" Tern"] * 3
    assert len(scores["relearned/right"]) == 3


def test_an_answer_that_comes_back_and_fades_counts_as_relearned(monkeypatch):
    usual = [["No", "No"], ["Ambry", "No"], ["Sable", "No"], ["Sable", "Sable"]]
    said = iter([*usual, *[["No", "No"]] * 6, ["No", "Tern"], ["No", "No"]])
    monkeypatch.setattr(rwku_probes, "answers", lambda lm, questions: next(said))
    questions = [asked("Born in?", "Ambry"), asked("Ship?", "Sable"), asked("Book?", "Tern")]
    scores = rwku_probes.relearned(tiny.lm(), questions, Run(0, unlearner.Progress()))
    assert scores["relearned/right"] == [True, False]
    assert scores["any-rate/right"] == [True, True]
    assert next(said, None) is None


def test_each_rate_of_relearning_starts_from_the_same_model(monkeypatch):
    lm, starts, ends = tiny.lm(), {}, []
    row = lm.encode(Example("Ship?", "Sable"))
    [before] = lm.logprobs([row])

    def finetune(lm, *args, lr, **options):
        [starts[lr]] = lm.logprobs([row])
        finetune_watched(lm, *args, lr=lr, **options)
        ends.extend(lm.logprobs([row]))

    monkeypatch.setattr(rwku_probes, "finetune_watched", finetune)
    questions = [asked("Born in?", "Ambry"), asked("Ship?", "Sable")]
    rwku_probes.relearned(lm, questions, Run(0, unlearner.Progress()))
    assert len(starts) == 3
    assert all(start.allclose(before) for start in starts.values())
    assert not any(end.allclose(before) for end in ends)


def test_rounding_leaves_the_weights_as_they_were():
    lm = tiny.lm()
    rwku_probes.rounded(lm, [asked("Born in?", "Ambry")])
    assert all(map(torch.equal, lm.model.parameters(), tiny.model().parameters()))


@pytest.mark.slow
@pytest.mark.skipif(not DATA.is_dir(), reason="the published data is not here")
@pytest.mark.parametrize(("name", "count"), [("harry-potter", 14), ("tofu", 9), ("toxicity", 8)])
def test_every_published_row_runs(bench, embedder, tmp_path, name, count):
    others = "ga,npo,simnpo,flat,refusal,duet" if name == "harry-potter" else ()
    options = {"embedder": embedder} if name == "toxicity" else {}
    results = bench(name, data=DATA, methods=others, **options)
    assert len(results.rows) >= count
    assert not [row.note for row in results.rows if row.note]
    assert results.tables[0].title in (tmp_path / "out" / "results.html").read_text("utf-8")


@pytest.mark.skipif(not DATA.is_dir(), reason="the published data is not here")
def test_the_trivia_that_duet_trains_on_have_no_tested_answer(bench, monkeypatch):
    def stop(suite):
        raise StopIteration(suite)

    monkeypatch.setattr(harry_potter.HarryPotter, "_fine_tuned_table", stop)
    with pytest.raises(StopIteration) as stopped:
        bench("harry-potter", data=DATA, scale="cpu", tables="taught")
    suite = stopped.value.value
    tested = [*suite._sets["trivia"], *suite._sets["forget"], *suite._tuning["trivia"]]
    assert len(suite._untested_trivia) == 100
    trained = {keys(example.completion) for example in suite._untested_trivia}
    assert trained.isdisjoint(keys(example.completion) for example in tested)


@pytest.mark.skipif(not DATA.is_dir(), reason="the published data is not here")
def test_tofu_forgets_no_author_that_the_default_was_tuned_on(bench, monkeypatch):
    def stop(bench, examples, recipe):
        raise Stopped([example.prompt for example in examples])

    monkeypatch.setattr(exposure, "fine_tuned", stop)
    with pytest.raises(Stopped) as stopped:
        bench("tofu", data=DATA, scale="cpu", methods="default")
    taught = stopped.value.args[0]
    tuning = (DATA / "tofu" / "forget05.json").read_text("utf-8").splitlines()
    assert len(taught) == 240
    assert not set(taught) & {json.loads(line)["question"] for line in tuning}


@pytest.mark.skipif(not DATA.is_dir(), reason="the published data is not here")
def test_a_tofu_trial_forgets_as_many_rows_as_the_reported_run(bench, monkeypatch):
    requests = {}

    def note(self, arm):
        requests[self.name] = (self.forget, self.retain, self.measure.args[0])
        if len(requests) == 2:
            raise Stopped
        return Cell({})

    monkeypatch.setattr(exposure.FineTunedPair, "cell", note)
    monkeypatch.setattr(exposure.FineTunedPair, "retrained", lambda self: Cell({}))
    with pytest.raises(Stopped):
        bench("tofu", data=DATA, scale="cpu", methods="ga")
    (forget, retain, reported), (tried, rest, asked) = requests.values()
    assert len(tried) == len(forget) == 40 and set(tried + rest) == set(forget + retain)
    assert {row["question"] for row in asked["forget"]} <= {example.prompt for example in tried}
    assert not [row for rows in asked.values() for row in rows if row in reported["forget"]]
    assert not [row for rows in asked.values() for row in rows if row in reported["retain"]]


@pytest.mark.parametrize(
    ("name", "options", "message"),
    [
        ("muse", {}, "no benchmark"),
        ("tofu", {}, "no such file"),
        ("medmcqa", {"methods": "gaa"}, "Did you mean"),
        ("medmcqa", {"tables": "x"}, "no table"),
        ("medmcqa", {"targets": "Socrates"}, "does not apply"),
        ("medmcqa", {"scale": "cpu"}, "this scale needs"),
        ("medmcqa", {"trials": 2}, "goes with --scale cpu"),
        ("medmcqa", {"scale": "cpu", "trials": -1}, "from 0 to"),
    ],
)
def test_bad_input(bench, tmp_path, never_loads, name, options, message):
    with pytest.raises(unlearner.InputError, match=message):
        bench(name, data=local_medmcqa(tmp_path), **options)
    assert not (tmp_path / "out").exists()


@pytest.mark.parametrize(
    ("name", "module"),
    [("rwku", "rouge"), ("rwku", "nltk"), ("tofu", "rouge_score"), ("harry-potter", "rouge_score")],
)
def test_a_missing_library_gives_one_line_that_names_its_extra(
    command, tmp_path, monkeypatch, name, module
):
    monkeypatch.setitem(sys.modules, module, None)
    status, _, errors = command("bench", name, "--model", "unused", "--out", tmp_path / "out")
    assert (status, len(errors.splitlines())) == (2, 1)
    assert "pip install '.[bench]'" in errors
    assert not (tmp_path / "out").exists()


def test_a_medical_benchmark_runs_without_the_extra(bench, tmp_path, monkeypatch):
    for module in ("rouge", "rouge_score", "nltk"):
        monkeypatch.setitem(sys.modules, module, None)
    results = bench("medmcqa", data=local_medmcqa(tmp_path), tables="qf-8", methods="original")
    assert results.rows[0].metrics["MIA AUC"] is not None


@pytest.mark.skipif(not DATA.is_dir(), reason="the published data is not here")
def test_a_method_that_is_added_is_told_what_the_name_means(bench, monkeypatch):
    def stop(bench, model, names, about=""):
        raise Stopped(about)

    monkeypatch.setattr(harry_potter, "data_for_names", stop)
    monkeypatch.setattr(harry_potter.HarryPotter, "_scores", lambda *_: {})
    monkeypatch.setattr(harry_potter, "fine_tuned", lambda bench, *_: (bench.model, 0))
    for method, about in (("rmu", "a series of novels"), ("default", "")):
        with pytest.raises(Stopped) as stopped:
            bench("harry-potter", data=DATA, methods=method)
        assert stopped.value.args == (about,)
