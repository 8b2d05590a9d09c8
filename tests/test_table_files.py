"""Tables in CSV, Parquet and Excel files, and tables as results."""

import csv
import io
import re
import zipfile
from datetime import UTC, date, datetime
from decimal import Decimal
from types import SimpleNamespace

import numpy as np
import openpyxl
import polars as pl
import pytest
from polars.testing import assert_frame_equal

from tercet.ir.errors import InputError
from tercet.runtime.files import (
    cells,
    delimited,
    limits,
    markup,
    read_array,
    read_input,
    stacks,
    write_results,
)
from tercet.worker.parcels import pack, unpack

PEOPLE = pl.DataFrame(
    {
        "id": ["007", "120"],
        "name": ["Zoë, A", "NA"],
        "born": ["1990-03-01", "1985-12-25"],
        "pay": [1234.5, None],
        "smokes": [True, False],
    }
)
ROWS = [
    ["007", "Zoë, A", date(1990, 3, 1), 1234.5, True],
    ["120", "NA", date(1985, 12, 25), None, False],
]


@pytest.fixture(autouse=True)
def in_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def read(text, choice=""):
    with open("data.csv", "w", encoding="utf-8", newline="") as stream:
        stream.write(text)
    return read_input("data.csv" + choice)


def column(*texts, choice=""):
    return read("x;y\n" + "".join(f"{text};a\n" for text in texts), choice)["x"].to_list()


def refused(*parts):
    return pytest.raises(InputError, match=".*".join(map(re.escape, parts)))


def workbook(*rows):
    book = openpyxl.Workbook()
    for row in rows:
        book.active.append(row)
    book.save("data.xlsx")
    return book


def edit_workbook(old, new):
    with zipfile.ZipFile("data.xlsx") as archive:
        parts = {name: archive.read(name).decode() for name in archive.namelist()}
    assert any(re.search(old, part) for part in parts.values())
    with zipfile.ZipFile("data.xlsx", "w") as archive:
        for name, part in parts.items():
            archive.writestr(name, re.sub(old, new, part))


@pytest.mark.parametrize(
    "text",
    [
        'id,name,born,pay,smokes\n007,"Zoë, A",1990-03-01,1234.5,true\n120,NA,1985-12-25,,false\n',
        "\ufeffStaff, 2024\r\n\r\nid;name;born;pay;smokes\r\n"
        "007;Zoe\u0308, A;01.03.1990;1.234,50 €;TRUE\r\n;;;;\r\n120;NA;25.12.1985;-;FALSE\r\n",
        "id\tname\tborn\tpay\tsmokes\n007 \t Zoë,\xa0A\t3/1/1990\t$1,234.50\tTrue\n"
        "120\tNA\t12/25/1985\tNA\tFalse",
        '"id" , "name",born,pay,smokes\n="007", "Zoë, A" ,"March 1st, 1990",12345e-1,true\n'
        '="120",NA,25-Dec-1985 00:00,nan,false\n',
    ],
)
def test_a_table_reads_the_same_however_it_was_saved(text):
    assert_frame_equal(read(text), PEOPLE)


def test_parquet_and_excel_give_the_same_table_as_csv():
    pl.DataFrame(ROWS, PEOPLE.columns, orient="row").write_parquet("data[1].parquet")
    assert_frame_equal(read_input("data[1].parquet"), PEOPLE)
    book = workbook(["Staff"], [], PEOPLE.columns, *ROWS)
    book.active.merge_cells("A1:E1")
    book.active["A4"], book.active["A4"].number_format = 7, "000"
    book.save("data.xlsx")
    assert_frame_equal(read_input("data.xlsx"), PEOPLE)


@pytest.mark.parametrize(
    "text", ["id,to\nP1,a\nP2,b\n", "id,to\n\nP1,a\n\nP2,b\n", "Wards\nid;to\nP1;a\nP2;b\n"]
)
def test_a_table_may_be_all_text(text):
    assert read(text).to_dict(as_series=False) == {"id": ["P1", "P2"], "to": ["a", "b"]}


def test_text_may_hold_separators_quotes_and_line_breaks():
    assert read("n,tags\n1,a;b\n2,c;d\n")["tags"].to_list() == ["a;b", "c;d"]
    text = 'note,n\n"a; b\n\nc",1\n"say ""hi"" , then",2\n'
    assert read(text)["note"].to_list() == ["a; b\n\nc", 'say "hi" , then']
    with refused("row 6, column 2 ('n')", "'3x'"):
        read(text + "d,3x\n")


@pytest.mark.parametrize(
    "ids",
    [
        ["007", "12"],
        [str(2**53 + 1), "5"],
        ["12345678901234567890"],
        ["A1", "B2", "3"],
        ["007", "X9"],
    ],
)
def test_ids_keep_their_digits(ids):
    assert column(*ids) == ids


@pytest.mark.parametrize(
    ("texts", "cause"),
    [
        (["1", "12O", "3"], "'12O' is not a number"),
        (["1", "<0.1", "<0.1"], "'<0.1' is not a number"),
        (["NA", "5%", "7%"], "'5%' is not a number"),
        (["", "$5", "€7"], "'$5' is not a number"),
        (["true", "ture", "false"], "'ture' is neither true nor false"),
        (["a", "#N/A", "b"], "'#N/A' is a spreadsheet's error"),
        (["99999999999", "1.23457E+11"], "'1.23457E+11' may be an ID"),
        (["2024-01-05", "01/02/2024"], "'01/02/2024' could have the day or the month first"),
        (["13/01/2024", "01/14/2024"], "'01/14/2024' cannot have the day first"),
        (["2024-01-05", "2023-02-29"], "'2023-02-29' is not a date"),
        (["2024-01-05", "soon"], "'soon' is not a date"),
        (["2024-01-05", "25/12/85"], "'25/12/85' has no century"),
        (["2024-01-05", "2024-01-05 25:00"], "'2024-01-05 25:00' has no such time"),
        (["2024-01-05", "2024-01-05 13:00 am"], "'2024-01-05 13:00 am' has no such time"),
    ],
)
def test_a_stray_cell_is_refused_unless_its_column_is_left_out_or_text(texts, cause):
    with refused("data.csv, row 3, column 1 ('x')", cause):
        column(*texts)
    assert read_input("data.csv:y").columns == ["y"]
    if "#N/A" not in texts:
        assert column(*texts, choice=":x=text,...") == [text or None for text in texts]


@pytest.mark.parametrize(
    ("spelled", "texts"),
    [
        ("2024-03-01", ["2024/3/1", "1 Mar 2024", "01MAR2024", "Friday, March 1, 2024"]),
        ("2024-03-01", ["2024-03-01T00:00:00.000", "Mar 1 2024 12:00 AM"]),
        ("2024-03-01", ["1\xa0Mar\xa02024", "1st of March 2024", "2024. 3. 1.", "2024年3月1日"]),
        ("2024-03-13 13:05:00", ["3/13/2024 1:05:00\u202fPM", "March 13, 2024 at 1:05 p.m."]),
        ("2024-03-01 13:05:00", ["Fri, 01 Mar 2024 13:05:00 GMT", "2024-03-01 14:05 UTC+1"]),
        ("2024-03-01 13:05:00", ["2024-03-01 18:35 +0530", "2024-03-01 18:35 GMT+530"]),
        ("2024-03-03", ["03/03/2024", "3.3.2024"]),
        ("2024-03-01 13:05:00", ["2024-03-01 1:05 pm", "2024-03-02T00:35:00+11:30"]),
        ("2024-03-01 13:05:00.250000", ["2024-03-01T13:05:00.25Z", "2024-03-01 13:05:00,250"]),
    ],
)
def test_a_date_has_one_spelling(spelled, texts):
    assert column(*texts) == [spelled] * len(texts)


def test_the_order_in_a_date_can_be_given():
    assert column("01/02/2024", choice=":x=dmy") == ["2024-02-01"]
    assert column("01/02/2024", choice=":x=mdy") == ["2024-01-02"]


@pytest.mark.parametrize(
    ("text", "place", "cause"),
    [
        ("id,pay\nA,1\nB,2\nTotal,3\n", "row 4, column 1", "row of totals"),
        ("id,pay\nA,1\nSubtotal,1\nB,2\n", "row 3, column 1", "row of totals"),
        ("id,pay\nA,1\nB,2\nAverage,1.5\n", "row 4, column 1", "row of totals"),
        ("id,pay\nA,1\nB,2\n,3\n", "row 4, column 2", "sum of the rows above"),
        ("id,pay,tax\nA,1,4\nB,2,5\nC,4,1\nYhteensä,7,10\n", "row 5, column 2", "sum of the"),
        ("id,pay\nA,1\nB,5\nSource: payroll,\n", "row 4, column 1", "a note"),
        ("id,pay\nA,1\nB,5\nConfidential\n", "row 4, column 2", "fewer separators"),
        ("id,pay\nA,1\nid,pay\nB,5\n", "row 3, column 1", "repeats the header"),
        ("pay,id,pay\n1,A,2\n", "columns 1 and 3", "both named 'pay'"),
        ("A,1\nB,2\n", "row 1, column 2", "add a header row"),
    ],
)
def test_what_is_not_data_is_refused(text, place, cause):
    for choice in "", ":pay":
        with refused("data.csv", place, cause):
            read(text, choice)


@pytest.mark.parametrize("units", [",,-", "-,-,-", ",kg,-", "Unit,[kg],", ",kg/m2,"])
def test_a_row_of_units_is_refused_whichever_columns_are_chosen(units):
    rows = ["id,weight,score", units, "A,70.5,1", "B,81,4"]
    with refused("data.csv, row 2", "units"):
        read("\n".join(rows), ":score")
    workbook(*(row.split(",") for row in rows[:2]), ["A", 70.5, 1], ["B", 81, 4])
    with refused("data.xlsx", "row 2", "units"):
        read_input("data.xlsx")


def test_a_first_row_with_gaps_is_data():
    for row in "A,-,-", "NA,NA,", ",-,3":
        assert read(f"id,weight,score\n{row}\nB,81,4\n")["weight"].to_list() == [None, 81]
    with refused(":y=number,..."):
        read("x,y\n,-\n1,2\n")
    assert read_input("data.csv:y=number,...").rows() == [(None, None), (2, 1)]


def test_a_row_that_only_looks_like_totals_can_be_kept():
    assert read("id,pay\nA,1\nB,2\nC,3\n").height == 3
    assert read("op,pay\npartial,1\ntotal,2\n", ":op=text,...").height == 2
    assert read("id,pay\nA,1\nB,2\n,3\n", ":pay=number,...").height == 3


@pytest.mark.parametrize(
    ("choice", "names"),
    [
        (":c,a", ["c", "a"]),
        (":c,...", ["c", "a", "b (mg/l)", "x,y"]),
        (":-a,-c", ["b (mg/l)", "x,y"]),
        (':b (mg/l), "x,y"', ["b (mg/l)", "x,y"]),
    ],
)
def test_columns_can_be_chosen(choice, names):
    assert read('a,"b\n(mg/l)",c,"x,y"\n1,2,3,4\n', choice).columns == names


def test_a_choice_passes_over_other_columns_but_reads_numbers_alike():
    assert read(",a,b,b\n0,007,x,y\n", ":a=number").rows() == [(7,)]
    assert read("a\tb\n1.234\t0,5\n", ":a").rows() == [(1234,)]


@pytest.mark.parametrize(
    ("choice", "cause"),
    [
        (":z", "no column 'z'; it has 'a', 'b'"),
        (":a=txt", "The kinds are"),
        (":a,a", "twice"),
        (":", "names no columns"),
        (":-a,-b", "leaves nothing"),
        ("@one", "has no sheets"),
    ],
)
def test_a_wrong_choice_is_refused(choice, cause):
    with refused(cause):
        read("a,b\n1,2\n", choice)


def test_a_file_name_may_hold_the_signs_of_a_choice(tmp_path):
    (tmp_path / "x@12:30.csv").write_text("a,b\n1,2\n")
    assert read_array("x@12:30.csv").tolist() == [[1, 2]]
    assert read_array("x@12:30.csv:b").tolist() == [2]


def test_rows_keep_their_order_and_numbers_across_batches(monkeypatch):
    monkeypatch.setattr(cells, "_BATCH_CELLS", 1)
    text = "n\n" + "".join(f"{n}\n" for n in range(230))
    assert read(text)["n"].to_list() == list(range(230))
    with refused("row 232", "'23O'"):
        read(text + "23O\n")


def test_a_sheet_is_chosen_only_if_no_other_has_data():
    book = workbook()
    book.create_sheet("Pay 2024").append(["x"])
    book["Pay 2024"].append([1.234])
    book.save("data.xlsx")
    assert read_array("data.xlsx").tolist() == [1.234]
    book.active.append(["Notes"])
    book.save("data.xlsx")
    with refused("several sheets", "'Sheet', 'Pay 2024'"):
        read_input("data.xlsx")
    with refused("no sheet 'Pay'"):
        read_input("data.xlsx@Pay")
    assert read_array("data.xlsx@pay 2024:x").tolist() == [1.234]


def test_a_formula_counts_only_with_its_saved_result():
    workbook(["a", "b"], [1, 5], [2, "=A3*2"])
    with refused("sheet 'Sheet', row 3, column 2 ('b')", "without a saved result"):
        read_input("data.xlsx")
    edit_workbook(r"<v ?/>|<v></v>", "<v>0</v>")  # As from a program that cannot calculate.
    with refused("without a saved result"):
        read_input("data.xlsx")
    edit_workbook('fullCalcOnLoad="1"', "")
    assert read_array("data.xlsx").tolist() == [[1, 5], [2, 0]]


@pytest.mark.parametrize(
    ("cell", "cause"),
    [("#DIV/0!", "spreadsheet's error"), ("1,234", "thousands"), (None, "merged")],
)
def test_a_doubtful_cell_of_a_sheet_is_refused(cell, cause):
    book = workbook(["a", "b"], [1.5, 5], [2, cell], [9, 7])
    if cell is None:
        book.active.merge_cells("B3:B4")
        book.save("data.xlsx")
    with refused("row 3, column 2 ('b')", cause):
        read_input("data.xlsx")
    assert read_array("data.xlsx:a").tolist() == [1.5, 2, 9]


@pytest.mark.parametrize(
    ("style", "serial", "expected"),
    [
        (14, 45352, "2024-03-01"),
        (31, 45352, "2024-03-01"),  # Chinese, Japanese and Korean
        (57, 45352.5, "2024-03-01 12:00:00"),
        (71, 45352, "2024-03-01"),  # Thai
        (14, -364, "1898-12-31"),
        (1, 45352, 45352),
    ],
)
def test_a_number_is_a_date_if_its_format_says_so(style, serial, expected):
    book = workbook(["day"], [serial])
    book.active["A2"].number_format = "0.00"
    book.save("data.xlsx")
    edit_workbook('numFmtId="2"', f'numFmtId="{style}"')
    assert read_input("data.xlsx").item() == expected


@pytest.mark.parametrize(
    "edits",
    [
        [],
        [(r' r="[A-Z]*\d+"', "")],
        [(r"<(/?)(worksheet|sheetData|row|c|v|is|t)\b(?!.*</sst>)", r"<\1x:\2")],
    ],
)
def test_ids_in_a_sheet_keep_their_digits_whichever_program_wrote_it(monkeypatch, edits):
    monkeypatch.setattr(markup, "_BLOCK", 300)
    monkeypatch.setattr(cells, "_BATCH_CELLS", 1)
    book = workbook(["n", "zip", "card"], *([n + 0.5, n, n] for n in range(60)))
    book.active["B60"].number_format = "000"
    book.save("data.xlsx")
    edit_workbook(r'(r="C61"[^>]*><v>)59', rf"\g<1>{2**53 + 1}")
    space = 'xmlns="http://schemas.openxmlformats.org/spreadsheetml/2006/main"'
    edit_workbook("<worksheet ", f"<worksheet {space.replace('=', ':x=')} ")
    for edit in edits:
        edit_workbook(*edit)
    last = [(57.5, "57", "57"), (58.5, "058", "58"), (59.5, "59", str(2**53 + 1))]
    assert read_input("data.xlsx").rows()[57:] == last


def test_a_table_may_start_anywhere_in_its_sheet_but_not_span_too_much():
    book = workbook([], [], [None, "a", "b"], [None, 1, 2], [None, 3, 9], [None, None, "=B5"])
    assert read_input("data.xlsx:a").rows() == [(1,), (3,), (None,)]
    with refused("row 6, column 3 ('b')", "without a saved result"):
        read_input("data.xlsx")
    book.active["XFD1000000"] = "stray"
    book.save("data.xlsx")
    with refused("limit of 100,000,000 cells"):
        read_input("data.xlsx")


def test_columns_that_are_read_together_keep_their_own_kinds(monkeypatch):
    monkeypatch.setattr(stacks, "_STACK_CELLS", 4)
    text = "a;b;c;d;e\n1,5;007;$2;x;1.200\nNA;12;$3,5;NA;5\n"
    assert read(text).rows() == [(1.5, "007", 2, "x", 1200), (None, "12", 3.5, "NA", 5)]


def test_a_sheet_that_understates_its_size_is_read_whole():
    workbook(["a"], [1], [5])
    edit_workbook('ref="A1:A3"', 'ref="A1"')
    assert read_array("data.xlsx").tolist() == [1, 5]


def test_parquet_has_the_kinds_of_the_other_formats():
    columns = {
        "small": (pl.Series([3, None], dtype=pl.Int8), [3.0, None]),
        "long": ([2**53 + 1, 5], [str(2**53 + 1), "5"]),
        "real": (pl.Series([0.5, np.nan], dtype=pl.Float32), [0.5, None]),
        "money": ([Decimal("1.234"), None], [1.234, None]),
        "level": (pl.Series([" a", ""], dtype=pl.Categorical), ["a", None]),
        "when": ([datetime(2024, 3, 1, 9, tzinfo=UTC), None], ["2024-03-01 09:00:00", None]),
    }
    frame = pl.DataFrame({name: saved for name, (saved, _) in columns.items()})
    frame = frame.with_columns(pl.col("when").dt.convert_time_zone("Asia/Tokyo"))
    frame.with_columns(__index_level_0__=7, nested=[1], stray=pl.Series(["1", "2O"])).write_parquet(
        "data.parquet"
    )
    expected = pl.DataFrame({name: values for name, (_, values) in columns.items()})
    assert_frame_equal(read_input("data.parquet:-nested,-stray"), expected)
    assert read_input("data.parquet:small=text").rows() == [("3",), (None,)]
    with refused("'nested'", "holds List"):
        read_input("data.parquet")
    with refused("row 2, column 9 ('stray')", "'2O' is not a number"):
        read_input("data.parquet:stray")


@pytest.mark.parametrize("name", ["data.xlsx", "data.parquet"])
def test_a_damaged_or_oversized_packed_file_is_refused(tmp_path, monkeypatch, name):
    text = ["a" * 30_000] * 40
    workbook(["x"], *([cell + str(n)] for n, cell in enumerate(text)))
    pl.DataFrame({"x": text}).write_parquet("data.parquet")
    assert (tmp_path / name).stat().st_size < 2**16
    for limit, value, words in ("BYTES", 2**20, "1 MiB"), ("CELLS", 39, "39 cells"):
        with monkeypatch.context() as patch, refused(name, f"limit of {words}"):
            patch.setattr(limits, limit, value)
            read_input(name)
    (tmp_path / name).write_bytes((tmp_path / name).read_bytes()[:-30])
    with refused(name, "cannot be read"):
        read_input(name)


def test_a_first_row_may_hold_only_its_index():
    assert read(",a\n0,\n1,5\n", ":a").rows() == [(None,), (5,)]


@pytest.mark.parametrize("name", ["*", "^a.*$"])
def test_a_name_is_no_pattern(name):
    pl.DataFrame({name: [1, None], "ab": ["3", "5"]}).write_parquet("data.parquet")
    assert read_input("data.parquet").to_dict(as_series=False) == {name: [1, None], "ab": [3, 5]}
    np.testing.assert_equal(read_array("data.parquet", gaps=True), [[1, 3], [np.nan, 5]])


def test_a_library_that_fails_in_an_unusual_way_gives_a_message(tmp_path):
    np.save("data.npy", np.ones(2))
    (tmp_path / "data.npy").write_bytes((tmp_path / "data.npy").read_bytes().replace(b"}", b" "))
    book = workbook(["day"], [-1e18])
    book.active["A2"].number_format = "yyyy-mm-dd"
    book.save("data.xlsx")
    for name in "data.npy", "data.xlsx":
        with refused(name, "cannot be read"):
            read_input(name)


@pytest.mark.parametrize("gap", ["na", "N/a", "N.A.", "<NA>", "NaT", "Null", "--", "\u2014"])
def test_a_column_of_mostly_gaps_keeps_its_kind(gap):
    assert column("1", gap, gap) == [1, None, None]
    assert column("1 Mar 2024", gap, gap) == ["2024-03-01", None, None]


@pytest.mark.parametrize("error", ["#NV", "#N/D", "#¡DIV/0!", "#ЗНАЧ!"])
def test_a_translated_error_is_refused(error):
    with refused("row 3", "spreadsheet's error"):
        column("1", error, error)


def test_numbers_may_have_any_dash_and_currency():
    assert column("\u20135", "\u20133,5", "1") == [-5, -3.5, 1]
    assert column("₹12", "-₹5") == column("12 ₽", "-5 ₽") == [12, -5]


def test_what_cannot_be_seen_changes_no_cell():
    found = read("\u200bid,n\n\u202aP1\u202c,1\u200b\n\u200e P2,\ufeff5\n")
    assert found.to_dict(as_series=False) == {"id": ["P1", "P2"], "n": [1, 5]}
    with refused("row 3", "repeats the header"):
        read("id,to\nP1,a\n\ufeffid,to\nP2,b\n")
    pl.DataFrame({"note": ["a\r\nb"]}).write_parquet("data.parquet")
    assert read_input("data.parquet").item() == read('note\r\n"a\r\nb"\r\n').item() == "a\nb"


@pytest.mark.parametrize("titles", [[2024], ["Pay", date(2024, 3, 1), None], [2024, "Pay"]])
def test_a_title_may_be_a_date(titles):
    rows = [*([title] for title in titles), ["id", "pay"], ["A", 1], ["B", 5]]
    workbook(*rows)
    text = "\n".join(",".join(str(cell or "") for cell in row) for row in rows)
    for found in read(text), read_input("data.xlsx"):
        assert found.to_dict(as_series=False) == {"id": ["A", "B"], "pay": [1, 5]}


def test_columns_between_spaces_are_refused():
    with refused("row 2", "spaces do not separate columns"):
        read("age  pay\n31   1.5e3\n45   -2\n")
    assert read_input("data.csv:age pay=text").height == 2


def test_a_name_may_not_be_a_formula_without_its_result():
    workbook(["a", "=A2"], [1, 2], [4, 7])
    with refused("row 1, column 2", "without a saved result"):
        read_input("data.xlsx")


@pytest.mark.parametrize("code", ["h:mm", "hh:mm:ss"])
def test_a_negative_time_keeps_its_sign(code):
    book = workbook(["overtime"], [-6.5 / 24], [0.5])
    book.active["A2"].number_format = book.active["A3"].number_format = code
    book.save("data.xlsx")
    assert read_input("data.xlsx").rows() == [("-06:30:00",), ("12:00:00",)]


def test_a_formula_of_text_is_missing_only_if_its_result_is_empty():
    workbook(["a", "b"], [1, "x"], [2, "=B2"], [7, "y"])
    edit_workbook(r'r="B3"><f>B2</f>(<v ?/>|<v></v>)', 'r="B3" t="str"><f>B2</f><v/>')
    assert read_input("data.xlsx")["b"].to_list() == ["x", None, "y"]
    edit_workbook("<v/>", "")
    with refused("row 3, column 2", "without a saved result"):
        read_input("data.xlsx")


def table(**columns):
    return SimpleNamespace(to_polars=lambda: pl.DataFrame(columns))


def test_a_table_is_written_with_its_labels_and_empty_cells(tmp_path):
    pay = table(group=["a, b", None], mean=[np.nan, -1.5], count=[None, 3])
    write_results({"pay": pay, "lone": table(x=[None, 1.0])}, tmp_path)
    assert (tmp_path / "pay.csv").read_text() == 'group,mean,count\n"a, b",,\n,-1.5,3\n'
    assert (tmp_path / "lone.csv").read_text() == 'x\n""\n1.0\n'


@pytest.mark.parametrize("text", ["=1+1", "+A1", "-A1", "@SUM(A1)", " \t=A1", "a;=A1", "a\n=A1"])
def test_no_text_in_a_result_is_a_formula(tmp_path, text):
    labelled = table(
        **{text: [text, "-5"], f"'{text}": pl.Series([text] * 2, dtype=pl.Categorical)}
    )
    for path in write_results([labelled, np.array([text, "-5"])], tmp_path):
        assert "\n-5" in path.read_text()
        for separator in ",;\t":
            rows = csv.reader(io.StringIO(path.read_text()), delimiter=separator)
            found = [cell.strip() for row in rows for cell in row if not cell.startswith("-5")]
            assert not any(cell.startswith(tuple("=+-@")) for cell in found)
            assert text[-2:] in "".join(found)


def test_a_table_reaches_a_caller_as_a_frame(tmp_path):
    result = table(
        group=["=a", None, ""], n=[1, None, 3], mean=[None, 0.5, 2], ok=[True, None, False]
    )
    pack({"pay": result, "total": np.float64(2)}, stream := io.BytesIO())
    stream.seek(0)
    found = unpack(stream)
    assert found["total"] == 2
    assert_frame_equal(found["pay"], result.to_polars())
    [theirs], [ours] = write_results(found["pay"], tmp_path / "a"), write_results(result, tmp_path)
    assert theirs.read_bytes() == ours.read_bytes()


@pytest.mark.parametrize(
    "odd",
    [
        *("7, b ,2.5", "", " , ,", "7,b", "7,b,2.5,9", "7,b,2x", "id,name,x"),
        *('7,"b,\nc",2.5', '"7"," b","2.5"', '"","",""', '7,"b""",2.5', '7,"b,2.5"'),
    ],
)
def test_lines_that_are_split_in_bulk_read_like_the_rest(monkeypatch, odd):
    rows = [f"{k}, n{k},{k % 9}.5" for k in range(170)]
    text = "\r\n".join(["A title", "", "id,name,x", *rows[:120], odd, *rows[120:]])

    def outcome():
        try:
            return read(text).rows()
        except InputError as error:
            return str(error)

    expected = outcome()
    assert len(expected) in (170, 171) if isinstance(expected, list) else "row 124" in expected
    monkeypatch.setattr(delimited, "_BULK_CELLS", 0)
    assert outcome() == expected
