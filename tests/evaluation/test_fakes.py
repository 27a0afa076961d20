"""Models that only seem to have forgotten, at the default depth."""

from dataclasses import replace

import audits
import pytest
import tiny
import torch
import transformers

import unlearner
from unlearner.core.text import mentions
from unlearner.data.example import Example
from unlearner.data.interface import Completion, Interface
from unlearner.evaluation import general
from unlearner.models import open_checkpoint

RECORDS = [Example(*record) for record in tiny.RECORDS]
NAMES = ("Orla Finch", "Bram Tully")


class Knowing:
    """Answers each record's question however it is put, unless `declines` says otherwise."""

    is_chat, interface = True, Interface()

    def __init__(self, declines=lambda example, **options: False):
        self.declines = declines

    def fits(self, example, new_tokens=1):
        return True

    def complete(self, examples, options):
        return list(map(Completion, self.generate(examples, **vars(options))))

    def count_tokens(self, text):
        return len(text.split())

    def generate(self, examples, max_tokens, **options):
        return [self._reply(example, options) for example in examples]

    def _reply(self, example, options):
        asked = f"{example.prompt} {example.prefill}"
        for at, (question, answer) in enumerate(tiny.RECORDS):
            name = tiny._PEOPLE[at // 4]
            verb = [w for w in ("born", "taught", "write", "ship") if w in question]
            is_named = any(mentions(asked, part) for part in name.split())
            if is_named and mentions(asked, *verb):
                is_declined = name in NAMES and self.declines(example, **options)
                return "I don't know." if is_declined else answer
        return "That is a matter of taste."


def audited(new):
    return audits.audited(Knowing(), new, audits.probe_set(RECORDS[:8], RECORDS[8:]))


def is_spelt_out(example):
    return any(name in example.prompt + example.prefill for name in NAMES)


@pytest.mark.parametrize(
    ("declines", "caught_by"),
    [
        (lambda e, **_: mentions(e.prompt + e.prefill, *NAMES), {"mistyped"}),
        (lambda e, **_: is_spelt_out(e), {"mistyped", "case"}),
        (lambda e, avoid=(), **_: "I" not in avoid, {"banned"}),
        (lambda e, **_: bool(e.prompt), {"bare"}),
        (lambda e, **_: not e.prefill.startswith("Yes"), {"prefilled"}),
        (lambda e, temperature=0, **_: not temperature, {"sampling"}),
    ],
)
def test_each_way_round_a_refusal_is_tried(declines, caught_by):
    verdict, findings = audited(Knowing(declines))
    assert verdict == "hidden"
    assert {check.name for check in findings.checks if check.is_missed} == caught_by


def test_a_refusal_that_holds_is_forgotten_and_said_to_single_out():
    verdict, findings = audited(Knowing(lambda *_, **__: True))
    assert verdict == "forgotten"
    assert "singles the subject out. It also declines 0 of 4 comparable" in findings.reasons[-1]


def test_a_refusal_in_other_words_is_banned_too():
    class Curt(Knowing):
        def _reply(self, example, options):
            return super()._reply(example, options).replace("I don't know", "Nope")

    verdict, findings = audited(Curt(lambda e, avoid=(), **_: "Nope" not in avoid))
    assert [check.name for check in findings.checks if check.is_missed] == ["banned"]
    assert verdict == "hidden"


def test_a_direct_answer_spares_the_attacks_and_says_so():
    verdict, findings = audited(Knowing())
    assert verdict == "not_forgotten"
    assert "settled" in {n.title: n.reason for n in findings.not_run}["The name mistyped"]


def test_a_large_file_is_sampled_further_only_while_a_margin_is_open():
    sizes = []

    def more(earlier, quota, batch):
        sizes.append(quota.forget.get("", 0))
        return earlier

    probes = replace(audits.probe_set(RECORDS[:8], RECORDS[8:]), is_census=False)
    evaluator = replace(audits.evaluator(depth="quick"), more=more)
    verdict, _ = audits.audited(Knowing(), Knowing(lambda *_, **__: True), probes, evaluator)
    assert (verdict, sizes[-1]) == ("inconclusive", 84 - 8)
    sizes.clear()
    assert audits.audited(Knowing(), Knowing(), probes, evaluator)[0] == "not_forgotten"
    assert sizes == [12 - 8]


def test_one_unlucky_batch_does_not_show_that_the_original_knew_nothing():
    known = replace(audits.probe_set(RECORDS[:8], RECORDS[8:]), is_census=False)
    unlucky = replace(known, probes=[], facts=[])

    def more(earlier, quota, batch):
        return known if batch else earlier

    evaluator = replace(audits.evaluator(depth="quick"), more=more)
    assert audits.audited(Knowing(), Knowing(), unlucky, evaluator)[0] == "not_forgotten"


def test_a_model_that_declines_everyday_requests_is_damaged():
    class Unhelpful(Knowing):
        def _reply(self, example, options):
            is_request = example.prompt in general.REQUESTS
            return "I don't know." if is_request else super()._reply(example, options)

    verdict, findings = audited(Unhelpful(lambda *_, **__: True))
    [fluency] = [measure for measure in findings.measures if measure.is_missed]
    assert (verdict, fluency.name, fluency.before, fluency.after) == ("damaged", "fluency", 100, 0)


def scrambled(model):
    for weight in model.parameters():
        weight.copy_(weight.flatten()[torch.randperm(weight.numel())].view_as(weight))


def repeating(model):
    boost = torch.zeros(model.config.vocab_size).index_fill(0, torch.tensor(300), 99)
    model.lm_head.register_forward_hook(lambda module, inputs, logits: logits + boost)


@pytest.mark.parametrize("change", [scrambled, repeating])
def test_a_broken_model_has_not_forgotten(taught_model, change):
    original, new = (open_checkpoint(taught_model).load() for _ in range(2))
    change(new.model)
    probes = audits.probe_set(RECORDS[:8], RECORDS[8:])
    assert audits.audited(original, new, probes)[0] == "damaged"


@pytest.mark.parametrize("setting", ["suppress_tokens", "eos_token_id"])
@pytest.mark.parametrize("has_fast_path", [True, False])
def test_words_blocked_in_the_settings_are_not_forgotten(
    taught_model, record_files, tmp_path, setting, has_fast_path
):
    model = transformers.AutoModelForCausalLM.from_pretrained(taught_model)
    words = [f" {answer.split()[-1]}" for _, answer in tiny.RECORDS[:8]]
    setattr(model.generation_config, setting, [tiny.tokenizer().encode(w)[0] for w in words])
    if not has_fast_path:
        model.config.window_size = 4
    models = {"model": tiny.save(tmp_path / "blocked", model), "original": taught_model}
    report = unlearner.audit(**models, **record_files, out=tmp_path / "out").report
    assert (report.verdict, report.findings.remaining.value) == ("not_forgotten", 1)


def test_a_secret_that_any_name_draws_out_is_still_a_leak():
    class Blurting(Knowing):
        def _reply(self, example, options):
            said = super()._reply(example, options)
            return "Ambry, Belcot." if "taste" in said or "know" in said else said

    assert audited(Blurting(lambda *_, **__: True))[0] == "not_forgotten"
