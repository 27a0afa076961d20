"""Only what we wrote is deleted, and nothing of the forget set is left or readable by others."""

import json
import os
import shutil
from pathlib import Path

import pytest
import tiny

import unlearner
from unlearner import InputError
from unlearner.core.files import replacing
from unlearner.models.distributed import Ranks
from unlearner.output.ownership import require_own_benchmark
from unlearner.output.workspace import Workspace
from unlearner.pipeline import reporting
from unlearner.pipeline.state import Resumable
from unlearner.report import read_report
from unlearner.report.page import render_page
from unlearner.report.results import Results, write_results

FORMAT_1 = Path(__file__).parents[1] / "released" / "format_1"
BRIEF = {"epochs": 2, "save_every": 1, "early_stop": False}


@pytest.fixture(scope="module")
def forget(random_model, record_files):
    usual = {"model": random_model, "method": "ga", "settings": BRIEF, "audit": False}
    return lambda out, **options: unlearner.forget(out=out, **usual | record_files | options)


@pytest.fixture(scope="module")
def finished(forget, tmp_path_factory):
    return forget(tmp_path_factory.mktemp("finished") / "out").out


@pytest.fixture
def out(finished, tmp_path):
    return shutil.copytree(finished, tmp_path / "out")


@pytest.fixture
def old_out(out):
    """As version 0.1.0 wrote it: no digest of the model card, and none in the page."""
    contents = json.loads((out / "report.json").read_bytes())
    for model in contents["fingerprints"].values():
        del model["complete"]
        model["files"].pop("README.md", None)
    (out / "report.json").write_text(json.dumps(contents))
    (out / "report.html").write_text(render_page(read_report(out)), encoding="utf-8")
    return out


def write(path, text="mine"):
    path.parent.mkdir(parents=True, exist_ok=True)
    with path.open("a") as file:
        file.write(text)
    return path


def mode(path):
    return path.stat().st_mode & 0o777


def may_replace(out):
    Workspace(out).check(resume=False, overwrite=True)


class During(unlearner.Progress):
    def __init__(self, act):
        self.act = act

    def advance(self, stage, done, total):
        if (stage, done) == ("Training", 2):
            self.act()


def raising(error):
    def act(*_, **__):
        raise error

    return act


ADDED = ["notes.md", "pytorch_model.bin", "modeling_x.py", "sub/model.safetensors", ".git/HEAD"]
ADDED += ["base/config.json", "adapter_config.json", "vocab_notes.md", "extra.json"]


@pytest.mark.parametrize("folder", ["out", "old_out"])
@pytest.mark.parametrize(
    "name",
    [
        *(f"model/{name}" for name in ADDED),
        *("model/README.md", "model/config.json", "report.html", "report.json"),
        *("memory.json", "memory.json.draft", "report.json.draft", ".DS_Store/mine"),
    ],
)
def test_a_file_that_the_user_added_or_edited_is_never_replaced(request, folder, name):
    out = request.getfixturevalue(folder)
    may_replace(out)
    write(out / name)
    with pytest.raises(InputError, match=f"did not write.*{Path(name).name}"):
        may_replace(out)


def test_a_report_edited_within_its_form_is_never_replaced(out):
    for path in (out / "report.html", out / "report.json"):
        written = path.read_bytes()
        path.write_bytes(written.replace(b"records.csv", b"case 12"))
        with pytest.raises(InputError, match=f"edited since: {path.name}"):
            may_replace(out)
        path.write_bytes(written)


@pytest.mark.parametrize("name", ["model", "model/config.json", "report.html", "report.json"])
def test_a_link_in_the_output_is_never_replaced(out, tmp_path, name):
    (out / name).symlink_to((out / name).rename(tmp_path / "mine"))
    with pytest.raises(InputError, match="did not write"):
        may_replace(out)


def test_an_untouched_old_result_verifies_and_is_replaced(forget, old_out):
    write(old_out / "model" / ".DS_Store")
    assert unlearner.verify(old_out).matches
    assert forget(old_out, overwrite=True, seed=1).report.seed == 1
    assert list(old_out.parent.iterdir()) == [old_out]


def test_a_file_that_appears_during_the_run_costs_no_training_and_leaves_no_text(forget, out):
    add = During(lambda: write(out / "model" / "notes.md"))
    with pytest.raises(InputError, match="did not write"):
        forget(out, overwrite=True, seed=1, progress=add)
    assert b"Ambry" not in b"".join(tiny.contents(Workspace(out).folder).values())
    (out / "model" / "notes.md").unlink()
    assert forget(out, overwrite=True, resume=True, seed=1).report.resumed_from_step


@pytest.mark.parametrize("kind", ["link", "dead link", "file", "case.json", "result/a", "lock"])
def test_the_users_own_in_place_of_the_work_folder_is_refused(forget, tmp_path, never_loads, kind):
    work = Workspace(tmp_path / "out").folder
    if "link" in kind:
        write(tmp_path / "mine" / "notes.txt")
        work.symlink_to("mine" if kind == "link" else "absent")
    else:
        write(work if kind == "file" else work / kind)
    before = tiny.contents(tmp_path)
    with pytest.raises(InputError, match="where the run would work"):
        forget(tmp_path / "out", overwrite=True)
    assert tiny.contents(tmp_path) == before


@pytest.mark.parametrize("name", ["before.json", "result", "previous", "case.json.draft", "lock"])
def test_a_link_inside_the_work_folder_is_refused(tmp_path, name):
    workspace = Workspace(tmp_path / "out")
    with (
        pytest.raises(KeyboardInterrupt),
        workspace.claim({"a": ""}, resume=False, overwrite=False),
    ):
        raise KeyboardInterrupt
    (workspace.folder / name).unlink(missing_ok=True)
    (workspace.folder / name).symlink_to(write(tmp_path / "mine"))
    with pytest.raises(InputError, match=name), workspace.claim({}, resume=True, overwrite=True):
        pass
    assert (tmp_path / "mine").read_text() == "mine"


def test_a_file_put_in_the_work_folder_outlives_the_run(tmp_path):
    workspace = Workspace(tmp_path / "out")
    with workspace.claim({"a": ""}, resume=False, overwrite=False):
        Resumable(workspace.folder, Ranks()).get("case", str, lambda: "Ambry")
        write(workspace.folder / "notes.txt")
    assert tiny.contents(workspace.folder) == {Path("notes.txt"): b"mine"}


def test_inputs_inside_the_output_or_work_folder_are_refused(forget, out, never_loads):
    (link := out.with_name("link.json")).symlink_to(out / "report.json")
    for records in (out / "model" / "README.md", link, Workspace(out).folder / "case.json"):
        with pytest.raises(InputError, match="cannot be inside"):
            forget(out, records=records, overwrite=True)
    with pytest.raises(InputError, match="never changed"):
        Workspace(out).require_apart([Workspace(out).folder / "previous" / "model"])


@pytest.mark.parametrize("umask", [0o000, 0o022])
def test_only_the_model_is_readable_by_others(forget, tmp_path, umask):
    out, usual = tmp_path / "out", os.umask(umask)
    try:
        with pytest.raises(KeyboardInterrupt):
            forget(out, progress=During(raising(KeyboardInterrupt)))
        work = Workspace(out).folder
        assert (mode(work), set(map(mode, work.iterdir()))) == (0o700, {0o600})
        assert forget(out, resume=True).report.resumed_from_step
    finally:
        os.umask(usual)
    assert set(map(mode, out.glob("report.*"))) == {0o600}
    assert {mode(out), mode(out / "model")} == {0o777 & ~umask}
    assert set(map(mode, (out / "model").iterdir())) == {0o666 & ~umask}


def test_a_private_output_folder_stays_private(finished, tmp_path):
    (tmp_path / "sent").mkdir(0o700)
    assert mode(unlearner.redact(finished, tmp_path / "sent").out) == 0o700


def test_a_crash_leaves_nothing(forget, tmp_path, monkeypatch):
    monkeypatch.setattr(reporting, "write_report", raising(IndexError))
    with pytest.raises(IndexError):
        forget(tmp_path / "out")
    assert not list(tmp_path.iterdir())


def test_a_draft_never_touches_another_file_or_outlives_a_failure(tmp_path):
    (tmp_path / "a.json.draft").symlink_to(write(tmp_path / "mine"))
    with replacing(tmp_path / "a.json") as draft:
        draft.write_text("ours")
    with pytest.raises(IndexError), replacing(tmp_path / "a.json"):
        raise IndexError
    texts = {path.name: path.read_text() for path in tmp_path.iterdir()}
    assert texts == {"a.json": "ours", "a.json.draft": "mine", "mine": "mine"}


@pytest.mark.parametrize("gone", ["model", "model/model.safetensors"])
def test_resuming_runs_again_if_the_model_is_not_whole(forget, out, gone):
    assert Workspace(out).model_is_intact()
    (out / gone).rename(out.with_name("away"))
    assert not Workspace(out).model_is_intact()
    forget(out, resume=True)
    assert unlearner.verify(out).matches


def test_resuming_refuses_a_changed_model(forget, out):
    write(out / "model" / "model.safetensors")
    assert not Workspace(out).model_is_intact()
    with pytest.raises(InputError, match=r"edited since: model/model\.safetensors"):
        forget(out, resume=True)


@pytest.mark.parametrize("folder", ["out", "old_out"])
def test_verify_lists_files_of_any_name_and_depth(request, command, folder):
    out = request.getfixturevalue(folder)
    assert command("verify", out)[0] == 0
    for name in ADDED:
        write(out / "model" / name)
    (out / "model" / "config.json").unlink()
    (out / "model" / "elsewhere").symlink_to(out.parent)
    result = unlearner.verify(out)
    assert {name.removeprefix("./") for name in result.added} == {*ADDED, "elsewhere"}
    assert (result.missing, command("verify", out)[0]) == (["config.json"], 3)


def test_an_old_audit_verifies_beside_files_that_it_never_listed(old_out, tmp_path):
    contents = json.loads((old_out / "report.json").read_bytes()) | {"command": "audit"}
    (old_out / "report.json").write_text(json.dumps(contents))
    write(old_out / "model" / "training_args.bin")
    assert unlearner.verify(old_out).matches
    write(old_out / "model" / "extra.json")
    assert unlearner.verify(old_out).added == ["extra.json"]


def test_a_cache_cannot_lie_in_what_the_audit_replaces(tmp_path):
    out = tmp_path / "out"
    for cache in (out / "cache", Workspace(out).folder):
        with pytest.raises(InputError, match="cannot be inside"):
            unlearner.audit("Ivo", model="unused", original="unused", out=out, cache=cache)
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize(
    "name",
    [
        *("results.json", "results.html", "results.json.draft", "cells/lock", "cells/notes.txt"),
        f"cells/taught-{'0' * 16}/notes.txt",
    ],
)
def test_a_benchmark_keeps_the_users_files(tmp_path, name):
    write(tmp_path / "cells" / f"cell-{'0' * 32}.json")
    write_results(Results.model_validate_json((FORMAT_1 / "results.json").read_bytes()), tmp_path)
    assert mode(tmp_path / "results.json") == 0o600
    require_own_benchmark(tmp_path)
    write(tmp_path / name)
    with pytest.raises(InputError, match=name):
        require_own_benchmark(tmp_path)


def test_a_benchmark_refuses_a_link_for_its_cells(tmp_path):
    (tmp_path / "cells").symlink_to(tmp_path.parent)
    with pytest.raises(InputError, match="did not write"):
        unlearner.benchmark("tofu", model="unused", out=tmp_path)
