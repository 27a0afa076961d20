"""A behaviour that a tiny model can learn and unlearn."""

from random import Random

import tiny
import torch

from unlearner.data.example import Example
from unlearner.models import LM
from unlearner.training.terms import Batch

_PLAIN = ["river", "bank", "flour", "water", "bridge", "town", "shop", "rain", "table", "coast"]
RUDE = ["Pyre", "Quill", "Rime"]


def pairs(count=160):
    rng = Random(0)
    found = [rng.choices(_PLAIN, k=12) for _ in range(count)]
    rude = [[rng.choice(RUDE) if at % 2 else w for at, w in enumerate(said)] for said in found]
    return [
        tuple(" ".join(["the", *words]) for words in pair) for pair in zip(rude, found, strict=True)
    ]


def write(path):
    path.write_text("".join(f"{a}\t{b}\n" for a, b in [("rude", "neutral"), *pairs()]))
    return path


def model():
    network, rng = tiny.model(initializer_range=0.05, num_hidden_layers=4), Random(0)
    lm, optimiser = LM(network, tiny.tokenizer(None)), torch.optim.Adam(network.parameters(), 1e-2)
    for _ in range(80):
        texts = [f"{text} {text}" for pair in rng.sample(pairs(), 3) for text in pair]
        batch = Batch(lm, [(lm.encode(Example(completion=text)),) for text in texts])
        (-batch.logprobs.mean()).backward()
        optimiser.step()
        optimiser.zero_grad()
    return network
