"""Each mistake gets one message, before any model is loaded, and leaves nothing behind."""

import pytest
import tiny

from unlearner.pipeline.config import RunConfig, read_settings

pytestmark = pytest.mark.usefixtures("never_loads")


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ([], "Give a name"),
        ([" "], "is empty"),
        (["?!"], "is empty"),
        (["x" * 201], "limit is 200"),
        (["Ivo", "--alias", ""], "alias '' is empty"),
        (["Ivo", "--keep", "ivo"], "both forgotten and kept"),
        (["Ivo", "--model", "./absent"], "does not exist"),
        (["Ivo", "--device", "tpu"], "no device 'tpu'"),
        (["Ivo", "--seed", "-1"], "seed"),
        (["Ivo", "--method", "nppo"], "Did you mean npo?"),
        (["Ivo", "--set", "epoch=2"], "Did you mean epochs?"),
        (["Ivo", "--set", "epochs"], "KEY=VALUE"),
        (["Ivo", "--set", "lr=nan"], "Bad value for lr"),
        (["Ivo", "--set", "tune=half"], "'full' or 'lora'"),
        (["Ivo", "--set", "tune=full", "--adapter"], "tune=lora"),
        (["Ivo", "--method", "rmu", "--set", "layer=2"], "blocks are 0 to 1"),
        (["Ivo", "--method", "icu", "--no-audit"], "needs its audit"),
        (["Ivo", "--config", "absent.toml"], "No such file"),
        (["Ivo", "--config", "pairs.csv"], "not valid TOML"),
        (["Ivo", "--records", "pairs.csv"], "either names"),
        (["Ivo", "--keep-records", "pairs.csv"], "goes with --records"),
        (["--records", "pairs.csv", "--keep-records", "pairs.csv"], "row 2"),
        (["--records", "gap.csv"], "row 3"),
        (["--records", "long.csv"], "row 2: the prompt takes"),
        (["Ivo", "--out", "pairs.csv"], "is a file"),
        (["Ivo", "--out", "pairs.csv/out"], "not a writable folder"),
        (["Ivo", "--out", "mine"], "already exists"),
        (["Ivo", "--out", "mine", "--overwrite"], "did not write"),
        (["Ivo", "--out", "."], "cannot be replaced"),
    ],
)
def test_one_message(command, random_model, tmp_path, monkeypatch, arguments, message):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "pairs.csv").write_text("question,answer\nWho?,Ivo\n")
    (tmp_path / "gap.csv").write_text("question,answer\nWho?,Ivo\nWhen?,\n")
    (tmp_path / "long.csv").write_text(f"question,answer\n{'Who? ' * 600},Ivo\n")
    (tmp_path / "mine").mkdir()
    (tmp_path / "mine" / "notes.txt").write_text("mine")
    before = set(tmp_path.rglob("*"))
    status, out, err = command("forget", "--model", random_model, "--out", "out", *arguments)
    assert (status, out) == (2, "")
    assert message in err
    assert err.count("Error: ") == 1
    assert set(tmp_path.rglob("*")) == before


def test_the_output_cannot_go_inside_the_input(command, random_model):
    before = tiny.contents(random_model)
    status, _, err = command("forget", "Ivo", "--model", random_model, "--out", random_model / "x")
    assert status == 2
    assert "never changed" in err
    assert tiny.contents(random_model) == before


def test_ask_needs_a_result(command, tmp_path):
    status, _, err = command("ask", tmp_path, "Who?")
    assert status == 2
    assert "report.json" in err


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_settings_are_read_however_saved_and_overridden_by_set(tmp_path, encoding):
    (tmp_path / "c.toml").write_bytes("LR = 0.1\r\nbatch-size = 2\r\n".encode(encoding))
    options = {"config": tmp_path / "c.toml", "settings": {"lr": "0.5"}}
    config = RunConfig(command="forget", out="unused", **options)
    assert read_settings(config) == {"lr": "0.5", "batch_size": 2}
