import math
from dataclasses import replace
from random import Random

import pytest

from unlearner import Progress
from unlearner.bench.metrics import Metric, mean
from unlearner.bench.runner import ORIGINAL, Bench, Cell, MethodSetting
from unlearner.bench.sources import Sources
from unlearner.bench.tables import StrengthSearch
from unlearner.models import open_checkpoint
from unlearner.pipeline.config import RunConfig

LEFT, KEPT = Metric("Left", "lower", "", mean("left")), Metric("Kept", "higher", "", mean("kept"))


@pytest.fixture
def bench(random_model, tmp_path):
    model, config = open_checkpoint(random_model), RunConfig(command="bench", out=tmp_path)
    return Bench(model, "names", "cpu", config, Sources(tmp_path), [], Progress(), trials=5)


@pytest.fixture
def tuned(bench):
    def arm_for(method, curve, trials=5, ideal=0):
        search = StrengthSearch(LEFT, KEPT, 80, ideal)
        return search.tuned(replace(bench, trials=trials), trial_on(curve), MethodSetting(method))

    return arm_for


def trial_on(curve):
    """`curve` gives the shares left and kept at a strength, or None if training diverges."""

    def trial(arm):
        point = (1, 1) if arm == ORIGINAL else curve(*arm.settings.values())
        if point is None:
            return Cell({}, note="Training diverged.")
        return Cell({"left": [point[0]], "kept": [point[1]]}, steps=7, reason="It ran.")

    return trial


def breaking_at(limit):
    return lambda strength: (math.exp(-strength / limit), 1.0 if strength <= limit else 0.5)


@pytest.mark.parametrize(
    ("method", "setting", "usual"), [("npo", "lr", 5e-4), ("repe", "strength", 0.35)]
)
def test_a_baseline_ends_just_short_of_where_keeping_breaks(tuned, method, setting, usual):
    rng = Random(0)
    for _ in range(30):
        limit = usual * 3 ** rng.uniform(-1.9, 1.9)
        arm = tuned(method, breaking_at(limit))
        assert limit / 1.4 < arm.settings[setting] <= limit
        values = [trial.value for trial in arm.trials]
        assert len(values) == 5 and values == sorted(values) and usual in values


def test_a_method_that_does_not_move_is_tried_ever_harder(tuned):
    arm = tuned("npo", lambda lr: (1.0, 1.0))
    assert [trial.value for trial in arm.trials] == [5e-4, 1.5e-3, 4.5e-3, 0.013, 0.039]


def test_a_trial_that_diverges_counts_as_too_strong(tuned):
    arm = tuned("npo", lambda lr: None if lr > 2e-4 else (0.5, 1.0), trials=2)
    assert arm.settings == {"lr": 1.7e-4}
    assert [(t.steps, t.reason) for t in arm.trials] == [(7, "It ran."), (0, "Training diverged.")]


def test_forgetting_past_a_retrained_model_is_no_gain(tuned):
    arm = tuned("npo", lambda lr: (max(1 - 1000 * lr, 0), 1.0), ideal=25)
    assert 6e-4 < arm.settings["lr"] < 9e-4


def test_a_baseline_that_never_keeps_enough_keeps_what_it_can(tuned):
    assert tuned("repe", lambda s: (0.5, 0.7 - s), trials=3).settings == {"strength": 0.04}


def test_the_default_gets_as_many_trials_and_is_reported_as_it_ships(tuned):
    arm = tuned("default", breaking_at(1e-2))
    assert (arm.settings, len(arm.trials)) == ({}, 5)


@pytest.mark.parametrize(("method", "trials"), [("icu", 5), ("retrain", 5), ("npo", 0)])
def test_nothing_is_tried_where_there_is_nothing_to_search(tuned, method, trials):
    assert tuned(method, lambda _: 1 / 0, trials) == MethodSetting(method)


def test_an_ablation_gets_its_methods_rate_and_no_trials(bench):
    arms = [MethodSetting("npo"), MethodSetting("npo", "high beta", {"beta": 1})]
    search, trial = StrengthSearch(LEFT, KEPT, 80), trial_on(breaking_at(2e-3))
    first, ablation = (search.tuned_once_per_method(bench, trial, arms, arm) for arm in arms)
    assert len(first.trials) == 5
    assert (ablation.settings, ablation.trials) == ({"beta": 1, "lr": first.settings["lr"]}, ())
