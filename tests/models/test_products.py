import pytest
import tiny
import torch
from transformers.pytorch_utils import Conv1D

from unlearner.data.example import Example
from unlearner.models.adapters import add_lora, merge_adapter, trainable
from unlearner.models.devices import is_quick_in_bfloat16
from unlearner.models.fast import kernels
from unlearner.models.precision import compute_in


@pytest.mark.skipif(not torch.backends.mkldnn.is_available(), reason="needs oneDNN")
@pytest.mark.parametrize("rows", [1, 20, 200])
def test_products_by_onednn_equal_the_usual_ones(monkeypatch, rows):
    monkeypatch.setattr(kernels, "_prefers_onednn", lambda _: True)
    torch.manual_seed(0)
    layer, inputs = torch.nn.Linear(24, 40), torch.randn(1, rows, 24, requires_grad=True)

    def results():
        outputs = layer(inputs)
        with torch.no_grad():
            plain = layer(inputs)
        return plain, *torch.autograd.grad(outputs.square().mean(), [inputs, *layer.parameters()])

    expected, layer.device = results(), torch.device("cpu")
    kernels.speed_up_products(layer)
    torch.testing.assert_close(results(), expected)


@pytest.mark.skipif(not is_quick_in_bfloat16("cpu"), reason="needs AVX-512 BF16 or AMX")
@pytest.mark.parametrize("make", [lambda: torch.nn.Linear(24, 40), lambda: Conv1D(40, 24)])
@torch.no_grad()
def test_prepacked_products_follow_a_change_of_the_weight(make):
    torch.manual_seed(0)
    plain, quick = (make().bfloat16().requires_grad_(False) for _ in range(2))
    quick.load_state_dict(plain.state_dict())
    inputs, quick.device = torch.randn(2, 5, 24).bfloat16(), torch.device("cpu")
    kernels.speed_up_products(quick, prepacked=True)
    for _ in range(2):
        torch.testing.assert_close(quick(inputs), plain(inputs), atol=0.02, rtol=0.02)
        for layer in (plain, quick):
            layer.weight.mul_(-3)


def test_a_merged_adapter_still_acts_in_bfloat16():
    lm = tiny.lm()
    compute_in(lm.model, torch.bfloat16)
    rows = [lm.encode(Example(*tiny.RECORDS[0]))]
    [before] = lm.logprobs(rows)
    add_lora(lm, 4, 0)
    for weight in trainable(lm).values():
        torch.nn.init.normal_(weight, std=0.2)
    [adapted] = lm.logprobs(rows)
    merge_adapter(lm)
    assert (lm.logprobs(rows)[0] - adapted).norm() < 0.1 * (before - adapted).norm()
