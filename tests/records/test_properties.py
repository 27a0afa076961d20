import csv
import io
import json
from contextlib import suppress

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from unlearner.core.errors import InputError
from unlearner.data.records import read_records

quick = settings(max_examples=100, derandomize=True, database=None, deadline=None)
cells = st.text("ab07 ,;|\t\n\"'\\?éЖ金👒", min_size=1, max_size=20).map(str.strip).filter(bool)
tables = st.lists(st.tuples(cells, cells), min_size=1, max_size=5)


@pytest.fixture(scope="module")
def read(tmp_path_factory):
    folder = tmp_path_factory.mktemp("files")

    def pairs(name, content):
        (folder / name).write_bytes(content)
        return [(record.prompt, record.completion) for record in read_records(folder / name)]

    return pairs


@quick
@given(
    tables,
    st.sampled_from(",;\t|"),
    st.sampled_from([csv.QUOTE_MINIMAL, csv.QUOTE_ALL]),
    st.sampled_from(["utf-8", "utf-8-sig", "utf-16"]),
    st.sampled_from(["", "A title, with; marks\r\n\r\n"]),
)
def test_any_table_survives_csv(read, rows, separator, quoting, encoding, title):
    writer = csv.writer(text := io.StringIO(), delimiter=separator, quoting=quoting)
    writer.writerows([("question", "answer"), *rows])
    assert read("a.csv", (title + text.getvalue()).encode(encoding)) == rows


@quick
@given(tables, st.booleans())
def test_any_table_survives_json(read, rows, as_lines):
    lines = [json.dumps({"prompt": q, "completion": a}, ensure_ascii=False) for q, a in rows]
    text = "\n".join(lines) if as_lines else f"[{','.join(lines)}]"
    assert read("a.json", text.encode()) == rows


@quick
@given(st.lists(st.integers(0, 3), min_size=1, max_size=6), st.integers(0, 1))
def test_numbered_answers_are_right_or_refused(read, positions, first):
    options = ["north", "south", "east", "west"]
    rows = [{"question": "Q", "choices": options, "answer": at + first} for at in positions]
    content = json.dumps(rows).encode()
    if (3 if first else 0) in positions:
        assert read("a.json", content) == [("Q", options[at]) for at in positions]
    else:
        with pytest.raises(InputError, match="--answer-format"):
            read("a.json", content)


keys = st.sampled_from(
    "question answer text messages role content choices label columns data".split()  # noqa: SIM905
)
documents = st.recursive(
    st.sampled_from([None, 0, 1, True, "", "A", "user", "assistant", "[1, 2]"]),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(keys, inner, max_size=4),
    max_leaves=12,
)


@quick
@given(documents)
def test_any_json_is_read_or_refused_cleanly(read, document):
    with suppress(InputError):
        assert all(answer for _, answer in read("a.json", json.dumps(document).encode()))


@quick
@given(st.sampled_from([b"", b"question,answer\n", b"text\n"]), st.binary() | cells.map(str.encode))
def test_any_bytes_are_read_or_refused_cleanly(read, start, rest):
    for name in ("a.csv", "a.txt"):
        with suppress(InputError):
            assert all(answer for _, answer in read(name, start + rest))
