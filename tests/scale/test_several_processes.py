"""Two CPU processes under torchrun, on loopback, against one process."""

import json
import os
import socket
import subprocess
import sys

import pytest
import tiny
import torch
from safetensors.torch import load_file

import unlearner
from unlearner.report import read_report

STEADY = {"batch_size": 8, "epochs": 3, "early_stop": False, "lr": 1e-3}
JOBS = {
    "full": {"method": "npo", "settings": {**STEADY, "tune": "full"}, "audit": False},
    # Batches of one leave the second rank with nothing to do.
    "uneven": {"method": "pdu", "settings": {**STEADY, "batch_size": 1, "epochs": 2}},
    "partial": {"method": "rmu", "settings": {**STEADY, "layer": 0, "tune": "full"}},
    "default": {"settings": {"epochs": 1, "batch_size": 32, "rank": 4}},
    "adapter": {"method": "ga", "settings": STEADY, "adapter": True, "audit": False},
    "by-name": {"names": "Orla Finch", "settings": {"epochs": 1, "batch_size": 32}},
}
DRIVER = """
import json, sys, unlearner
for engine, arguments in json.loads(sys.argv[1]):
    unlearner.forget(**arguments, hardware=unlearner.Hardware(engine=engine))
"""
DYING = """
import itertools, os, signal
from unlearner.methods.losses.ascent import NPO

passes = itertools.count()

class Dying(NPO):
    def forget_loss(self, batch):
        if next(passes) == 5 and os.environ.get("DIES") == str(batch.lm.ranks.index):
            os.kill(os.getpid(), signal.SIGKILL)
        return super().forget_loss(batch)
"""


def torchrun(*arguments, **environment):
    with socket.create_server(("127.0.0.1", 0)) as unused:
        port = unused.getsockname()[1]
    launcher = [sys.executable, "-m", "torch.distributed.run", "--nproc-per-node", "2"]
    launcher += ["--master-addr", "127.0.0.1", "--master-port", str(port)]
    return subprocess.run(
        [*launcher, *map(str, arguments)],
        env=os.environ | {"CUDA_VISIBLE_DEVICES": "", **environment},
        capture_output=True,
        text=True,
        timeout=400,
    )


def weights(folder):
    [path] = folder.glob("*.safetensors")
    return torch.cat([tensor.flatten() for _, tensor in sorted(load_file(path).items())])


@pytest.fixture(scope="module")
def results(taught_model, record_files, tmp_path_factory):
    folder = tmp_path_factory.mktemp("several")

    def arguments(engine, name):
        files = {} if "names" in JOBS[name] else {k: str(v) for k, v in record_files.items()}
        places = {"model": str(taught_model), "out": str(folder / engine / name), "device": "cpu"}
        return {**JOBS[name], **files, **places}

    for name in JOBS:
        unlearner.forget(**arguments("one", name))
    jobs = [(engine, arguments(engine, name)) for engine in ("ddp", "fsdp") for name in JOBS]
    (folder / "driver.py").write_text(DRIVER)
    done = torchrun(folder / "driver.py", json.dumps(jobs))
    assert done.returncode == 0, done.stderr[-6000:]
    return folder


@pytest.mark.parametrize("engine", ["ddp", "fsdp"])
@pytest.mark.parametrize("name", JOBS)
def test_two_processes_make_the_update_and_the_report_of_one(results, taught_model, engine, name):
    alone, together = (results / how / name for how in ("one", engine))
    update = weights(alone / "model") - (0 if name == "adapter" else weights(taught_model))
    difference = weights(together / "model") - weights(alone / "model")
    assert difference.norm() < 0.005 * update.norm()
    first, second = read_report(alone), read_report(together)
    assert (first.steps, first.verdict) == (second.steps, second.verdict)
    assert first.findings.probes == second.findings.probes


@pytest.mark.parametrize("engine", ["ddp", "fsdp"])
def test_a_dead_rank_leaves_no_model_and_the_run_resumes(
    taught_model, record_files, tmp_path, engine
):
    (tmp_path / "dying.py").write_text(DYING)
    settings = {**STEADY, "batch_size": 4, "epochs": 4, "tune": "full", "save_every": 2}
    command = ["-m", "unlearner", "forget", "--model", taught_model, "--out", tmp_path / "out"]
    command += ["--records", record_files["records"], "--method", tmp_path / "dying.py"]
    command += ["--keep-records", record_files["keep_records"], "--engine", engine, "--no-audit"]
    command += [f"--set={key}={value}" for key, value in settings.items()]
    assert torchrun(*command, DIES="1").returncode != 0
    assert not (tmp_path / "out").exists()

    done = torchrun(*command, "--resume")
    assert done.returncode == 0, done.stderr[-6000:]
    assert done.stdout.count("Report:") == 1
    assert read_report(tmp_path / "out").resumed_from_step == 4
    alone = unlearner.forget(
        **record_files,
        model=taught_model,
        out=tmp_path / "alone",
        method="npo",
        settings=settings,
        audit=False,
    )
    difference = weights(tmp_path / "out" / "model") - weights(alone.model_dir)
    assert difference.norm() < 0.005 * (weights(alone.model_dir) - weights(taught_model)).norm()


def test_sharding_without_a_launcher_is_refused(command, tmp_path, never_loads):
    model = tiny.save(tmp_path / "model")
    status, _, errors = command(
        "forget", "X", "--model", model, "--out", tmp_path / "out", "--engine", "fsdp"
    )
    assert status == 2
    assert "torchrun" in errors
