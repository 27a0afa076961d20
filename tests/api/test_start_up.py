"""The commands that load no model answer without importing the large libraries."""

import subprocess
import sys

import commands
import pytest

import unlearner
from unlearner.pipeline import listing


@pytest.fixture(scope="module")
def inputs(tmp_path_factory):
    folder = tmp_path_factory.mktemp("inputs")
    commands.write_inputs(folder, commands.SMALL)
    return folder


def large_imports(arguments, folder):
    command = [sys.executable, "-X", "importtime", "-m", "unlearner", *arguments]
    done = subprocess.run(command, cwd=folder, capture_output=True, text=True, check=True)
    imported = {line.rpartition("|")[2].strip() for line in done.stderr.splitlines()}
    assert "typer" in imported
    return imported & {"torch", "transformers", "scipy", "pyarrow"}


@pytest.mark.parametrize("case", commands.CASES, ids=lambda case: case.title)
def test_a_command_without_a_model_imports_no_large_library(case, inputs):
    if case.title == "methods":
        listing.described_methods()
    assert not large_imports(case.arguments, commands.work_folder(inputs))


def test_nor_do_they_for_a_real_result(random_model, record_files, tmp_path):
    options = {"method": "ga", "settings": {"epochs": 1}, "audit": False, **record_files}
    unlearner.forget(model=random_model, out=tmp_path / "out", **options)
    for arguments in ("forget --help", "verify out", "redact out --out sent"):
        assert not large_imports(arguments.split(), tmp_path)
    assert '"ga"' in (tmp_path / "sent" / "report.json").read_text(encoding="utf-8")


def test_the_version_is_printed(command):
    assert command("--version")[:2] == (0, f"unlearner {unlearner.__version__}\n")


def test_the_list_of_methods_is_stored_until_the_code_changes(monkeypatch):
    first = listing.described_methods()
    monkeypatch.setattr(listing, "_describe_all", lambda: [{"name": "changed"}])
    assert listing.described_methods() == first
    monkeypatch.setattr("unlearner.core.digests.file_digest", lambda path: "edited")
    assert listing.described_methods() == [{"name": "changed"}]


def test_a_variant_of_any_name_is_listed(command, monkeypatch):
    variant = {"summary": "Does it for records.", "paper": "", "settings": {}}
    method = variant | {"name": "ours", "summary": "Does it.", "variants": {"records": variant}}
    monkeypatch.setattr(listing, "_describe_all", lambda: [method])
    status, printed, _ = command("methods")
    assert status == 0
    assert "(records)" in printed
    assert "Does it for records." in printed


def test_methods_are_listed_without_a_usable_cache(monkeypatch):
    monkeypatch.setenv("UNLEARNER_CACHE", __file__)
    assert listing.described_methods()[0]["name"] == "default"
