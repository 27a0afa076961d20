"""A simulated device refuses, as a GPU does, a tensor that was left on the CPU."""

import os
import subprocess
import sys
from pathlib import Path

import pytest

TESTS = Path(__file__).parents[1]
CASES = TESTS.parents[1] / "shared" / "cases"
# In a process of its own, since a backend cannot be unregistered.
PROGRAM = """
import sys, second_device, tiny, torch, unlearner
from unlearner.models import budget
from unlearner.models.checkpoints import loading

loading.choose_device = lambda wanted: second_device.DEVICE
budget._PACK_TOKENS["remote"] = 640
model, records, keep, out = sys.argv[1:]
options = {"records": records, "keep_records": keep, "model": model, "overwrite": True, "out": out}
for method in ("npo", "rmu"):
    unlearner.forget(**options, method=method, settings={"epochs": 1}, audit=False)
report = unlearner.forget(**options, settings={"lr": 5e-3}).report
assert report.device == "remote:0" and second_device.COUNTS["ops"] > 10000
assert {"4-bit", "fine-tuned"} <= {check.name for check in report.findings.checks}
"""


@pytest.mark.slow
def test_forget_and_its_audit_leave_nothing_on_the_cpu(taught_model, record_files, tmp_path):
    if not (CASES / "second_device.py").exists():
        pytest.skip("needs the shared cases")
    command = [
        sys.executable,
        "-c",
        PROGRAM,
        taught_model,
        *record_files.values(),
        tmp_path / "out",
    ]
    subprocess.run(command, env=os.environ | {"PYTHONPATH": f"{CASES}:{TESTS}"}, check=True)
