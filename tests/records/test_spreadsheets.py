import io
import zipfile

import openpyxl
import pytest
import xlwt

from unlearner.core.errors import InputError
from unlearner.data.records import Columns, read_records

HEADER = ["who", "question", "answer"]


def xlsx(rows, merges=(), formats=None):
    book = openpyxl.Workbook()
    for row in rows:
        book.active.append(row)
    for top, bottom, left, right in merges:
        book.active.merge_cells(None, top + 1, left + 1, bottom + 1, right + 1)
    for (row, column), code in (formats or {}).items():
        book.active.cell(row + 1, column + 1).number_format = code
    book.save(content := io.BytesIO())
    return content.getvalue()


def xls(rows, merges=(), formats=None):
    sheet = (book := xlwt.Workbook()).add_sheet("Sheet", cell_overwrite_ok=True)
    for merge in merges:
        sheet.merge(*merge)
    for row, cells in enumerate(rows):
        for column, value in enumerate(cells):
            code = (formats or {}).get((row, column), "General")
            if value == "#N/A":
                sheet.row(row).set_cell_error(column, "#N/A!")
            elif value is not None:
                sheet.write(row, column, value, xlwt.easyxf(num_format_str=code))
    book.save(content := io.BytesIO())
    return content.getvalue()


def edited(content, old, new):
    copy = io.BytesIO()
    with zipfile.ZipFile(io.BytesIO(content)) as source, zipfile.ZipFile(copy, "w") as target:
        for name in source.namelist():
            target.writestr(name, source.read(name).replace(old, new))
    return copy.getvalue()


@pytest.fixture(params=[xlsx, xls])
def sheet(request, save):
    return lambda *parts, **more: save(f"a.{request.param.__name__}", request.param(*parts, **more))


def test_merged_cells_fill_their_range(sheet):
    rows = [
        ["Clinic list"],
        ["ward", *HEADER],
        ["Eli", None, "Q1", "A1"],
        [None, None, "Q2", None],
        [],
        ["3", "Bo", "Q3", "A3"],
    ]
    name = sheet(rows, [(0, 0, 0, 3), (2, 4, 0, 1), (2, 3, 3, 3)])
    read = read_records(name, Columns(where=(("who", "Eli"),)))
    assert [(record.prompt, record.completion, record.selected) for record in read] == [
        ("Q1", "A1", True),
        ("Q2", "A1", True),
        ("Q3", "A3", False),
    ]


def test_a_header_of_two_rows_is_read(sheet):
    rows = [["who", "Dialogue"], [None, "question", "answer"], ["Eli", "Q", "A"]]
    name = sheet(rows, [(0, 1, 0, 0), (0, 0, 1, 2)])
    [record] = read_records(name, Columns(where=(("who", "Eli"),)))
    assert (record.prompt, record.completion) == ("Q", "A")


def test_numbers_are_read_as_stored_unless_their_zeros_make_an_id(sheet):
    cases = [
        (7, "000", "007"),
        (12345, "000", "12345"),
        (7.25, "000", "7.25"),
        (-7, "000", "-7"),
        (50143, "000-0000", "005-0143"),
        (1230143, r"00\-0000;@", "123-0143"),
        (7, '[Blue]"P0-"0000', "P0-0007"),
        (7, '0" mg"', "7"),
        (7, "00.00", "7"),
        (1, "00%", "1"),
        (1200, "0,000", "1200"),
        (0.15, "0%", "0.15"),
        (1234.5, '"£"#,##0.00', "1234.5"),
        (2025550143, "(000) 000-0000", "(202) 555-0143"),
        (1.2345, "0.00", "1.2345"),
        (4, ";;;", "4"),
        (5100123412341234, "0.00E+00", "5100123412341234"),
        (9100123412341234, "General", "9100123412341234"),
        (43832, "dd/mm/yyyy", "2020-01-02"),
    ]
    rows = [HEADER, *([None, "Q", number] for number, _, _ in cases)]
    name = sheet(rows, formats={(at, 2): case[1] for at, case in enumerate(cases, 1)})
    assert [record.completion for record in read_records(name)] == [case[2] for case in cases]


@pytest.mark.parametrize(
    ("code", "typed"), [("000", "7"), ("000", "007"), ("00-00", "7"), ("00-00", "00-07")]
)
def test_where_takes_a_padded_id_as_stored_or_as_displayed(sheet, code, typed):
    name = sheet([HEADER, [7, "Q", "A"], [8, "R", "B"]], formats={(1, 0): code})
    read = read_records(name, Columns(where=(("who", typed),)))
    assert [record.selected for record in read] == [True, False]


def test_an_error_is_refused_only_where_it_would_be_read(sheet):
    name = sheet([HEADER, ["#N/A", "Q", "A"], ["#N/A"]])
    assert len(read_records(name)) == 1
    with pytest.raises(InputError, match="cell A2 contains the error #N/A"):
        read_records(name, Columns(where=(("who", "Eli"),)))
    with pytest.raises(InputError, match="cell B3 contains the error #N/A"):
        read_records(sheet([HEADER, ["Eli", "Q", "A"], [None, "#N/A", "#N/A"]]))


def test_a_formula_is_read_only_once_calculated(save):
    content = xlsx([HEADER, ["Eli", "Q", "A"], [None, "=1+1", "=1+1"]])
    for placeholder in (b"<v />", b"<v>0</v>"):
        with pytest.raises(
            InputError, match="cell B3 contains a formula that was never calculated"
        ):
            read_records(save("a.xlsx", _with_results(content, placeholder)))
    assert (
        read_records(save("a.xlsx", _with_results(content, b"<v>2</v>"))).records[1].prompt == "2"
    )
    recalculated = edited(_with_results(content, b"<v>0</v>"), b'fullCalcOnLoad="1"', b"")
    assert read_records(save("a.xlsx", recalculated)).records[1].prompt == "0"


def _with_results(content, result):
    for empty in (b"<v />", b"<v/>", b"<v></v>"):
        content = edited(content, empty, result)
    return content
