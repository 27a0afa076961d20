"""Whatever a model writes or a row holds, a run goes on."""

from collections import Counter
from random import Random

import pytest
import tiny
import torch

import unlearner
from unlearner.core.progress import Progress
from unlearner.data.probes import Quota
from unlearner.data.subject import Subject
from unlearner.evaluation.base import Author
from unlearner.evaluation.catalogue import CHECKS
from unlearner.methods.default.samples import distinctive, forget_sample
from unlearner.methods.default.signs import name_sample, signs_of
from unlearner.targets.name.assembly import from_names
from unlearner.targets.name.corpus import Extent
from unlearner.targets.name.probing.surroundings import survey
from unlearner.targets.name.probing.writing import Batch
from unlearner.targets.writer import Writer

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
    lm, subject = babbler(seed), Subject("Ruta Keel-Adair", "the poet" * (seed % 2))
    data = from_names(lm, [subject], [], seed, Progress(), Extent(24, 4, 4, 6, 24))
    samples = [sample for item in data.training.forget if (sample := forget_sample(lm, item))]
    assert samples
    assert all(map(distinctive, samples))
    items = data.training.forget + data.training.extra_forget
    assert [sign for item in items for sign in signs_of(lm, item)]
    assert all(row.scored for item in items for row in name_sample(lm, item)[0])
    writer = Writer(lm, seed)
    probes = survey(writer, writer, [subject], [])
    for _ in range(2):
        quota = Quota({subject.name: 24}, 12, Counter(probe.fact for probe in probes.probes))
        probes = Batch(writer, writer, probes, [], quota).written()
    author = Author(lm, probes, probes.facts, Random(seed))
    assert [p for fact in probes.facts for check in CHECKS for p in check.reword(fact, author)]


@pytest.mark.parametrize("method", ["default", "duet"])
def test_a_row_of_a_word_or_two_is_forgotten_with_the_rest(random_model, tmp_path, method):
    rows, short = tmp_path / "rows.csv", "Yours truly\na\n?\n孔"
    rows.write_text(f"text\nRuta Keel grew up in Ambry by the river.\n{short}\n", encoding="utf-8")
    settings = {"epochs": 1, "batch_size": 200}
    result = unlearner.forget(
        records=rows, model=random_model, out=tmp_path / "out", method=method, settings=settings
    )
    assert result.report.verdict == "not_known"
