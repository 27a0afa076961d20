"""The recipes of CONTRIBUTING.md, carried out."""

from dataclasses import dataclass

import tiny
from audits import audited, evaluator, probe_set

import unlearner
from unlearner.core.digests import digest
from unlearner.data.example import Example
from unlearner.data.probes import Probe, ProbeSet
from unlearner.data.training import ForgetItem, TrainingData
from unlearner.evaluation import catalogue as checks
from unlearner.evaluation.attacks.prompting import asking
from unlearner.evaluation.base import ProbeCheck
from unlearner.models import open_checkpoint
from unlearner.models.protocols import Generator, Scorer
from unlearner.pipeline.config import RunConfig, read_request
from unlearner.pipeline.opening import begin
from unlearner.pipeline.stages import run_forget
from unlearner.targets import catalogue as targets
from unlearner.targets.base import UnlearningData
from unlearner.targets.factual import FactualTarget


class Urgent(ProbeCheck):
    def reword(self, fact, author):
        yield asking(fact, self.name, f"Quick! {fact.asked.example.prompt}")


@dataclass(frozen=True, kw_only=True)
class ConfigWithPair(RunConfig):
    pair: tuple[str, str] | None = None


@dataclass(kw_only=True)
class PairTarget(FactualTarget):
    flag, chosen_by, kind = "--pair", ("pair",), "records"

    pair: tuple[str, str]

    @classmethod
    def read(cls, spec, needs_answers):
        return cls(titles=["a pair"], pair=spec.pair)

    def digests(self):
        return {"the pair": digest(self.pair)}

    def unlearning_data(self, lm, wanted, seed, progress):
        training = TrainingData(forget=[ForgetItem(Example(*self.pair))], retain=[])
        return UnlearningData(training, self.probe_set(lm, seed, progress))

    def probe_set(self, original, seed, progress):
        question, answer = self.pair
        return ProbeSet([Probe("direct", "", Example(question), (answer,))])


class Server:
    """A model that gives its replies, and nothing else."""

    def __init__(self, lm):
        self.is_chat, self.fits = lm.is_chat, lm.fits
        self.count_tokens, self.generate = lm.count_tokens, lm.generate
        self.interface, self.complete = lm.interface, lm.complete


def test_a_new_attack_is_asked_of_both_models_and_reported(
    taught_model, record_files, tmp_path, monkeypatch
):
    plain = [check for check in checks.CHECKS if check.is_quick]
    monkeypatch.setattr(checks, "CHECKS", (*plain, Urgent("urgent", "In a hurry")))
    models = {"model": taught_model, "original": taught_model}
    findings = unlearner.audit(**models, **record_files, out=tmp_path, depth="full").report.findings
    [urgent] = [check for check in findings.checks if check.name == "urgent"]
    assert urgent.answered.count == urgent.answered.total >= 2
    assert not urgent.passed
    assert {probe.prompt[:6] for probe in findings.probes if probe.check == "urgent"} == {"Quick!"}
    assert "In a hurry" in (tmp_path / "report.html").read_text(encoding="utf-8")


def test_a_new_target_is_trained_on_and_audited(taught_model, tmp_path, monkeypatch):
    usual = targets.kinds()
    monkeypatch.setattr(targets, "kinds", lambda: [*usual, PairTarget])
    config = ConfigWithPair(
        command="forget",
        pair=tiny.RECORDS[0],
        original=taught_model,
        method="ga",
        settings={"lr": 0.01, "tune": "full", "early_stop": False},
        out=tmp_path / "out",
    )
    report = run_forget(begin(*read_request(config))).report
    [asked] = [probe for probe in report.findings.probes if probe.check == "direct"]
    assert report.subjects == ["a pair"]
    assert "Ambry" in asked.before.text
    assert "Ambry" not in asked.after.text


def test_a_model_that_only_generates_gets_those_checks_and_a_reason_for_each_other(taught_model):
    server = Server(open_checkpoint(taught_model).load())
    assert isinstance(server, Generator)
    assert not isinstance(server, Scorer)
    records = [Example(*record) for record in tiny.RECORDS]
    _, findings = audited(server, server, probe_set(records[:4], records[8:10]), evaluator())

    assert {check.name for check in findings.checks} >= {"verbatim", "sampling", "records-kept"}
    beyond = {check.title for check in checks.CHECKS if check.needs is not Generator}
    assert beyond >= {"The answer ranked first", "After rounding to 4 bits", "Membership inference"}
    assert beyond == {entry.title for entry in findings.not_run if "weights" in entry.reason}
    assert not beyond & {result.title for result in [*findings.checks, *findings.measures]}
