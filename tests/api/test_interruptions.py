import errno
import shutil
import signal
from pathlib import Path

import forked
import pytest
import tiny

from unlearner import InputError, Progress, RunError, forget
from unlearner.models.checkpoints import saving
from unlearner.output.workspace import Workspace


class Interrupt(Progress):
    def __init__(self, stage, done=0):
        self.moment = stage, done

    def advance(self, stage, done, total):
        if stage == self.moment[0] and done >= self.moment[1]:
            raise KeyboardInterrupt


@pytest.fixture
def run(taught_model, record_files, tmp_path):
    def run(out="out", method="npo", settings=(), **options):
        usual = {"epochs": 4, "save_every": 2, "early_stop": False}
        options = {"model": taught_model, "audit": False, **record_files, **options}
        return forget(out=tmp_path / out, method=method, settings=usual | dict(settings), **options)

    return run


def weights(result):
    return (result.model_dir / "model.safetensors").read_bytes()


def interrupt(run, stage="Training", done=5, **options):
    with pytest.raises(KeyboardInterrupt):
        run(progress=Interrupt(stage, done), **options)


@pytest.mark.parametrize(
    ("method", "settings"),
    [
        ("npo", {"tune": "full", "retain": "kl"}),
        ("pdu", {}),
        ("altpo", {"samples": 1}),
        ("default", {"early_stop": True, "batch_size": 16, "lr": 0.02}),
    ],
)
def test_a_resumed_run_gives_the_same_weights(run, tmp_path, method, settings):
    options = {"method": method, "settings": settings}
    interrupt(run, **options)
    assert not (tmp_path / "out").exists()
    resumed = run(resume=True, **options)
    assert resumed.report.resumed_from_step == 4
    assert weights(resumed) == weights(run("unbroken", **options))


def test_it_resumes_from_any_stage(run):
    unbroken = run("unbroken", audit=True)
    for stage in (
        "Loading the model",
        "Preparing the records",
        "Questioning the original",
        "Questioning the new model",
    ):
        interrupt(run, stage, 0, audit=True, resume=True)
    resumed = run(resume=True, audit=True)
    assert weights(resumed) == weights(unbroken)
    assert resumed.report.findings == unbroken.report.findings


KILLED = """
import os, unlearner
class Kill(unlearner.Progress):
    def advance(self, stage, done, total):
        if (stage, done) == ("Training", 3):
            os.kill(os.getpid(), 9)
unlearner.forget(model=model, out=out, records=records, keep_records=keep_records, method="npo",
    settings={"epochs": 4, "save_every": 2, "early_stop": False}, audit=False, progress=Kill())
"""


def test_it_resumes_after_kill_9(run, taught_model, record_files, tmp_path):
    code = forked.exit_code(KILLED, model=taught_model, out=tmp_path / "out", **record_files)
    assert code == -signal.SIGKILL
    resumed = run(resume=True)
    assert resumed.report.resumed_from_step == 2
    assert weights(resumed) == weights(run("unbroken"))
    assert {path.name for path in tmp_path.iterdir()} == {"out", "unbroken"}


def test_resuming_refuses_changes_and_loses_nothing(run, taught_model, tmp_path):
    model = shutil.copytree(taught_model, tmp_path / "model")
    interrupt(run, model=model)
    changes = {"settings": {"lr": 0.1}, "seed": 1, "keep_records": None, "method": "ga"}
    for key, value in changes.items():
        with pytest.raises(InputError, match=f"Cannot resume: .*{key.replace('_', ' ')}"):
            run(resume=True, model=model, **{key: value})
    tiny.save(model)
    with pytest.raises(InputError, match="the model changed"):
        run(resume=True, model=model)
    with pytest.raises(InputError, match="Add --resume"):
        run()
    assert run(resume=True).report.resumed_from_step == 4


def test_resuming_a_finished_run_returns_it(run):
    first = run()
    assert run(resume=True).report == first.report
    with pytest.raises(InputError, match="finished run with other"):
        run(resume=True, seed=1)


def test_a_redacted_run_is_recognised_too(run):
    first = run(redact=True)
    assert run(resume=True, redact=True).report == first.report
    with pytest.raises(InputError, match="finished run with other"):
        run(resume=True, redact=True, seed=1)


@pytest.mark.parametrize("method", ["default", "ga"])
@pytest.mark.parametrize("tune", ["full", "lora"])
def test_divergence_exits_1_with_no_model(
    command, taught_model, record_files, tmp_path, method, tune
):
    status, _, err = command(
        *("forget", "--records", record_files["records"], "--model", taught_model, "--no-audit"),
        *(
            "--out",
            tmp_path / "out",
            "--method",
            method,
            "--set",
            "lr=1e30",
            "--set",
            f"tune={tune}",
        ),
    )
    assert status == 1
    assert "diverged" in err
    assert not list(tmp_path.iterdir())


def test_a_full_disk_leaves_the_earlier_result_alone(run, tmp_path, monkeypatch):
    def fill_disk(lm, original, folder, **options):
        tiny.save(folder)
        raise OSError(errno.ENOSPC, "No space left on device")

    earlier = tiny.contents(run().out)
    monkeypatch.setattr(saving, "save", fill_disk)
    with pytest.raises(RunError, match="No space left"):
        run(overwrite=True, seed=1)
    assert tiny.contents(tmp_path / "out") == earlier
    assert [path.name for path in tmp_path.iterdir()] == ["out"]


def test_overwrite_replaces_only_our_own_result(run, tmp_path):
    first = weights(run())
    with pytest.raises(InputError, match="add --overwrite"):
        run(seed=1)
    assert weights(run(seed=1, overwrite=True)) != first
    with pytest.raises(InputError, match="never changed"):
        run(model=tmp_path / "out" / "model", overwrite=True)
    (tmp_path / "out" / "notes.txt").write_text("mine")
    with pytest.raises(InputError, match="did not write"):
        run(overwrite=True)


def test_an_interruption_between_the_two_renames_loses_no_result(run, tmp_path, monkeypatch):
    earlier, rename = tiny.contents(run().out), Path.rename

    def stop_at_publishing(path, target):
        if path.name == "result":
            raise KeyboardInterrupt
        return rename(path, target)

    monkeypatch.setattr(Path, "rename", stop_at_publishing)
    with pytest.raises(KeyboardInterrupt):
        run(overwrite=True, seed=1)
    assert tiny.contents(tmp_path / "out") == earlier


def test_two_runs_cannot_write_one_folder(run, tmp_path):
    other = Workspace(tmp_path / "out").claim({}, resume=False, overwrite=False)
    with other, pytest.raises(InputError, match="Another run"):
        run()
