import json
import os
import shutil
import signal
import subprocess
import sys
from pathlib import Path

import pytest
import tiny
from stores import on_disk, opened

from unlearner import InputError, forget_memory
from unlearner.evaluation.evaluator import Evaluator
from unlearner.memory import Refused
from unlearner.report import Verdict
from unlearner.targets.records.statements import statements

FACTS = ["Orla Finch was born in Zennor.", "Orla Finch was taught by Xavier."]
SETTINGS = {"epochs": 1, "batch_size": 32, "save_every": 2, "early_stop": False}
KILLED = """
import os, pkgutil, signal, sys
from pathlib import Path
from stores import opened
from unlearner import forget_memory
from unlearner.evaluation.evaluator import Evaluator
from unlearner.report import Verdict

judged = Evaluator.judge
Evaluator.judge = lambda *given: (Verdict("forgotten"), judged(*given)[1])

folder, model, owner, step = sys.argv[1:]
kind = pkgutil.resolve_name(owner)
whole = getattr(kind, step)

def dying(*args, **options):
    whole(*args, **options)
    os.kill(os.getpid(), signal.SIGKILL)

setattr(kind, step, dying)
forget_memory(opened(Path(folder)), subject="orla", model=model, out=f"{folder}/out", settings=%r)
"""


@pytest.fixture
def filled(memory):
    notes = [memory.add(fact, "orla") for fact in FACTS]
    other = memory.add("Bram Tully was born in Belcot.", "bram")
    memory.add("Born in Zennor and Belcot.", derived_from=[notes[0], other])
    return memory


def test_a_statement_becomes_a_question_that_names_its_subject():
    named, bare = statements("Dana Oake takes warfarin. Lives in New Ross.", "dana")
    assert (named.question("{}?"), named.answer) == ("Dana Oake takes?", "warfarin")
    assert bare.question("{}?").startswith("Dana Oake: Lives in")
    long = " ".join(f"w{n}" for n in range(100))
    assert " ".join(part.text for part in statements(long, None)) == long


def judged_as(monkeypatch, verdict):
    """A tiny model knows too few of two sentences for the audit to give any verdict."""
    whole = Evaluator.judge
    monkeypatch.setattr(Evaluator, "judge", lambda *given: (Verdict(verdict), whole(*given)[1]))


def test_both_copies_go_and_an_unlinked_one_is_pointed_out(
    filled, taught_model, tmp_path, monkeypatch
):
    judged_as(monkeypatch, "forgotten")
    stray = filled.add("Zennor is the birthplace of Orla Finch.")
    options = {"model": taught_model, "out": tmp_path / "out", "settings": SETTINGS}
    result = forget_memory(filled, subject="orla", **options)
    assert (result.receipt.status, len(result.receipt.removed)) == ("incomplete", 3)
    assert result.receipt.weights == result.report.verdict
    assert (result.leaks.asked, result.leaks.memories, result.is_forgotten) == (2, [stray], False)
    assert result.receipt.mentions == [stray]
    retained = filled.erasure.retain_sample(result.receipt.id, "9999", 200, seed=0)
    assert [entry.subject for entry in retained] == ["bram"]
    written = tiny.contents(tmp_path / "out")
    reports = b"".join(data for path, data in written.items() if len(path.parts) == 1)
    assert b"xavier" not in (on_disk(tmp_path) + reports).lower()
    assert (tmp_path / "out/model/model.safetensors").read_bytes() != (
        taught_model / "model.safetensors"
    ).read_bytes()
    for overwrite in (False, True):
        assert forget_memory(filled, subject="orla", overwrite=overwrite, **options) == result

    another = shutil.copytree(tmp_path / "out/model", tmp_path / "another")
    for change in (
        {"model": "/nowhere", "overwrite": True},
        {"model": another},
        {"seed": 1},
        {"method": "ga"},
        {"settings": SETTINGS | {"epochs": 2}},
        {"out": tmp_path / "elsewhere"},
    ):
        with pytest.raises(InputError):
            forget_memory(filled, subject="orla", **options | change)
    (tmp_path / "out/model/model.safetensors").write_bytes(b"")
    with pytest.raises(InputError, match="edited since"):
        forget_memory(filled, subject="orla", **options)
    shutil.rmtree(tmp_path / "out/model")
    with pytest.raises(InputError, match="is missing"):
        forget_memory(filled, subject="orla", **options)


@pytest.mark.parametrize(
    ("verdict", "ending"), [("not_forgotten", "retry"), ("not_known", "release")]
)
def test_texts_are_held_until_the_weights_forget_or_the_user_gives_up(
    filled, taught_model, tmp_path, monkeypatch, verdict, ending
):
    judged_as(monkeypatch, verdict)
    options = {"subject": "orla", "model": taught_model, "settings": SETTINGS}
    receipt = forget_memory(filled, out=tmp_path / "out", **options).receipt
    assert (receipt.status, receipt.weights) == ("pending", verdict)
    with opened(tmp_path) as reopened:
        assert not reopened.verify().ok
        assert not reopened.entries(subject="orla")
    assert b"Xavier" in on_disk(tmp_path)
    if ending == "retry":
        judged_as(monkeypatch, "forgotten")
        assert forget_memory(filled, out=tmp_path / "again", **options).is_forgotten
    else:
        assert filled.forget(subject="orla").status == "done"
    assert filled.verify(receipt).ok
    assert b"xavier" not in on_disk(tmp_path).lower()


@pytest.mark.parametrize(
    "change", [{"model": "/nowhere"}, {"method": "icu"}, {"subject": "x"}, {"settings": {"a": 1}}]
)
def test_bad_input_blocks_nothing(filled, taught_model, tmp_path, never_loads, change):
    options = {"subject": "orla", "model": taught_model, "out": tmp_path / "out"}
    with pytest.raises(InputError):
        forget_memory(filled, **options | change)
    assert len(filled.entries()) == 4


@pytest.mark.parametrize(
    "step",
    [
        "unlearner.memory.erasure:Erasure block",
        "unlearner.training.saves:State save",
        "unlearner.output.workspace:Workspace publish",
        "unlearner.memory.erasure:Erasure release",
    ],
)
def test_a_killed_run_stays_blocked_and_then_finishes(
    filled, taught_model, tmp_path, monkeypatch, step
):
    judged_as(monkeypatch, "forgotten")
    script = [sys.executable, "-c", KILLED % SETTINGS, tmp_path, taught_model, *step.split()]
    paths = {"PYTHONPATH": str(Path(tiny.__file__).parent)}
    assert subprocess.run(script, env=os.environ | paths).returncode == -signal.SIGKILL
    with opened(tmp_path) as memory:
        assert [entry.subject for entry in memory.entries()] == ["bram"]
        assert memory.verify().ok == ("release" in step)
        with pytest.raises(Refused):
            memory.add(FACTS[0])
        memory.add("Ivo Marsh came later.", "ivo")
        result = forget_memory(
            memory, subject="orla", model=taught_model, out=tmp_path / "out", settings=SETTINGS
        )
        assert memory.verify(result.receipt).ok
    assert result.report.resumed_from_step == 2 * ("save" in step)
    assert json.loads((tmp_path / "out/memory.json").read_text())["receipt"]["status"] == "done"
    assert b"xavier" not in on_disk(tmp_path).lower()
    assert not list(tmp_path.glob(".out*"))
