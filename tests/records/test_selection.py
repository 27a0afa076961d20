import pytest

from unlearner.core.errors import InputError
from unlearner.data.records import Columns, read_records
from unlearner.targets.base import TargetSpec
from unlearner.targets.records.target import RecordsTarget


@pytest.fixture
def select(save):
    def read(wanted, *values):
        rows = [{"who": value, "text": f"Row {at}"} for at, value in enumerate(values)]
        return read_records(save("a.jsonl", rows), Columns(where=(("who", wanted),)))

    return read


@pytest.mark.parametrize(
    ("same", "others"),
    [
        (["Inés Muñoz", "INES  MUNOZ", "Inés Muñoz\u200b", "Muñoz, Inés"], ["Inés Muñoza"]),
        (["Eli O'Hara", "Eli O’Hara", "Eli OHara", "Eli O Hara", "Eli OʼHara"], ["Eli Hara"]),
        (["Ana-Maria Łoś", "Ana Maria Los", "Ana‑Maria Ło\u00adś"], ["Ana Maria"]),
        (["مُحَمَّد", "محمد"], ["محمود"]),
        (["17", "17.0", "1.7e1", "1.70E+01", 17, "17,00", "１７"], ["1.7", "-17", "017", "170"]),
        (["Li Nan", "LI NAN"], ["Lin An"]),
        (["007"], ["7", "7.0"]),
        (["1200", "1,200", "1200.00"], ["1.200", "12E2"]),
        (["9007199254740993", "9007199254740993.0"], ["9007199254740992"]),
        (["A+", "a +"], ["A-", "A", "AB+"]),
        (["A-", "A−", "a -"], ["A+", "A"]),
        (["1.5 mg", "1.5mg"], ["15 mg"]),
        (["-5"], ["5"]),
        (["ann.a@example.org", "Ann.A@example.org"], ["anna@example.org"]),
        (["(202) 555-0143", "202 555 0143", "2025550143", "+1 202 555 0143"], ["202 555 0144"]),
        (["2020-1-12"], ["2020-11-2"]),
        (["?"], ["!", ""]),
    ],
)
def test_where_takes_every_spelling_and_nobody_else(select, same, others):
    for wanted in same:
        selected = [record.selected for record in select(str(wanted), *same, *others)]
        assert selected == [True] * len(same) + [False] * len(others), wanted


def test_a_list_matches_by_any_member(select):
    rows = select("Eli", ["Ada", "Eli"], '["Eli", "Bo"]', ["Ada", "Bo"], [])
    assert [record.selected for record in rows] == [True, True, False, False]


def test_blanks_and_near_misses_are_reported(select):
    blanks, alike = select("Eli Hart", "Eli Hart", " ", None, "Dr Eli Hart", "Bo Hart").notes
    assert "2 rows whose 'who' is blank: a.jsonl, line 2; a.jsonl, line 3" in blanks
    assert "with 'Dr Eli Hart' in" in alike
    assert "'007'" in select("7", "7", "007").notes[0]
    assert not select("Eli", "Eli", "Bo").notes
    with pytest.raises(InputError, match=r"no row has '7'.*contains '007', '8'"):
        select("7", "8", "007")


def test_every_record_of_a_row_follows_it(save):
    row = '{{"who": "{}", "prompt": "Q", "chosen": "A", "rejected": "B"}}'
    name = save("a.jsonl", f"{row.format('Eli')} {row.format('Bo')}")
    read = read_records(name, Columns(where=(("who", "eli"),)))
    assert [record.selected for record in read] == [True, True, False, False]


def chat(who, *replies):
    turns = [{"role": "assistant", "content": reply} for reply in replies]
    return {"who": who, "messages": [{"role": "user", "content": "Hi"}, *turns]}


def divided(name, **options):
    target = RecordsTarget.read(TargetSpec(records=name, where="who=Eli", **options), lambda: True)
    forget, retain = (target.files[option] for option in ("records", "keep_records"))
    return [r.completion for r in forget], [r.completion for r in retain], " ".join(target.notes)


def test_common_text_is_retained_and_a_single_copy_is_forgotten(save):
    rows = [
        chat("Eli", "Hello", "Flat 4", "Asthma"),
        chat("Bo", "hello", "Flat 4", "Flat 4", "Gout"),
        chat("Cy", "Hello"),
    ]
    forget, retain, notes = divided(save("a.jsonl", rows))
    assert (forget, retain) == (["Flat 4", "Asthma"], ["hello", "Gout", "Hello"])
    assert "Left 1 record out of the forget set as common text, and took 1 record" in notes
    assert "common text" not in divided(save("b.jsonl", [rows[0], chat("Bo", "Gout")]))[2]


def test_common_text_is_forgotten_if_nothing_else_is_selected(save):
    rows = [chat("Eli", "Hello"), chat("Bo", "Hello", "Gout"), chat("Cy", "Hello")]
    forget, retain, notes = divided(save("a.jsonl", rows))
    assert (forget, retain) == (["Hello"], ["Gout"])
    assert "Left 0 records out of the forget set as common text, and took 1 record" in notes


def test_a_file_of_records_to_keep_may_not_hold_a_selected_one(save):
    name = save("a.jsonl", [chat("Eli", "Hello", "Asthma"), chat("Bo", "Hello")])
    with pytest.raises(InputError, match=r"(?s)forgotten and kept.*same as keep\.jsonl"):
        divided(name, keep_records=save("keep.jsonl", [chat("Cy", "Hello")] * 2))
