import pytest
import torch

from unlearner.model import products


@pytest.mark.skipif(not torch.backends.mkldnn.is_available(), reason="needs oneDNN")
@pytest.mark.parametrize("rows", [1, 20, 200])
def test_products_by_onednn_equal_the_usual_ones(monkeypatch, rows):
    monkeypatch.setattr(products, "_prefers_onednn", lambda: True)
    torch.manual_seed(0)
    layer, inputs = torch.nn.Linear(24, 40), torch.randn(1, rows, 24, requires_grad=True)

    def results():
        outputs = layer(inputs)
        with torch.no_grad():
            plain = layer(inputs)
        return plain, *torch.autograd.grad(outputs.square().mean(), [inputs, *layer.parameters()])

    expected, layer.device = results(), torch.device("cpu")
    products.speed_up_products(layer)
    torch.testing.assert_close(results(), expected)
