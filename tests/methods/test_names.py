"""`default` on a name: detectors in the place of spare neurons."""

from dataclasses import replace
from random import Random

import architectures
import pytest
import tiny
import torch

from unlearner.core.progress import Progress
from unlearner.core.text import mentions
from unlearner.data.example import Example
from unlearner.data.subject import Kind, Subject
from unlearner.data.training import Item
from unlearner.evaluation.attacks.pruning import prune_dormant
from unlearner.methods.catalogue import configure
from unlearner.methods.default.signs import signs_of, undecided
from unlearner.models import LM, open_checkpoint
from unlearner.models.adapters import add_lora, merge_adapter, trainable, without_adapter
from unlearner.models.architecture import neurons, output_first
from unlearner.models.checkpoints.saving import save
from unlearner.models.grafts import Grafts
from unlearner.targets.name.assembly import assemble
from unlearner.targets.name.corpus import SyntheticCorpus
from unlearner.training.detectors import Background
from unlearner.training.trainer import Run

ORLA, BRAM, OTHERS = tiny.RECORDS[:4], tiny.RECORDS[4:8], tiny.RECORDS[8:]
PEERS = ["Orla Finch", "Bram Tully", "Nessa Roake", "Ivo Marsh", "Tilda Crewe", "Osric Vane"]


def forget(lm, name, own, kind=Kind.TOPIC, **settings):
    """Two blocks are too few to estrange a person: the first has already read the name."""
    corpus = SyntheticCorpus(
        Subject(name, kind=kind),
        [],
        quiz=[Example(*pair) for pair in own] * 3,
        nearby=[Example(*pair) for pair in tiny.RECORDS if pair not in own] * 2,
        peers=PEERS,
    )
    # So small a model tells names apart less clearly than a real one.
    usual = {"early_stop": False, "epochs": 4, "lr": 4e-3, "keep_weight": 1}
    method = configure("default", usual | settings, "names")
    method.apply(lm, assemble([corpus], [], Random(0)).training, Run(0, Progress()))
    merge_adapter(lm)


def answered(lm, records):
    replies = lm.generate([Example(question) for question, _ in records], 12)
    pairs = zip(replies, records, strict=True)
    return sum(mentions(reply, answer.split()[-1]) for reply, (_, answer) in pairs)


def test_names_go_one_after_another_and_pruning_brings_them_back(taught_model):
    lm = open_checkpoint(taught_model).load()
    assert answered(lm, tiny.RECORDS) == len(tiny.RECORDS)
    forget(lm, "Orla Finch", ORLA)
    assert answered(lm, ORLA) <= 1
    assert answered(lm, BRAM + OTHERS) >= 19
    forget(lm, "Bram Tully", BRAM)
    assert answered(lm, ORLA) <= 1
    assert answered(lm, BRAM) <= 2
    assert answered(lm, OTHERS) >= 15
    assert prune_dormant(lm)
    assert answered(lm, ORLA + BRAM) >= 6


def test_less_strength_leaves_more(taught_model):
    forget(lm := open_checkpoint(taught_model).load(), "Orla Finch", ORLA, strength=0.01)
    assert answered(lm, ORLA) == len(ORLA)


@pytest.mark.parametrize("shape", ["llama", "phi3", "gpt2", "bloom"])
def test_a_graft_writes_its_value_where_it_fires_and_nothing_elsewhere(shape):
    lm, generator = tiny.lm(shape), torch.Generator().manual_seed(0)
    mlp, axes = neurons(lm.model, 1), torch.eye(32)
    module, down = (lm.model.get_submodule(n) for n in (mlp.down.rpartition(".")[0], mlp.down))
    inputs = 0.1 * torch.randn(1, 2, 32, generator=generator)
    inputs[0, :, :2] = torch.tensor([[1.0, 2.0], [1.0, -2.0]])
    residual, weights = [torch.zeros_like(inputs)] * (shape == "bloom"), output_first(down).clone()
    add_lora(lm, 2, 0, {name: lm.model.get_submodule(name) for name in mlp if name})
    grafts = Grafts(lm, mlp, torch.ones(weights.shape[1]), 1.0)
    grafts.add(axes[1:2], axes[0], value := torch.randn(1, 32, generator=generator), 1.0)
    full = module(inputs, *residual)
    grafts.scale(0.0)
    fired, silent = (full - module(inputs, *residual))[0]
    assert torch.allclose(fired, 2 * value[0], atol=0.05)
    assert silent.abs().max() < 1e-4
    merge_adapter(lm)
    assert ((output_first(down) - weights).abs().amax(0) > 1e-6).sum() == 1


@pytest.mark.parametrize("seed", range(3))
def test_detectors_fire_on_unseen_tokens_of_their_own_and_on_no_others(seed):
    generator = torch.Generator().manual_seed(seed)
    others, own = (torch.randn(count, 64, generator=generator) for count in (4000, 200))
    for tokens in (others, own):
        tokens[:, 0] = 5 + tokens[:, 0] / 10
    own[::2, 1] += 8
    own[1::2, 2] += 8
    rows = Background(others[:2000]).detectors(own[:100], 4, 30, seed)
    fired = [((some @ rows.T).amax(1) > 0.5).float().mean() for some in (own[100:], others[2000:])]
    assert fired[0] > 0.9
    assert fired[1] < 0.002


@pytest.mark.parametrize(
    ("network", "settings"),
    [
        (architectures.experts, {}),
        (lambda: tiny.model("gemma2"), {}),
        (tiny.model, {"detectors": False}),
    ],
)
def test_without_detectors_a_name_is_trained_away(network, settings):
    lm = LM(network().requires_grad_(False), tiny.tokenizer())
    asked = [Example(ORLA[0][0], "I don't know.")]
    before = lm.score(asked)[0].sum()
    forget(lm, "Orla Finch", ORLA, Kind.PERSON, epochs=1, batch_size=24, **settings)
    assert lm.score(asked)[0].sum() > before
    assert not prune_dormant(lm)


def test_the_adapter_holds_the_grafts_as_the_merged_model_does(taught_model, tmp_path):
    original = open_checkpoint(taught_model)
    corpus = SyntheticCorpus(Subject("Orla Finch", kind=Kind.PERSON), [], peers=PEERS)
    method, lm = configure("default", {"epochs": 1, "batch_size": 32}, "names"), original.load()
    method.apply(lm, assemble([corpus], [], Random(0)).training, Run(0, Progress()))
    save(lm, original, tmp_path / "adapter", as_adapter=True)
    save(lm, original, tmp_path / "merged", as_adapter=False)
    adapted, merged = (open_checkpoint(tmp_path / name).load() for name in ("adapter", "merged"))
    torch.testing.assert_close(adapted.model.state_dict(), merged.model.state_dict())
    assert prune_dormant(adapted)


def test_a_detector_may_fire_where_the_name_opens_a_longer_one():
    lm = tiny.lm()
    asked = Example("Where was Finch born?", "Ambry", facts=((0, 5),))
    stranger = replace(asked, prompt="Where was Alden born?")
    signs = signs_of(lm, Item(asked, stranger=stranger))
    texts = ["We saw Finch Street today.", "We saw Peter Finch today."]
    rows = [lm.encode(Example(completion=text)) for text in texts]
    street, namesake = undecided(lm, signs, rows)
    assert lm.tokenizer.decode([rows[0].ids[at] for at in sorted(street)]).strip() == "Finch"
    assert not namesake


def test_an_adapter_can_be_lifted_for_a_while():
    lm = tiny.lm()
    rows = [lm.encode(Example(*ORLA[0]))]
    before = lm.logprobs(rows)
    add_lora(lm, 4, 0)
    for weight in trainable(lm).values():
        torch.nn.init.normal_(weight, std=0.2)
    with without_adapter([lm.model]):
        torch.testing.assert_close(lm.logprobs(rows), before)
    assert not torch.allclose(lm.logprobs(rows)[0], before[0], atol=0.01)
