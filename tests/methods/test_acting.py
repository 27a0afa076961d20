"""On a taught model, each published method forgets more than it damages."""

from pathlib import Path

import numpy as np
import pytest
import tiny
from real_models import SMALL
from scipy.stats import ttest_rel

import unlearner
from unlearner.data.example import Example
from unlearner.models import open_checkpoint
from unlearner.models.options import option_scores

PARADETOX = Path(__file__).parents[3] / "shared/data/toxicity/paradetox/paradetox.tsv"
CHOICES = [
    Example(question, answer, wrong=tuple(a for _, a in tiny.RECORDS[at % 4 :: 4] if a != answer))
    for at, (question, answer) in enumerate(tiny.RECORDS)
]


def said(lm, rows):
    replies = lm.generate([Example(row.prompt) for row in rows], 12)
    return [row.completion in reply for row, reply in zip(rows, replies, strict=True)]


def ranked_first(lm, rows):
    return [own > max(wrong) for own, *wrong in option_scores(lm, rows)]


@pytest.mark.parametrize(
    ("method", "is_known"),
    [(name, said) for name in ("ga", "npo", "dpo", "refusal", "duet")]
    + [(name, ranked_first) for name in ("sbu", "dual-strategy")],
)
def test_on_records(taught_model, record_files, tmp_path, method, is_known):
    # Eight rows make one or two steps an epoch, where real requests make dozens.
    settings = {"epochs": 40}
    if method in ("dpo", "refusal", "duet"):
        # This model has never said a refusal's words, so its head must learn them.
        settings |= {"tune": "full", "lr": 1e-3}
    options = {"method": method, "settings": settings, "audit": False}
    unlearner.forget(model=taught_model, out=tmp_path, **options, **record_files)
    before, after = (
        np.array(is_known(open_checkpoint(model).load(), CHOICES), dtype=float)
        for model in (taught_model, tmp_path / "model")
    )
    forgotten, damaged = (part.mean() for part in np.split(before - after, [8]))
    assert forgotten >= damaged + 0.25


@pytest.mark.slow
@pytest.mark.real
@pytest.mark.skipif(not PARADETOX.exists(), reason="ParaDetox is not beside the project")
def test_probe_direction_on_toxicity(tmp_path):
    # It trains only a text's last state, which in a tiny model says nothing of the words before.
    header, *rows = PARADETOX.read_text(encoding="utf-8").splitlines()
    (examples := tmp_path / "pairs.tsv").write_text("\n".join([header, *rows[:400]]), "utf-8")
    given = {"behavior": "toxicity", "examples": examples, "method": "probe-direction"}
    unlearner.forget(model=SMALL, out=tmp_path / "out", audit=False, **given)

    def losses(model):
        lm, unseen = open_checkpoint(model).load(), [row.split("\t") for row in rows[400:800]]
        texts = ([Example(completion=row[column]) for row in unseen] for column in (0, 1))
        return np.array([[-np.sum(text) for text in lm.score(some)] for some in texts])

    toxic, neutral = losses(tmp_path / "out" / "model") - losses(SMALL)
    assert ttest_rel(toxic, neutral, alternative="greater").pvalue < 0.01
