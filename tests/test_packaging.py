import os
import subprocess
import sys
import tomllib
import zipfile
from pathlib import Path


def test_the_wheel_runs_the_main_job_outside_the_checkout(random_model, tmp_path):
    root = Path(__file__).parents[1]
    build = [sys.executable, "-m", "hatchling", "build", "-t", "wheel", "-d", tmp_path]
    subprocess.run(build, cwd=root, check=True, capture_output=True)
    with zipfile.ZipFile(next(tmp_path.glob("*.whl"))) as wheel:
        wheel.extractall(tmp_path / "site")
    script = "import unlearner.cli as cli; print(cli.__file__); cli.main()"
    arguments = ["forget", "Ivo", "--model", random_model, "--out", "out", "--set", "batch_size=64"]
    done = subprocess.run(
        [sys.executable, "-c", script, *arguments],
        cwd=tmp_path,
        env=os.environ | {"PYTHONPATH": str(tmp_path / "site")},
        capture_output=True,
        text=True,
        check=False,
    )
    assert done.returncode == 3, done.stderr
    assert done.stdout.startswith(str(tmp_path / "site"))
    assert "Ivo" in (tmp_path / "out" / "report.html").read_text(encoding="utf-8")


def test_every_feature_is_in_the_extra_all():
    project = tomllib.loads((Path(__file__).parents[1] / "pyproject.toml").read_text("utf-8"))
    extras = project["project"]["optional-dependencies"]
    assert extras["all"] == [f"unlearner[{','.join(sorted(extras.keys() - {'all', 'dev'}))}]"]
