import json
import os
import re
import sys
from pathlib import Path

import pytest

from unlearner.report import read_report

NOTEBOOK = Path(__file__).parents[1] / "docs" / "tutorial.ipynb"
SMALL = "HuggingFaceTB/SmolLM2-135M-Instruct"
LARGER = "HuggingFaceTB/SmolLM2-360M-Instruct"


def test_the_notebook_has_every_step_of_the_page():
    page = NOTEBOOK.with_suffix(".md").read_text(encoding="utf-8")
    blocks = re.findall(r"```\w+\n(.*?)```", page, flags=re.DOTALL)
    commands = "".join(blocks).replace(SMALL, "{SMALL}").replace(LARGER, "{LARGER}")
    install, *steps = commands.splitlines()
    cells = json.loads(NOTEBOOK.read_bytes())["cells"]
    code = {line.strip("!\n") for c in cells if c["cell_type"] == "code" for line in c["source"]}
    assert install == "pip install ."
    assert set(steps) <= code


@pytest.mark.slow
def test_the_notebook_runs(random_model, tmp_path, monkeypatch):
    import nbclient
    import nbformat

    monkeypatch.setenv("PATH", str(Path(sys.executable).parent), prepend=os.pathsep)
    (tmp_path / "benchmarks").symlink_to(NOTEBOOK.parents[1] / "benchmarks")
    text = NOTEBOOK.read_text(encoding="utf-8")
    text = text.replace(SMALL, random_model.as_posix()).replace(LARGER, random_model.as_posix())
    notebook = nbclient.execute(nbformat.reads(text, as_version=4), cwd=str(tmp_path), timeout=600)

    # A command that fails raises nothing in a notebook, so each one's output is checked.
    outputs = [output for cell in notebook.cells for output in cell.get("outputs", ())]
    printed = "".join(output.get("text", "") for output in outputs)
    assert "Nothing was trained" in printed
    assert read_report(tmp_path / "out" / "erased").request.rows == 4
    assert "Olivia" not in (tmp_path / "out" / "vets" / "clean.jsonl").read_text(encoding="utf-8")
    assert f"Verdict: {read_report(tmp_path / 'out' / 'leonardo').verdict}" in printed
    assert printed.count("New model") == 4
    assert "is the model of this report" in printed
    assert any("Leonardo" in output.get("data", {}).get("text/html", "") for output in outputs)
    assert read_report(tmp_path / "out" / "to-send").redacted
