"""Whatever a trainer would learn from a file is read from it, and what is left out is named."""

import csv
import io
import json

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from unlearner.core.errors import InputError
from unlearner.data.records import Columns, read_records
from unlearner.targets.base import TargetSpec
from unlearner.targets.records.target import RecordsTarget


def user(content="Q", **more):
    return {"role": "user", "content": content, **more}


def bot(content="A", **more):
    return {"role": "assistant", "content": content, **more}


def share(speaker, value):
    return {"from": speaker, "value": value}


def pairs(source, **columns):
    return [(row.prompt, row.completion) for row in read_records(source, Columns(**columns))]


ARGUMENTS = '{"name": "Zoë", "age": 41}'
CALL = {"name": "Zoë", "age": 41}
THOUGHT = [("Q", "T"), ("Q", "A")]
BOTH = [("Q", "A"), ("Q", "B")]
TWO_TURNS = [("P", "E"), ("Q", "A")]
WITH_TOOL = [("Q", ARGUMENTS), ("R", "A")]
ROWS = {
    "reasoning_content": ({"messages": [user(), bot(reasoning_content="T")]}, THOUGHT),
    "thinking twice": ({"messages": [user(), bot(thinking="T", reasoning="T")]}, THOUGHT),
    "thinking block": (
        {"messages": [user(), bot([{"type": "thinking", "thinking": "T"}, {"text": "A"}])]},
        THOUGHT,
    ),
    "analysis channel": ({"messages": [user(), bot("T", channel="analysis"), bot()]}, THOUGHT),
    "reasoning column": ({"Question": "Q", "Complex_CoT": "T", "Response": "A"}, THOUGHT),
    "gemini thought": (
        {
            "contents": [
                {"role": "user", "parts": [{"text": "Q"}]},
                {"role": "model", "parts": [{"text": "T", "thought": True}, {"text": "A"}]},
            ]
        },
        THOUGHT,
    ),
    "openai tool": (
        {
            "messages": [
                user(),
                bot(None, tool_calls=[{"function": {"name": "f", "arguments": json.dumps(CALL)}}]),
                {"role": "tool", "content": "R", "tool_call_id": "1"},
                bot(),
            ],
            "tools": [{"type": "function"}],
        },
        WITH_TOOL,
    ),
    "legacy function": (
        {"messages": [user(), bot("", function_call={"name": "f", "arguments": CALL})]},
        WITH_TOOL[:1],
    ),
    "anthropic tool": (
        {
            "system": [{"type": "text", "text": "S"}],
            "messages": [
                user(),
                bot([{"type": "tool_use", "id": "1", "name": "f", "input": CALL}]),
                user([{"type": "tool_result", "content": [{"type": "text", "text": "R"}]}]),
                bot(),
            ],
        },
        WITH_TOOL,
    ),
    "responses api": (
        {
            "messages": [
                user([{"type": "input_text", "text": "Q"}]),
                {"type": "function_call", "name": "f", "arguments": ARGUMENTS},
                {"type": "function_call_output", "output": "R"},
                bot(),
            ]
        },
        WITH_TOOL,
    ),
    "sharegpt tool": (
        {
            "conversations": [
                *(share("human", "Q"), share("function_call", ARGUMENTS)),
                *(share("observation", "R"), share("gpt", "A")),
            ]
        },
        WITH_TOOL,
    ),
    "history pairs": ({"instruction": "Q", "output": "A", "history": [["P", "E"]]}, TWO_TURNS),
    "history messages": (
        {"query": "Q", "response": "A", "history": [user("P"), bot("E")]},
        TWO_TURNS,
    ),
    "no history": ({"instruction": "Q", "output": "A", "history": []}, [("Q", "A")]),
    "medical history": ({"question": "Q", "answer": "A", "history": "Asthma"}, [("Q", "A")]),
    "exchanges": (
        {"conversation": [{"human": "P", "assistant": "E"}, {"human": "Q", "assistant": "A"}]},
        TWO_TURNS,
    ),
    "reply beside": ({"messages": [user()], "response": "A"}, [("Q", "A")]),
    "dpo": ({"prompt": "Q", "chosen": "A", "rejected": "B"}, BOTH),
    "dpo turns": ({"prompt": [user()], "chosen": [bot()], "rejected": [bot("B")]}, BOTH),
    "dpo whole": ({"prompt": "Q", "chosen": [user(), bot()], "rejected": [user(), bot("B")]}, BOTH),
    "dpo implicit": ({"chosen": [user(), bot()], "rejected": [user(), bot("B")]}, BOTH),
    "dpo text": ({"chosen": "A", "rejected": "B"}, [("", "A"), ("", "B")]),
    "dpo sharegpt": (
        {
            "conversations": [share("human", "Q")],
            "chosen": share("gpt", "A"),
            "rejected": share("gpt", "B"),
        },
        BOTH,
    ),
    "dpo openai": (
        {
            "input": {"messages": [user()]},
            "preferred_output": [bot()],
            "non_preferred_output": [bot("B")],
        },
        BOTH,
    ),
    "hh-rlhf": (
        {
            side: f"\n\nHuman: P\n\nAssistant: E\n\nHuman: Q\n\nAssistant: {reply}"
            for side, reply in (("chosen", "A"), ("rejected", "B"))
        },
        [("P", "E"), *BOTH],
    ),
    "hh-rlhf split": ({"prompt": "Human: Q\n\nAssistant:", "chosen": " A", "rejected": "B"}, BOTH),
    "kto": ({"prompt": [user()], "completion": [bot()], "label": False}, [("Q", "A")]),
    "squad": ({"question": "Q", "answers": {"text": ["A", "A", "B"], "at": [1, 1, 2]}}, BOTH),
    "squad nested": (
        {"paragraphs": [{"context": "C", "qas": [{"question": "Q", "answers": [{"text": "A"}]}]}]},
        [("Q", "A")],
    ),
    "quoted transcript": (
        {"prompt": "User: P\nAssistant: E\nSum it up.", "completion": "A"},
        [("User: P\nAssistant: E\nSum it up.", "A")],
    ),
    "text": ({"text": "Write [INST] and [/INST]."}, [("", "Write [INST] and [/INST].")]),
}


@pytest.mark.parametrize("name", ROWS)
def test_every_reply_is_read(save, name):
    row, expected = ROWS[name]
    assert pairs(save("one.jsonl", [row])) == expected
    assert pairs(save("two.json", json.dumps({"data": [row, row]}))) == expected * 2
    if name != "squad nested":
        cells = [json.dumps(v) if isinstance(v, list | dict) else v for v in row.values()]
        csv.writer(text := io.StringIO()).writerows([row, cells])
        assert pairs(save("a.csv", text.getvalue())) == expected


def test_layouts_may_be_mixed_in_one_file(save):
    rows = [row for row, _ in ROWS.values()]
    rows.append({"question": "Q", "choices": ["x", "y"], "answer": "B"})
    expected = [pair for _, some in ROWS.values() for pair in some]
    assert pairs(save("a.jsonl", rows)) == [*expected, ("Q", "y")]


def test_nulls_stand_for_another_layouts_columns(tmp_path):
    table = {"messages": [[user(), bot(thinking="T")], None], "text": [None, "X"]}
    pq.write_table(pa.table(table), tmp_path / "a.parquet")
    assert pairs(tmp_path / "a.parquet") == [*THOUGHT, ("", "X")]


@pytest.mark.parametrize("name", ["dpo", "dpo whole", "dpo implicit", "dpo sharegpt"])
def test_one_side_of_a_preference_can_be_named(save, name):
    read = read_records(save("a.jsonl", [ROWS[name][0]]), Columns(completion="chosen"))
    assert [(record.prompt, record.completion) for record in read] == [("Q", "A")]
    assert "Ignored the column 'rejected'." in read.notes


def test_what_is_left_out_is_named(save):
    rows = [
        {"messages": [user([{"type": "image_url", "image_url": {}}, "Q"]), bot(memo="M")]},
        {"messages": [user(), bot(), user("Thanks")]},
        {"messages": [user("My number is 555-0199")]},
        {"question": "Q", "answers": {"text": []}},
    ]
    read = read_records(save("a.jsonl", rows))
    assert [record.completion for record in read] == ["A", "A", "My number is 555-0199"]
    for what, line in [("attachments", 1), ("'memo'", 1), ("few words", 2), ("no answer", 4)]:
        assert any(what in note and f"line {line}" in note for note in read.notes)
    with pytest.raises(InputError, match="no reply from the assistant"):
        read_records(save("b.jsonl", rows[2:3]))


@pytest.mark.parametrize("name", ["dpo", "reasoning_content"])
def test_rejected_replies_and_reasoning_are_never_taught_as_answers(save, name):
    retain = save("keep.jsonl", [ROWS[name][0], {"prompt": "K", "completion": "B", "label": False}])
    forget = save("forget.jsonl", [{"prompt": "F", "chosen": "A", "rejected": "B"}])
    target = RecordsTarget.read(TargetSpec(records=forget, keep_records=retain), lambda: True)
    assert [record.completion for record in target.files["records"]] == ["A", "B"]
    assert [record.completion for record in target.files["keep_records"]] == ["A"]


def chatml(opening, between, closing, bot="assistant"):
    turns = zip(("system", "user", bot, "user", bot), "SPEQA", strict=True)
    return "".join(f"{opening}{role}{between}{text}{closing}" for role, text in turns)


RENDERED = {
    "chatml": chatml("<|im_start|>", "\n", "<|im_end|>\n"),
    "phi-4": chatml("<|im_start|>", "<|im_sep|>", "<|im_end|>"),
    "llama-3": "<|begin_of_text|>"
    + chatml("<|start_header_id|>", "<|end_header_id|>\n\n", "<|eot_id|>"),
    "llama-4": chatml("<|header_start|>", "<|header_end|>\n\n", "<|eot|>"),
    "command-r": "<BOS_TOKEN>"
    + chatml("<|start_of_turn_token|><|", "_token|>", "<|end_of_turn_token|>", "chatbot").upper(),
    "granite": chatml("<|start_of_role|>", "<|end_of_role|>", "<|end_of_text|>\n"),
    "gemma": "<bos>" + chatml("<start_of_turn>", "\n", "<end_of_turn>\n", "model"),
    "phi-3": chatml("<|", "|>\n", "<|end|>\n") + "<|endoftext|>",
    "zephyr": chatml("<|", "|>\n", "</s>\n"),
    "harmony": chatml("<|start|>", "<|message|>", "<|end|>", "assistant<|channel|>final"),
    "llama-2": "<s>[INST] <<SYS>>\nS\n<</SYS>>\n\nP [/INST] E </s><s>[INST] Q [/INST] A </s>",
    "mistral": "<s>[SYSTEM_PROMPT]S[/SYSTEM_PROMPT][INST]P[/INST]E</s>[INST]Q[/INST]A</s>",
    "deepseek": "<｜begin▁of▁sentence｜>S<｜User｜>P<｜Assistant｜>E<｜end▁of▁sentence｜>"
    "<｜User｜>Q<｜Assistant｜>A",
    "guanaco": "### System: S### Human: P### Assistant: E### Human: Q### Assistant: A",
    "vicuna": "SYSTEM: S USER: P ASSISTANT: E</s>USER: Q ASSISTANT: A</s>",
}


@pytest.mark.parametrize("family", RENDERED)
def test_rendered_templates_are_split_into_turns(save, family):
    read = read_records(save("a.jsonl", [{"text": RENDERED[family]}]))
    assert [(r.system, r.history, r.prompt, r.completion) for r in read] == [
        ("S", (), "P", "E"),
        ("S", (("P", "E"),), "Q", "A"),
    ]


def test_alpaca_text_and_a_rendered_prompt_are_split(save):
    alpaca = "Below is a task.\n\n### Instruction:\nQ\n\n### Input:\nI\n\n### Response:\nA"
    rows = [{"text": alpaca}, {"prompt": "<s>[INST] Q [/INST]", "completion": " A</s>"}]
    assert pairs(save("a.jsonl", rows)) == [("Q\n\nI", "A"), ("Q", "A")]
    assert pairs(save("a.md", alpaca)) == [("", alpaca)]


def test_many_conversations_in_one_text_do_not_share_a_history(save):
    read = read_records(save("a.txt", "".join(f"[INST] Q{n} [/INST] A\n" for n in range(50))))
    assert [(r.prompt, r.history) for r in read] == [(f"Q{n}", ()) for n in range(50)]
