import json
from unittest.mock import MagicMock

import huggingface_hub
import pytest
import tiny
import torch
import transformers
from huggingface_hub.errors import LocalEntryNotFoundError
from safetensors.torch import load_file, save_file

from unlearner import InputError
from unlearner.core.errors import RunError
from unlearner.models import devices, open_checkpoint


def edit_config(folder, **changes):
    path = folder / "config.json"
    path.write_text(json.dumps(json.loads(path.read_text()) | changes))


@pytest.mark.parametrize(
    ("error", "message"),
    [
        ("GatedRepoError", "gated model.*hf auth login"),
        ("RepositoryNotFoundError", "no model 'some/model'"),
        ("RevisionNotFoundError", "no branch, tag or commit 'main'"),
        ("HfHubHTTPError", "did not provide it"),
    ],
)
def test_hub_refusals_are_explained(monkeypatch, error, message):
    def refuse(*args, **options):
        response = MagicMock(headers={})
        raise getattr(huggingface_hub.errors, error)("refused", response=response)

    monkeypatch.setattr(huggingface_hub, "snapshot_download", refuse)
    with pytest.raises(InputError, match=message):
        open_checkpoint("some/model")


@pytest.mark.parametrize("revision", ["v1", "refs/pr/7"])
def test_a_name_can_pin_a_revision(tmp_path, monkeypatch, revision):
    snapshot = tiny.save(tmp_path / "abc123")
    served = {("some/model", revision): snapshot, ("some/model", "abc123"): snapshot}
    monkeypatch.setattr(
        huggingface_hub, "snapshot_download", lambda name, revision, **_: served[name, revision]
    )
    source = open_checkpoint(f"some/model@{revision}").source
    assert (source.name, source.revision) == ("some/model", "abc123")
    assert open_checkpoint(source.pinned).source == source


def test_a_folder_may_have_an_at_sign_in_its_name(tmp_path):
    folder = tiny.save(tmp_path / "model@v1")
    assert open_checkpoint(str(folder)).source.pinned == str(folder)


def test_a_model_too_large_is_refused_from_its_settings_alone(tmp_path):
    edit_config(
        tiny.save(tmp_path), hidden_size=65536, intermediate_size=2**20, num_hidden_layers=40
    )
    (tmp_path / "model.safetensors").unlink()
    with pytest.raises(InputError, match=r"needs about [\d.]+ GB"):
        open_checkpoint(tmp_path).budget()


def test_a_models_own_code_is_never_run(tmp_path):
    auto_map = {"AutoConfig": "own.Config", "AutoModelForCausalLM": "own.Model"}
    edit_config(tiny.save(tmp_path), model_type="own", auto_map=auto_map)
    (tmp_path / "own.py").write_text(f"open({str(tmp_path / 'ran')!r}, 'w')")
    with pytest.raises(InputError, match="its own code"):
        open_checkpoint(tmp_path)
    assert not (tmp_path / "ran").exists()


def test_pickled_weights_are_not_opened(tmp_path):
    (tiny.save(tmp_path) / "model.safetensors").rename(tmp_path / "pytorch_model.bin")
    with pytest.raises(InputError, match="safetensors"):
        open_checkpoint(tmp_path).load()


def test_missing_or_cut_weights_are_refused(tmp_path):
    edit_config(tiny.save(tmp_path), num_hidden_layers=3)
    with pytest.raises(InputError, match="lacks"):
        open_checkpoint(tmp_path).load()
    weights = tmp_path / "model.safetensors"
    weights.write_bytes(weights.read_bytes()[:5000])
    with pytest.raises(InputError, match="cannot be read"):
        open_checkpoint(tmp_path).load()


def add_tensors(folder, tensors):
    file = folder / "model.safetensors"
    save_file(load_file(file) | tensors, file)


@pytest.mark.parametrize(
    ("changes", "extra", "cause"),
    [
        ({"num_hidden_layers": 3}, None, "lacks 9 of its weights"),
        ({"num_hidden_layers": 1}, None, "no place for, such as model.layers.1"),
        ({"intermediate_size": 48}, None, r"shape \(32, 64\).*makes it \(32, 48\)"),
        ({}, "model.layers.0.mlp.up_proj.bias", "no place for"),
        ({}, "base_model.model.lm_head.lora_A.weight", "no place for"),
        ({"architectures": ["LlamaForSequenceClassification"]}, None, "not a causal"),
    ],
)
def test_weights_that_belie_the_settings_are_refused_unloaded(tmp_path, changes, extra, cause):
    edit_config(tiny.save(tmp_path), **changes)
    add_tensors(tmp_path, {extra: torch.ones(64)} if extra else {})
    with pytest.raises(InputError, match=cause):
        open_checkpoint(tmp_path)


def test_a_value_head_and_old_constants_are_no_obstacle(tmp_path):
    model = tiny.model("gpt2")
    names = ("v_head.summary.weight", "transformer.h.0.attn.masked_bias")
    add_tensors(tiny.save(tmp_path, model), {name: torch.ones(1) for name in names})
    torch.testing.assert_close(open_checkpoint(tmp_path).merged().state_dict(), model.state_dict())


def test_a_head_of_its_own_is_not_called_tied(tmp_path):
    edit_config(tiny.save(tmp_path, tiny.model("qwen2")), tie_word_embeddings=True)
    model = open_checkpoint(tmp_path).merged()
    assert not model.config.tie_word_embeddings
    assert torch.equal(model.lm_head.weight, tiny.model("qwen2").lm_head.weight)


def test_a_folder_without_a_tokenizer_is_refused(tmp_path):
    tiny.model().save_pretrained(tmp_path)
    with pytest.raises(InputError, match="tokenizer"):
        open_checkpoint(tmp_path)


def test_an_encoder_is_refused(tmp_path):
    transformers.BertConfig(architectures=["BertForMaskedLM"]).save_pretrained(tmp_path)
    with pytest.raises(InputError, match="not a causal language model"):
        open_checkpoint(tmp_path)


def test_half_precision_is_loaded_as_float32_where_it_is_slow(tmp_path, monkeypatch):
    monkeypatch.setattr("unlearner.models.budget.is_quick_in_bfloat16", lambda _: False)
    lm = open_checkpoint(tiny.save(tmp_path, tiny.model().bfloat16()), "cpu").load()
    assert {weight.dtype for weight in lm.model.parameters()} == {torch.float32}


@pytest.mark.parametrize(
    ("gpus", "mps", "expected"), [(2, False, "cuda:0"), (0, True, "mps"), (0, False, "cpu")]
)
def test_the_best_device_present_is_chosen(monkeypatch, gpus, mps, expected):
    monkeypatch.setattr(torch.cuda, "device_count", lambda: gpus)
    monkeypatch.setattr(torch.backends.mps, "is_available", lambda: mps)
    assert str(devices.choose_device()) == expected
    with pytest.raises(InputError, match="no device"):
        devices.choose_device("cuda:7")


def test_a_dropped_download_gives_one_message(monkeypatch):
    def dropped(*_, **__):
        raise ConnectionResetError

    monkeypatch.setattr("huggingface_hub.snapshot_download", dropped)
    with pytest.raises(RunError, match="download of owner/name broke off"):
        open_checkpoint("owner/name")


def test_offline_the_cache_need_not_hold_the_licence(monkeypatch, random_model):
    def cached(name, allow_patterns, **_):
        if any("LICEN" in pattern for pattern in allow_patterns):
            raise LocalEntryNotFoundError("The snapshot is incomplete.")
        return random_model

    monkeypatch.setattr("huggingface_hub.snapshot_download", cached)
    assert open_checkpoint("owner/name").load().depth == 2
