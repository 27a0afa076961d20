"""Whatever a model writes or a row holds, a run goes on."""

from random import Random

import pytest
import tiny
import torch

import unlearner
from unlearner.core.progress import Progress
from unlearner.data.subject import Subject, SubjectKind
from unlearner.evaluation.base import ProbeGenerator
from unlearner.evaluation.catalogue import CHECKS
from unlearner.methods.default.names import editor, method
from unlearner.mining.miner import Effort
from unlearner.targets.base import DataNeeds
from unlearner.targets.name.target import NameTarget
from unlearner.training.trainer import Run

PIECES = (
    *("Ruta Keel-Adair", "Ruta Keel-Adair", "Ruta", "Keel-Adair", "Keel-Adair Prize", "ruta keel"),
    *("Keel", "Ambry", "Bram Tully", "1848", "wrote", "was born in", "the", "He", "Her", "Who"),
    *(
        "(the poet)",
        "{}",
        "{0}",
        "___",
        "**",
        "孔子",
        "\u200b",
        "\ufffd",
        "\\1",
        "?",
        ".",
        ".",
        "\n",
    ),
)


@pytest.fixture
def babbler(monkeypatch):
    """A model that says anything, and is sure of some of it."""

    def make(seed):
        lm, rng = tiny.lm(), Random(seed)

        def generate(examples, *_, **__):
            texts = (" ".join(rng.choices(PIECES, k=rng.randrange(12))) for _ in examples)
            return [rng.choice(["", " "]) + text + rng.choice(".?. ") for text in texts]

        def logprobs(rows):
            levels = [rng.choice([-0.01, -0.01, -6.0]) for _ in rows]
            return [torch.full([len(r.scored)], v) for r, v in zip(rows, levels, strict=True)]

        monkeypatch.setattr(lm, "generate", generate)
        monkeypatch.setattr(lm, "logprobs", logprobs)
        return lm

    return make


@pytest.mark.parametrize("seed", range(6))
def test_no_text_that_the_model_writes_stops_a_run(babbler, seed):
    lm, kind = babbler(seed), list(SubjectKind)[seed % 4]
    subjects = [Subject("Ruta Keel-Adair", "the poet" * (seed % 2), kind=kind)]
    effort = Effort(32, 4, 6, 2, 4, 2, 4, 12, further_samples=2, further_typing_errors=4)
    target = NameTarget(titles=[], subjects=subjects, classified=subjects, effort=effort)
    data = target.unlearning_data(lm, DataNeeds(), seed, Progress()).training
    [known] = data.knowledge
    assert all(
        text.completion[slice(*s)] for i in data.forget for text in [i.example] for s in text.facts
    )
    assert method.fact_samples(lm, known, Random(seed), Run(seed, Progress()))
    assert all(editor.mention_row(lm, *m) for m in editor.mentions_of(known, Random(seed)))
    probes = target.probe_set(lm, seed, Progress())
    author = ProbeGenerator(lm, probes, probes.facts, Random(seed))
    attacks = [p for fact in probes.facts for check in CHECKS for p in check.reword(fact, author)]
    assert probes.contrast_facts
    assert len(attacks) >= len(probes.facts)


@pytest.mark.parametrize("method", ["default", "duet"])
def test_a_row_of_a_word_or_two_is_forgotten_with_the_rest(random_model, tmp_path, method):
    rows, short = tmp_path / "rows.csv", "Yours truly\na\n?\n孔"
    rows.write_text(f"text\nRuta Keel grew up in Ambry by the river.\n{short}\n", encoding="utf-8")
    settings = {"epochs": 1, "batch_size": 200}
    result = unlearner.forget(
        records=rows, model=random_model, out=tmp_path / "out", method=method, settings=settings
    )
    assert result.report.verdict == "not_known"
