import statistics
from dataclasses import replace

import pytest
import tiny
import torch
from opacus.accountants import RDPAccountant

from unlearner import forget
from unlearner.data.example import Example
from unlearner.models.adapters import add_lora, trainable
from unlearner.training.privacy import PrivacyAccount, PrivateGradients, poisson_batch
from unlearner.training.terms import Term, likelihood_loss

BATCH = 4


def released(count, *, clip, noise):
    """The sum that a step on the first `count` examples gives the optimiser."""
    lm = tiny.lm()
    add_lora(lm, 64, 0)
    samples = [(lm.encode(Example(*record)),) for record in tiny.RECORDS]
    term, weights = Term("forget", samples, likelihood_loss, BATCH), trainable(lm)
    gradients = PrivateGradients(lm, [term], PrivacyAccount(1, 1e-5, clip, {"forget": noise}))
    gradients.add([replace(term, samples=samples[:count])])
    return BATCH * torch.cat([weight.grad.flatten() for weight in weights.values()])


@pytest.mark.parametrize("others", [0, 5])
def test_one_example_moves_the_sum_by_at_most_the_clip(others):
    def moved(clip):
        sums = [released(count, clip=clip, noise=0) for count in (others, others + 1)]
        return float((sums[1] - sums[0]).norm())

    assert moved(0.01) == pytest.approx(0.01, rel=1e-3)
    assert 0.01 < moved(1e3) == pytest.approx(moved(1e6), rel=1e-3)


def test_the_noise_has_its_stated_variance_and_is_never_the_same():
    first, second = (released(0, clip=0.5, noise=3.0) for _ in range(2))
    assert float(first.var()) == pytest.approx(1.5**2, rel=0.06)
    assert abs(float(torch.corrcoef(torch.stack([first, second]))[0, 1])) < 0.05


def test_each_example_is_drawn_on_its_own():
    term = Term("forget", list(range(100)), likelihood_loss, 10)
    sizes = [len(poisson_batch(term)) for _ in range(3000)]
    assert statistics.mean(sizes) == pytest.approx(10, abs=0.35)
    assert statistics.variance(sizes) == pytest.approx(9, abs=1.5)


@pytest.mark.parametrize("method", ["npo", "dual-strategy"])
def test_the_report_gives_the_accountants_epsilon(
    random_model, record_files, tmp_path, monkeypatch, method
):
    # Opacus needs seconds to search its fractional orders, and whole ones give a valid bound too.
    monkeypatch.setattr(RDPAccountant, "DEFAULT_ALPHAS", list(range(2, 33)))
    settings = {"epsilon": 4, "epochs": 2, "batch_size": BATCH}
    options = {"method": method, "settings": settings, "audit": False}
    report = forget(model=random_model, out=tmp_path, **options, **record_files).report
    spent = []
    for term, rows in (("forget", 8), ("keep", 16)):
        accountant = RDPAccountant()
        for _ in range(report.steps):
            accountant.step(noise_multiplier=report.privacy.noise[term], sample_rate=BATCH / rows)
        spent.append(accountant.get_epsilon(1e-5))
    assert 3.9 < max(spent) == pytest.approx(report.privacy.epsilon)
    assert report.privacy.epsilon <= 4
    assert "memorised" in (tmp_path / "report.html").read_text(encoding="utf-8")
