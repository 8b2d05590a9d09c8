"""Files as arrays, and results as files."""

import errno
import os
import tempfile
from collections import namedtuple
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis.extra.numpy import array_shapes, arrays

from tercet.ir.errors import InputError
from tercet.runtime.files import check_folder, limits, read_array, write_results

TABLE = [[1.5, -2.0], [1234.25, 4.0]]
COLUMN = [1.5, -2.0, 1234.25]


@pytest.fixture
def read(tmp_path):
    def read(content):
        path = tmp_path / "data.csv"
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        return read_array(path)

    return read


@pytest.mark.parametrize(
    "text",
    [
        "a,b\n1.5,-2\n1234.25,4\n",
        "a,b\n1.5,-2\n1234.25,4",
        "\ufeffa,b\r\n1.5,-2\r\n1234.25,4\r\n",
        "a,b\r1.5,-2\r1234.25,4\r",
        "a;b\n1.5;-2\n1234.25;4\n",
        "a;b\n1,5;-2\n1234,25;4\n",
        "a;b\n1,5;-2\n1.234,25;4\n",
        "a;b\n1,5;-2\n1\u00a0234,25;4\n",
        "a, in kg;b, in m\n1,5;-2,0\n1234,25;4,0\n",
        "a\tb\n1,5\t-2\n1234,25\t4\n",
        "a|b\n1.5|-2\n1234.25|4\n",
        "a,\tb\n1.5,\t-2\n1234.25,\t4\n",
        'a,b\n"1,5",-2\n"1234,25",4\n',
        'a,b\n1.5,-2\n"1,234.25",4\n',
        '"a" , "b"\n "1.5" , "-2"\n"1234.25","4"\n',
        '"a\n(kg)",b\n1.5,-2\n1234.25,4\n',
        " a , b \n 1.5 , -2 \n 1234.25 , 4 \n",
        "\n\na,b\n\n1.5,-2\n,\n  \n1234.25,4\n\n,\n",
        ",a,b,\n,1.5,-2,\n,1234.25,4,\n",
        "Results for 2024\na,b\n1.5,-2\n1234.25,4\n",
        "Results, first half\n\na,b\n1.5,-2\n1234.25,4\n",
        "Results;\nFinal;\nUnits: SI;\n;\na;b\n1,5;-2\n1234,25;4\n",
        "sep=;\na;b\n1,5;-2\n1234,25;4\n",
        "a,b\n+15E-1,\N{MINUS SIGN}2\n1.23425e3,4.\n",
    ],
)
def test_a_table_reads_the_same_however_it_was_saved(read, text):
    table = read(text)
    assert table.dtype == np.float64
    assert table.tolist() == TABLE


@pytest.mark.parametrize(
    "text",
    [
        "x\n1.5\n-2\n1234.25\n\n\n",
        "x\n1,5\n-2\n1234,25\n",
        "x;\n1,5;\n-2;\n1234,25;\n",
        "x,\n1.5,\n-2,\n1234.25,\n",
        "Na\n1.5\n-2\n1234.25\n",
        "Weights, 2024\n\nx\n1.5\n-2\n1234.25\n",
        "# Exported by the lab\nx\n1.5\n-2\n1234.25\n",
        "x\r\r\n1.5\r\r\n-2\r\r\n1234.25\r\r\n",
    ],
)
def test_a_single_column_is_a_vector(read, text):
    assert read(text).tolist() == COLUMN


def test_a_single_row_stays_a_matrix(read):
    assert read("a,b\n1,2\n").tolist() == [[1, 2]]


def test_three_decimals_are_decimals_when_the_file_shows_it(read):
    assert read("a,b\n1.234,5\n").tolist() == [[1.234, 5]]
    assert read("x\n1.234\n").tolist() == [1.234]
    assert read("a;b\n1,234;0,5\n").tolist() == [[1.234, 0.5]]
    assert read("a;b\n1.234;0,5\n").tolist() == [[1234, 0.5]]


def test_dtype_does_not_depend_on_how_numbers_are_spelled(read):
    assert read("x\n3\n").dtype == read("x\n3.0\n").dtype == np.float64
    flags = read("x\nTRUE\nfalse\n")
    assert flags.dtype == bool
    assert flags.tolist() == [True, False]
    mixed = read("a,b\nTrue,2.5\nFalse,3\n")
    assert mixed.dtype == np.float64
    assert mixed.tolist() == [[1, 2.5], [0, 3]]


def test_large_integers_pass_when_float64_holds_them(read):
    assert read(f"x\n{2**53}\n{-(2**70)}\n1e30\n").tolist() == [2**53, -(2**70), 1e30]


@pytest.mark.parametrize(
    ("text", "place", "cause"),
    [
        ("1,2\n3,4\n", "row 1, column 1", "add a header row"),
        ("1\n0\n", "row 1, column 1", "add a header row"),
        ("1,5\n2\n3\n", "row 1, column 1", "add a header row"),
        ("true\nfalse\n", "row 1, column 1", "add a header row"),
        ("NA,2\n3,4\n", "row 1, column 2", "add a header row"),
        ("NA\n1\n", "row 1, column 1", "add a header row"),
        ("<0.1\n1\n", "row 1, column 1", "add a header row"),
        ("1,2\na,b\n3,4\n", "row 1, column 1", "add a header row"),
        ("Title\n1;2\n3;4\n", "row 2, column 2", "no name for this column"),
        (",a,b\n0,1,2\n1,3,4\n", "row 2, column 1", "row index"),
        ("a,b\n1,2\n3,4,5\n", "row 3, column 3", "no name for this column"),
        ("a,b\n1,2\n\n3\n", "row 4, column 2 ('b')", "missing"),
        ("a,b\n,2\n3,4\n", "row 2, column 1 ('a')", "missing"),
        ("x\n1\n\n2\n", "row 3, column 1 ('x')", "may be a missing value"),
        ('x\n""\n1\n2\n', "row 2, column 1 ('x')", "may be a missing value"),
        ("x\nunknown\n1\n", "row 2, column 1 ('x')", "'unknown' is not a number"),
        ("x\nunknown\n1,5\n2,5\n", "row 2, column 1 ('x')", "'unknown' is not a number"),
        ("a,b\nyes,no\n1,2\n", "row 2, column 1 ('a')", "'yes' is not a number"),
        ("a,b\n1,2\nTotal,2\n", "row 3, column 1 ('a')", "'Total' marks a row of totals"),
        ('a,b\n1,"2\n3,4\n', "row 2", "quotes"),
        ('"a\n"1"\n"2"\n', "row 1", "quotes"),
        ("a b\n1 234\n", "row 2, column 1", "not a number"),
        ("a,b\n1,nan\n", "row 2, column 2", "'nan' is missing"),
        ("a,b\n1,1e999\n", "row 2, column 2", "not a finite"),
        ("a,b\n1,1e-999\n", "row 2, column 2", "too small"),
        (f"x\n1\n{2**53 + 1}\n", "row 3, column 1", "would round"),
        (f"x\n1\n-{2**53 + 1}.0\n", "row 3, column 1", "would round"),
        ("a;b\n1;1,234\n", "row 2, column 2", "thousands separator"),
        ("a;b\n1;1.234\n", "row 2, column 2", "thousands separator"),
        ("x\n1,234\n", "row 2, column 1", "thousands separator"),
        ("a;b\n1,5;2,5\n3.5;4\n", "row 3, column 1", "another decimal mark"),
        ('"a,b"\n"1,2"\n', "row 2, column 1", "two columns"),
        ("", "", "is empty"),
        ("a,b\n", "", "no data"),
        ("a,b", "", "no data"),
        ("a,b\n1,2\n".encode("utf-16"), "", "not UTF-8"),
    ],
)
def test_a_doubtful_file_is_refused_with_place_and_cause(read, text, place, cause):
    with pytest.raises(InputError) as caught:
        read(text)
    for part in "data.csv", place, cause:
        assert part in str(caught.value)


def test_missing_and_oversized_files_are_refused(tmp_path, read, monkeypatch):
    with pytest.raises(InputError, match=r"absent\.csv: No such file"):
        read_array(tmp_path / "absent.csv")
    monkeypatch.setattr(limits, "BYTES", 2**20)
    with pytest.raises(InputError, match="limit of 1 MiB"):
        read("x\n" + "1\n" * 2**19)


@pytest.mark.parametrize("dtype", ["bool", "int8", "uint64", "float32", ">i4"])
def test_npy_keeps_shape_and_dtype(tmp_path, dtype):
    array = np.arange(8).reshape(2, 2, 2).astype(dtype)
    np.save(tmp_path / "x.npy", array)
    native = array.astype(array.dtype.newbyteorder("="))
    np.testing.assert_array_equal(read_array(tmp_path / "x.npy"), native, strict=True)


def test_npy_must_hold_plain_numbers(tmp_path):
    path = tmp_path / "x.npy"
    np.save(path, np.array([{}], dtype=object))
    with pytest.raises(InputError, match="pickle"):
        read_array(path)
    np.save(path, np.array(["text"]))
    with pytest.raises(InputError, match="floats, integers or booleans"):
        read_array(path)
    np.save(path, np.arange(100))
    path.write_bytes(path.read_bytes()[:-8])
    with pytest.raises(InputError, match="cannot be read"):
        read_array(path)


@settings(deadline=None, max_examples=50)
@given(
    arrays(
        st.sampled_from([np.float32, np.float64]),
        array_shapes(min_dims=0, max_dims=2),
        elements={"allow_nan": False, "allow_infinity": False},
    )
)
def test_floats_survive_a_round_trip_bit_for_bit(array):
    with tempfile.TemporaryDirectory() as folder:
        [path] = write_results(array, Path(folder))
        assert read_array(path).tobytes() == array.astype(np.float64).tobytes()


def test_results_are_written_with_a_header_or_as_npy(tmp_path):
    cube = np.arange(8).reshape(2, 2, 2)
    results = {"count": np.int64(2**62 + 1), "flags": np.array([[True, False]]), "cube": cube}
    write_results(results, tmp_path)
    assert (tmp_path / "count.csv").read_text() == f"value\n{2**62 + 1}\n"
    assert (tmp_path / "flags.csv").read_text() == "column_0,column_1\ntrue,false\n"
    np.testing.assert_array_equal(np.load(tmp_path / "cube.npy"), cube, strict=True)


@pytest.mark.parametrize(
    ("results", "stems"),
    [
        (1.0, ["result"]),
        ((1.0, None, [2.0]), ["result_0", "result_2_0"]),
        ({"model": {"bias": 1.0, "layers": [2.0]}}, ["model_bias", "model_layers_0"]),
        (namedtuple("Fit", "slope intercept")(1.0, 2.0), ["slope", "intercept"]),
        ({"../up": 1.0, "/root/x": 2.0, "..": 3.0}, ["up", "root_x", "result"]),
        ({"a b": 1.0, "a_b": 2.0, "A": {"b": 3.0}}, ["a_b", "a_b-2", "A_b-3"]),
        ({"x" * 300: 1.0}, ["x" * 60]),
    ],
)
def test_each_result_gets_its_own_file_inside_the_folder(tmp_path, results, stems):
    folder = tmp_path / "new" / "out"
    paths = write_results(results, folder)
    assert paths == [folder / f"{stem}.csv" for stem in stems]
    assert set(tmp_path.rglob("*")) == {folder.parent, folder, *paths}


@pytest.mark.parametrize(("function", "failing_call"), [("fsync", 3), ("replace", 5)])
def test_a_failed_write_leaves_the_earlier_results(tmp_path, monkeypatch, function, failing_call):
    write_results({"a": 1.0, "c": 2.0}, tmp_path)
    before = {path: path.read_bytes() for path in tmp_path.iterdir()}
    real, calls = getattr(os, function), []

    def failing(*args):
        calls.append(args)
        if len(calls) == failing_call:
            raise OSError(errno.ENOSPC, "No space left on device")
        return real(*args)

    monkeypatch.setattr(os, function, failing)
    with pytest.raises(InputError, match="No space left"):
        write_results({"a": 3.0, "b": 4.0, "c": 5.0}, tmp_path)
    assert {path: path.read_bytes() for path in tmp_path.iterdir()} == before


def test_a_result_replaces_an_earlier_result_but_no_input_or_folder(tmp_path):
    [labels] = write_results({"labels": 1.0}, tmp_path)
    write_results({"labels": 2.0}, tmp_path)
    with pytest.raises(InputError, match="would replace the input"):
        write_results({"labels": 3.0}, tmp_path, keep=[labels])
    assert read_array(labels).tolist() == [2.0]
    (tmp_path / "result.csv").mkdir()
    with pytest.raises(InputError, match="a folder has that name"):
        write_results(1.0, tmp_path)
    with pytest.raises(InputError, match="is not a folder"):
        check_folder(labels / "out")
