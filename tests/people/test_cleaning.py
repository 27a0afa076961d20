import csv
import gzip
import io
import json
import zipfile

import openpyxl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from openpyxl.comments import Comment

import unlearner
from unlearner import InputError

NAME = "Zoë Müller"
LEFT = ["Karl Müller lives at 5 Dock Street.", "Ivan Petrov rang, twice.", "Grace Hill has paid."]
TEXTS = [f"{NAME} has wren7@post.example.", *LEFT[:2], "Mail wren7@post.example.", LEFT[2]]


def json_lines(texts):
    return "".join(json.dumps({"text": text}) + "\n" for text in texts)


def cleaned(path, **options):
    options.setdefault("cleaned", path.with_name(f"clean{path.suffix}"))
    return unlearner.find(NAME, training_data=path, **options).cleaned[0]


def delimited(texts, **dialect):
    text = io.StringIO()
    csv.writer(text, **dialect).writerows(
        [["Export"], [], ["kind", "text"], *(["a\nb", t] for t in texts)]
    )
    return text.getvalue()


def chats(texts):
    turns = (
        [{"role": "user", "content": t}, {"role": "assistant", "content": "Noted."}] for t in texts
    )
    return "".join(json.dumps({"messages": own}, ensure_ascii=False) + " \r\n" for own in turns)


LINE_FILES = {
    "a.jsonl": lambda texts: ("\n" + json_lines(texts)).encode("utf-8-sig"),
    "b.json": lambda texts: chats(texts).encode(),
    "c.jsonl": lambda texts: ("\ufeff" + chats(texts)).encode("utf-16-be"),
    "d.csv": lambda texts: delimited(texts).encode(),
    "e.CSV": lambda texts: delimited(texts, delimiter=";").encode("cp1252"),
    "f.txt": lambda texts: "".join(f"{text}\r" for text in texts).encode(),
}


@pytest.mark.parametrize("name", LINE_FILES)
@pytest.mark.parametrize("packed", [False, True])
def test_every_other_line_keeps_its_bytes(tmp_path, name, packed):
    path, content = tmp_path / (name + ".gz" * packed), LINE_FILES[name](TEXTS)
    path.write_bytes(gzip.compress(content) if packed else content)
    result = unlearner.find(NAME, training_data=path, cleaned=tmp_path / "clean")
    assert [TEXTS[row.row - 1] for row in result.rows] == [t for t in TEXTS if t not in LEFT]
    written = (tmp_path / "clean").read_bytes()
    assert (gzip.decompress(written) if packed else written) == LINE_FILES[name](LEFT)


def test_other_formats_are_written_as_they_came(tmp_path):
    rows, folder = [{"text": text} for text in TEXTS], tmp_path / "in"
    folder.mkdir()
    (folder / "a.json").write_text(json.dumps({"version": 2, "data": rows}, indent=1))
    pq.write_table(pa.Table.from_pylist(rows), folder / "b.parquet")
    book = openpyxl.Workbook()
    for text in ["text", *TEXTS]:
        book.active.append([text])
    book.save(folder / "c.xlsx")
    first, second, third = unlearner.find(
        NAME, training_data=folder, cleaned=tmp_path / "o"
    ).cleaned
    left = [{"text": text} for text in LEFT]
    assert json.loads(first.read_bytes()) == {"version": 2, "data": left}
    assert pq.read_table(second).to_pylist() == left
    assert [row[0] for row in openpyxl.load_workbook(third).active.values] == ["text", *LEFT]


@pytest.mark.parametrize(
    "layout",
    [
        lambda at: {"prompt": [TEXTS[n] for n in at], "completion": [f"A{n}" for n in at]},
        lambda at: {"tags": list("abcde"), "data": [{"text": TEXTS[n], "n": n} for n in at]},
        lambda at: {"columns": ["text"], "index": list(at), "data": [[TEXTS[n]] for n in at]},
        lambda at: {"text": {str(n): TEXTS[n] for n in at}, "n": {str(n): n for n in at}},
        lambda at: {"set": {f"k{n}": {"text": TEXTS[n]} for n in at}},
    ],
)
def test_every_layout_of_json_loses_only_her_items(tmp_path, layout):
    (path := tmp_path / "a.json").write_text(json.dumps(layout(range(5))))
    assert json.loads(cleaned(path).read_bytes()) == layout([1, 2, 4])


def test_numbers_in_json_keep_their_spelling(tmp_path):
    (path := tmp_path / "a.json").write_text(f'[{{"text": "{NAME}"}}, {{"text": "a", "n": 1.50}}]')
    assert cleaned(path).read_text() == '[{"text": "a", "n": 1.50}]\n'


def test_a_workbook_loses_her_on_every_sheet_and_keeps_the_others_cells(tmp_path):
    book = openpyxl.Workbook()
    for row in [("question", "answer"), (NAME, "Done."), ("Ivan Petrov", None), ("Bo", "Yes.")]:
        book.active.append(row)
    book.active.merge_cells("B2:B3")
    book.active["A2"].comment = Comment(f"{NAME} is in arrears", "")
    book.active["A4"].hyperlink = "https://shop.example/bo"
    (hidden := book.create_sheet("Old")).sheet_state = "hidden"
    for row in [("name", "town"), ("Ivan Petrov", "Bath"), (NAME, "Leeds")]:
        hidden.append(row)
    book.save(path := tmp_path / "a.xlsx")
    first, second = openpyxl.load_workbook(copy := cleaned(path))
    assert list(first.values)[1:] == [("Ivan Petrov", "Done."), ("Bo", "Yes.")]
    assert first["A3"].hyperlink.target.endswith("bo")
    assert list(second.values)[1:] == [("Ivan Petrov", "Bath")]
    with zipfile.ZipFile(copy) as parts:
        assert not any(b"ller" in parts.read(name) for name in parts.namelist())

    book.active["A4"].comment = Comment(f"A friend of {NAME}", "")
    book.save(path)
    with pytest.raises(InputError, match="outside its rows"):
        cleaned(path, overwrite=True)


def test_a_parquet_dictionary_forgets_her_values(tmp_path):
    pq.write_table(pa.table({"text": pa.array(TEXTS).dictionary_encode()}), tmp_path / "a.parquet")
    column = pq.read_table(cleaned(tmp_path / "a.parquet"))["text"].chunk(0)
    assert column.dictionary.to_pylist() == LEFT


def test_her_document_or_her_conversation_goes_whole(tmp_path):
    (folder := tmp_path / "in/letters").mkdir(parents=True)
    (folder / "1.txt").write_text(f"Re: {NAME}\n\nShe has lupus.\n\nDr Peter Hall")
    (folder / "2.txt").write_text("Re: Ivan Petrov\n\nAll paid.")
    copy = cleaned(tmp_path / "in")
    assert list((tmp_path / "clean").rglob("*.*")) == [copy] == [tmp_path / "clean/letters/2.txt"]
    his = "User: I am Ivan Petrov.\nAgent: Hello.\n"
    (path := tmp_path / "a.txt").write_text(f"User: I am {NAME}.\nAgent: Still ill?\n\n{his}")
    assert cleaned(path).read_text() == f"\n{his}"


@pytest.mark.parametrize(
    ("name", "content", "cause"),
    [
        ("a.csv", f"Notes by {NAME}\n\ntext\n{NAME} rang\nBo rang\n", "outside its rows"),
        ("a.jsonl", json_lines(TEXTS).replace("\n", " ", 1), "would change others"),
        ("a.txt", f"User: I am {NAME}.\nAgent: Still ill?\nUser: I am Ivan Petrov.", "unclear"),
        ("a.jsonl", json_lines(TEXTS) + json.dumps({"input_ids": [*range(20)]}), "token ids"),
    ],
)
def test_a_copy_that_would_be_wrong_is_refused_and_nothing_is_written(
    tmp_path, name, content, cause
):
    (path := tmp_path / name).write_text(content)
    with pytest.raises(InputError, match=cause):
        cleaned(path, cleaned=tmp_path / "new" / name)
    assert list(tmp_path.iterdir()) == [path]


def test_no_file_is_replaced_unasked(tmp_path):
    (path := tmp_path / "a.jsonl").write_text(json_lines(TEXTS))
    (other := tmp_path / "mine").write_text("mine")
    with pytest.raises(InputError, match="already exists"):
        cleaned(path, cleaned=other)
    with pytest.raises(InputError, match="never changed"):
        cleaned(path, cleaned=path, overwrite=True)
    assert other.read_text() == "mine"
