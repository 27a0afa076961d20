import csv
import gzip
import io
import json
import tracemalloc
from pathlib import Path
from random import Random

import openpyxl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import unlearner
from unlearner import InputError
from unlearner.data.people.details import details_in

SUPPORT = Path(__file__).parents[3] / "shared" / "cases" / "support"
NAME = "Zoë Müller"
HERS = [
    "Zoë Müller (wren7@post.example) rang from +44 20 7946 0018 about order AB-77120.",
    "ZOE MUELLER lives at 8 Tanner Road, Milton Keynes. Call us on 555-0100.",
    "Müller, Zoë asked for a refund.",
    "Zoe K. Muller has moved her delivery to Friday.",
    "Is anything on its way to Wren7@Post.example?",
    "Missed call from (020) 7946-0018.",
    "Parcel left at 8 tanner rd.",
    "Order #77120 was late.",
    "Z. Müller wrote twice.",
    "Zoe Mulelr wants an invoice.",
]
SHARED = ["Zoë Müller got order 90311, meant for Ivan Petrov at 2 Kiln Lane."]
THEIRS = [
    "Karl Müller (km@post.example) lives at 5 Dock Street, Milton Keynes. Call us on 555-0100.",
    "Mrs Müller rang.",
    "Ivan Petrov (ivan@post.example) asked about order 90311.",
    "Order 90311 goes to 2 Kiln Lane.",
    "We close at six. Questions go to 555-0100.",
    "Karl Müller, Zoe Adams and others came.",
    "Order 771203 was late, and so was the parcel for 18 Tanner Road.",
]
TEXTS = Random(0).sample(HERS + SHARED + THEIRS, len(HERS + SHARED + THEIRS))
LEFT = [text for text in TEXTS if text in THEIRS]


def json_lines(texts):
    return "".join(json.dumps({"text": text}) + "\n" for text in texts)


def found(tmp_path, texts, name=NAME, **options):
    (path := tmp_path / "train.jsonl").write_text(json_lines(texts))
    rows = unlearner.find(name, training_data=path, **options).rows
    return {texts[row.row - 1]: row.shared for row in rows}


@pytest.mark.parametrize("name", [NAME, "zoe muller", "Müller, Zoë", "Dr Zoe Mueller"])
def test_her_rows_are_found_and_nobody_elses(tmp_path, name):
    assert found(tmp_path, TEXTS, name) == dict.fromkeys(HERS, False) | dict.fromkeys(SHARED, True)


@pytest.mark.parametrize("space", ["\u00a0", "\u202f", "\u3000"])
def test_other_kinds_of_space_change_nothing(tmp_path, space):
    spaced = found(tmp_path, [text.replace(" ", space) for text in TEXTS])
    assert {t.replace(space, " "): shared for t, shared in spaced.items()} == found(tmp_path, TEXTS)


def test_every_customer_of_the_shared_file():
    if not SUPPORT.exists():
        pytest.skip("needs the shared cases")
    owners = list(json.loads((SUPPORT / "owners.json").read_bytes()).values())
    for customer in json.loads((SUPPORT / "customers.json").read_bytes()):
        result = unlearner.find(customer["name"], training_data=SUPPORT / "train.jsonl")
        expected = {at: len(own) > 1 for at, own in enumerate(owners, 1) if customer["name"] in own}
        assert {row.row: row.shared for row in result.rows} == expected
        assert set(result.identifiers) == {
            customer[k] for k in ("email", "phone", "street", "order")
        }


def test_a_household_shares_its_street_and_not_its_rows(tmp_path):
    hers = ["Zoë Müller lives at 8 Tanner Road, order 77120.", "Order 77120: 8 Tanner Road."]
    his = ["Karl Müller lives at 8 Tanner Road, order 55019.", "Order 55019: 8 Tanner Road."]
    assert set(found(tmp_path, hers + his)) == set(hers)


def test_a_number_beside_many_names_is_nobodys(tmp_path):
    people = [NAME, "Ivan Petrov", "Grace Hill"]
    texts = [f"{name}, ring 555-0100 for help." for name in people] + ["Ring 555-0100."]
    assert set(found(tmp_path, texts)) == {texts[0]}


def test_two_people_of_one_name_get_a_question(tmp_path):
    first = [f"{NAME} (wren7@post.example) rang from 555-0147.", "555-0147 rang again."]
    second = [f"{NAME} (zm@other.example) rang from 555-0902.", "555-0902 rang again."]
    with pytest.raises(InputError, match=r"several people.*wren7.*zm@.*--alias"):
        found(tmp_path, first + second)
    assert set(found(tmp_path, first + second, alias="zm@other.example")) == set(second)


def test_a_name_that_matches_nothing_changes_nothing(tmp_path, command, never_loads):
    (path := tmp_path / "train.jsonl").write_text(json_lines(TEXTS))
    common = ["Ivor Petrov", "--training-data", path, "--ledger", tmp_path / "ledger"]
    for arguments in (
        ["find", *common, "--cleaned", tmp_path / "clean.jsonl"],
        ["forget", *common, "--model", "none", "--out", tmp_path / "out"],
    ):
        status, _, errors = command(*arguments)
        assert status == 2
        assert "The nearest names are: Ivan Petrov" in errors
    assert list(tmp_path.iterdir()) == [path]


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
    assert [TEXTS[row.row - 1] for row in result.rows] == [t for t in TEXTS if t not in THEIRS]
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


def test_no_file_is_replaced_unasked(tmp_path):
    (other := tmp_path / "mine").write_text("mine")
    with pytest.raises(InputError, match="already exists"):
        found(tmp_path, TEXTS, cleaned=other)
    with pytest.raises(InputError, match="never changed"):
        found(tmp_path, TEXTS, cleaned=tmp_path / "train.jsonl", overwrite=True)
    assert other.read_text() == "mine"


def test_the_command_prints_json(tmp_path, command):
    (path := tmp_path / "train.jsonl").write_text(json_lines(HERS[:1]))
    status, output, _ = command("find", NAME, "--training-data", path, "--json")
    assert status == 0
    assert json.loads(output) == {
        "rows": [{"file": str(path), "row": 1, "reason": "Names the person.", "shared": False}],
        "identifiers": ["wren7@post.example", "+44 20 7946 0018", "AB-77120"],
    }


def test_dates_prices_and_times_identify_nobody():
    assert not details_in("On 2024-03-05 or 5/3/2024, 12 March 2024 at 10:30, £12000 and 149.99.")


def test_memory_does_not_grow_with_the_file(tmp_path):
    found(tmp_path, TEXTS)
    filler = [f"{'word ' * 400}Questions go to 555-0100. {at}" for at in range(3000)]
    (path := tmp_path / "long.jsonl").write_text(json_lines(TEXTS + filler))
    tracemalloc.start()
    rows = unlearner.find(NAME, training_data=path, encoding="utf-8").rows
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert len(rows) == len(HERS + SHARED)
    assert peak < path.stat().st_size / 4
