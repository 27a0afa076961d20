"""The speed benchmark compares like with like."""

import copy

import plain
import pytest
import tiny
import torch

from unlearner import Progress
from unlearner.data.example import Example
from unlearner.methods.catalogue import configure
from unlearner.models import LM
from unlearner.models.adapters import trainable
from unlearner.targets.base import DataNeeds
from unlearner.targets.records.assembly import assemble
from unlearner.training.trainer import Gradients, Run


@pytest.mark.parametrize(("name", "loss"), [("npo", plain.npo_loss), ("rmu", plain.rmu_loss)])
def test_both_compute_the_same_loss_and_gradient(name, loss):
    reference = tiny.model(num_hidden_layers=12).requires_grad_(False)
    lm = LM(copy.deepcopy(reference), tiny.tokenizer())
    sets = tiny.RECORDS[:8], tiny.RECORDS[8:]
    forget, retain = ([Example(*pair) for pair in pairs] for pairs in sets)
    data = assemble(lm, forget, retain, DataNeeds(False, False, False), 0, Progress())
    method = configure(name, {"tune": "full"} | ({"scale": plain.SCALE} if name == "rmu" else {}))
    terms = method.terms(lm, data.training, Run(0, Progress()))
    method.unfreeze(lm, 0)
    weights = trainable(lm)
    # Away from the original, where NPO's reference would cancel out.
    for weight in weights.values():
        weight.data += 0.01 * torch.randn_like(weight)
    ours = sum(Gradients(lm).add(terms))

    model = copy.deepcopy(reference)
    model.load_state_dict(lm.model.state_dict())
    theirs = list(model.parameters()) if name == "npo" else plain.rmu_weights(model)
    for weight in theirs:
        weight.requires_grad_(True)
    rows = [[{"question": q, "answer": a} for q, a in pairs] for pairs in sets]
    padded = [plain.collate([plain.encode(lm.tokenizer, row) for row in some]) for some in rows]
    expected = loss(model, reference, *padded)
    expected.backward()
    assert ours == pytest.approx(expected.item(), rel=1e-5)
    for mine, other in zip(weights.values(), theirs, strict=True):
        assert (mine.grad - other.grad).norm() < 1e-3 * other.grad.norm()
