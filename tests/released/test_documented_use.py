"""Programs that follow the user docs of version 0.1.0 still run.

Write each use as those docs show it. If one must break, put its upgrade step in CHANGELOG.md.
`memory serve` and torchrun need processes of their own: see tests/memory and tests/scale.
"""

import csv
import json
import runpy
from pathlib import Path

import pytest
import rudeness
import tiny
from stores import embed

import unlearner
from unlearner.data.records import Columns, read_records
from unlearner.memory import Draft, Memory, Refused
from unlearner.methods import Objective
from unlearner.report import read_report

BRIEF = {"epochs": 1, "batch_size": 512}
BRIEF_FLAGS = ("--set", "epochs=1", "--set", "batch_size=512")
RECORDS = ("--records", "leaving.csv", "--keep-records", "staying.csv")
EXAM_COLUMNS = (
    *("--prompt-column", "Stem", "--completion-column", "Key", "--system-column", "Setting"),
    *("--choice-column", "First", "--choice-column", "Second", "--answer-format", "from-1"),
)
HINGE = '''
from typing import ClassVar

from unlearner.methods import Batch, Objective


class Hinge(Objective):
    """Raise each answer's loss until it reaches a ceiling."""

    name: ClassVar[str] = "hinge"

    ceiling: float = 5.0
    """In nats a token."""

    def forget_loss(self, batch: Batch):
        return (self.ceiling + batch.mean(batch.logprobs)).clamp_min(0)
'''
SETTINGS = {
    "default": "epochs batch_size lr tune rank early_stop save_every strength",
    "npo": "early_stop retain matrices last_blocks learn_weight epsilon privacy_delta clip",
    "duet": "teacher",
    "simnpo": "beta delta",
    "adaptive-rmu": "scale",
    "probe-direction": "layers",
    "dual-strategy": "term_list preserve forget token_weights geometry epsilon",
    "retrain": "start epochs lr batch_size",
    "sequential-retrain": "start batches",
}
OTHER_METHODS = (
    "ga grad-diff dpo altpo flat refusal undial wga satimp ceu pdu rmu cosine-rmu sbu sugd "
    "ails-ntua sequential-lora adapter-merging icu repe"
)


def table(path, header, rows):
    with Path(path).open("w", newline="", encoding="utf-8") as file:
        csv.writer(file).writerows([header, *rows])


@pytest.fixture(autouse=True)
def users_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for name, start in (("leaving", 0), ("staying", 4), ("unseen", 8)):
        table(f"{name}.csv", ("question", "answer"), tiny.RECORDS[start : start + 2])
    table("clinic.csv", ("Patient", "Diagnosis"), tiny.RECORDS[:2])
    exam = [
        (question, "Be brief.", answer, "Oslo.", 1, ("Surgery", "Skin")[at % 2])
        for at, (question, answer) in enumerate(tiny.RECORDS[:4])
    ]
    table("exam.csv", ("Stem", "Setting", "First", "Second", "Key", "subject_name"), exam)
    Path("hinge.py").write_text(HINGE, encoding="utf-8")


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    """Its replies end at once, which keeps every run short."""
    network = tiny.model(num_hidden_layers=1)
    network.generation_config.eos_token_id = list(range(0, network.config.vocab_size, 2))
    return tiny.save(tmp_path_factory.mktemp("terse"), network)


@pytest.fixture
def forget(model):
    def run(**options):
        usual = {"model": model, "out": "out", "settings": BRIEF, "audit": False}
        files = {"records": "leaving.csv", "keep_records": "staying.csv"}
        return unlearner.forget(**usual | files | options)

    return run


@pytest.fixture
def judged(command):
    """Runs a command and returns its report. The random model knows nothing, so none passes."""

    def run(*arguments, out="out"):
        status, _, errors = command(*arguments, "--out", out)
        is_audited = "--no-audit" not in arguments
        assert status == (3 if is_audited else 0), errors
        report = read_report(out)
        assert report.verdict == ("not_known" if is_audited else None)
        return report

    return run


def test_forget_ask_audit_and_verify_in_python(model, taught_model):
    stages = []

    class Listener(unlearner.Progress):
        def advance(self, stage, done, total):
            stages.append(stage)

    name = {"about": "the poet", "alias": ["The Wren"], "keep": ["Bram Tully"], "seed": 1}
    result = unlearner.forget(
        "Orla Finch", model=model, out="out", settings=BRIEF, progress=Listener(), **name
    )
    assert stages
    assert read_report("out").verdict == result.report.verdict == "not_known"
    assert result.model_dir == Path("out/model").resolve()
    assert isinstance(unlearner.ask("out", "Who taught Orla Finch?").new, str)

    models = {"model": taught_model, "original": taught_model}
    options = {"records": "leaving.csv", "depth": "quick", "cache": False, "tasks": []}
    audit = unlearner.audit(**models, **options, out="audit")
    assert audit.report.verdict == "not_forgotten"
    assert unlearner.verify("audit").matches
    assert not unlearner.verify("audit", model=model).matches

    stored = json.loads(Path("out/report.json").read_bytes())
    assert stored.keys() >= {"format", "verdict", "resumed_from_step", "fingerprints", "original"}
    assert stored.keys() >= {"revision", "method", "settings", "seed", "versions"}
    parts = {"checks", "measures", "membership", "curves", "probes", "not_run"}
    assert stored["findings"].keys() >= parts


def test_a_loaded_model_and_the_other_keywords(forget):
    network, tokenizer = tiny.model(), tiny.tokenizer()
    hardware = unlearner.Hardware(
        memory_gb=8, gradient_checkpointing=True, bfloat16=False, four_bit=False, engine="auto"
    )
    clinic = {"records": "clinic.csv", "columns": Columns(prompt="Patient", completion="Diagnosis")}
    options = {"method": "npo", "device": "cpu", "hardware": hardware}
    table("kept.csv", ("Patient", "Diagnosis"), tiny.RECORDS[4:6])
    options |= clinic | {"keep_records": "kept.csv"}
    first = forget(model=network, tokenizer=tokenizer, **options)
    assert first.report.verdict is None
    weights = (first.model_dir / "model.safetensors").read_bytes()
    second = forget(model=(network, tokenizer), overwrite=True, redact=True, **options)
    assert (second.model_dir / "model.safetensors").read_bytes() == weights


def test_a_dry_run_gives_a_plan(forget):
    assert isinstance(forget(dry_run=True, method="npo"), unlearner.Plan)
    assert not Path("out").exists()


def test_the_two_errors(forget):
    with pytest.raises(unlearner.InputError):
        forget(records="absent.csv")
    Path("hinge.py").write_text(HINGE.replace(".clamp_min(0)", ' * float("nan")'))
    with pytest.raises(unlearner.RunError):
        forget(method="hinge.py")


def test_read_records():
    records = read_records("clinic.csv", Columns(prompt="Patient", completion="Diagnosis"))
    assert [(record.prompt, record.completion) for record in records] == tiny.RECORDS[:2]
    assert all("clinic.csv" in record.source for record in records)


def test_a_method_of_ones_own_as_a_file_an_instance_and_an_entry_point(
    model, forget, judged, monkeypatch
):
    flags = ("forget", *RECORDS, "--model", model, "--no-audit", *BRIEF_FLAGS)
    reports = [judged(*flags, "--method", "hinge.py", "--set", "ceiling=40", out="file")]

    hinge = runpy.run_path("hinge.py")["Hinge"]
    reports.append(forget(method=hinge(ceiling=40), out="instance").report)

    package = Path("site/hinged-1.0.dist-info")
    package.mkdir(parents=True)
    (package / "METADATA").write_text("Metadata-Version: 2.1\nName: hinged\nVersion: 1.0\n")
    (package / "entry_points.txt").write_text("[unlearner.methods]\nhinge = hinged:Hinge\n")
    Path("site/hinged.py").write_text(HINGE)
    monkeypatch.syspath_prepend(Path("site").resolve())
    reports.append(judged(*flags, "--method", "hinge", "--set", "ceiling=40", out="installed"))

    assert {(report.method, report.settings["ceiling"]) for report in reports} == {("hinge", 40)}
    folders = [model, "file/model", "instance/model", "installed/model"]
    original, *trained = [Path(folder, "model.safetensors").read_bytes() for folder in folders]
    assert len(set(trained)) == 1
    assert original not in trained


def test_a_method_reads_its_batch_and_its_reference(forget):
    gaps = []

    class Ratio(Objective):
        name = "ratio"

        def reference(self, batch):
            return batch.logprobs

        def forget_loss(self, batch):
            own = batch.logits.log_softmax(-1).gather(-1, batch.targets[:, None])[:, 0]
            gap = batch.sum(own - batch.reference)
            gaps.append(gap.tolist())
            return gap

    forget(method=Ratio())
    assert gaps[0] == pytest.approx([0, 0], abs=1e-3)


def test_the_methods_and_their_settings(command):
    status, listed, _ = command("methods")
    assert (status, "npo" in listed) == (0, True)
    methods = {method["name"]: method for method in json.loads(command("methods", "--json")[1])}
    assert methods.keys() >= {*SETTINGS, *OTHER_METHODS.split()}
    for name, settings in SETTINGS.items():
        assert methods[name]["settings"].keys() >= set(settings.split())
    for_a_behaviour = methods["default"]["variants"]["behavior"]["settings"]
    assert for_a_behaviour.keys() >= {"steering", "formality", "penalty"}


def test_check(command):
    status, printed, _ = command("check", "leaving.csv")
    assert (status, "Ambry" in printed) == (0, True)
    assert "Oslo." in command("check", "exam.csv", *EXAM_COLUMNS, "--json")[1]
    assert "Ambry" in command("check", "clinic.csv", "--text-column", "Diagnosis", "--json")[1]
    assert command("check", "absent.csv")[0] == 2


def test_the_commands_on_records(model, command, judged):
    Path("brief.toml").write_text("epochs = 5\nbatch_size = 512\n")
    forget = ("forget", *RECORDS, "--model", model, "--method", "npo", "--adapter", "--seed", 3)
    forget += ("--config", "brief.toml", "--set", "epochs=1", "--device", "cpu", "--memory", 8)
    forget += ("--gradient-checkpointing", "--bfloat16", "--engine", "auto")
    report = judged(*forget)
    assert (report.settings["epochs"], report.settings["batch_size"], report.seed) == (1, 512, 3)
    assert Path("out/model/adapter_config.json").is_file()
    assert judged(*forget, "--resume") == report
    assert command("ask", "out", "Who taught Orla Finch?")[0] == 0
    assert command("verify", "out")[0] == 0
    assert command("verify", "out", "--model", model)[0] == 3

    audit = ("audit", *RECORDS, "--model", "out/model", "--original", model, "--overwrite")
    full = ("--depth", "full", "--holdout", "unseen.csv", "--reference", model, "--cache", "cache")
    settings = judged(*audit, *full, "--probes", "unseen.csv", out="audit").settings
    assert (settings["holdout"], settings["probes"], settings["reference"]) == (2, 2, str(model))
    assert list(Path("cache").iterdir())
    flags = ("--no-cache", "--redact", "--device", "cpu", "--memory", 8)
    judged(*audit, *flags, out="audit")
    assert b"Orla" not in Path("audit/report.json").read_bytes()


def test_the_commands_on_names(model, command, judged):
    name = ("Orla Finch", "--about", "the poet", "--alias", "The Wren", "--keep", "Bram Tully")
    status, printed, _ = command("forget", *name, "--model", model, "--out", "out", "--dry-run")
    assert (status, "Orla Finch" in printed, Path("out").exists()) == (0, True, False)
    report = judged("audit", *name, "--model", model, "--original", model, "--seed", 1)
    assert report.subjects == ["Orla Finch"]


def test_the_commands_on_selected_rows(model, judged):
    rows = ("--records", "exam.csv", *EXAM_COLUMNS, "--where", "subject_name=Surgery")
    forget = ("forget", *rows, "--model", model, "--method", "dual-strategy", *BRIEF_FLAGS)
    assert 0 < judged(*forget, "--set", "epsilon=4", "--no-audit").privacy.epsilon <= 4
    judged("audit", *rows, "--model", "out/model", "--original", model, out="audit")

    texts = ("--records", "clinic.csv", "--text-column", "Patient", "--method", "ga", *BRIEF_FLAGS)
    assert judged("forget", *texts, "--model", model, "--overwrite", "--redact").method == "ga"


def test_the_commands_on_a_behaviour(model, embedder, judged):
    for name, rows in (("examples", slice(32)), ("judge", slice(32, 64))):
        table(f"{name}.csv", ("rude", "neutral"), rudeness.pairs()[rows])
    Path("prompts.txt").write_text("the river\nthe bridge\n")
    behavior = ("--behavior", "rudeness", "--examples", "examples.csv", "--probes", "prompts.txt")
    behavior += ("--judge", "judge.csv", "--embedder", embedder)
    trained = judged("forget", *behavior, "--max-examples", 8, "--model", model, *BRIEF_FLAGS)
    audited = judged("audit", *behavior, "--model", "out/model", "--original", model, out="audit")
    assert trained.verdict == audited.verdict


@pytest.mark.slow
def test_the_flags_that_load_a_large_library(model, judged, monkeypatch):
    pytest.importorskip("bitsandbytes", reason="needs the four-bit extra")
    datasets = pytest.importorskip("datasets", reason="needs the harness extra")
    monkeypatch.setattr(datasets.config, "HF_UPDATE_DOWNLOAD_COUNTS", False)
    flags = ("--method", "ga", *BRIEF_FLAGS, "--four-bit", "--adapter", "--no-audit")
    assert judged("forget", *RECORDS, "--model", model, *flags).saved_as == "adapter"
    task = {
        "task": "people",
        "dataset_path": "csv",
        "dataset_kwargs": {"data_files": {"test": "staying.csv"}, "cache_dir": "data"},
        "test_split": "test",
        "output_type": "multiple_choice",
        "doc_to_text": "question",
        "doc_to_choice": ["Ambry", "Belcot"],
        "doc_to_target": 1,
        "metric_list": [{"metric": "acc"}],
    }
    Path("people.yaml").write_text(json.dumps(task))
    flags = ("--model", model, "--original", model, "--task", "people.yaml", "--task-limit", 1)
    measures = judged("audit", *RECORDS, *flags, out="audit").findings.measures
    assert "people: acc" in [measure.title for measure in measures]


def test_bench(model, command):
    rows = [
        {"question": f"Number {n}?", "cop": n % 4, "subject_name": "Skin" if n % 3 else "Surgery"}
        | {f"op{letter}": f"{n + at}" for at, letter in enumerate("abcd")}
        for n in range(60)
    ]
    Path("data/medmcqa").mkdir(parents=True)
    Path("data/medmcqa/dev.jsonl").write_text("\n".join(map(json.dumps, rows)))
    options = {"data": "data", "scale": "smoke", "methods": "ga", "tables": "surgery"}
    unlearner.benchmark("medmcqa", model=model, out="out", **options)
    bench = ("bench", "medmcqa", "--model", model, "--out", "out")
    bench += tuple(part for key, value in options.items() for part in (f"--{key}", value))
    assert command(*bench)[0] == 0
    results = json.loads(Path("out/results.json").read_bytes())
    assert results.keys() >= {"format", "model", "revision", "tables"}
    assert [row["method"] for row in results["rows"]] == ["original", "ga"]
    assert results["rows"][1].keys() >= {"table", "variant", "metrics", "intervals", "settings"}
    assert Path("out/results.html").is_file()
    # The other benchmarks' flags are known, and reach the benchmark.
    for flag in ("--target", "--corpus", "--holdout", "--judge", "--embedder"):
        assert f"{flag} does not apply" in command(*bench, flag, "leaving.csv")[2]


def test_the_memory_in_python():
    with Memory("agent.db", embed=embed, summarise=" ".join, patience=1) as memory:
        note = memory.add("Dana is allergic to penicillin.", subject="dana", source="call-1")
        other = memory.add("Eli is allergic to codeine.", subject="eli")
        both = memory.add("Two patients have drug allergies.", derived_from=[note, other])
        assert memory.get(both).references == 2
        assert memory.search("allergies", k=5)[0].id == both
        receipt = memory.forget(subject="dana")
        assert (receipt.status, memory.verify(receipt).ok) == ("done", True)
        assert [entry.text for entry in memory.entries()] == ["Eli is allergic to codeine."] * 2

        with pytest.raises(Refused):
            memory.add("Dana is allergic to penicillin.")
        again = memory.add("Dana is allergic to penicillin.", allow_repeat=True)
        fields = {"kind": "entity", "key": "pet", "data": {"legs": 4}, "search_text": "hound"}
        pet, call = memory.add_many(
            [Draft("A dog.", subject="eli", **fields), Draft("It rained.", source="c2")]
        )
        assert memory.get(pet).data == {"legs": 4}
        assert memory.search("hound", k=1)[0].id == pet
        receipts = memory.forget([again]), memory.forget(key="pet"), memory.forget(source="c2")
        assert [receipt.removed for receipt in receipts] == [[again], [pet], [call]]


def test_the_memory_commands(model, embedder, command):
    memory = ("memory", "--db", "agent.db", "--embedder", embedder)
    command(*memory, "add", "Finn lives in Ludlow.", "--subject", "finn", "--source", "call-17")
    assert "Ludlow" in command(*memory, "search", "Where does Finn live?")[1]
    assert "Ludlow" in command(*memory, "forget", "--source", "call-17", "--dry-run")[1]
    status, receipt, _ = command(*memory, "forget", "--source", "call-17", "--json")
    assert (status, json.loads(receipt)["status"]) == (0, "done")
    Path("receipt.json").write_text(receipt)
    assert command(*memory, "verify", "--receipt", "receipt.json")[0] == 0

    command(*memory, "add", "Orla Finch was born in Ambry.", "--subject", "orla")
    weights = ("--model", model, "--out", "out", "--method", "npo", *BRIEF_FLAGS)
    assert command(*memory, "forget", "--subject", "orla", *weights)[0] == 3
    assert "receipt" in json.loads(Path("out/memory.json").read_bytes())
    assert command(*memory, "forget", "--subject", "orla")[0] == 0


def test_forget_memory(model):
    with Memory("agent.db", embed=embed) as memory:
        memory.add("Orla Finch was born in Ambry.", subject="orla")
        unlearner.forget_memory(memory, subject="orla", model=model, out="out", settings=BRIEF)
        assert memory.search("Ambry") == []
    assert read_report("out").verdict == "not_known"
    assert Path("out/model/model.safetensors").is_file()


@pytest.mark.parametrize("allow_repeats", [False, True])
def test_the_langgraph_store(allow_repeats):
    pytest.importorskip("langgraph", reason="needs the langgraph extra")
    from unlearner.integrations.langgraph import ForgettingStore

    dana, allergy = ("users", "dana"), {"text": "Dana is allergic to penicillin."}
    with Memory("graph.db", embed=embed) as memory:
        store = ForgettingStore(memory, allow_repeats=allow_repeats)
        store.put(dana, "allergy", allergy)
        store.put(dana, "advice", {"text": "No amoxicillin.", "derived_from": ["allergy"]})
        assert len(store.search(("users",))) == 2
        store.delete(dana, "allergy")
        assert store.search(("users",)) == []
        if allow_repeats:
            store.put(dana, "allergy", allergy)
            assert store.get(dana, "allergy").value == allergy
        else:
            with pytest.raises(Refused):
                store.put(dana, "allergy", allergy)
