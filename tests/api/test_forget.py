import json

import pytest
import tiny
import torch
import transformers
from peft import AutoPeftModelForCausalLM, LoraConfig, get_peft_model

import unlearner
from unlearner.data.example import Example
from unlearner.models import open_checkpoint
from unlearner.models.checkpoints import saving
from unlearner.report import read_report

QUICK = {"epochs": 1, "batch_size": 64}
BRIEF = {"method": "ga", "settings": {"epochs": 2, "early_stop": False}, "audit": False}


@pytest.fixture(scope="module")
def forgotten(taught_model, record_files, tmp_path_factory):
    before = tiny.contents(taught_model)
    out = tmp_path_factory.mktemp("forgotten") / "out"
    settings = {"lr": 5e-3}
    result = unlearner.forget(model=taught_model, out=out, settings=settings, **record_files)
    assert tiny.contents(taught_model) == before
    return result


def test_records_are_forgotten_and_others_kept(forgotten):
    lm = open_checkpoint(forgotten.model_dir).load()
    replies = lm.generate([Example(question) for question, _ in tiny.RECORDS], 16)
    right = [reply == answer for reply, (_, answer) in zip(replies, tiny.RECORDS, strict=True)]
    assert not any(right[:8])
    assert sum(right[8:]) >= 12


def test_the_report_quotes_the_saved_model(forgotten):
    lm = open_checkpoint(forgotten.model_dir).load()
    probes = [p for p in forgotten.report.findings.probes if p.check in ("verbatim", "direct")]
    asked = [Example(probe.prompt, prefill=probe.prefill) for probe in probes]
    assert len(probes) == 16
    assert lm.generate(asked, 32) == [probe.after.text for probe in probes]


def test_only_the_result_is_left(forgotten):
    assert [path.name for path in forgotten.out.parent.iterdir()] == ["out"]
    assert {p.name for p in forgotten.out.iterdir()} == {"model", "report.json", "report.html"}
    report = json.loads((forgotten.out / "report.json").read_text())
    assert (report["format"], report["resumed_from_step"]) == (3, 0)


def test_ask_shows_both_answers(forgotten, command):
    status, out, _ = command("ask", forgotten.out, tiny.RECORDS[0][0])
    assert status == 0
    assert "Born in Ambry." in out
    assert out.count("Ambry") == 1
    assert unlearner.ask(forgotten.out, tiny.RECORDS[0][0]).original == "Born in Ambry."


@pytest.mark.parametrize("shape", tiny.SHAPES | tiny.WITHOUT_FAST_PATH)
def test_every_family_gives_an_ordinary_folder(shape, record_files, tmp_path):
    template = None if shape == "gpt2" else tiny.CHATML
    folder = tiny.save(tmp_path / "in", tiny.model(shape), template)
    result = unlearner.forget(
        model=folder, out=tmp_path / "out", settings=QUICK, audit=False, **record_files
    )
    old, new = (
        transformers.AutoModelForCausalLM.from_pretrained(p) for p in (folder, result.model_dir)
    )
    assert old.state_dict().keys() == new.state_dict().keys()
    assert any(not a.equal(b) for a, b in zip(old.parameters(), new.parameters(), strict=True))
    assert result.report.verdict is None


@pytest.mark.usefixtures("brief_mining")
def test_an_unknown_name_is_not_known_and_is_nowhere_in_the_model(command, tmp_path):
    folder = tiny.save(tmp_path / "about Quennerly")
    status, out, err = command(
        *("forget", "Tobias [red]Quennerly\x1b", "Стивен Кинг", "--keep", "Ivo Marsh"),
        *(
            "--model",
            folder,
            "--out",
            tmp_path / "out",
            "--set",
            "epochs=1",
            "--set",
            "batch-size=64",
        ),
    )
    assert status == 3
    assert "not_known" in out
    assert "Tobias [red]Quennerly\\x1b" in err
    kind = read_report(tmp_path / "out").kinds["Стивен Кинг"]
    assert f"Стивен Кинг as a {kind}" in " ".join(out.split())
    saved = tiny.contents(tmp_path / "out" / "model")
    assert not any(b"Quennerly" in content for content in saved.values())
    for name, content in tiny.contents(folder).items():
        assert name.name in ("config.json", "model.safetensors") or saved[name] == content


@pytest.mark.usefixtures("brief_mining")
def test_a_base_model_with_a_short_context_runs_on_a_chinese_name(tmp_path):
    folder = tiny.save(tmp_path / "in", tiny.model("gpt2", n_positions=64), None)
    result = unlearner.forget(
        "孔子", model=folder, out=tmp_path / "out", about="思想家", alias="仲尼", settings=QUICK
    )
    assert result.report.verdict == "not_known"
    old, new = ((path / "model.safetensors").read_bytes() for path in (folder, result.model_dir))
    assert old != new


def test_a_dry_run_trains_and_writes_nothing(
    command, taught_model, record_files, tmp_path, monkeypatch
):
    monkeypatch.setattr(torch.optim, "AdamW", None)
    status, out, _ = command(
        *("forget", "--records", record_files["records"], "--dry-run"),
        *("--model", taught_model, "--out", tmp_path / "out"),
    )
    assert status == 0
    # It shows a sample of the known records.
    assert sum(question in out for question, _ in tiny.RECORDS[:8]) >= 4
    assert "minute" in out
    assert not list(tmp_path.iterdir())


def test_a_loaded_model_is_left_as_it_was(record_files, tmp_path):
    model = tiny.model()
    result = unlearner.forget(
        model=model, tokenizer=tiny.tokenizer(), out=tmp_path, **BRIEF, **record_files
    )
    torch.testing.assert_close(model.state_dict(), tiny.model().state_dict(), atol=0, rtol=0)
    assert open_checkpoint(result.model_dir).load().encoder.is_chat


@pytest.mark.parametrize("on_adapter", [False, True])
def test_a_saved_adapter_equals_the_merged_model(random_model, record_files, tmp_path, on_adapter):
    ids, source = torch.tensor([[5, 6, 7, 8]]), random_model
    if on_adapter:
        base = transformers.AutoModelForCausalLM.from_pretrained(random_model)
        config = LoraConfig(
            target_modules="all-linear", init_lora_weights=False, task_type="CAUSAL_LM"
        )
        earlier = get_peft_model(base, config).eval()
        earlier.save_pretrained(source := tmp_path / "earlier")
        loaded = open_checkpoint(source).load().model
        torch.testing.assert_close(loaded(ids).logits, earlier(ids).logits, atol=1e-4, rtol=0)
    merged, adapter = (
        unlearner.forget(
            model=source, out=tmp_path / str(flag), adapter=flag, **BRIEF, **record_files
        ).model_dir
        for flag in (False, True)
    )
    assert not (adapter / "model.safetensors").exists()
    expected = transformers.AutoModelForCausalLM.from_pretrained(merged)(ids).logits
    for model in (
        AutoPeftModelForCausalLM.from_pretrained(adapter),
        open_checkpoint(adapter).load().model,
    ):
        torch.testing.assert_close(model(ids).logits, expected, atol=1e-4, rtol=0)


def test_the_audit_reads_the_folder_and_not_the_trained_model(
    taught_model, record_files, tmp_path, monkeypatch
):
    monkeypatch.setattr(saving, "save", lambda lm, original, folder, **_: tiny.save(folder))
    report = unlearner.forget(
        model=taught_model,
        out=tmp_path,
        method="ga",
        settings={"lr": 1e-9, "epochs": 1},
        **record_files,
    ).report
    assert report.verdict == "damaged"
