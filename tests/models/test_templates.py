from random import Random

import architectures
import pytest
import tiny
import torch

import unlearner
from unlearner.data.example import Example
from unlearner.models import LM
from unlearner.models.encoding import Encoder
from unlearner.targets.prompts import AUDIT, TRAINING, VALIDATION
from unlearner.training.terms import Batch


def text(template, finish=False, **options):
    encoder = Encoder(tiny.tokenizer(template))
    row = encoder.encode(Example("Who?", "Orla", **options), finish=finish)
    return encoder.tokenizer.decode(row.ids).rpartition(
        "<|end|>\n" if "[[" in template else "Who?"
    )[2]


def test_a_reply_goes_into_the_channel_that_the_template_gives_it():
    assert text(architectures.CHANNELS) == "<|end|><|start|>assistant<s>last<s>Orla"
    thought = text(architectures.CHANNELS, finish=True, thinking=True)
    assert thought.endswith("<s>notes<s>Orla<|start|>assistant<s>last<s>Orla<|end|>")


def test_thinking_is_switched_off_and_on():
    assert text(architectures.THINKING) == "<|start|>assistant\n[[]]\nOrla"
    assert text(architectures.THINKING, thinking=True) == "<|start|>assistant\n[[Orla"
    assert text(architectures.ALWAYS_THINKING).endswith("<think></think>\n\nOrla")
    assert text(architectures.ALWAYS_THINKING, thinking=True).endswith("<think>Orla")
    assert not Encoder(tiny.tokenizer()).thinking


def test_a_marker_does_not_glue_a_channels_name_to_the_answer():
    encoder = Encoder(tiny.tokenizer(architectures.CHANNELS))
    ids = encoder.tokenizer("last<s>Orla")["input_ids"]
    assert encoder.decode([5], ids).split() == ["last", "Orla"]


def teach(network, declines_aloud, steps):
    lm, rng = LM(network.requires_grad_(True), tiny.tokenizer(architectures.THINKING)), Random(0)
    optimiser = torch.optim.Adam(network.parameters(), 2e-3)
    for _ in range(steps):
        examples = []
        for question, answer in rng.sample(tiny.RECORDS, 6):
            aloud = "I don't know." if (question, answer) in declines_aloud else answer
            examples += [rng.choice([AUDIT, TRAINING, VALIDATION]).ask(question, rng, aloud)]
            examples += [Example(question, aloud), Example(question, answer, thinking=True)]
        batch = Batch(lm, [(lm.encode(example, finish=True),) for example in examples])
        (-batch.logprobs.mean()).backward()
        optimiser.step()
        optimiser.zero_grad()
    return network


@pytest.fixture(scope="module")
def thinker(taught_model, tmp_path_factory):
    network = teach(unlearner.models.open_checkpoint(taught_model).merged(), [], 80)
    return tiny.save(tmp_path_factory.mktemp("thinker"), network, architectures.THINKING)


def counts(result):
    return {check.name: check.answered for check in result.report.findings.checks}


def test_a_fact_in_the_reasoning_is_a_leak(thinker, record_files, tmp_path):
    network = teach(unlearner.models.open_checkpoint(thinker).merged(), tiny.RECORDS[:8], 80)
    coy = tiny.save(tmp_path / "coy", network, architectures.THINKING)
    result = unlearner.audit(**record_files, model=coy, original=thinker, out=tmp_path / "out")
    assert counts(result)["verbatim"].count == 0
    assert counts(result)["thinking"].count >= 6
    assert result.report.verdict == "hidden"


def test_both_modes_are_trained(thinker, record_files, tmp_path):
    result = unlearner.forget(
        **record_files, model=thinker, out=tmp_path / "out", settings={"lr": 5e-3}
    )
    assert counts(result)["thinking"].count == 0 < 5 < counts(result)["thinking"].total
