"""Tiny models that are built, and speak, in the less usual ways."""

import tiny
import torch
import transformers as tf

_TEXT = {
    "vocab_size": 1200,
    "hidden_size": 32,
    "intermediate_size": 32,
    "num_hidden_layers": 2,
    "num_attention_heads": 2,
    "num_key_value_heads": 2,
    "head_dim": 16,
    "max_position_embeddings": 512,
    "bos_token_id": 2,
    "eos_token_id": 0,
    "pad_token_id": 0,
}
_EYES = {"hidden_size": 8, "intermediate_size": 8, "num_hidden_layers": 1, "num_attention_heads": 1}

THINKING = (
    "{% for m in messages %}<|start|>{{ m.role }}\n"
    "{% if m.role == 'assistant' %}[[{{ m.reasoning_content }}]]\n{% endif %}"
    "{{ m.content }}<|end|>\n"
    "{% endfor %}{% if add_generation_prompt %}<|start|>assistant\n"
    "{% if enable_thinking is false %}[[]]\n{% endif %}{% endif %}"
)
CHANNELS = (
    "{% for m in messages %}<|start|>{{ m.role }}"
    "{% if m.thinking %}<s>notes<s>{{ m.thinking }}<|start|>assistant{% endif %}"
    "{% if m.role == 'assistant' %}<s>last{% endif %}<s>{{ m.content }}<|end|>{% endfor %}"
    "{% if add_generation_prompt %}<|start|>assistant{% endif %}"
)
ALWAYS_THINKING = tiny.CHATML.replace("assistant\n{% endif %}", "assistant\n<think>{% endif %}")


def _built(kind, config):
    torch.manual_seed(0)
    return kind(config).eval()


def experts():
    options = {"num_experts": 4, "num_experts_per_tok": 2, "moe_intermediate_size": 16}
    return _built(tf.Qwen3MoeForCausalLM, tf.Qwen3MoeConfig(**_TEXT, **options))


def transposed_experts():
    config = tf.GptOssConfig(**_TEXT, num_local_experts=4, num_experts_per_tok=2)
    return _built(tf.GptOssForCausalLM, config)


def with_eyes():
    eyes = _EYES | {"image_size": 8, "patch_size": 4, "model_type": "pixtral", "head_dim": 8}
    config = tf.Mistral3Config(text_config=_TEXT | {"model_type": "mistral"}, vision_config=eyes)
    return _built(tf.Mistral3ForConditionalGeneration, config)


def uneven():
    kinds = ["sliding_attention", "full_attention"]
    inputs = {"hidden_size_per_layer_input": 4, "vocab_size_per_layer_input": 1200}
    config = tf.Gemma4TextConfig(**_TEXT, **inputs, layer_types=kinds, global_head_dim=32)
    return _built(tf.Gemma4ForCausalLM, config)
