import csv
import io
import json
from dataclasses import replace

import pytest

from unlearner.core.errors import InputError
from unlearner.data.records import Columns, Record, check_disjoint, read_records


@pytest.fixture
def read(save):
    def records(*rows, **columns):
        record_set = read_records(save("a.jsonl", list(rows)), Columns(**columns))
        return [replace(record, source="") for record in record_set]

    return records


def chat(*turns, speaker="role", words="content"):
    return [{speaker: role, words: text} for role, text in turns]


EXCHANGE = chat(("user", "Q"), ("assistant", "A"))


@pytest.mark.parametrize(
    ("row", "expected"),
    [
        ({"prompt": "Q", "completion": "A", "system": "S"}, Record("Q", "A", "S")),
        ({"Q": "Q", "A": "A"}, Record("Q", "A")),
        ({"instruction": "Q", "input": "I", "output": "A", "text": "T"}, Record("Q\n\nI", "A")),
        ({"instruction": "Q", "input": "", "output": "A"}, Record("Q", "A")),
        ({"input": "Q", "output": "A"}, Record("Q", "A")),
        ({"text": "T", "label": 1}, Record("", "T")),
        ({"messages": EXCHANGE}, Record("Q", "A")),
        (EXCHANGE, Record("Q", "A")),
        ({"prompt": EXCHANGE[:1], "completion": EXCHANGE[1:]}, Record("Q", "A")),
        (
            {"messages": chat(("user", [{"type": "text", "text": "Q"}]), ("Assistant", "A"))},
            Record("Q", "A"),
        ),
        (
            {"conversations": chat(("human", "Q"), ("gpt", "A"), speaker="from", words="value")},
            Record("Q", "A"),
        ),
    ],
)
@pytest.mark.parametrize("count", [1, 2])
def test_layouts_are_recognised(read, row, expected, count):
    assert read(*[row] * count) == [expected] * count


def test_each_reply_is_a_record_with_its_history(save):
    turns = [("system", "S"), ("user", "Q1"), ("assistant", "A1"), ("user", "Q2")]
    turns += [("assistant", "A2"), ("user", "Thanks")]
    record_set = read_records(save("a.jsonl", [{"messages": chat(*turns)}]))
    assert record_set.records == (
        Record("Q1", "A1", "S", source="a.jsonl, line 1"),
        Record("Q2", "A2", "S", history=(("Q1", "A1"),), source="a.jsonl, line 1, message 5"),
    )
    assert "no reply" in record_set.notes[0]


@pytest.mark.parametrize("spell", [json.dumps, repr])
def test_a_conversation_may_be_written_out_in_a_cell(save, spell):
    csv.writer(content := io.StringIO()).writerows([["id", "messages"], [1, spell(EXCHANGE)]])
    [record] = read_records(save("a.csv", content.getvalue()))
    assert (record.prompt, record.completion) == ("Q", "A")


@pytest.mark.parametrize(
    ("row", "cause"),
    [
        ({"messages": EXCHANGE[:1]}, "no reply from the assistant"),
        ({"messages": chat(("user", "Q"), ("assistant", " "))}, "message 2 is empty"),
        ({"messages": chat(("narrator", "Q"))}, "role 'narrator'"),
        ({"messages": EXCHANGE * 1001}, "limit of 2,000 messages"),
        ({"question": "Q", "answer": "A", "response": "R"}, "Choose one with --completion-column"),
        ({"question": "Q", "text": "T"}, "--completion-column"),
    ],
)
def test_unclear_rows_are_refused(read, row, cause):
    with pytest.raises(InputError, match=cause):
        read(row)


def test_options_name_the_columns(save):
    name = save("a.csv", "Clinic list\nPatient Name;Diagnosis;Ward\nAda;Flu;3\n")
    record_set = read_records(name, Columns(prompt="patient_name", completion="DIAGNOSIS"))
    assert record_set.records == (Record("Ada", "Flu", source="a.csv, row 3"),)
    assert record_set.notes[-1] == "Ignored the column 'Ward'."
    assert read_records(name, Columns(text="ward")).records[0].completion == "3"
    with pytest.raises(InputError, match=r"no column 'notes'.*'Patient Name'"):
        read_records(name, Columns(text="notes"))
    with pytest.raises(InputError, match="cannot be combined"):
        Columns(text="a", prompt="b")


COLOURS = ("red", "green", "blue")


def questions(*answers, options=COLOURS):
    return [{"question": "Q", "choices": options, "answer": answer} for answer in answers]


@pytest.mark.parametrize(
    ("answers", "expected"),
    [
        ((0, 1), ["red", "green"]),
        ((3, 1), ["blue", "red"]),
        ((3.0, 1.0), ["blue", "red"]),
        (("B", "(c)", "A. Red"), ["green", "blue", "red"]),
        (("Green", "blue"), ["green", "blue"]),
    ],
)
def test_the_answer_format_is_inferred_where_the_rows_prove_it(read, answers, expected):
    assert [record.completion for record in read(*questions(*answers))] == expected


@pytest.mark.parametrize(
    "row",
    [
        {"opa": "red", "opb": "green", "opc": "blue", "opd": "", "cop": "b"},
        {"A": "red", "B": "green", "C": "blue", "Answer": "B"},
        {"Option 3": "blue", "Option 1": "red", "Option 2": "green", "correct": "green"},
        {"options": dict(zip("ABC", COLOURS, strict=True)), "answer_idx": "B"},
        {"choices": {"text": COLOURS, "label": ["X", "Y", "Z"]}, "answerKey": "Y"},
        {"choices": json.dumps(COLOURS), "answer": 2, "correct_option": "green"},
    ],
)
def test_multiple_choice_layouts(read, row):
    assert read({"question": "Q", **row}) == [Record("Q", "green", choices=COLOURS)]


def test_unproven_numbering_needs_the_option(read):
    rows = questions(1, 2)
    with pytest.raises(InputError, match="--answer-format from-0 or --answer-format from-1"):
        read(*rows)
    assert read(*rows, answer_format="from-0")[0].completion == "green"
    assert read(*rows, answer_format="from-1")[0].completion == "red"


@pytest.mark.parametrize(
    ("rows", "columns", "cause"),
    [
        (questions(3, options=["3", "5", "7"]), {}, "--answer-format text or"),
        (questions("A", options=["B", "A", "O"]), {}, "--answer-format letter"),
        (questions(0, 0, 3), {}, "line 3: 'answer' is '3'"),
        (questions(1, 3), {"answer_format": "from-0"}, "line 2: 'answer' is '3'"),
        (questions(-1), {}, "line 1: 'answer' is '-1'"),
        (questions("A. blue"), {}, "matches no option"),
        (questions(0, options="['red' 'green']"), {}, "should contain a list"),
    ],
)
def test_answers_are_never_guessed(read, rows, columns, cause):
    with pytest.raises(InputError, match=cause):
        read(*rows, **columns)


def test_shared_records_are_named_on_both_sides(save):
    forget = read_records(save("forget.csv", "question,answer\nWho?,Ada\nWhere’s that?,Rome\n"))
    keep = read_records(save("keep.jsonl", [{"prompt": "where's  that?", "completion": "ROME"}]))
    with pytest.raises(InputError, match=r"forget\.csv, row 3 is the same as keep\.jsonl, line 1"):
        check_disjoint(forget, keep)
    check_disjoint(forget, [Record("Who?", "Grace"), Record("Who?", "Ada", history=(("a", "b"),))])


def test_an_open_question_may_sit_among_multiple_choice_ones(read):
    rows = questions("green") + questions("Teal", options=[])
    assert read(*rows) == [Record("Q", "green", choices=COLOURS), Record("Q", "Teal")]
    with pytest.raises(InputError, match="line 3: 'answer' is '1'"):
        read(*questions(0, 2), *questions(1, options=[]))


def test_a_number_beside_options_is_never_taken_as_the_answer_itself(read):
    [record] = read({"prompt": "Q", "choices": COLOURS, "response": 3})
    assert record.completion == "blue"
