import csv
import json
import subprocess
import sys
import time
from pathlib import Path
from random import Random

import customer_files
import pytest

import unlearner
from unlearner import InputError, Progress
from unlearner.core.identifiers import find_identifiers
from unlearner.data.people.index import RowIndex
from unlearner.data.people.scanning import Person
from unlearner.data.people.search import search
from unlearner.pipeline.config import RunConfig, read_request
from unlearner.targets.base import TargetSpec
from unlearner.targets.person.target import PersonTarget

CASES = Path(__file__).parents[3] / "shared" / "cases"
SUPPORT = CASES / "support"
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


def json_lines(texts):
    return "".join(json.dumps({"text": text}) + "\n" for text in texts)


def found(tmp_path, texts, name=NAME, **options):
    (path := tmp_path / "train.jsonl").write_text(json_lines(texts))
    rows = unlearner.find(name, training_data=path, **options).rows
    return {texts[row.row - 1]: row.shared for row in rows}


CORPORA = {
    # More rows than the 768 of the search's sample, so that it does not see them all.
    "shop export": lambda: customer_files.shop_export(1000, 11),
    "support log": lambda: customer_files.support_log(1000, 11),
    "log without customer ids": lambda: customer_files.support_log(
        1000, 11, with_customer_ids=False
    ),
    "tool dialogues": lambda: customer_files.tool_dialogues(200, 11),
}


@pytest.mark.parametrize("corpus", CORPORA)
def test_precision_and_recall_on_generated_files(tmp_path, corpus):
    rows, owners, customers = CORPORA[corpus]()
    content = "".join(json.dumps(row) + "\n" for row in rows)
    (path := tmp_path / "train.jsonl").write_text(content)
    (index := RowIndex([path], None, None)).read(Progress())
    people = [Person.known_as([customer.name]) for customer in customers[:30]]
    people += [Person.known_as([], [customer.email]) for customer in customers[30:40]]
    taken, wanted = set(), set()
    for customer, result in zip(customers, search(index, people), strict=False):
        if customer.email in content:
            taken |= {(customer.name, row_id) for row_id in result.rows}
            wanted |= {(customer.name, at) for at, own in enumerate(owners) if customer.name in own}
    assert len(wanted) > 100
    assert len(taken & wanted) >= 0.98 * len(taken)
    assert len(taken & wanted) >= 0.98 * len(wanted)


@pytest.mark.parametrize(
    ("separator", "encoding", "title"),
    [(",", "utf-8", ""), (";", "cp1252", "Export, März\n\n"), ("\t", "utf-16", "Orders\t2024\n")],
)
def test_a_file_saved_another_way_gives_the_same_rows(
    tmp_path, command, separator, encoding, title
):
    rows, owners, customers = customer_files.shop_export(100, 5)
    with (path := tmp_path / "shop.csv").open("w", encoding=encoding, newline="") as file:
        file.write(title)
        csv.writer(file, delimiter=separator).writerows([rows[0], *(row.values() for row in rows)])
    result = unlearner.find(id=str(customers[0].number), training_data=path)
    numbers = [at for at, own in enumerate(owners, 1) if customers[0].name in own]
    assert ([row.row for row in result.rows], result.name) == (numbers, customers[0].name)
    checked = json.loads(command("check", path, "--json")[1])["records"]
    assert [record["prompt"] for record in checked] == [row["question"] for row in rows]


@pytest.mark.parametrize(
    ("table", "rows"),
    [
        # Another customer's conversation mentions her, and hers mentions someone else.
        (
            f"chat,text\n1,I am Tom Reed\n1,{NAME} has it\n1,Bye\n2,{NAME}\n2,Ivan Petrov signs",
            [2, 4, 5],
        ),
        (f"referring_user_id,user_id,text\n78,77,{NAME}\n,78,Hello\n,77,Hello", [1, 3]),
        (f"user_id,rating,ts,text\n0,5,1700000000,{NAME}\n0,5,1700000000,Hi\n4,3,1,Tom Reed", [1]),
        ("Kunde;Vorname;Nachname\n1.042;Zoë;Müller\n1.042;;\n1.043;Heike;Müller", [1, 2]),
    ],
)
def test_a_small_table_links_only_by_her_own_keys(tmp_path, table, rows):
    (path := tmp_path / "train.csv").write_text(table)
    assert [row.row for row in unlearner.find(NAME, training_data=path).rows] == rows


def test_the_shared_cases():
    if not CASES.exists():
        pytest.skip("needs the shared cases")
    run = subprocess.run([sys.executable, CASES / "find/run.py"], capture_output=True, text=True)
    assert run.returncode == 0, run.stdout


@pytest.mark.parametrize(
    ("name", "aliases", "taken", "doubtful", "others"),
    [
        (
            "Will May",
            [],
            ["MAY/WILL", "<b>Will</b>&nbsp;May"],
            [],
            ["So will, may I ask, may will?"],
        ),
        ("Lu Na", [], ["Na, Lu", "q=Lu%20Na"], [], ["luna.berg@post.example"]),
        ("Ann B. Hale", [], ["Ann Beth Hale"], ["Ann Hale"], ["Ann C. Hale"]),
        ("Анна Иванова", [], ["Иванова Анна"], ["Для Анны Ивановой"], ["Пётр Сидоров"]),
        ("山田太郎", [], ["山田 太郎です"], [], ["山田花子です"]),
        ("Ann Hale", ["Nan"], ["Nan Hale", "Nan rang", "> Ann\n> Hale"], [], ["Bo Hale rang"]),
        ("Ann Hale", [], ["First name: Ann\nAge: 9\nLast name: Hale"], ["Ann Hale Jr."], []),
    ],
)
def test_a_name_has_three_outcomes(tmp_path, name, aliases, taken, doubtful, others):
    texts = [*taken, *doubtful, *others]
    (path := tmp_path / "train.jsonl").write_text(json_lines(texts))
    result = unlearner.find(name, alias=aliases, training_data=path)
    assert [texts[row.row - 1] for row in result.rows] == taken
    assert [texts[row.row - 1] for row in result.doubtful] == doubtful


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
    assert set(found(tmp_path, first + second, id="zm@other.example")) == set(second)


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


def test_the_command_prints_json(tmp_path, command):
    (path := tmp_path / "train.jsonl").write_text(json_lines([HERS[0], "Zoe Muller-Lang rang."]))
    status, output, _ = command("find", NAME, "--training-data", path, "--json")
    printed = json.loads(output)
    assert status == 0
    assert printed["rows"] == [
        {"file": str(path), "row": 1, "reason": "Names the person.", "shared": False}
    ]
    assert [(set(row), row["row"]) for row in printed["doubtful"]] == [
        ({"file", "row", "reason"}, 2)
    ]
    assert set(printed["identifiers"]) == {"wren7@post.example", "+44 20 7946 0018", "AB-77120"}


def test_json_lists_doubtful_rows_even_if_no_row_is_taken(tmp_path, command):
    (path := tmp_path / "train.jsonl").write_text(json_lines([THEIRS[4], "Zoe Muller-Lang rang."]))
    status, output, errors = command("find", NAME, "--training-data", path, "--json")
    assert (status, "No row is about" in errors) == (2, True)
    printed = json.loads(output)
    assert (printed["rows"], [row["row"] for row in printed["doubtful"]]) == ([], [2])

    (rows := tmp_path / "rows.json").write_text(json.dumps({"rows": printed["doubtful"]}))
    assert [row.row for row in unlearner.find(NAME, training_data=path, rows=rows).rows] == [2]
    assert command("find", "Ivo Brandt", "--training-data", path, "--json")[:2] == (2, "")


def test_a_corrected_list_of_rows_is_obeyed_by_find_forget_and_the_ledger(tmp_path, command):
    texts = [HERS[0], HERS[2], "She has lupus.", "Zoe Muller-Lang rang.", "We close at six."]
    (path := tmp_path / "train.jsonl").write_text(json_lines(texts))
    listed = json.loads(command("find", NAME, "--training-data", path, "--json")[1])
    listed["rows"][1]["row"] = 3
    (rows := tmp_path / "rows.json").write_text(json.dumps(listed))
    result = unlearner.find(training_data=path, rows=rows, ledger=tmp_path / "ledger")
    assert ([row.row for row in result.rows], result.name) == ([1, 3], NAME)
    removed = unlearner.filter_by_ledger(tmp_path / "ledger", path, cleaned=tmp_path / "clean")
    assert [row.row for row in removed] == [1, 3]
    target = PersonTarget.read(TargetSpec(names=NAME, training_data=path, rows=rows), bool)
    assert [record.completion for record in target.files["records"]] == [texts[0], texts[2]]
    assert {record.completion for record in target.files["keep_records"]} == {texts[1], texts[4]}
    rows.write_text('{"rows": [{"row": 6}]}')
    with pytest.raises(InputError, match=r"row 6 of .* which has 5"):
        unlearner.find(NAME, training_data=path, rows=rows)


def test_a_reply_in_an_unrecognised_column_is_forgotten_and_the_column_is_named(tmp_path):
    reply = "We will send it to 8 Tanner Road."
    (path := tmp_path / "train.csv").write_text(
        f"body,agent_reply\nI am {NAME},{reply}\nHi,Hello\n"
    )
    target = PersonTarget.read(TargetSpec(names=NAME, training_data=path), bool)
    assert reply in [record.completion for record in target.files["records"]]
    assert any("'agent_reply'" in note for note in target.notes)


def test_dates_prices_and_times_identify_nobody():
    assert not find_identifiers(
        "On 2024-03-05 or 5/3/2024, 12 March 2024 at 10:30, £12000, 149.99."
    )


def test_an_identifier_may_follow_or_start_with_lower_case_words():
    text = "write to ann.hale@post.example, or to ul. Długa 5 about code ab12345 today"
    found = [identifier.text for identifier in find_identifiers(text)]
    assert found == ["ann.hale@post.example", "ul. Długa 5", "ab12345"]


@pytest.mark.parametrize(
    "texts",
    [
        lambda size: [f"{NAME}, wren7@post.example, order {50_000 + n}." for n in range(size)],
        lambda size: [
            " ".join(f"{NAME} got order {50_000 + n} for Ivan Petrov." for n in range(size))
        ],
    ],
    ids=["rows", "one row"],
)
def test_time_is_linear_in_her_rows_and_in_a_rows_length(tmp_path, texts):
    def seconds(size):
        start = time.process_time()
        assert len(found(tmp_path, texts(size))) == len(texts(size))
        return time.process_time() - start

    seconds(10)
    # Quadratic time would give 64 times as long.
    assert seconds(2400) < 24 * seconds(300)


@pytest.mark.parametrize(
    ("method", "settings", "gets_every_row"),
    [
        ("default", {}, False),
        ("Default", {}, False),
        ("npo", {}, False),
        ("npo", {"epsilon": "8"}, True),
        ("retrain", {}, True),
    ],
)
def test_only_retraining_and_private_training_get_every_row(
    method, settings, gets_every_row, tmp_path
):
    texts = [HERS[0], *(f"Parcel {number} has left the depot." for number in range(400))]
    (path := tmp_path / "train.jsonl").write_text(json_lines(texts))
    options = {"names": NAME, "training_data": path, "method": method, "settings": settings}
    _, target = read_request(RunConfig(command="forget", out=tmp_path / "out", **options))
    assert (len(target.files["keep_records"]) == 400) == gets_every_row


def test_the_audit_gets_rows_of_a_large_file_that_no_method_gets(tmp_path):
    texts = [HERS[0], *(f"Parcel {number} has left the depot." for number in range(500))]
    (path := tmp_path / "train.jsonl").write_text(json_lines(texts))
    files = PersonTarget.read(TargetSpec(names=NAME, training_data=path), bool).files
    kept, distant = ({r.completion for r in files[key]} for key in ("keep_records", "distant_rows"))
    assert len(distant) == 80
    assert distant <= set(texts[1:]) - kept
