"""No GPU runs these. They check our side, with the card's answers written in."""

import pytest
import tiny
import torch
import transformers

import unlearner
from unlearner import Hardware, InputError, RunError
from unlearner.models import devices, open_checkpoint
from unlearner.models.checkpoints import loading
from unlearner.models.local import LocalModel
from unlearner.pipeline.failures import failures_explained

WITH_LAYER_NORM = ["gpt2", "bloom", "gpt_neox", "opt", "falcon", "phi", "stablelm"]


def with_layer_norm(family):
    if family in ("gpt2", "bloom"):
        return tiny.model(family)
    sizes = {"hidden_size": 32, "num_hidden_layers": 2, "num_attention_heads": 4}
    sizes |= {"intermediate_size": 64, "vocab_size": len(tiny.tokenizer())}
    extra = {
        "opt": {"ffn_dim": 64, "word_embed_proj_dim": 32},
        "stablelm": {"num_key_value_heads": 4},
    }
    config = transformers.AutoConfig.for_model(family, **sizes, **extra.get(family, {}))
    return transformers.AutoModelForCausalLM.from_config(config)


@pytest.mark.parametrize("family", WITH_LAYER_NORM)
def test_layer_norm_runs_in_bfloat16_and_is_saved_so(family, record_files, tmp_path):
    folder = tiny.save(tmp_path / "in", with_layer_norm(family).bfloat16())
    options = {"method": "npo", "settings": {"epochs": 1, "early_stop": False}, "audit": False}
    options |= {"hardware": Hardware(bfloat16=True), "device": "cpu", **record_files}
    saved = unlearner.forget(model=folder, out=tmp_path / "out", **options).model_dir
    new = transformers.AutoModelForCausalLM.from_pretrained(saved, dtype="auto")
    assert {weight.dtype for weight in new.parameters()} == {torch.bfloat16}
    assert (saved / "model.safetensors").stat().st_size == (
        (folder / "model.safetensors").stat().st_size
    )


def test_loaded_weights_are_not_counted_twice(random_model, monkeypatch):
    monkeypatch.setattr(loading, "free_bytes", lambda _: 10**9)
    checkpoint = open_checkpoint(random_model)
    model = LocalModel(checkpoint, checkpoint.budget())
    model.loaded()
    monkeypatch.setattr(loading, "free_bytes", lambda _: 0)
    assert not model.obstacle_to_changing(1)


def test_the_callers_model_is_copied_straight_to_the_chosen_device():
    network = tiny.model().bfloat16()
    duplicate = loading.independent_copy(network, torch.device("meta"), torch.float32)
    tensors = [*duplicate.parameters(), *duplicate.buffers()]
    assert {(t.device.type, t.dtype) for t in tensors} == {("meta", torch.float32)}
    assert duplicate.lm_head.weight is duplicate.get_input_embeddings().weight


def test_under_torchrun_each_process_has_its_own_gpu(monkeypatch):
    monkeypatch.setattr(torch.cuda, "device_count", lambda: 2)
    monkeypatch.setenv("WORLD_SIZE", "2")
    monkeypatch.setenv("LOCAL_RANK", "1")
    assert str(devices.choose_device("cuda")) == "cuda:1"
    with pytest.raises(InputError, match="GPU of its own"):
        devices.choose_device("cuda:0")


def test_each_card_is_asked_about_bfloat16(monkeypatch):
    cards = {"cuda:0": (7, 5), "cuda:1": (8, 6)}
    monkeypatch.setattr(torch.cuda, "get_device_capability", cards.get)
    assert list(map(devices.is_quick_in_bfloat16, cards)) == [False, True]


def test_running_out_of_memory_gives_one_message_on_every_device(monkeypatch):
    with pytest.raises(RunError, match="Memory ran out"), failures_explained():
        torch.empty(1 << 50)
    with pytest.raises(RunError, match="Memory ran out"), failures_explained():
        raise RuntimeError("MPS backend out of memory (MPS allocated: 9 GB)")
    monkeypatch.setattr(torch.backends.mps, "is_available", lambda: True)
    monkeypatch.setattr(torch.mps, "empty_cache", lambda: emptied.append(True))
    emptied = []
    devices.return_freed_memory()
    assert emptied
