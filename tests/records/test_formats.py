import datetime
import gzip
import io
import json
import subprocess
import sys
import zipfile

import openpyxl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from pypdf import PdfWriter
from pypdf.generic import DecodedStreamObject, DictionaryObject, NameObject

from unlearner.core.errors import InputError
from unlearner.data.records import Columns, limits, read_records

PAIRS = [("Who is Zoë, really?", "007"), ("Allergies?", "N/A")]
CLEAN = 'question,answer\n"Who is Zoë, really?",007\nAllergies?,N/A\n'
TABBED = "question\tanswer\nWho is Zoë, really?\t007\nAllergies?\tN/A\n"
OBJECTS = [{"question": question, "answer": answer} for question, answer in PAIRS]


def pairs(source, **columns):
    return [(row.prompt, row.completion) for row in read_records(source, Columns(**columns))]


def workbook(**sheets):
    book = openpyxl.Workbook()
    book.remove(book.active)
    for name, rows in sheets.items():
        sheet = book.create_sheet(name)
        for row in rows:
            sheet.append(row)
    book.save(content := io.BytesIO())
    return content.getvalue()


def pdf(*pages, password=None):
    def dictionary(**entries):
        return DictionaryObject({NameObject(f"/{key}"): value for key, value in entries.items()})

    font = dictionary(Subtype=NameObject("/Type1"), BaseFont=NameObject("/Helvetica"))
    writer = PdfWriter()
    for text in pages:
        page = writer.add_blank_page(300, 300)
        page[NameObject("/Resources")] = dictionary(Font=dictionary(F1=font))
        drawing = DecodedStreamObject()
        drawing.set_data(f"BT /F1 12 Tf 20 200 Td ({text}) Tj ET".encode())
        page.replace_contents(drawing)
    if password:
        writer.encrypt(password, algorithm="RC4-128")
    writer.write(content := io.BytesIO())
    return content.getvalue()


SAME_RECORDS = {
    "clean.csv": CLEAN,
    "bom.csv": CLEAN.encode("utf-8-sig"),
    "windows.csv": CLEAN.replace("\n", "\r\n").encode("cp1252"),
    "no-bom.csv": CLEAN.encode("utf-16-le"),
    "old-mac.csv": CLEAN.replace("\n", "\r"),
    "decomposed.csv": CLEAN.replace("ë", "e\u0308"),
    "semicolons.csv": "sep=;\n" + TABBED.replace("\t", ";"),
    "pipes.csv": TABBED.replace("\t", "|"),
    "CAPITALS.CSV": CLEAN.replace("question,answer", " Question , ANSWER"),
    "title.csv": "Erasure requests, March\n\n" + CLEAN + ",\n\n",
    "title-says-text.csv": "Text\n" + CLEAN,
    "joined.csv": CLEAN.replace("Allergies", "\ufeffquestion,answer\nAllergies"),
    "indexed.csv": ',question,answer\n0,"Who is Zoë, really?",007\n1,Allergies?,N/A\n',
    "single-quotes.csv": "'question','answer'\n'Who is Zoë, really?','007'\n'Allergies?','N/A'\n",
    "few-single-quotes.csv": CLEAN.replace('"', "'"),
    "fenced.csv": f"```csv\n{CLEAN}```\n",
    "packed.csv.gz": gzip.compress(CLEAN.encode()),
    "tabs.tsv": TABBED,
    "excel-unicode.txt": TABBED.replace("\n", "\r\n").encode("utf-16"),
    "text-named.xls": TABBED,
    "lines.jsonl": OBJECTS,
    "lines.json": OBJECTS,
    "lines.txt": OBJECTS,
    "array.jsonl": json.dumps(OBJECTS, indent=2),
    "indented.jsonl": "\n\n".join(json.dumps(row, indent=2) for row in OBJECTS),
    "wrapped.json": json.dumps({"version": 1, "data": OBJECTS}),
    "by-id.json": json.dumps(dict(zip(("x1", "x2"), OBJECTS, strict=True))),
    "by-column.json": json.dumps({key: [row[key] for row in OBJECTS] for key in OBJECTS[0]}),
    "pandas.json": json.dumps(
        {key: dict(enumerate(row[key] for row in OBJECTS)) for key in OBJECTS[0]}
    ),
    "split.json": json.dumps({"columns": ["question", "answer"], "data": PAIRS}),
    "mixed-case.jsonl": [OBJECTS[0], {}, {"Answer": "N/A", "Question": "Allergies?"}],
    "titled.xlsx": workbook(
        Sheet=[["Requests"], [], [None, "Question", "Answer"]] + [[None, *pair] for pair in PAIRS]
    ),
    "cover.xlsx": workbook(About=[["Made in March"]], Rows=[["question", "answer"], *PAIRS]),
}


@pytest.mark.parametrize("name", SAME_RECORDS)
def test_every_way_of_saving_gives_the_same_records(save, name):
    assert pairs(save(name, SAME_RECORDS[name])) == PAIRS


@pytest.mark.parametrize(
    ("name", "content", "expected"),
    [
        ("a.csv", 'question,answer\nWho?,"say \\"hi\\", then"\n', 'say "hi", then'),
        ("a.csv", "question,answer\nWhere?,C:\\new\\n\n", "C:\\new\\n"),
        ("a.csv", "question,answer\n'Tis who?,the Smiths'\n", "the Smiths'"),
        ("a.csv", 'question,answer\r\nWho?,"one\r\ntwo"\r\n', "one\ntwo"),
        ("a.csv", "text\nOne, two; three\n", "One, two; three"),
        ("a.csv", "text\n" + "long " * 40_000 + "end", "long " * 40_000 + "end"),
        ("a.csv", "question,answer\nЖ0,aaЖ金\n", "aaЖ金"),
        ("a.csv", "text\ncoding: cp1252 é\n", "coding: cp1252 é"),
        ("a.csv", "text\nOù? À Besançon, cet été\n".encode("cp1252"), "Où? À Besançon, cet été"),
        ("a.tsv", 'question\tanswer\nWhich?\t"Carrie" came first\n', '"Carrie" came first'),
        ("a.json", '{"question": "Price?", "answer": 1.50}', "1.50"),
        ("a.json", '{"question": "Id?", "answer": 12345678901234567890}', "12345678901234567890"),
        ("a.json", '{"question": "Is it?", "answer": false}', "false"),
        ("a.jsonl", '{"text": "one\u2028two"}\n', "one\u2028two"),
        ("a.json", '["Just a string"]', "Just a string"),
        ("a.txt", "Dear Zoë,\n\nA question, an answer.\n", "Dear Zoë,\n\nA question, an answer."),
        ("a.md", "# Title\n\n| question | answer |\n", "# Title\n\n| question | answer |"),
    ],
    ids=lambda value: ascii(value)[:30],
)
def test_text_arrives_as_written(save, name, content, expected):
    [record] = read_records(save(name, content))
    assert record.completion == expected


@pytest.mark.parametrize("size", [5, 64])
@pytest.mark.parametrize("name", ["windows.csv", "indented.jsonl", "wrapped.json", "lines.jsonl"])
def test_a_row_may_span_the_chunks_in_which_a_file_is_read(save, monkeypatch, name, size):
    whole = read_records(save(name, SAME_RECORDS[name]))
    monkeypatch.setattr("unlearner.data.records.formats.decoding._CHUNK_BYTES", 4 * size)
    assert read_records(name, encoding=whole.encoding).records == whole.records


def test_excel_values_become_text(save):
    values = [1986, "007", 0.1 + 0.2, datetime.date(2020, 1, 2), True, 0]
    name = save("a.xlsx", workbook(Sheet=[["question", "answer"], *(["Q?", v] for v in values)]))
    answers = [answer for _, answer in pairs(name)]
    assert answers == ["1986", "007", "0.3", "2020-01-02", "true", "0"]


def test_several_sheets_of_records_need_a_choice(save):
    header = ["question", "answer"]
    name = save("a.xlsx", workbook(Forget=[header, PAIRS[0]], Keep=[[], header, PAIRS[1]]))
    with pytest.raises(InputError, match="'Forget', 'Keep' all contain records"):
        read_records(name)
    assert [record.source for record in read_records("a.xlsx:keep")] == ["a.xlsx:Keep, row 3"]
    assert pairs("a.xlsx:*") == PAIRS


@pytest.mark.parametrize(
    ("answers", "expected"),
    [
        (pa.array(["007"]).dictionary_encode(), "007"),
        (pa.array([1986]), "1986"),
        (pa.array([1.1], pa.float32()), "1.1"),
        (pa.array([b"bytes"]), "bytes"),
    ],
)
def test_parquet_values_become_text(tmp_path, answers, expected):
    stamps = pa.array([1], pa.timestamp("ns"))
    path = tmp_path / "a.parquet"
    pq.write_table(pa.table({"question": ["Q?"], "answer": answers, "at": stamps}), path)
    assert pairs(path) == [("Q?", expected)]


def test_a_pdf_gives_a_record_for_each_page_and_reports_blank_ones(save):
    pages = read_records(save("a.pdf", pdf("First page", "", "Third page")))
    assert [(record.source, record.completion) for record in pages] == [
        ("a.pdf, page 1", "First page"),
        ("a.pdf, page 3", "Third page"),
    ]
    assert "page 2" in pages.notes[0]


HEADER = "question,answer\n"
REFUSED = [
    ("a.csv", "", "it is empty"),
    ("a.csv", HEADER, "only a header"),
    ("a.csv", HEADER + "A?,\nB?,b\nC?, \n", "(?s)row 2: 'answer' is empty.*row 4: 'answer'"),
    ("a.csv", HEADER + '"A\n?",a\nB?,\n', r"row 3 \(line 4\): 'answer' is empty"),
    ("a.csv", HEADER + "A?,a\nB?,Paris, France\n", "row 3: 3 cells under a header of 2"),
    ("a.csv", HEADER + 'A?,"never closed\nB?,b\n', "row 2: a quoted cell is not closed"),
    ("a.csv", "question,answer,Answer\nA?,a,b\n", "more than one column is named 'answer'"),
    ("a.csv", "name;kind\nAda;document\nBo;memo\n", "'name', 'kind'.*--prompt-column"),
    ("a.csv", HEADER + "A?,a\0b\n", "line 2: a NUL byte"),
    ("a.csv", "version https://git-lfs.github.com/spec/v1\n", "git lfs pull"),
    ("a.jsonl", '{"text": "a"}\n\n{"text": }\n', "line 3, column 10: not valid JSON"),
    ("a.json", '[{"text": "a"},]', "Remove the comma"),
    ("a.jsonl", [OBJECTS[0], {"question": "B?"}], "line 2: 'answer' is missing"),
    ("a.jsonl", '{"question": "A?", "answer": NaN}', "'answer' is empty"),
    ("a.jsonl", '{"question": "A?", "answer": ["a", "b"]}', "contains a list"),
    ("a.jsonl", '{"question": "A?", "answer": "a", "answer": "b"}', "more than one column"),
    ("a.jsonl", '{"text": "\\ud83d"}', "half of a Unicode character"),
    ("a.json", json.dumps({"forget": OBJECTS, "keep": OBJECTS}), "several lists"),
    ("a.json", "[" * 101 + "]" * 101, "limit of 100 levels"),
    ("a.json", "[" * 100_000, "limit of 100 levels"),
    ("a.xlsx", workbook(Sheet=[["text"], ["a"]])[:500], "cannot be read as an Excel workbook"),
    ("a.parquet", b"PAR1 cut short", "cannot be read as Parquet"),
    ("a.pdf", b"%PDF-1.7 cut short", "cannot be read as a PDF"),
    ("a.pdf", pdf(""), "OCR"),
    ("a.pdf", pdf("Text", password="secret"), "has a password"),
    ("a.pkl", b"\x80\x04", ".pkl files cannot be read"),
]


@pytest.mark.parametrize(("name", "content", "cause"), REFUSED, ids=[row[2] for row in REFUSED])
def test_a_refusal_names_the_file_and_the_cause(save, name, content, cause):
    with pytest.raises(InputError, match=cause) as raised:
        read_records(save(name, content))
    assert name in str(raised.value)


def test_size_limits_count_unpacked_bytes(save, monkeypatch):
    monkeypatch.setattr(limits, "MAX_BYTES", 50_000)
    text = "text\n" + "a" * 60_000
    with zipfile.ZipFile(archive := io.BytesIO(), "w", zipfile.ZIP_DEFLATED) as zipped:
        zipped.writestr("xl/sharedStrings.xml", text)
    pq.write_table(pa.table({"text": ["a" * 1000] * 100}), "a.parquet")
    for name in (
        save("a.csv", text),
        save("a.csv.gz", gzip.compress(text.encode()) + gzip.compress(b"\n")),
        save("a.xlsx", archive.getvalue()),
        "a.parquet",
    ):
        with pytest.raises(InputError, match="over the limit of 50,000 bytes"):
            read_records(name)


def test_a_far_off_cell_is_refused_but_far_off_formatting_is_not(save):
    book = openpyxl.load_workbook(io.BytesIO(workbook(Sheet=[["question", "answer"], *PAIRS])))
    book.active["XFD4000"].number_format = "0.0"
    book.save("a.xlsx")
    assert pairs("a.xlsx") == PAIRS
    book.active["XFD4000"] = "stray"
    book.save("a.xlsx")
    with pytest.raises(InputError, match="cells, counting empty ones"):
        read_records("a.xlsx")


@pytest.mark.parametrize(
    "content",
    [
        "name,contact_by\nAda,email\nBo,text\nCy,phone\n",
        ",name,contact_by\n0,Ada,text\n1,Bo,phone\n",
        "name,note,contact_by\nAda,,email\n,,text\nCy,,phone\n",
        "name,kind,reply\n12,question,answer\n13,complaint,call\n",
        "name,kind,reply\nAda,praise,none\nBo,input,output\nCy,complaint,call\n",
        "name\nprose\ntext\nverse\n",
    ],
)
def test_a_cell_that_sounds_like_a_column_does_not_become_the_header(save, content):
    with pytest.raises(InputError, match=r"among.* 'name'.*--text-column"):
        read_records(save("a.csv", content))


def test_a_title_may_stand_above_one_column_of_text(save):
    assert pairs(save("a.csv", "Letters of March\n\ntext\nDear Zoë\n")) == [("", "Dear Zoë")]


def test_rows_are_counted_before_they_are_held(save, monkeypatch):
    monkeypatch.setattr(limits, "MAX_ROWS", 2)
    assert pairs(save("a.csv", CLEAN + "\n" * 5)) == PAIRS
    monkeypatch.setattr("unlearner.data.records.formats.delimited.grid_table", None)
    with pytest.raises(InputError, match="over the limit of 2 rows"):
        read_records(save("a.csv", CLEAN + "Q,A\n"))


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux enforces RLIMIT_AS")
def test_running_out_of_memory_is_one_line(save):
    block = gzip.compress(b"q," + b"a" * 2**24 + b"\n", 1)
    # The rows alone need all the memory that the process may have.
    save("a.csv.gz", gzip.compress(b"q,a\n") + block * 16)
    code = (
        "import resource; resource.setrlimit(resource.RLIMIT_AS, (2**28, 2**28));"
        "from unlearner.cli import main; main()"
    )
    run = subprocess.run([sys.executable, "-c", code, "check", "a.csv.gz"], capture_output=True)
    assert run.returncode == 2
    [line] = run.stderr.splitlines()
    assert b"too large for the memory" in line
