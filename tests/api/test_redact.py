import json
import shutil
from pathlib import Path

import pytest
import tiny
from report.samples import make_findings, make_report

import unlearner
from unlearner.pipeline.redacting import redact_report
from unlearner.report import read_report
from unlearner.report.page import render_page
from unlearner.report.schema import Curve, Fingerprint, Measure, NotRun

FORMAT_1 = Path(__file__).parents[1] / "released" / "format_1"


def said(folder):
    return b"".join(path.read_bytes() for path in folder.glob("report.*")).lower()


def test_redacting_afterwards_gives_what_the_option_gives_and_still_verifies(
    command, random_model, record_files, tmp_path
):
    base = shutil.copytree(random_model, tmp_path / "orla")
    for name in ("orla-finch-notes.json", "vocab-orla.txt"):
        (base / name).write_text(json.dumps(name))
    options = {"model": base, "method": "ga", "settings": {"epochs": 1}, "adapter": True}
    out = unlearner.forget(out=tmp_path / "out", **options, **record_files).out
    direct = unlearner.forget(out=tmp_path / "direct", redact=True, **options, **record_files)
    before, sent = tiny.contents(out), tmp_path / "sent"
    assert command("redact", out, "--out", sent)[0] == 0
    assert tiny.contents(out) == before
    assert b"orla-finch-notes" in said(out)
    assert b"orla" not in said(sent) + said(direct.out)
    varying = {"created": True, "seconds": True, "request_digest": True}
    # PEFT lists an adapter's modules in an order that varies.
    varying["fingerprints"] = {"new": {"files": {"adapter_config.json"}}}
    assert read_report(sent).model_dump(exclude=varying) == direct.report.model_dump(
        exclude=varying
    )
    assert read_report(sent).request_digest != read_report(out).request_digest
    assert redact_report(direct.report) == direct.report

    assert "--model" in command("verify", sent)[2]
    assert command("verify", sent, "--model", out / "model")[0] == 0
    assert command("ask", direct.out, "Who?", "--original", base)[0] == 0
    unlearner.forget(out=direct.out, overwrite=True, audit=False, **options, **record_files)
    (base / "orla-finch-notes.json").write_text("{}")
    shutil.copy(out / "model" / "vocab-orla.txt", out / "model" / "copy.bin")
    result = unlearner.verify(sent, out / "model")
    assert (len(result.added), len(result.missing)) == (2, 1)
    assert "base/orla-finch-notes.json" in result.added


def test_a_format_1_report_is_redacted(tmp_path):
    result = unlearner.redact(FORMAT_1, out=tmp_path / "sent")
    assert result.report.findings.checks == read_report(FORMAT_1).findings.checks
    assert not [word for word in (b"orla", b"mirelight", b"/models") if word in said(result.out)]
    assert result.model_dir is None


def test_redacting_replaces_neither_its_input_nor_a_model(tmp_path):
    first = unlearner.redact(FORMAT_1, tmp_path / "first").out
    (tmp_path / "other" / "model").mkdir(parents=True)
    for out in (first, tmp_path, first / "model" / "sent", tmp_path / "other"):
        with pytest.raises(unlearner.InputError, match=r"inside|overlaps|holds a model"):
            unlearner.redact(first, out, overwrite=True)
    with pytest.raises(unlearner.InputError, match="--overwrite"):
        unlearner.redact(FORMAT_1, first)


@pytest.mark.parametrize("method", ["ga", "without-quill"])
def test_no_field_that_the_user_can_name_survives(method):
    task = Measure(
        name="task quill: acc", title="quill: acc", before=1, after=0, rule="", passed=False
    )
    labels = {"name": "a", "title": "A", "x_label": "x", "y_label": "y"}
    findings = make_findings().model_copy(
        update={
            "reasons": [
                "Ann Quill: 3 of 4 are still answered.",
                "quill: acc is outside its margin.",
            ],
            "measures": [task],
            "curves": [Curve(**labels, note="On Bo Quill.", series={"new": [(0, 0), (1, 1)]})],
            "not_run": [NotRun(title="Ranking", reason="Nothing is known of ANN QUILL.")],
            "judge": "The label 'quill' of acme/quill, from a probability of 0.5.",
        }
    )
    files = dict.fromkeys(["config.json", "model-quill.safetensors", "quill/config.json"], "0")
    report = make_report(
        subjects=["Ann Quill"],
        kinds={"Ann Quill": "person"},
        kept=["Bo Quill"],
        original="acme/q-u-i-l-l",
        model="acme/quill",
        method=method,
        settings={"lr": 1, "quill_weight": 2, "tune": "quill"},
        stop_reason="Quill was gone.",
        warnings=["quill"],
        findings=findings,
        fingerprints={"new": Fingerprint(files=files, chat_template="Quill", end_tokens=[])},
    )
    sent = redact_report(report)
    text = (sent.model_dump_json() + render_page(sent)).lower()
    assert "quill" not in text
    assert "acme" not in text
    assert sent.findings.reasons == [
        "One subject: 3 of 4 are still answered.",
        "Task 1 is outside its margin.",
    ]


def test_a_built_in_method_keeps_its_name_and_numbers():
    sent = redact_report(make_report())
    assert (sent.method, sent.settings["lr"]) == ("default", 0.0002)
    assert sent.stop_reason == make_report().stop_reason
