import copy

import pytest
import tiny
import torch
import transformers

from unlearner.models.architecture import expert_weights
from unlearner.models.precision import quantise, rounded

WIDTH, INNER, EXPERTS = 32, 40, 3
MIXTURES = {
    "MixtralConfig": {"num_local_experts": EXPERTS},
    "Qwen3MoeConfig": {"num_experts": EXPERTS, "moe_intermediate_size": INNER},
    "GptOssConfig": {"num_local_experts": EXPERTS},
    "Llama4TextConfig": {"num_local_experts": EXPERTS, "intermediate_size_mlp": INNER},
}


def mixture(name):
    config = getattr(transformers, name)(
        vocab_size=len(tiny.tokenizer()),
        hidden_size=WIDTH,
        intermediate_size=INNER,
        num_hidden_layers=2,
        num_attention_heads=4,
        num_key_value_heads=2,
        head_dim=8,
        num_experts_per_tok=2,
        **MIXTURES[name],
    )
    torch.manual_seed(0)
    return transformers.AutoModelForCausalLM.from_config(config)


@pytest.mark.parametrize("name", MIXTURES)
def test_fused_experts_are_rounded_along_their_inputs(name):
    model = mixture(name)
    original = copy.deepcopy(model)
    before = expert_weights(original)
    up, down = (EXPERTS, 2 * INNER, WIDTH), (EXPERTS, WIDTH, INNER)
    assert [tuple(weight.shape) for weight in before.values()] == [up, down] * 2

    quantise(model, 4)
    for path, fused in expert_weights(model).items():
        assert not model.get_parameter(path).equal(original.get_parameter(path))
        assert fused.equal(torch.stack([rounded(matrix, 4) for matrix in before[path]]))


def test_convolutions_are_not_taken_for_experts():
    model = tiny.model("mamba")
    assert any(weight.ndim == 3 for weight in model.parameters())
    assert not expert_weights(model)
