from random import Random

import pytest
import tiny
import torch

from unlearner import Hardware, Progress
from unlearner.data.example import Example
from unlearner.data.training import ForgetItem, TrainingData
from unlearner.methods.catalogue import configure
from unlearner.methods.default import subspace
from unlearner.models import Encoded, open_checkpoint
from unlearner.models.budget import Budget
from unlearner.models.checkpoints.saving import save
from unlearner.training.stopping import EarlyStopping, ValidationScores
from unlearner.training.terms import Term
from unlearner.training.trainer import Run

EXAMPLES = [Example(question, answer) for question, answer in tiny.RECORDS[:8]]
DATA = TrainingData([ForgetItem(example) for example in EXAMPLES], [])


def likelihood(lm):
    return float(torch.cat(lm.logprobs([lm.encode(example) for example in EXAMPLES])).mean())


def test_small_updates_survive_a_bfloat16_checkpoint(tmp_path):
    settings = {"tune": "full", "lr": 1e-5, "epochs": 5, "batch_size": 8, "early_stop": False}
    method, exact, falls = configure("ga", settings), Hardware(bfloat16=False), []
    for dtype in (torch.bfloat16, torch.float32):
        folder = tiny.save(tmp_path / str(dtype), tiny.model().bfloat16().to(dtype))
        original = open_checkpoint(folder)
        lm = original.load(original.budget(method.needs(original.outline)))
        before = likelihood(lm)
        method.apply(lm, DATA, Run(0, Progress()))
        save(lm, original, folder / "new", as_adapter=False)
        falls.append(before - likelihood(open_checkpoint(folder / "new", hardware=exact).load()))
    assert falls[0] > 1e-3
    assert falls[0] == pytest.approx(falls[1], rel=0.25)


def test_the_update_does_not_depend_on_how_a_batch_is_packed():
    results = []
    for size in (512, 30):
        lm = tiny.lm()
        lm.budget = Budget(pack_tokens=size)
        configure("ga", {"batch_size": 8, "early_stop": False}).apply(lm, DATA, Run(0, Progress()))
        results.append(likelihood(lm))
    assert results[0] == pytest.approx(results[1], abs=1e-4)


@pytest.mark.parametrize(("count", "size"), [(1, 4), (9, 4), (12, 4), (10, 3)])
def test_each_epoch_meets_every_sample_once(count, size):
    term = Term("forget", list(range(count)), None, size)
    steps = range(term.steps_per_epoch, 2 * term.steps_per_epoch)
    assert sorted(sample for step in steps for sample in term.batch(step, 3)) == list(range(count))


def reviewed(standings):
    """One weight that rises by one at each step, reviewed at every other step."""
    weights, remaining = {"w": torch.zeros(())}, iter(standings)
    stopping = EarlyStopping(
        20, lambda: ValidationScores(*next(remaining)), 2, 2, cool_down=3, roll_back_below=0.7
    )
    stopping.remember(weights)
    step = 0
    while step < stopping.last_step:
        weights["w"] += 1
        step += 1
        stopping.review(step, weights)
    return stopping, step, float(weights["w"])


def test_it_cools_down_and_stops_once_the_probes_are_forgotten():
    stopping, steps, weight = reviewed([(0.5, 1), (0.1, 1), (0, 1)])
    assert (steps, weight) == (7, 7)
    assert stopping.lr_multiplier(6) < stopping.lr_multiplier(5) < stopping.lr_multiplier(3) == 1


def test_without_a_retain_term_it_stops_once_half_of_the_retain_probes_are_lost():
    remaining = iter([ValidationScores(1, 0.5), ValidationScores(1, 0.4)])
    stopping = EarlyStopping(20, lambda: next(remaining), 2, 2, stop_below=0.5)
    for step in range(1, 5):
        assert not stopping.review(step, {})
    assert stopping.last_step == 4


def test_it_rolls_back_when_the_retain_set_suffers():
    stopping, steps, weight = reviewed([(0.5, 1), (0, 0.5), (0, 0.9), (0, 0.9)])
    assert (steps, weight, stopping.retain_factor) == (9, 7, 2)


def test_damage_at_the_last_step_is_rolled_back_too():
    stopping, steps, weight = reviewed([(0, 1), (0, 0.1)])
    assert (steps, weight) == (5, 2)
    assert "restored" in stopping.reason


@pytest.mark.parametrize("widest", [2560, 24])
def test_an_aimed_adapter_reads_the_forget_text_and_hardly_the_rest(monkeypatch, widest):
    monkeypatch.setattr(subspace, "_MAX_BLOCK_WIDTH", widest)
    lm, rng = tiny.lm(), Random(0)

    def rows(tokens):
        return [Encoded(tuple(rng.choices(tokens, k=12)), tuple(range(1, 12))) for _ in range(30)]

    @torch.no_grad()
    def read(tokens):
        lm.logits(rows(tokens))

    retained, forgotten = range(300, 306), range(400, 403)
    with configure("default", {"rank": 2}).unfreezing(lm, 0, [rows(forgotten)], has_retain=True):
        read(retained)
    reader, energies = lm.model.model.layers[0].mlp.down_proj.lora_A["default"], []
    reader.register_forward_hook(
        lambda module, inputs, output: energies.append(output.square().mean())
    )
    read(retained)
    read(forgotten)
    assert energies[1] > 5 * energies[0]
    assert not reader.weight.requires_grad
