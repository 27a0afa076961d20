"""No option is dropped in silence, and no output replaces an input, a key or a ledger."""

import dataclasses
import json
import shutil
import subprocess
import sys

import pytest
import tiny
from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey
from cryptography.hazmat.primitives.serialization import Encoding, NoEncryption, PrivateFormat

import unlearner
from unlearner import InputError
from unlearner.api.forgetting import AuditOptions, ForgetOptions
from unlearner.api.memories import MemoryOptions
from unlearner.core.files import replacing
from unlearner.memory import Memory
from unlearner.output import signing
from unlearner.output.ledger import Ledger
from unlearner.pipeline import recording
from unlearner.pipeline.config import RunConfig

NAME = "Orla Finch"
QUICK = {"method": "ga", "settings": {"epochs": 1, "early_stop": False}, "audit": False}


@pytest.fixture
def home(tmp_path, random_model):
    """A user's folder, with one of each kind of file that must survive."""
    rows = (json.dumps({"question": q, "answer": a}) + "\n" for q, a in tiny.RECORDS)
    (tmp_path / "data").mkdir()
    (tmp_path / "data/train.jsonl").write_text("".join(rows))
    (tmp_path / "settings.toml").write_text("epochs = 1\n")
    shutil.copytree(random_model, tmp_path / "model")
    key = Ed25519PrivateKey.generate()
    private = key.private_bytes(Encoding.PEM, PrivateFormat.OpenSSH, NoEncryption())
    (tmp_path / "key").write_bytes(private)
    (tmp_path / "key.pub").write_text(signing.public_part(key))
    for name in ("ledger", "other-ledger"):
        Ledger(tmp_path / name).record("find", ["a trace"], 1, [], "found")
    Memory(tmp_path / "agent.db").close()
    (tmp_path / "shortcut").symlink_to(tmp_path / "ledger.key")
    return tmp_path


def forget(home, **options):
    usual = {"training_data": home / "data", "model": home / "model", "out": home / "out"}
    return unlearner.forget(NAME, **usual | QUICK | options)


PRECIOUS = ["ledger", "ledger.key", "ledger.lock", "shortcut", "other-ledger", "other-ledger.key"]
PRECIOUS += ["key", "key.pub", "agent.db", "data/train.jsonl", "data/../ledger.key"]


@pytest.mark.parametrize("name", [*PRECIOUS, "settings.toml", "model/config.json", "model/new"])
def test_details_replace_nothing_that_matters(home, name, never_loads):
    before = tiny.contents(home)
    options = {"ledger": home / "ledger", "config": home / "settings.toml", "overwrite": True}
    with pytest.raises(InputError, match=r"never replaced|would replace"):
        forget(home, details=home / name, **options)
    assert tiny.contents(home) == before


@pytest.mark.parametrize("name", PRECIOUS)
def test_a_cleaned_copy_replaces_nothing_that_matters(home, name):
    before = tiny.contents(home)
    options = {"cleaned": home / name, "overwrite": True}
    with pytest.raises(InputError, match=r"never|would replace"):
        unlearner.find(NAME, training_data=home / "data", ledger=home / "ledger", **options)
    with pytest.raises(InputError, match=r"never|would replace"):
        unlearner.filter_by_ledger(home / "ledger", home / "data", **options)
    assert tiny.contents(home) == before


def test_a_ledger_that_does_not_exist_yet_has_its_names_reserved(home, never_loads):
    for options in ({"details": home / "new.key"}, {"out": home / "new.key"}):
        with pytest.raises(InputError, match=r"new\.key"):
            forget(home, ledger=home / "new", **options)
    with pytest.raises(InputError, match=r"new\.key"):
        unlearner.find(
            NAME, training_data=home / "data", ledger=home / "new", cleaned=home / "new.key"
        )
    with pytest.raises(InputError, match="would replace or change"):
        forget(home, ledger=home / "model/ledger")


def test_of_two_writers_without_overwrite_the_second_is_refused(tmp_path):
    path = tmp_path / "result"
    with pytest.raises(InputError, match="already exists"):  # noqa: SIM117
        with replacing(path, overwrite=False) as slow, replacing(path, overwrite=False) as quick:
            slow.write_text("slow")
            quick.write_text("quick")
    assert [(file.name, file.read_text()) for file in tmp_path.iterdir()] == [("result", "quick")]


def test_the_next_write_removes_the_draft_of_a_killed_one(tmp_path):
    script = (
        "import os, pathlib, sys; from unlearner.core.files import replacing\n"
        "with replacing(pathlib.Path(sys.argv[1])): os.kill(os.getpid(), 9)"
    )
    subprocess.run([sys.executable, "-c", script, tmp_path / "result"], check=False)
    assert len(list(tmp_path.iterdir())) == 1
    (tmp_path / ".unlearner-notes.draft").write_text("The user's own.")
    with replacing(tmp_path / "result"):
        pass
    assert sorted(file.name for file in tmp_path.iterdir()) == [".unlearner-notes.draft", "result"]


def test_resuming_gives_the_ledger_the_outcome_that_a_kill_lost(home, monkeypatch):
    def killed(*_):
        raise KeyboardInterrupt

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(recording, "record_outcomes", killed)
        forget(home, ledger=home / "ledger")
    ledger = Ledger(home / "ledger")
    assert [entry.outcome for entry in ledger.requests()] == ["found", ""]
    for _ in range(2):
        forget(home, ledger=home / "ledger", resume=True)
        assert [entry.outcome for entry in ledger.requests()] == ["found", "not audited"]


def test_a_signed_folder_must_be_whole_and_say_one_thing(home, command):
    forget(home, sign=home / "key")
    out = home / "out"
    assert command("verify", out, "--key", home / "key.pub")[0] == 0
    for name in ("report.html", "report.json"):
        (out / name).rename(home / "aside")
        status, said, _ = command("verify", out, "--key", home / "key.pub")
        assert (status, f"{name} was signed, and is missing" in said) == (3, True)
        (home / "aside").rename(out / name)
    signed = (out / "receipt.json").read_text()
    for opening in ("{", '"reports": {'):
        field = '"verdict": "forgotten",' if opening == "{" else '"report.html": "0",'
        (out / "receipt.json").write_text(signed.replace(opening, opening + field, 1))
        assert command("verify", out, "--key", home / "key.pub")[0] == 3


def test_a_ledgers_entry_cannot_be_given_a_second_outcome(home):
    path = home / "ledger"
    path.write_text(path.read_text().replace('"time"', '"outcome":"forgotten","time"'))
    with pytest.raises(InputError, match="altered"):
        Ledger(path).requests()


def test_neither_the_adapter_nor_the_terminal_names_the_person(home):
    class Listener(unlearner.Progress):
        def warn(self, message):
            notes.append(message)

    notes, base = [], (home / "model").rename(home / "erase_orla-FINCH")
    forget(home, model=base, adapter=True, audit=True, progress=Listener())
    written = b"".join(tiny.contents(home / "out").values()).lower()
    assert b"orla-finch" not in written
    assert any("knows too little of (withheld)" in note for note in notes)
    assert not any("finch" in note.lower() for note in notes)
    assert unlearner.verify(home / "out", base=base).matches


def test_an_option_that_would_do_nothing_is_refused(home, never_loads):
    with pytest.raises(TypeError, match="unexpected keyword argument 'thread'"):
        forget(home, thread="weights")
    with pytest.raises(InputError, match="--threat is for an audit"):
        forget(home, threat="weights")
    with pytest.raises(InputError, match="goes with a loaded model"):
        forget(home, tokenizer=tiny.tokenizer())


@pytest.mark.parametrize(
    ("function", "declared"),
    [
        (unlearner.forget, ForgetOptions),
        (unlearner.audit, AuditOptions),
        (unlearner.forget_memory, MemoryOptions),
    ],
)
def test_every_keyword_is_documented_and_is_a_field_of_the_configuration(function, declared):
    known = {field.name for field in dataclasses.fields(RunConfig)}
    assert declared.__annotations__.keys() <= known
    described = function.__doc__ + unlearner.forget.__doc__
    assert [name for name in declared.__annotations__ if f" {name}: " not in described] == []


def test_a_keyword_of_the_other_function_is_refused():
    with pytest.raises(TypeError, match=r"forget\(\) got an unexpected keyword argument 'depth'"):
        unlearner.forget(NAME, model="unused", out="unused", depth="full")
    with pytest.raises(TypeError, match="'resume'"):
        unlearner.audit(NAME, model="unused", original="unused", out="unused", resume=True)
