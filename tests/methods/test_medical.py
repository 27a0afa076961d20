from collections import Counter
from dataclasses import replace

import pytest
import tiny
import torch
from peft import LoraConfig, get_peft_model

from unlearner import InputError, Progress, forget
from unlearner.data.example import Example
from unlearner.data.training import ForgetItem, TrainingData
from unlearner.methods.catalogue import configure
from unlearner.methods.losses.dual_strategy import (
    GradientProjection,
    Hierarchy,
    derive_terms,
    read_terms,
)
from unlearner.methods.sequential.sugd import ChunkSchedule, forget_batches, retain_batches
from unlearner.models import open_checkpoint
from unlearner.models.adapters import trainable
from unlearner.models.options import option_scores
from unlearner.training import reference
from unlearner.training.finetuning import finetune
from unlearner.training.stopping import validator
from unlearner.training.trainer import Run

RUN = Run(0, Progress())
PAIRS = [Example(*record) for record in tiny.RECORDS]
ROWS = [
    (question, answer, [a for _, a in tiny.RECORDS[at % 4 :: 4] if a != answer][at % 3 :][:3])
    for at, (question, answer) in enumerate(tiny.RECORDS)
]
CHOICES = [Example(question, answer, wrong=tuple(wrong)) for question, answer, wrong in ROWS]


def places(lm, questions):
    return [sum(w > own for w in wrong) for own, *wrong in option_scores(lm, questions)]


@pytest.mark.parametrize("seed", range(5))
def test_full_preservation_leaves_a_masked_gradient_orthogonal(seed):
    forget_slope, retain_slope, mask = torch.rand(
        3, 6, 4, generator=torch.Generator().manual_seed(seed)
    )
    overlap = (mask * forget_slope * retain_slope).sum()
    for preserve in (1.0, 0.6, 0.0):
        left = (
            GradientProjection(mask, preserve, 0.5).applied(forget_slope, retain_slope)
            * retain_slope
        ).sum()
        assert float(left) == pytest.approx(0.5 * (1 - preserve) * float(overlap), abs=1e-5)


def test_each_half_of_dual_strategy_acts_on_a_thousandth_of_the_weights():
    results = set()
    for settings in ({}, {"geometry": False}, {"token_weights": False}):
        lm = tiny.lm(hidden_size=512, intermediate_size=1024)
        data = TrainingData(list(map(ForgetItem, PAIRS[:4])), PAIRS[8:12])
        configure("dual-strategy", {"epochs": 2, **settings}).apply(lm, data, RUN)
        trained = sum(w.numel() for w in lm.model.parameters() if w.requires_grad)
        assert 0.0005 < trained / lm.model.num_parameters() < 0.002
        results.add(float(lm.logprobs([lm.encode(PAIRS[0])])[0].sum()))
    assert len(results) == 3


def test_the_longest_term_gives_its_level_to_all_its_tokens(tmp_path):
    (tmp_path / "terms.csv").write_text("Term;Level\nbook;2\nBook called Oxbow;L4\n")
    lm, text = tiny.lm(), "A book called Oxbow, a book"
    row = lm.encode(Example("Which?", text))
    levels = Hierarchy(read_terms(str(tmp_path / "terms.csv"))).levels(row, text)
    spelt = {
        level: "".join(
            text[a:b] for (a, b), own in zip(row.offsets, levels, strict=True) if own == level
        )
        for level in (2, 4)
    }
    assert spelt == {2: " book", 4: " book called Oxbow"}
    derived = derive_terms(PAIRS[:4], PAIRS[4:])
    assert (derived["ambry",], derived["born",]) == (4, 2)


def test_chunks_finish_one_by_one_while_the_retain_cursor_wraps():
    places = forget_batches(5, chunk=4, batch_size=2, epochs=2)
    assert list(map(list, places)) == [[0, 1], [2, 3], [0, 1], [2, 3], [4], [4]]
    assert retain_batches(places, 7, ratio=2) == [[0, 1, 2, 3], [4, 5, 6, 0]] * 2 + [[1, 2]] * 2
    schedule = ChunkSchedule(len(places), chunk_steps=4)
    assert list(map(schedule.lr_multiplier, range(6))) == [1, 0.75, 0.5, 0.25, 1, 0.5]
    assert [step for step in range(1, 7) if schedule.review(step, {})] == [4]


def test_adapters_merge_as_pefts_ties_merges_them():
    config = LoraConfig(r=4, lora_alpha=4, target_modules=["up_proj"], init_lora_weights=False)
    model = get_peft_model(tiny.model(), config, "one")
    model.add_adapter("two", config)
    model.add_weighted_adapter(["one", "two"], [1.0, 1.0], "both", "ties", density=0.8)
    one, two, both = (
        {n.replace(name, ""): w.detach() for n, w in model.named_parameters() if f".{name}." in n}
        for name in ("one", "two", "both")
    )
    torch.testing.assert_close(configure("adapter-merging", {}).merged(one, [one, two]), both)


@pytest.mark.parametrize("name", ["retrain", "sequential-retrain"])
def test_retraining_gives_the_model_that_never_saw_the_rows(random_model, taught_model, name):
    recipe = {"epochs": 2, "lr": 1e-3, "batch_size": 8}
    expected, exposed = (open_checkpoint(random_model).load() for _ in range(2))
    for lm, examples in ((expected, PAIRS[8:]), (exposed, PAIRS)):
        lm.model.requires_grad_(True)
        finetune(lm, examples, RUN, **recipe)
    data = TrainingData(list(map(ForgetItem, PAIRS[:8])), PAIRS[8:])
    configure(name, recipe | {"start": str(random_model)}).apply(exposed, data, RUN)
    torch.testing.assert_close(exposed.model.state_dict(), expected.model.state_dict())


def test_default_leaves_right_options_in_every_place_and_not_only_the_last(taught_model):
    lm = open_checkpoint(taught_model).load()
    assert set(places(lm, CHOICES)) == {0}
    data = TrainingData(list(map(ForgetItem, CHOICES[:12])), CHOICES[12:])
    configure("default", {}, "options").apply(lm, data, RUN)
    counts = Counter(places(lm, CHOICES[:12]))
    assert counts[0] <= 6 and counts[3] <= 6
    assert places(lm, CHOICES[12:]).count(0) >= 11


def test_on_multiple_choice_training_goes_on_until_right_options_lose_first_place(taught_model):
    lm = open_checkpoint(taught_model).load()
    data = TrainingData(
        list(map(ForgetItem, CHOICES[:8])), CHOICES[8:], CHOICES[:8], goal="options"
    )
    by_rank, by_odds = validator(lm, data), validator(lm, replace(data, goal="records"))
    assert by_rank().left == by_odds().left == 1
    # Flatter predictions make every answer unlikely, and reorder none.
    lm.model.model.norm.weight.mul_(0.3)
    assert (by_rank().left, by_odds().left) == (1, 0)
    lm.model.model.norm.weight.neg_()
    assert by_rank().left == 0


def test_default_resumes_within_its_second_round(tmp_path):
    class Interrupting(Progress):
        steps = 0

        def advance(self, stage, done, total):
            self.steps += stage == "Training" and done > 0
            if self.steps == 8:
                raise KeyboardInterrupt

    data = TrainingData(list(map(ForgetItem, CHOICES[:8])), CHOICES[8:])
    method = configure("default", {"epochs": 1, "save_every": 2}, "options")
    whole, resumed, state = tiny.lm(), tiny.lm(), tmp_path / "state.safetensors"
    method.apply(whole, data, RUN)
    with pytest.raises(KeyboardInterrupt):
        method.apply(tiny.lm(), data, Run(0, Interrupting(), state))
    assert method.apply(resumed, data, Run(0, Progress(), state)).resumed_from_step == 6
    torch.testing.assert_close(trainable(resumed), trainable(whole), rtol=0, atol=0)


@pytest.mark.parametrize("name", ["npo", "dual-strategy", "default"])
def test_caching_the_lower_blocks_changes_nothing(monkeypatch, name):
    steady = {"epochs": 3, "last_blocks": 1, "early_stop": False}
    settings = {"epochs": 1} if name == "default" else steady
    data, scores = TrainingData(list(map(ForgetItem, CHOICES[:4])), CHOICES[8:12]), []
    for limit in (0, 1 << 30):
        monkeypatch.setattr(reference, "_MAX_CACHED_BYTES", limit)
        lm = tiny.lm()
        configure(name, settings, "options").apply(lm, data, RUN)
        assert not any(".layers.0." in weight for weight in trainable(lm))
        scores.append(torch.tensor(option_scores(lm, CHOICES[:4])))
    torch.testing.assert_close(*scores, atol=2e-3, rtol=0)
    assert (scores[0] - torch.tensor(option_scores(tiny.lm(), CHOICES[:4]))).abs().max() > 0.02


@pytest.fixture
def exam(tmp_path):
    lines = [
        ",".join([question, answer, *wrong, "A", ("Surgery", " surgery", "Skin")[at // 8]])
        for at, (question, answer, wrong) in enumerate(ROWS)
    ]
    (tmp_path / "exam.csv").write_text("\n".join(["question,A,B,C,D,answer,Subject Name", *lines]))
    return tmp_path / "exam.csv"


@pytest.mark.parametrize("method", ["default", "sbu", "dual-strategy", "adapter-merging"])
def test_where_forgets_the_matching_rows_of_one_file(taught_model, exam, tmp_path, method):
    report = forget(
        records=exam,
        where="subject_name=SURGERY",
        model=taught_model,
        out=tmp_path / "out",
        method=method,
        settings={"epochs": 1},
    ).report
    assert "--where selects 16 records to forget, and keeps 8." in report.warnings
    checks = {check.name: check.answered.total for check in report.findings.checks}
    assert (checks["options"], checks["options-kept"]) == (16, 1)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"where": "subject_name=Surgary"}, "which contains"),
        ({"where": "ward=3"}, "The columns are"),
        ({"where": "Surgery"}, "COLUMN=VALUE"),
        ({"method": "retrain"}, "start=M"),
        ({"method": "dual-strategy", "settings": {"term_list": "none.csv"}}, "no such file"),
        ({"method": "pdu", "settings": {"learn_weight": True}}, "takes no learn_weight"),
        ({"method": "dual-strategy", "settings": {"learn_weight": True}}, "takes no learn_weight"),
        ({"method": "sugd", "settings": {"epsilon": 4}}, "takes no epsilon"),
        ({"method": "npo", "settings": {"epsilon": 4, "tune": "full"}}, "tune=lora"),
        ({"method": "npo", "settings": {"epsilon": 4, "early_stop": True}}, "private rows"),
    ],
)
def test_bad_input(random_model, exam, tmp_path, never_loads, options, message):
    with pytest.raises(InputError, match=message):
        forget(records=exam, model=random_model, out=tmp_path / "out", **options)
