"""A model that the caller has loaded is copied, however it was wrapped, and never changed."""

import pytest
import tiny
import torch
from accelerate import dispatch_model
from peft import LoraConfig, get_peft_model

import unlearner
from unlearner import InputError
from unlearner.models import open_checkpoint

QUICK = {"method": "ga", "audit": False}
SETTINGS = {"epochs": 1, "early_stop": False, "lr": 0.01}
TOKENS = torch.arange(3, 20)[None]


def dispatched(network):
    return dispatch_model(network, {"": "cpu"}, force_hooks=True)


def dispatched_with_an_adapter(network):
    return get_peft_model(dispatched(network), LoraConfig(init_lora_weights=False)).eval()


def patched(network):
    for block in network.model.layers:
        block.mlp.forward = lambda states, usual=block.mlp.forward: usual(states)
    return network


@pytest.mark.parametrize("wrap", [dispatched, dispatched_with_an_adapter, patched])
@pytest.mark.parametrize("tune", ["lora", "full"])
def test_the_callers_model_and_tokenizer_stay_as_they_were(wrap, tune, record_files, tmp_path):
    def state():
        weights = {n: (w.tolist(), w.requires_grad, w.grad) for n, w in network.named_parameters()}
        return weights, network(TOKENS).logits.tolist(), tokenizer.backend_tokenizer.to_str()

    network, tokenizer = wrap(tiny.model()), tiny.tokenizer()
    tokenizer.backend_tokenizer.enable_truncation(7)
    before, settings = state(), SETTINGS | {"tune": tune}
    done = unlearner.forget(
        model=network, tokenizer=tokenizer, out=tmp_path, settings=settings, **QUICK, **record_files
    )
    assert state() == before
    new = open_checkpoint(done.model_dir).load().model
    assert not torch.allclose(new(TOKENS).logits, network(TOKENS).logits, atol=1e-3)


def test_a_copy_runs_none_of_the_callers_modules():
    network = dispatched(patched(tiny.model()))
    network.model.layers[0].compile(backend="eager")
    lm, expected = open_checkpoint((network, tiny.tokenizer())).load(), tiny.model()(TOKENS).logits
    for weight in network.parameters():
        weight.data.fill_(torch.nan)
    torch.testing.assert_close(lm.model(TOKENS).logits, expected, atol=1e-4, rtol=0)


def test_an_offloaded_model_is_refused_in_one_line(tmp_path):
    network = tiny.model("qwen2")
    places = dict.fromkeys(
        ["model.embed_tokens", "model.norm", "model.rotary_emb", "lm_head"], "cpu"
    )
    places |= {"model.layers.0": "cpu", "model.layers.1": "disk"}
    dispatch_model(network, places, offload_dir=tmp_path)
    with pytest.raises(InputError, match="offloaded"):
        open_checkpoint((network, tiny.tokenizer()))
