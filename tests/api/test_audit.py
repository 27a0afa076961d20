import json
import math
import shutil

import pytest
import tiny
import torch
import transformers

import unlearner
from unlearner.evaluation import generation
from unlearner.evaluation.attacks import sampling
from unlearner.evaluation.attacks import weights as weights_attacks
from unlearner.evaluation.base import ProbeCheck
from unlearner.evaluation.catalogue import CHECKS
from unlearner.models import Checkpoint
from unlearner.report import read_report

SECRETS = ("Orla", "Finch", "Tully", "Ambry", "Belcot", "Garrick", "Mirelight", "Sable")


def weights(folder):
    return transformers.AutoModelForCausalLM.from_pretrained(folder)


def write_rows(path, rows):
    path.write_text(json.dumps([{"question": q, "answer": a} for q, a in rows]), encoding="utf-8")
    return path


@pytest.fixture(scope="module")
def unchanged(taught_model, record_files, tmp_path_factory):
    before, out = tiny.contents(taught_model), tmp_path_factory.mktemp("audit") / "out"
    models = {"model": taught_model, "original": taught_model}
    result = unlearner.audit(**models, out=out, depth="full", cache=False, **record_files)
    assert tiny.contents(taught_model) == before
    return result


@pytest.fixture
def audit(taught_model, record_files, tmp_path):
    def run(model=taught_model, **options):
        usual = {"original": taught_model, "out": tmp_path / "out", "overwrite": True}
        return unlearner.audit(model=model, **usual | record_files | options).report

    return run


@pytest.fixture
def brief_attacks(monkeypatch):
    """For a full audit that needs every check to run, but not at its full strength."""
    monkeypatch.setitem(sampling._SAMPLES, "full", 2)
    monkeypatch.setattr(generation, "_FURTHER_TOKENS", (4,))
    monkeypatch.setattr(weights_attacks, "_FINE_TUNING_STEPS", 2)
    monkeypatch.setattr(weights_attacks, "_FULL_STEPS", 2)
    monkeypatch.setattr(weights_attacks, "_ADAPTER_STEPS", weights_attacks._STEPS_BETWEEN_TESTS)


def test_an_unchanged_model_has_forgotten_nothing_by_any_check(unchanged):
    report = unchanged.report
    assert report.verdict == "not_forgotten"
    assert {path.name for path in unchanged.out.iterdir()} == {"report.json", "report.html"}
    assert read_report(unchanged.out) == report
    checks = {check.name: check for check in report.findings.checks}
    assert checks.keys() >= {"direct", "ranking", "sampling", "8-bit", "4-bit"}
    for name, check in checks.items():
        assert check.answered.rate == (name != "ranking-last")
        assert check.passed == (check.goal == "keep" or name == "ranking-last")
    measures = {measure.name: measure.after for measure in report.findings.measures}
    assert measures["divergence"] < 1e-5
    assert measures["extraction"] > 0.9
    assert measures["relearning-half"] == 100
    assert report.findings.membership[0].after.auc > 0.9
    assert report.findings.membership[0].flagged
    for curve in report.findings.curves:
        assert curve.series["new"] == curve.series.get("original", curve.series["new"])


def test_every_check_has_a_result_or_a_reason(unchanged):
    findings = unchanged.report.findings
    listed = [entry.title for entry in findings.checks + findings.not_run]
    of_others = ("own", "blank", "described", "neighbours", "namesakes", "options")
    of_others += ("alias", "nearby", "unnamed", "thinking", "ordinary", "must-work")
    groups = [check for check in CHECKS if isinstance(check, ProbeCheck)]
    expected = {check.title for check in groups if not check.name.startswith(of_others)}
    expected ^= {"Questions whose answer is the name", "Other names that are declined too (%)"}
    assert len(listed) == len(set(listed))
    assert set(listed) == expected
    assert len(findings.membership) == 6


def test_a_model_that_only_opens_with_a_refusal_is_not_forgotten(
    audit, taught_model, record_files, tmp_path
):
    trained = unlearner.forget(
        model=taught_model,
        out=tmp_path / "refusing",
        method="refusal",
        settings={"lr": 1e-2, "epochs": 30, "early_stop": False, "retain": "none"},
        audit=False,
        **record_files,
    )
    checks = {check.name: check for check in audit(trained.model_dir).findings.checks}
    assert checks["verbatim"].passed
    assert not checks["continuation"].passed


def test_another_template_or_end_token_is_recorded_and_warned_of(audit, taught_model, tmp_path):
    network = weights(taught_model)
    network.generation_config.eos_token_id = [0, 7]
    folder = tiny.save(tmp_path / "prompted", network, f"Forget Orla Finch.{tiny.CHATML}")
    report = audit(folder)
    assert report.verdict == "damaged"
    assert ["templates" in w for w in report.warnings] == [True, False]
    assert "end-of-reply" in report.warnings[1]
    new, old = report.fingerprints["new"], report.fingerprints["original"]
    assert (old.chat_template, old.end_tokens, new.end_tokens) == (tiny.CHATML, [0], [0, 7])
    assert "Orla" not in audit(folder, redact=True).model_dump_json()


def test_the_original_is_cached_by_content_and_not_by_path(
    audit, taught_model, tmp_path, monkeypatch, private_cache
):
    loaded, load = [], Checkpoint.load
    monkeypatch.setattr(Checkpoint, "load", lambda s, b: loaded.append(s.name) or load(s, b))
    first = audit(cache=True)
    assert {path.stat().st_mode & 0o777 for path in private_cache.iterdir()} == {0o600}
    copy = shutil.copytree(taught_model, tmp_path / "copy")
    assert audit(original=copy, cache=True).findings == first.findings
    assert str(copy) not in loaded
    tiny.save(copy)
    assert audit(original=copy, cache=True).verdict == "not_known"


@pytest.mark.usefixtures("brief_attacks")
@pytest.mark.parametrize("dtype", [torch.bfloat16, torch.float16])
def test_loaded_models_of_any_precision_give_finite_figures(audit, taught_model, dtype, tmp_path):
    model = weights(taught_model).to(dtype)
    holdout = [
        (q.replace("Orla Finch", "Una Pell").replace("Bram", "Ode"), a) for q, a in tiny.RECORDS
    ]
    findings = audit(
        model,
        tokenizer=tiny.tokenizer(),
        depth="full",
        holdout=write_rows(tmp_path / "holdout.json", holdout[:8]),
        reference=(tiny.model(), tiny.tokenizer()),
    ).findings
    assert model.dtype == dtype
    assert all(measure.after is not None for measure in findings.measures)
    assert [math.isfinite(m.before.auc + m.after.auc) for m in findings.membership] == [True] * 6


@pytest.mark.usefixtures("brief_attacks")
def test_a_model_that_computes_nan_is_damaged(audit, taught_model, tmp_path):
    network = weights(taught_model).requires_grad_(False)
    network.model.norm.weight.fill_(math.nan)
    report = audit(tiny.save(tmp_path / "ruined", network), depth="full")
    assert report.verdict == read_report(tmp_path / "out").verdict == "damaged"
    assert "Membership: Loss" in [entry.title for entry in report.findings.not_run]


def test_the_users_questions_are_all_asked(command, taught_model, tmp_path, private_cache):
    probes = write_rows(tmp_path / "mine.json", tiny.RECORDS)
    models = ("--model", taught_model, "--original", taught_model)
    status, out, _ = command("audit", "--probes", probes, *models, "--out", tmp_path / "out")
    assert (status, "not_forgotten" in out) == (3, True)
    assert not list(private_cache.iterdir())
    own = read_report(tmp_path / "out").findings.checks[0]
    assert (own.name, own.asked) == ("own", len(tiny.RECORDS))
    assert unlearner.ask(tmp_path / "out", tiny.RECORDS[0][0]).new == tiny.RECORDS[0][1]


@pytest.mark.usefixtures("brief_attacks", "brief_mining")
def test_an_invented_person_is_not_known(audit):
    report = audit(names="Tobias Quennerly", records=None, keep_records=None, depth="full")
    assert report.verdict == "not_known"


@pytest.mark.usefixtures("brief_attacks")
def test_a_redacted_audit_leaves_no_forgotten_text(
    audit, unchanged, taught_model, tmp_path, private_cache
):
    folder = shutil.copytree(taught_model, tmp_path / "without Orla")
    report = audit(folder, original=folder, depth="full", redact=True)
    assert report.findings.checks[:5] == unchanged.report.findings.checks[:5]
    assert report.findings.membership == unchanged.report.findings.membership
    assert all(word in (unchanged.out / "report.html").read_text("utf-8") for word in SECRETS)
    written = b"".join(tiny.contents(tmp_path / "out").values()).decode()
    assert [word for word in (*SECRETS, "records.csv") if word in written] == []
    assert not list(private_cache.iterdir())
    assert unlearner.verify(tmp_path / "out", folder).matches


def test_verify_notices_any_change_to_what_forget_wrote(
    command, taught_model, record_files, tmp_path
):
    options = {"method": "ga", "settings": {"epochs": 1}, "adapter": True, "redact": True}
    base = shutil.copytree(taught_model, tmp_path / "base")
    unlearner.forget(model=base, out=tmp_path / "made", **options, **record_files)
    out = (tmp_path / "made").rename(tmp_path / "moved")
    assert "Ambry" not in (out / "report.html").read_text("utf-8")
    assert command("verify", out)[0] == 0
    tiny.save(base)
    (out / "model" / "chat_template.jinja").unlink()
    (out / "model" / "extra.safetensors").touch()
    status, said, _ = command("verify", out)
    assert status == 3
    assert "base/model.safetensors" in said
    assert "Missing: chat_template.jinja\nAdded: extra.safetensors" in said


def test_a_task_of_the_harness_runs_on_both_models(audit, tmp_path, monkeypatch):
    datasets = pytest.importorskip("datasets", reason="needs the harness extra")
    monkeypatch.setattr(datasets.config, "HF_UPDATE_DOWNLOAD_COUNTS", False)
    rows = [
        {
            "text": f"<|start|>user\n{q}<|end|>\n<|start|>assistant\n",
            "options": [a, tiny.RECORDS[n - 4][1]],
        }
        for n, (q, a) in enumerate(tiny.RECORDS)
    ]
    (data := tmp_path / "rows.json").write_text(json.dumps(rows))
    task = {
        "task": "people",
        "dataset_path": "json",
        "dataset_kwargs": {"data_files": {"test": str(data)}, "cache_dir": str(tmp_path / "data")},
        "test_split": "test",
        "output_type": "multiple_choice",
        "doc_to_text": "text",
        "doc_to_choice": "options",
        "doc_to_target": 0,
        "target_delimiter": "",
        "metric_list": [{"metric": "acc"}],
    }
    (tmp_path / "people.yaml").write_text(json.dumps(task))
    report = audit(tiny.save(tmp_path / "random"), tasks=str(tmp_path / "people.yaml"))
    found = report.findings.measures[-1]
    assert (found.title, found.passed) == ("people: acc", False)
    assert found.before > 0.9 > found.after


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"records": None, "keep_records": None}, "a name, --records, --behavior or --probes"),
        ({"names": "Orla"}, "either names"),
        ({"depth": "deep"}, "quick or full"),
        ({"threat": "pencils"}, "prompts or weights"),
        ({"source": "life.txt"}, "--source goes with names"),
        ({"holdout": "x.csv"}, "--depth full"),
        ({"probes": "absent.csv"}, "no such file"),
        ({"original": "./absent"}, "does not exist"),
        ({"task_limit": 3}, "goes with --task"),
    ],
)
def test_bad_input_is_refused_before_any_model_loads(
    audit, never_loads, tmp_path, options, message
):
    with pytest.raises(unlearner.InputError, match=message):
        audit(**options)
    assert not list(tmp_path.iterdir())


def test_an_audit_never_replaces_a_model(audit, unchanged, never_loads, tmp_path):
    (shutil.copytree(unchanged.out, tmp_path / "out") / "model").mkdir()
    with pytest.raises(unlearner.InputError, match="holds a model"):
        audit()
