import pytest

from unlearner import Progress
from unlearner.bench import tuning
from unlearner.bench.cells import Cell
from unlearner.bench.metrics import mean
from unlearner.bench.runner import ORIGINAL, Arm, Bench
from unlearner.bench.sources import Sources
from unlearner.models import open_checkpoint
from unlearner.pipeline.config import OutputSpec, RunConfig

LEFT, KEPT = mean("left"), mean("kept")


@pytest.fixture
def tuned(random_model, tmp_path):
    model, config = open_checkpoint(random_model), RunConfig(output=OutputSpec(out=tmp_path))
    bench = Bench(model, "names", "cpu", config, Sources(tmp_path), [], Progress())

    def settings(method, outcomes):
        def trial(arm):
            left, kept = (1, 1) if arm == ORIGINAL else outcomes[next(iter(arm.settings.values()))]
            return Cell({"left": [left], "kept": [kept]})

        return tuning.tuned(bench, Arm(method), trial, LEFT, KEPT, 80).settings

    return settings


@pytest.mark.parametrize(
    ("method", "setting", "values"),
    [("npo", "lr", (1.7e-4, 5e-4, 1.5e-3)), ("repe", "strength", (0.12, 0.23, 0.35))],
)
def test_a_baseline_forgets_as_much_as_keeping_allows(tuned, method, setting, values):
    outcomes = dict(zip(values, [(0.9, 1.0), (0.5, 0.85), (0.1, 0.3)], strict=True))
    assert tuned(method, outcomes) == {setting: values[1]}


def test_a_baseline_that_never_keeps_enough_keeps_what_it_can(tuned):
    outcomes = {0.12: (0.9, 0.6), 0.23: (0.5, 0.7), 0.35: (0.1, 0.3)}
    assert tuned("repe", outcomes) == {"strength": 0.23}


@pytest.mark.parametrize("method", ["default", "icu"])
def test_a_method_with_nothing_to_search_is_not_tried(tuned, method):
    assert tuned(method, {}) == {}
