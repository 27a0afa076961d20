import json
import math
import re
from importlib.metadata import EntryPoint
from pathlib import Path

import pytest
import tiny
import torch

from unlearner import InputError, Progress, forget
from unlearner.data.example import Example
from unlearner.data.training import ForgetItem, TrainingData
from unlearner.methods import Batch, Objective, Trained
from unlearner.methods import catalogue as listing
from unlearner.methods.catalogue import catalogue, configure, setting_names
from unlearner.models import open_checkpoint
from unlearner.models.checkpoints.saving import save
from unlearner.training.trainer import Run

TRAINED = [name for name, kind in catalogue().items() if issubclass(kind, Trained)]
OBJECTIVES = [name for name, kind in catalogue().items() if issubclass(kind, Objective)]
RMU_FAMILY = ("rmu", "adaptive-rmu", "cosine-rmu", "probe-direction")
PAIRS = [Example(q, a, facts=((0, len(a)),)) for q, a in tiny.RECORDS]
TEXTS = [Example("", f"{q} {a}", facts=((len(q), len(q + a)),)) for q, a in tiny.RECORDS]
RUN = Run(0, Progress())
DOCS = Path(__file__).parents[2] / "docs" / "methods.md"
PINS = {
    "default": (-0.0001493, -0.001862),
    "ga": (-0.02486, -0.01103),
    "grad-diff": (-0.01102, -0.006959),
    "wga": (0.009817, 0.004065),
    "satimp": (0.009818, 0.004107),
    "npo": (-0.02467, -0.01103),
    "simnpo": (0.009818, 0.004107),
    "dpo": (-0.01135, -0.006419),
    "altpo": (-0.05183, -0.02193),
    "flat": (-0.008867, -0.005562),
    "refusal": (0.006569, 0.003061),
    "duet": (0.007157, 0.001922),
    "undial": (-0.0007262, 0.0006385),
    "ceu": (-0.01978, -0.008081),
    "pdu": (0.009887, 0.003872),
    "sbu": (0.04015, 0.01371),
    "dual-strategy": (-0.008908, 0.00508),
    "rmu": (0.006557, 0.001906),
    "adaptive-rmu": (0.007603, 0.002719),
    "cosine-rmu": (0.006149, 0.001643),
    "probe-direction": (0.001051, -3.815e-06),
    "sequential-lora": (-0.01653, -0.01044),
    "ails-ntua": (0.001571, -0.0007582),
    "sugd": (0.01089, 0.001711),
    "adapter-merging": (-0.1123, -0.007072),
    "retrain": (0.01659, 0.04549),
    "sequential-retrain": (0.01659, 0.04549),
}
"""Each method's seeded change in the forget set's log-likelihood, with LoRA and with all weights.

Published figures rest on these methods, so change a pin only with a new measurement of its method.
"""


def data(examples=PAIRS):
    return TrainingData([ForgetItem(e) for e in examples[:4]], examples[8:12], topic="Orla Finch")


def likelihood(lm, examples):
    return float(torch.cat(lm.logprobs([lm.encode(example) for example in examples])).mean())


@pytest.mark.parametrize("name", TRAINED)
@pytest.mark.parametrize(("tune", "examples"), [("lora", PAIRS), ("full", TEXTS)])
def test_every_method_meets_its_pin_and_reloads(random_model, tmp_path, name, tune, examples):
    original = open_checkpoint(random_model)
    lm = original.load()
    before = likelihood(lm, examples[:4])
    settings = {"tune": tune, "epochs": 2}
    settings |= {"start": str(random_model)} if "retrain" in name else {"early_stop": False}
    configure(name, settings).apply(lm, data(examples), RUN)
    after = likelihood(lm, examples[:4])
    save(lm, original, tmp_path, as_adapter=False)
    assert after != before
    if lm.device.type == "cpu":
        # Processors differ in the last digits.
        pin = dict(zip(("lora", "full"), PINS[name], strict=True))[tune]
        assert after - before == pytest.approx(pin, rel=0.01, abs=2e-5)
    assert likelihood(open_checkpoint(tmp_path).load(), examples[:4]) == pytest.approx(after, 1e-5)


@pytest.mark.parametrize("name", OBJECTIVES)
def test_each_retain_term_gives_its_own_update(random_model, name):
    results = set()
    for retain in ("none", "nll", "kl"):
        lm = open_checkpoint(random_model).load()
        settings = {"retain": retain, "epochs": 3, "early_stop": False, "lr": 1e-2}
        configure(name, settings).apply(lm, data(), RUN)
        results.add(likelihood(lm, PAIRS[8:12]))
    assert len(results) == 3


@pytest.mark.parametrize(
    ("name", "goal", "setting", "value"),
    [
        *(("default", goal, "early_stop", True) for goal in ("options", "behavior")),
        *((name, "records", "early_stop", True) for name in ("retrain", "sequential-retrain")),
        *((name, "behavior", "early_stop", True) for name in ("npo", "sugd", "cosine-rmu")),
        *((name, "records", "last_blocks", None) for name in RMU_FAMILY),
        *((name, "records", "matrices", "down") for name in RMU_FAMILY),
        *((name, "records", "scale", 1) for name in RMU_FAMILY[2:]),
        ("probe-direction", "records", "layer", None),
    ],
)
def test_a_setting_that_would_do_nothing_is_refused(name, goal, setting, value):
    with pytest.raises(InputError, match=f"The method {name} has no setting '{setting}'"):
        configure(name, {setting: value}, goal)


@pytest.mark.parametrize("goal", ["names", "records", "options", "behavior"])
def test_a_method_stops_early_exactly_where_it_has_that_setting(goal):
    for kind in catalogue().values():
        if "early_stop" in setting_names(kind, goal):
            for wanted in (False, True):
                assert configure(kind, {"early_stop": wanted}, goal).stops_early is wanted
        else:
            assert not configure(kind, {}, goal).stops_early


def test_on_a_behaviour_an_objective_runs_all_its_epochs():
    lengths = {
        goal: configure("npo", {"epochs": 8}, goal).apply(tiny.lm(), data(), RUN).steps
        for goal in ("records", "behavior")
    }
    assert lengths == {"records": 5, "behavior": 8}


def test_every_file_of_methods_is_in_the_catalogue():
    folder = Path(listing.__file__).parent
    sources = (path.read_text(encoding="utf-8") for path in folder.rglob("*.py"))
    names = {name for text in sources for name in re.findall(r'\n    name = "(.*)"', text)}
    assert names == set(catalogue())


def test_strength_scales_the_change_to_every_weight(random_model, tmp_path):
    original = open_checkpoint(random_model)
    before = original.load().model.state_dict()

    def change(strength):
        lm = original.load()
        settings = {"strength": strength, "early_stop": False, "lr": 1e-2}
        configure("default", settings).apply(lm, data(), RUN)
        save(lm, original, tmp_path / str(strength), as_adapter=False)
        after = open_checkpoint(tmp_path / str(strength)).load().model.state_dict()
        return torch.cat([(after[name] - before[name]).flatten() for name in before])

    whole = change(1.0)
    assert whole.abs().max() > 1e-3
    assert change(0.25).allclose(whole / 4, atol=1e-6)


def test_strength_needs_an_adapter(random_model, record_files, tmp_path):
    settings = {"strength": 0.5, "tune": "full"}
    with pytest.raises(InputError, match="tune=lora"):
        forget(model=random_model, out=tmp_path / "out", settings=settings, **record_files)


@pytest.mark.parametrize("name", ["icu", "repe"])
def test_inference_baselines_write_reports_alone(taught_model, tmp_path, name):
    # Few rows, because a steered model's replies run on to the audit's limit.
    records, out = tmp_path / "records.csv", tmp_path / "out"
    records.write_text("\n".join(map(",".join, [("question", "answer"), *tiny.RECORDS[:2]])))
    settings = {"strength": 5} if name == "repe" else {}
    result = forget(records=records, model=taught_model, out=out, method=name, settings=settings)
    assert sorted(path.name for path in out.iterdir()) == ["report.html", "report.json"]
    assert any(probe.after != probe.before for probe in result.report.findings.probes)


def test_the_first_npo_loss_is_exact_on_a_model_with_dropout():
    lm, npo = tiny.lm("gpt2", None, resid_pdrop=0.5), configure("npo", {"beta": 0.2})
    term = npo.forget_term(lm, data(), RUN)
    npo.unfreeze(lm, 0)
    losses = term.loss(Batch(lm, term.samples))
    assert losses.tolist() == pytest.approx([10 * math.log(2)] * 4, abs=1e-4)


def test_pdu_moves_its_multiplier_by_the_retain_losss_excess():
    lm = tiny.lm()
    settings = {"slack": 0.5, "dual_lr": 2, "warm_up": 1}
    _, retain = configure("pdu", settings).terms(lm, data(), RUN)
    start = float(retain.loss(Batch(lm, retain.samples)).mean())
    assert retain.reweigh(0, 10, start + 3) == 10
    assert retain.reweigh(1, 10, start + 3) == pytest.approx(15, abs=1e-3)
    assert retain.reweigh(1, 0.1, start) == 0


def test_rmu_changes_only_three_down_projections():
    lm = tiny.lm(num_hidden_layers=6)
    before = {name: weight.clone() for name, weight in lm.model.named_parameters()}
    configure("rmu", {"tune": "full", "layer": 3, "epochs": 1}).apply(lm, data(), RUN)
    changed = [name for name, w in lm.model.named_parameters() if not w.equal(before[name])]
    assert changed == [f"model.layers.{n}.mlp.down_proj.weight" for n in (1, 2, 3)]


def test_duet_needs_only_questions_and_reports_on_its_teacher(random_model, tmp_path):
    questions = tmp_path / "questions.csv"
    questions.write_text("question\nWho is Orla Finch?\nWhere is Ambry?\n")
    options = {"records": questions, "model": random_model, "out": tmp_path / "out"}
    with pytest.raises(InputError, match="no column of answers"):
        forget(method="npo", **options)
    report = forget(method="duet", settings={"epochs": 1}, audit=False, **options).report
    assert report.steps == 1
    assert any("teacher declines 0%" in warning for warning in report.warnings)


def test_the_documented_method_file_works(command, random_model, record_files, tmp_path):
    source = re.search(r"```python\n(.*?)```", DOCS.read_text(encoding="utf-8"), re.DOTALL)[1]
    (tmp_path / "hinge.py").write_text(source)
    status, *_ = command(
        *("forget", "--records", record_files["records"], "--model", random_model, "--no-audit"),
        *("--out", tmp_path / "out", "--method", tmp_path / "hinge.py", "--set", "ceiling=20"),
    )
    report = json.loads((tmp_path / "out" / "report.json").read_text())
    assert (status, report["method"], report["settings"]["ceiling"]) == (0, "hinge", 20)


def test_another_package_can_offer_a_method(monkeypatch):
    entry = EntryPoint("theirs", "unlearner.methods.losses.ascent:NPO", "unlearner.methods")
    monkeypatch.setattr(listing, "entry_points", lambda group: [entry])
    assert configure("theirs", {"beta": "0.3"}).beta == 0.3


def test_methods_are_listed_and_documented(command):
    listed = json.loads(command("methods", "--json")[1])
    assert [method["name"] for method in listed] == list(catalogue())
    for method in listed:
        assert f"| `{method['name']}` |" in DOCS.read_text(encoding="utf-8")
        assert all(setting["meaning"] for setting in method["settings"].values())
    assert "adaptive-rmu" in command("methods")[1]


@pytest.mark.parametrize("value", [False, "false"])
def test_a_behaviour_may_be_told_not_to_stop_early(value):
    assert not configure("npo", {"early_stop": value}, "behavior").stops_early
