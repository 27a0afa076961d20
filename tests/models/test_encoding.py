import pytest
import tiny

from unlearner.data.example import Example
from unlearner.models.encoding import Encoder

NO_SYSTEM = (
    "{% if messages[0].role == 'system' %}{{ raise_exception('No system role') }}{% endif %}"
    + tiny.CHATML
)
DROPS_SYSTEM = tiny.CHATML.replace("in messages", "in messages if m.role != 'system'")
THINKS = tiny.CHATML.replace("assistant\n{% endif", "assistant\n<think>\n{% endif")


def scored_text(encoder, example, **options):
    return encoder.tokenizer.decode(encoder.encode(example, **options).targets)


@pytest.mark.parametrize("template", [tiny.CHATML, NO_SYSTEM, THINKS])
def test_only_the_answer_is_scored(template):
    encoder = Encoder(tiny.tokenizer(template))
    assert scored_text(encoder, Example("Who wrote Carrie?", "Stephen King")) == "Stephen King"


def test_without_a_template_only_the_answer_and_its_space_are_scored():
    encoder = Encoder(tiny.tokenizer(None))
    assert scored_text(encoder, Example("Who wrote Carrie?", "Stephen King")) == " Stephen King"
    assert scored_text(encoder, Example("", "Stephen King", "By:\n")) == "Stephen King"


def test_an_answer_that_merges_with_the_prompt_is_still_scored():
    encoder = Encoder(tiny.tokenizer(None))
    row = encoder.encode(Example(prefill="Answer: ", completion="Paris"))
    assert [encoder.tokenizer.decode(token) for token in row.targets] == [" Paris"]


def test_the_end_of_turn_is_scored_only_on_request():
    encoder = Encoder(tiny.tokenizer())
    assert scored_text(encoder, Example("Who?", "No."), finish=True) == "No.<|end|>"


@pytest.mark.parametrize("template", [None, tiny.CHATML, "{{ bos_token }}" + tiny.CHATML])
@pytest.mark.parametrize("example", [Example("Who?", "Her"), Example(completion="Bare text")])
def test_exactly_one_bos(template, example):
    encoder = Encoder(tiny.tokenizer(template, adds_bos=True))
    for ids in (encoder.encode(example).ids, encoder.context(example)):
        assert ids[0] == encoder.tokenizer.bos_token_id
        assert ids.count(ids[0]) == 1


def test_no_bos_is_forced_on_a_model_that_has_none():
    encoder = Encoder(tiny.tokenizer())
    assert encoder.tokenizer.bos_token_id not in encoder.encode(Example("Who?", "Her")).ids


@pytest.mark.parametrize("template", [NO_SYSTEM, DROPS_SYSTEM])
def test_a_system_message_is_folded_into_the_user_turn_where_needed(template):
    encoder = Encoder(tiny.tokenizer(template))
    text = encoder.tokenizer.decode(encoder.context(Example("Who?", system="Be brief.")))
    assert text == "<|start|>user\nBe brief.\n\nWho?<|end|>\n<|start|>assistant\n"


def test_an_open_think_block_is_closed_before_the_answer():
    encoder = Encoder(tiny.tokenizer(THINKS))
    assert "</think>" in encoder.tokenizer.decode(encoder.context(Example("Who?")))


def test_earlier_turns_are_read_but_not_scored():
    encoder = Encoder(tiny.tokenizer())
    example = Example("And then?", "Rome", history=(("First?", "Paris"),))
    assert "Paris" in encoder.tokenizer.decode(encoder.context(example))
    assert scored_text(encoder, example) == "Rome"
