"""Each loss and its gradient, against the paper's formula written out on five tokens."""

import math
from dataclasses import replace
from types import SimpleNamespace

import pytest
import torch

from unlearner.methods import Batch
from unlearner.methods.catalogue import configure
from unlearner.methods.representation import random_direction
from unlearner.models import Encoded
from unlearner.models.store import Store
from unlearner.training.reference import distribution, kl_loss, top_values

ROWS = [Encoded((0, 3, 1), (1, 2)), Encoded((0, 2, 4, 2), (1, 2, 3))]
TARGETS = [3, 1, 2, 4, 2]
PLACES = [(0, 1), (2, 3, 4)]
generator = torch.Generator().manual_seed(0)
THEN, NOW = torch.randn(2, 5, 5, generator=generator, dtype=torch.float64)


def batch(logits, reference=None):
    rows = ROWS
    if reference is not None:
        stored = map(Store().put, reference.split([2, 3]))
        rows = [replace(row, reference=value) for row, value in zip(ROWS, stored, strict=True)]
    lm = SimpleNamespace(logits=lambda _: logits, hidden_states=lambda *_: [logits], device="cpu")
    return Batch(lm, [(row,) for row in rows])


def softmax(z):
    return z.exp() / z.exp().sum()


def p(z, at):
    return softmax(z[at])[TARGETS[at]]


def log_sigmoid(x):
    return -torch.log(1 + torch.exp(-x))


def ratio(z, places):
    return sum(torch.log(p(z, at) / p(THEN, at)) for at in places)


def mean(term):
    return lambda z: [sum(term(z, at) for at in places) / len(places) for places in PLACES]


likelihood = mean(lambda z, at: p(z, at).log())


def flat(g, f):
    def loss(z):
        refusal, true = mean(p)(z)
        return [-g(refusal) + f(g(true))]

    return loss


def soft(target):
    return mean(lambda z, at: -(target(z, at) * softmax(z[at]).log()).sum())


def lowered(z, at):
    return softmax(THEN[at] - 10 * torch.eye(5)[TARGETS[at]])


def excluded(z, at):
    others = softmax(z[at].detach()) * (1 - torch.eye(5)[TARGETS[at]])
    return others / others.sum()


def preference(z):
    return [-20 * log_sigmoid(0.1 * (ratio(z, PLACES[0]) - ratio(z, PLACES[1])))]


def satimp(z, at):
    return (p(z, at) ** 5 * (1 - p(z, at))).detach() * p(z, at).log()


FORMULAS = [
    ("ga", {}, likelihood),
    ("grad-diff", {}, likelihood),
    ("refusal", {}, lambda z: [-value for value in likelihood(z)]),
    ("npo", {}, lambda z: [-20 * log_sigmoid(-0.1 * ratio(z, places)) for places in PLACES]),
    (
        "simnpo",
        {"delta": 1, "beta": 4.5},
        lambda z: [-2 / 4.5 * log_sigmoid(4.5 * (-value - 1)) for value in likelihood(z)],
    ),
    ("dpo", {}, preference),
    ("altpo", {}, preference),
    ("flat", {}, flat(lambda v: v.tanh() / 2, lambda u: u)),
    ("flat", {"divergence": "kl"}, flat(lambda v: v, lambda u: (u - 1).exp())),
    ("flat", {"divergence": "pearson"}, flat(lambda v: v, lambda u: u * u / 4 + u)),
    (
        "flat",
        {"divergence": "jensen-shannon"},
        flat(lambda v: (2 / (1 + (-v).exp())).log(), lambda u: -(2 - u.exp()).log()),
    ),
    ("undial", {}, soft(lowered)),
    ("ceu", {}, soft(excluded)),
    ("wga", {"beta": 2}, mean(lambda z, at: p(z, at).detach() ** 2 * p(z, at).log())),
    ("satimp", {}, mean(satimp)),
    ("pdu", {}, mean(lambda z, at: (max(z[at]) - sum(z[at]) / 5) ** 2)),
    ("sbu", {}, mean(lambda z, at: 4 * (0.2 * (0.2 / softmax(z[at] / 2)).log()).sum())),
    (
        "sbu",
        {"direction": "reverse", "temperature": 1},
        mean(lambda z, at: (softmax(z[at]) * (5 * softmax(z[at])).log()).sum()),
    ),
    (
        "adapter-merging",
        {},
        lambda z: [-20 * log_sigmoid(-0.1 * ratio(z, own) / len(own)) for own in PLACES],
    ),
]


def assert_same(ours, theirs):
    values = NOW.clone().requires_grad_(True)
    results = ours(values), torch.stack(theirs(values))
    torch.testing.assert_close(*results)
    gradients = [torch.autograd.grad(result.sum(), values)[0] for result in results]
    torch.testing.assert_close(*gradients)
    assert gradients[0].abs().max() > 1e-4


def loss_of(method):
    try:
        reference = method.reference(batch(THEN))
    except NotImplementedError:
        reference = None
    return lambda z: method.forget_loss(batch(z, reference))


@pytest.mark.parametrize(("name", "settings", "formula"), FORMULAS)
def test_forget_loss(name, settings, formula):
    assert_same(loss_of(configure(name, settings)), formula)


def test_npo_ignores_a_shift_of_all_logits():
    loss = loss_of(configure("npo", {}))
    torch.testing.assert_close(loss(NOW + 7), loss(NOW))
    assert loss(THEN).tolist() == pytest.approx([20 * math.log(2)] * 2)


def kl(z, at):
    return (softmax(THEN[at]) * (softmax(THEN[at]) / softmax(z[at])).log()).sum()


def test_kl_retain_term():
    assert_same(lambda z: kl_loss(batch(z, distribution(THEN))), mean(kl))


def test_duet():
    def huber(error):
        return error**2 / 2 if abs(error) < 1 else abs(error) - 0.5

    @mean
    def formula(z, at):
        top = sorted(range(5), key=lambda token: -THEN[at, token])[:3]
        return sum(huber(z[at, token] - THEN[at, token]) for token in top)

    assert_same(lambda z: configure("duet", {}).forget_loss(batch(z, top_values(THEN, 3))), formula)


@pytest.mark.parametrize(
    ("name", "length"), [("rmu", lambda at: 3), ("adaptive-rmu", lambda at: 3 * THEN[at].norm())]
)
def test_rmu(name, length):
    method, unit = configure(name, {"scale": 3, "layer": 0}), random_direction(5).double()
    assert float(unit.norm()) == pytest.approx(1)
    assert unit.min() >= 0
    assert_same(loss_of(method), mean(lambda h, at: ((h[at] - length(at) * unit) ** 2).sum() / 5))
    held = mean(lambda h, at: ((h[at] - THEN[at]) ** 2).sum() / 5)
    assert_same(lambda h: method.retain_loss(batch(h, THEN)), held)


def cosine(a, b):
    return (a * b).sum() / (a * a).sum().sqrt() / (b * b).sum().sqrt()


def test_cosine_rmu():
    method, unit = configure("cosine-rmu", {"layer": 0}), random_direction(5).double()
    assert_same(loss_of(method), mean(lambda h, at: 1 - cosine(h[at], unit)))
    held = mean(lambda h, at: 1 - cosine(h[at], THEN[at]))
    assert_same(lambda h: method.retain_loss(batch(h, THEN)), held)


def test_probe_direction(monkeypatch):
    """Two blocks, whose states are the logits and their squares."""
    method, probes = configure("probe-direction", {}), THEN[:2]
    both = lambda _, some: torch.stack([some.logits, some.logits**2], dim=1)  # noqa: E731
    monkeypatch.setattr(type(method), "states", both)
    assert_same(
        lambda h: method.projection_loss(probes, batch(h)),
        lambda h: [((x @ probes[0]) ** 2 + (x**2 @ probes[1]) ** 2) / 2 for x in h],
    )
    assert method.trained_blocks(SimpleNamespace(depth=30)) == [5, 6, 7, 14, 15, 16, 23, 24, 25]


@pytest.mark.parametrize(
    ("role", "formula"),
    [
        (
            "decline",
            lambda z: [
                -value - p(z, places[0]).log() / 2
                for value, places in zip(likelihood(z), PLACES, strict=True)
            ],
        ),
        ("fact", mean(lambda z, at: 0.5 * torch.log(1 + p(z, at) * math.exp(4)))),
        ("number", mean(lambda z, at: 0.5 * torch.log(1 + p(z, at) * math.exp(1.5)))),
        (
            "keep",
            lambda z: [
                4 * (2 * value * math.sqrt(len(places) / 8) + kl(z, places[0])) / 4
                for value, places in zip(mean(kl)(z), PLACES, strict=True)
            ],
        ),
    ],
)
def test_default(role, formula):
    method = configure("default", {"keep_weight": 4, "suppress_weight": 0.5})
    rows = batch(NOW, distribution(THEN) if role == "keep" else None).rows
    samples = [(replace(row, role=role),) for row in rows]
    assert_same(lambda z: method.loss(Batch(SimpleNamespace(logits=lambda _: z), samples)), formula)
