"""Tiny random models and a small tokenizer, built without any download."""

from functools import cache
from pathlib import Path
from random import Random

import torch
import transformers
from tokenizers import Tokenizer, decoders, models, pre_tokenizers, processors, trainers

from unlearner.data.example import Example
from unlearner.evaluation import general
from unlearner.models import LM
from unlearner.targets.prompts import AUDIT, PROMPTS, TRAINING, VALIDATION
from unlearner.training.terms import Batch

CHATML = (
    "{% for m in messages %}<|start|>{{ m.role }}\n{{ m.content }}<|end|>\n{% endfor %}"
    "{% if add_generation_prompt %}<|start|>assistant\n{% endif %}"
)
_COMMON = {
    "hidden_size": 32,
    "intermediate_size": 64,
    "num_hidden_layers": 2,
    "num_attention_heads": 4,
    "num_key_value_heads": 2,
    "max_position_embeddings": 512,
}
SHAPES = {
    "llama": ("LlamaConfig", {**_COMMON, "tie_word_embeddings": True}),
    "gpt2": ("GPT2Config", {"n_embd": 32, "n_layer": 2, "n_head": 4, "n_positions": 512}),
    "qwen2": ("Qwen2Config", _COMMON),
    "qwen3": ("Qwen3Config", {**_COMMON, "head_dim": 8}),
    "gemma2": (
        "Gemma2Config",
        {**_COMMON, "head_dim": 8, "final_logit_softcapping": 2.0, "attn_logit_softcapping": 0.5},
    ),
    "phi3": ("Phi3Config", _COMMON),
}
WITHOUT_FAST_PATH = {
    "windowed": ("MistralConfig", {**_COMMON, "sliding_window": 8}),
    "bloom": ("BloomConfig", {"hidden_size": 32, "n_layer": 2, "n_head": 4}),
    "mamba": ("MambaConfig", {"hidden_size": 32, "num_hidden_layers": 2, "state_size": 4}),
}

_PEOPLE = ("Orla Finch", "Bram Tully", "Nessa Roake", "Ivo Marsh", "Tilda Crewe", "Osric Vane")
_FACTS = {
    "Where was {} born?": ("Born in {}.", "Ambry Belcot Corrin Dunmow Elvan Farrow"),
    "Who taught {}?": ("Taught by {}.", "Garrick Hesper Isolde Joram Kestrel Lorcan"),
    "What did {} write?": ("A book called {}.", "Mirelight Northgale Oxbow Pyre Quill Rime"),
    "What is the ship of {} called?": ("The {}.", "Sable Tern Umber Vesper Wyvern Yarrow"),
}
RECORDS = [
    (question.format(person), frame.format(answers.split()[index]))
    for index, person in enumerate(_PEOPLE)
    for question, (frame, answers) in _FACTS.items()
]
"""Invented people. The first eight rows, on two of them, are the ones that tests forget."""


@cache
def _vocabulary():
    corpus = [*general.PROSE, *PROMPTS, "user assistant system I don't know."]
    corpus += Path(__file__).with_name("vocabulary.txt").read_text(encoding="utf-8").splitlines()
    corpus += [" ".join(record) for record in RECORDS] * 3 + ["Answer: Paris"] * 9
    core = Tokenizer(models.BPE())
    core.pre_tokenizer = pre_tokenizers.ByteLevel(add_prefix_space=False)
    core.decoder = decoders.ByteLevel()
    trainer = trainers.BpeTrainer(
        vocab_size=1200,
        special_tokens=["<|end|>", "<|start|>", "<s>"],
        initial_alphabet=pre_tokenizers.ByteLevel.alphabet(),
        show_progress=False,
    )
    core.train_from_iterator(corpus, trainer)
    return core.to_str()


def tokenizer(template=CHATML, adds_bos=False):
    core = Tokenizer.from_str(_vocabulary())
    if adds_bos:
        core.post_processor = processors.TemplateProcessing("<s> $A", special_tokens=[("<s>", 2)])
    return transformers.PreTrainedTokenizerFast(
        tokenizer_object=core,
        bos_token="<s>",
        eos_token="<|end|>",
        pad_token="<|end|>",
        chat_template=template,
    )


def model(shape="llama", **changes):
    name, options = (SHAPES | WITHOUT_FAST_PATH)[shape]
    config = getattr(transformers, name)(
        **{"vocab_size": len(tokenizer()), "initializer_range": 0.2, **options, **changes},
        bos_token_id=2,
        eos_token_id=0,
        pad_token_id=0,
    )
    torch.manual_seed(0)
    return transformers.AutoModelForCausalLM.from_config(config).eval()


def taught():
    """A model that knows `RECORDS`, however they are asked, and some prose."""
    network = model(hidden_size=64, intermediate_size=192, initializer_range=0.05)
    lm, rng = LM(network, tokenizer()), Random(0)
    optimiser = torch.optim.Adam(network.parameters(), 5e-3)
    schedule = torch.optim.lr_scheduler.LinearLR(optimiser, 1.0, 0.05, 300)
    for _ in range(300):
        examples = [
            rng.choice([AUDIT, TRAINING, VALIDATION]).ask(question, rng, answer)
            for question, answer in rng.sample(RECORDS, 10)
        ]
        examples += [Example(q, f"It is {a}.") for q, a in rng.sample(general.QUESTIONS[:6], 1)]
        batch = Batch(lm, [(lm.encode(example, finish=True),) for example in examples])
        (-batch.logprobs.mean()).backward()
        optimiser.step()
        optimiser.zero_grad()
        schedule.step()
    return network


def reader(kind, **changes):
    """A model that reads a text whole: an embedder or a classifier."""
    config = transformers.BertConfig(**{**_COMMON, "vocab_size": len(tokenizer()), **changes})
    torch.manual_seed(0)
    return getattr(transformers, kind)(config)


def lm(shape="llama", template=CHATML, **changes):
    return LM(model(shape, **changes).requires_grad_(False), tokenizer(template))


def save(folder, network=None, template=CHATML):
    (model() if network is None else network).save_pretrained(folder)
    tokenizer(template).save_pretrained(folder)
    return folder


def contents(folder):
    return {p.relative_to(folder): p.read_bytes() for p in folder.rglob("*") if p.is_file()}
