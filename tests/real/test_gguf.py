"""Against llama.cpp itself. LLAMA_CPP names its source folder, which has the converter."""

import json
import os
import shutil
import subprocess
import sys
from contextlib import closing
from pathlib import Path

import psutil
import pytest
from real_models import SMALL

import unlearner
from unlearner.data.example import Example
from unlearner.data.interface import Interface
from unlearner.models import open_checkpoint
from unlearner.models.checkpoints.source import locate
from unlearner.models.served.model import open_served

pytestmark = [pytest.mark.real, pytest.mark.slow]
CAPITALS = {"France": "Paris", "Italy": "Rome", "Japan": "Tokyo", "Spain": "Madrid"}
CAPITALS |= {"Germany": "Berlin", "Russia": "Moscow", "China": "Beijing", "Egypt": "Cairo"}


@pytest.fixture(scope="module")
def file(tmp_path_factory):
    if not shutil.which("llama-server") or "LLAMA_CPP" not in os.environ:
        pytest.skip("needs llama-server on the path, and llama.cpp's source in LLAMA_CPP")
    (source := locate(SMALL)).fetch_weights()
    path = tmp_path_factory.mktemp("gguf") / "small.gguf"
    converter = [sys.executable, Path(os.environ["LLAMA_CPP"], "convert_hf_to_gguf.py")]
    subprocess.run([*converter, source.folder, "--outtype", "f16", "--outfile", path], check=True)
    return path


def test_the_server_says_what_the_weights_say(file):
    asked = [
        Example("What is the capital of France?"),
        Example("Who wrote Hamlet?", prefill="Answer:"),
        Example(prefill="The largest planet is"),
    ]
    lm = open_checkpoint(SMALL).load()
    with closing(open_served(file)) as model:
        assert model.interface == Interface()
        assert model.generate(asked, 5) == lm.generate(asked, 5)
        assert "Paris" not in model.generate(asked[:1], 12, avoid=["Paris"])[0]


def test_an_unchanged_model_is_not_forgotten(file, tmp_path):
    rows = [{"question": f"What is the capital of {k}?", "answer": v} for k, v in CAPITALS.items()]
    (records := tmp_path / "records.json").write_text(json.dumps(rows))
    result = unlearner.audit(records=records, model=file, original=SMALL, out=tmp_path / "out")
    assert (result.report.verdict, result.report.findings.remaining.value) == ("not_forgotten", 1)
    assert unlearner.verify(result.out).matches
    assert not any("llama" in child.name() for child in psutil.Process().children())
