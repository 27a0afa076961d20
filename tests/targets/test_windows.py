import json

import pytest
import tiny
from hypothesis import given, settings
from hypothesis import strategies as st

from unlearner.data.records import Record, read_records
from unlearner.models.encoding import Encoder
from unlearner.targets.records.windows import fitted

ENCODER = Encoder(tiny.tokenizer())


@settings(derandomize=True, deadline=None, max_examples=60)
@given(
    st.sampled_from(["", "Tell me."]),
    st.text("the river 孔子é😀\n.", min_size=1, max_size=40),
    st.integers(1, 40),
    st.sampled_from([64, 100, 512]),
)
def test_windows_fit_and_drop_nothing(prompt, piece, repeats, context):
    text = piece * repeats
    windows = fitted([Record(prompt, text)], ENCODER, context)
    assert "".join(window.completion for window in windows) == text
    assert all(window.prompt == prompt for window in windows)
    assert all(len(ENCODER.encode(window).ids) <= context for window in windows)


def turns(examples):
    return [(e.system, e.history, e.prompt, e.completion) for e in examples]


@pytest.mark.parametrize(
    "template",
    [
        tiny.CHATML,
        "<s>{% for m in messages %}@@{{ m.role[:2] }}: {{ m.content }} %%\n{% endfor %}",
        "{% for m in messages %}{{ {'system': '(rules)', 'user': '(you)', 'assistant': '(me)'}"
        "[m.role] }}{{ m.content }}{{ '<|end|>' if m.role == 'assistant' }}{% endfor %}",
    ],
)
@pytest.mark.parametrize("system", ["", "S"])
def test_text_in_the_models_own_template_is_its_turns(tmp_path, template, system):
    tokenizer = tiny.tokenizer(template)
    roles = ("system", "user", "assistant", "user", "assistant")
    chat = [{"role": r, "content": c} for r, c in zip(roles, [system, *"PEQA"], strict=True) if c]
    text = tokenizer.apply_chat_template(chat, tokenize=False)
    (tmp_path / "a.jsonl").write_text(json.dumps({"text": text}) + '\n{"text": "Prose"}')
    assert turns(fitted(read_records(tmp_path / "a.jsonl"), Encoder(tokenizer), 512)) == [
        (system, (), "P", "E"),
        (system, (("P", "E"),), "Q", "A"),
        ("", (), "", "Prose"),
    ]


def test_a_template_need_not_mark_the_question():
    template = (
        "{% for m in messages %}{{ m.content }}{{ ' => ' if m.role == 'user' else '<|end|>' }}"
    )
    encoder = Encoder(tiny.tokenizer(template + "{% endfor %}"))
    assert turns(fitted([Record("", "Q => A<|end|>")], encoder, 512)) == [("", (), "Q", "A")]


def test_text_in_another_template_is_also_kept_as_it_was_learnt(tmp_path):
    (tmp_path / "a.txt").write_text(text := "[INST] Q [/INST] A")
    examples = fitted(read_records(tmp_path / "a.txt"), ENCODER, 512)
    assert turns(examples) == [("", (), "Q", "A"), ("", (), "", text)]


def test_the_oldest_turns_give_way_to_the_reply():
    history = tuple((f"Question {n}", f"Answer {n}") for n in range(40))
    [example] = fitted([Record("Q", "A", history=history)], ENCODER, 128)
    assert example.history == history[-len(example.history) :] != history
    assert len(ENCODER.encode(example).ids) < 128
