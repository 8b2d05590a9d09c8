"""Moose programs as text and as files."""

import contextlib
import random
import re
from pathlib import Path

import numpy as np
import pytest
from typer.testing import CliRunner

import tercet as tc
import tercet.moose as pm
from moose_programs import a, run, weigh
from tercet.cli import app
from tercet.moose import text
from tercet.moose.computation import utils
from tercet.moose.job import MooseJob
from tercet.runtime.files import read_array

STORED = Path(__file__).with_name("stored") / "moose-1" / "weigh.moose"
BY_HAND = r"""
// Out of order, with old names and loose commas.
out = Output{tag = "a\u{e9}\"\
    b"}: (Tensor<Unknown>) -> Tensor<Unknown> (mean) @Host(p)
mean = HostMean{}: (Tensor<Float64>) -> Tensor<Float64> (part) @Host(p)
part = Slice{slice = {end = 4 start = 1}}: (Tensor<Float64>) -> Tensor<Float64> (both) @Host(p)
both = Concat{axis = 0,}: [Tensor<Float64>] -> Tensor<Float64> (x, x) @Host(p)
x = Constant{value = HostFloat64Tensor([1, -2.5e0, 7.5])}: () -> Tensor<Float64> @Host(p)
"""


def tercet(*words):
    return CliRunner().invoke(app, list(map(str, words)))


def test_format_1_opens():
    stored = pm.MooseComputation.from_disk(str(STORED))
    assert stored.logical == pm.trace(weigh) == utils.deserialize_computation(stored.to_bytes())
    assert pm.elk_compiler.compile_computation(stored.to_bytes(), []) == stored
    with pytest.raises(tc.InputError, match="newer Tercet"):
        pm.MooseComputation.from_bytes(stored.to_bytes().replace(b'"version": 1', b'"version": 2'))


def test_text_by_hand_runs():
    compiled = pm.MooseComputation.from_bytes(BY_HAND.replace("\n", "\r\n").encode("utf-8-sig"))
    assert pm.LocalMooseRuntime(["p"]).evaluate_compiled(compiled) == {'aé"b': 2}


def test_the_digest_ignores_only_names_and_order():
    digest, written = text.digest(pm.trace(weigh)), STORED.read_text()
    renamed = "\n".join(reversed(written.replace("cast_", "other_").splitlines()))
    assert text.digest(text.read(renamed)) == digest
    for old, new in ("0.5", "0.6"), ("Host(c)", "Host(a)"), ("23", "22"), ("Add", "Sub"):
        assert text.digest(text.read(written.replace(old, new))) != digest


@pytest.mark.parametrize(
    "value",
    [
        np.array(0.1),
        np.array([np.nan, -np.inf, 5e-324, -0.0]),
        np.arange(8, dtype=np.float32).reshape(2, 2, 2) / 3,
        np.zeros((0, 3)),
        np.array([[True], [False]]),
        np.array([2**64 - 1], np.uint64),
    ],
)
def test_no_constant_loses_anything(value):
    tag, host = 'a\n"\\\0\u2028é', pm.host_placement("the host")
    constant = pm.computation(lambda: pm.output(tag, pm.constant(value, placement=host), a))
    traced = pm.trace(constant)
    assert text.read(text.write(traced)) == traced
    found = run(constant.with_role_map({"the host": "b"}))[tag]
    np.testing.assert_array_equal(found, value, strict=True)


@pytest.mark.parametrize(
    ("old", "new", "words"),
    [
        ("HostMean", "Median", "line 5, column 8: Median is no operator"),
        ("HostMean", "PrfKeyGen", "line 5, column 8: .* lowered .* give the logical one"),
        ("() -> Tensor<Float64>", "() -> HostRing128Tensor", "line 8, column 66: .* lowered"),
        ("(part)", "(port)", "line 5, column 1: the operand port is not defined"),
        ("(both)", "(mean)", "line 6, column 1: the operand mean depends on itself"),
        ("both =", "part =", "line 7, column 1: part is defined twice"),
        ("axis = 0,", "", "line 7, column 1: the axis of Concat must be a whole number"),
        ("axis = 0,", "axis = 0, axes = 1", "no attribute axes"),
        ("axis = 0,", "axis = 0, axis = 1", "line 7, column 25: axis is given twice"),
        ("-2.5e0,", "-2.5e0", "line 8, column 51: expected ',' or ']', not '7'"),
        ("-2.5e0", "[2]", "line 8, column 40: the rows differ"),
        ("Float64Tensor([1, -2.5e0, 7.5])", "Uint64Tensor([-1])", "does not fit uint64"),
        ("() -> Tensor<Float64>", "() -> HostString", "a value of its type"),
        ("> (part)", "> (part, x)", "1 types for 2 operands"),
        ("Float64> (x, x)", "Bool> (x, x)", "line 7, column 1: the result is"),
        ("u{e9}", "u{d800}", "line 3, column 22: .* no escape"),
        ("[1,", "[" * 10**5, "nested over 32 deep"),
        ("{end", "{end = " * 10**5, "nested over 32 deep"),
        ("= 4", "= " + "4" * 10**5, "expected a value"),
        ("@Host(p)", "@Host(p, q)", "line 4, column 54: expected @Host"),
    ],
    ids=lambda x: x[:20],
)
def test_an_error_names_its_place(old, new, words):
    with pytest.raises(tc.InputError, match=words):
        text.read(BY_HAND.replace(old, new, 1))


def test_other_files_are_refused():
    with pytest.raises(tc.InputError, match="32 MiB"):
        text.read_bytes(bytes(text.SIZE_LIMIT + 1))
    with pytest.raises(tc.InputError, match="binary formats"):
        pm.MooseComputation.from_bytes(b"\x91\x97\x94")


def test_damaged_text_is_read_or_refused():
    chance, read = random.Random(0), 0
    samples = [re.findall(r"\w+|\s+|.", x) for x in (BY_HAND, STORED.read_text().split("\n", 1)[1])]
    spare = [*samples[0], *samples[1], "\0", "-1", "9" * 30, "1e999", "true", "Shape", "Bool", "é"]
    for _ in range(3000):
        tokens = list(chance.choice(samples))
        for _ in range(chance.choice([1, 1, 3])):
            at = chance.randrange(len(tokens))
            tokens[at : at + chance.randrange(3)] = chance.sample(spare, chance.randrange(3))
        try:
            program = text.read("".join(tokens))
        except tc.InputError as error:
            assert re.match(r"line \d+, column \d+: ", str(error))
            continue
        read += 1
        assert text.read(text.write(program)) == program
        with contextlib.suppress(tc.TercetError):
            MooseJob(program)
    assert read > 100


def test_the_command_line_takes_a_moose_file(tmp_path):
    (tmp_path / "x.csv").write_text("p,q\n1,2\n-3,4\n")
    (tmp_path / "w.csv").write_text("w\n0.5\n2\n")
    inputs = f"x={tmp_path}/x.csv", f"file={tmp_path}/w.csv"
    assert tercet("run", STORED, *inputs, "--out", tmp_path).exit_code == 0
    # As in Moose, one column is loaded as a matrix.
    assert (tmp_path / "scores.csv").read_text() == "column_0\n4.5\n6.5\n"
    assert read_array(tmp_path / "total.csv") == 11.5
    explanation = tercet("explain", STORED, *inputs).output
    assert "c: float64 values of shape (2, 1) (weigh.moose:" in explanation
    (tmp_path / "bad.moose").write_text("\n x = Add(")
    result = tercet("explain", tmp_path / "bad.moose")
    assert result.exit_code == 1 and "bad.moose, line 2, column 9: expected ':'" in result.output
