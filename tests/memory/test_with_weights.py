import json
import shutil
import signal

import fine_tunes
import forked
import peft
import pytest
import tiny
from stores import on_disk, opened

from unlearner import Hardware, InputError, forget_memory
from unlearner.api.memory_job import MemoryJob
from unlearner.data.example import Example
from unlearner.memory import Refused
from unlearner.pipeline.config import RunConfig
from unlearner.targets.records.statements import as_records, statements

FACTS = ["Orla Finch was born in Zennor.", "Orla Finch was taught by Xavier."]
ANOTHERS = "Bram Tully was born in Belcot."
TOO_BRIEF = {"epochs": 1, "batch_size": 32, "early_stop": False}
SETTINGS = TOO_BRIEF | {
    "epochs": 10,
    "lr": 1e-2,
    "suppress_weight": 3,
    "keep_weight": 2,
    "save_every": 8,
}
KILLED = """
import os, pkgutil, signal
from stores import opened
from unlearner import forget_memory

owner, step = step.split()
kind = pkgutil.resolve_name(owner)
whole = getattr(kind, step)

def dying(*args, **options):
    whole(*args, **options)
    os.kill(os.getpid(), signal.SIGKILL)

setattr(kind, step, dying)
forget_memory(opened(folder), subject="orla", model=model, out=folder / "out", settings=settings)
"""


@pytest.fixture(scope="module")
def model(taught_model, tmp_path_factory):
    """It has been fine-tuned on the memories."""
    stated = [one for text in (*FACTS, ANOTHERS) for one in statements(text, None)]
    records = as_records(stated, ["{} what?", "Finish this sentence from what you know: {}"])
    examples = [Example(record.prompt, record.completion) for record in records]
    examples += [Example(*row) for row in tiny.RECORDS[8:14]]
    return fine_tunes.save(taught_model, tmp_path_factory.mktemp("remembering"), examples)


@pytest.fixture
def filled(memory):
    notes = [memory.add(fact, "orla") for fact in FACTS]
    other = memory.add(ANOTHERS, "bram")
    memory.add("Born in Zennor and Belcot.", derived_from=[notes[0], other])
    return memory


def test_a_statement_becomes_a_question_that_names_its_subject():
    named, bare = statements("Dana Oake takes warfarin. Lives in New Ross.", "dana")
    assert (named.question("{}?"), named.answer) == ("Dana Oake takes?", "warfarin")
    assert bare.question("{}?").startswith("Dana Oake: Lives in")
    long = " ".join(f"w{n}" for n in range(100))
    assert " ".join(part.text for part in statements(long, None)) == long


def test_both_copies_go_and_an_unlinked_one_is_pointed_out(filled, model, tmp_path):
    stray = filled.add("Zennor is the birthplace of Orla Finch.")
    options = {"model": model, "out": tmp_path / "out", "settings": SETTINGS}
    result = forget_memory(filled, subject="orla", **options)
    assert (result.receipt.status, len(result.receipt.removed)) == ("incomplete", 3)
    assert result.receipt.weights == result.report.verdict == "forgotten"
    assert (result.leaks.asked, result.leaks.memories, result.is_forgotten) == (2, [stray], False)
    assert result.receipt.mentions == [stray]
    retained = filled.erasure.retain_sample(result.receipt.id, "9999", 200, seed=0)
    assert [entry.subject for entry in retained] == ["bram"]
    written = tiny.contents(tmp_path / "out")
    reports = b"".join(data for path, data in written.items() if len(path.parts) == 1)
    assert b"xavier" not in (on_disk(tmp_path) + reports).lower()
    assert (tmp_path / "out/model/model.safetensors").read_bytes() != (
        model / "model.safetensors"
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
    filled, model, taught_model, tmp_path, verdict, ending
):
    options = {"subject": "orla", "model": taught_model if verdict == "not_known" else model}
    receipt = forget_memory(filled, out=tmp_path / "out", settings=TOO_BRIEF, **options).receipt
    assert (receipt.status, receipt.weights) == ("pending", verdict)
    with opened(tmp_path) as reopened:
        assert not reopened.verify().ok
        assert not reopened.entries(subject="orla")
    assert b"Xavier" in on_disk(tmp_path)
    if ending == "retry":
        again = forget_memory(filled, out=tmp_path / "again", settings=SETTINGS, **options)
        assert again.is_forgotten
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
        "unlearner.training.trainer:TrainingState save",
        "unlearner.output.workspace:Workspace publish",
        "unlearner.memory.erasure:Erasure release",
    ],
)
def test_a_killed_run_stays_blocked_and_then_finishes(filled, model, tmp_path, step):
    code = forked.exit_code(KILLED, folder=tmp_path, model=model, step=step, settings=SETTINGS)
    assert code == -signal.SIGKILL
    with opened(tmp_path) as memory:
        assert [entry.subject for entry in memory.entries()] == ["bram"]
        assert memory.verify().ok == ("release" in step)
        with pytest.raises(Refused):
            memory.add(FACTS[0])
        memory.add("Ivo Marsh came later.", "ivo")
        result = forget_memory(
            memory, subject="orla", model=model, out=tmp_path / "out", settings=SETTINGS
        )
        assert memory.verify(result.receipt).ok
    assert result.report.resumed_from_step == (SETTINGS["save_every"] if "save" in step else 0)
    assert json.loads((tmp_path / "out/memory.json").read_text())["receipt"]["status"] == "done"
    assert b"xavier" not in on_disk(tmp_path).lower()
    assert not list(tmp_path.glob(".out*"))


def test_a_four_bit_adapter_gets_the_method_that_needs_no_base(filled, tmp_path, never_loads):
    pytest.importorskip("bitsandbytes")
    adapter = peft.get_peft_model(tiny.model(), peft.LoraConfig())
    adapter.save_pretrained(tmp_path / "adapter")
    options = {"original": tmp_path / "adapter", "base": tiny.save(tmp_path / "base")}
    options |= {"out": tmp_path / "out", "hardware": Hardware(four_bit=True)}
    job = MemoryJob(filled, RunConfig(command="forget", **options))
    assert not job._method.uses_base
