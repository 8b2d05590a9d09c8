"""Expressions as values: equality, names, printing, types, and what is refused."""

import copy
import os
import pickle
import subprocess
import sys

import numpy as np
import pytest

import tercet as tc
from tercet import expr
from tercet.expr import _1, _2, _3, mapping

FLOATS, WHOLE, BYTES = np.ones(3), np.ones(3, np.int64), np.ones(3, np.uint8)
SAMPLE = "expr.select(expr.cast(expr._1, 'f2') * expr.const_half(0.1), -0.0, expr._2 < 10**30)"


def chain(depth):
    tree = _1
    for _ in range(depth):
        tree = tree + _2
    return tree


def test_trees_of_equal_structure_are_equal():
    first, second = (expr.sin(expr.placeholder(1)) * 2 + _2 for _ in range(2))
    assert first == second
    assert not first != second  # noqa: SIM202
    assert {first: "found"}[second] == "found"
    assert expr.placeholder(20) == expr._20
    assert _1 + np.nan == _1 + float("nan")


def test_trees_that_differ_anywhere_are_unequal_and_have_other_names():
    numbers = [1, 1.0, True, np.uint32(1), np.float32(1), expr.const_half(1), 0.0, -0.0]
    trees = [_1 + x for x in (*numbers, 2**70, 2**70 + 1, _2)]
    trees += [_2 + _1, _1 - _2, _1 / _2, expr.divide(_1, _2), _1 + _2 + _3, _1 + (_2 + _3)]
    trees += [expr.cast(_1, "f4"), expr.cast(_1, "i4")]
    assert [[bool(a == b) for a in trees] for b in trees] == np.eye(len(trees), dtype=bool).tolist()
    assert len(set(trees)) == len({tree.name for tree in trees}) == len(trees)
    assert all(tree.name.isidentifier() for tree in trees)


def test_trees_cannot_be_changed():
    with pytest.raises(AttributeError):
        (_1 + _2).op = "sub"
    with pytest.raises(AttributeError):
        del _1.value


def test_names_are_the_same_in_every_process():
    script = f"from tercet import expr; other = expr._9 - 3; print({SAMPLE}.name)"
    environment = os.environ | {"PYTHONHASHSEED": "7"}
    found = subprocess.check_output([sys.executable, "-c", script], env=environment, text=True)
    assert found.strip() == eval(SAMPLE).name


def test_printing():
    tree = expr.cast(_1, np.float32) * expr.const_half(0.5) + -expr.pow(_2, 3)
    assert str(tree) == "add(mul(cast(_1, float32), float16(0.5)), neg(pow(_2, 3)))"
    assert (_1 * 2.0 + _2).pretty() == "add(\n  mul(\n    _1,\n    2.0),\n  _2)"


def test_a_tree_of_exponential_size_is_printed_in_part_and_computed_once():
    tree = _1
    for _ in range(100):
        tree = tree + tree
    assert str(tree).endswith("...")
    assert expr.map(tree, FLOATS).tolist() == [2.0**100] * 3


def test_deep_trees_need_no_recursion():
    tree = chain(3000)
    assert expr.map(tree, WHOLE, np.arange(3)).tolist() == [1, 3001, 6001]
    assert str(tree) == "add(" * 3000 + "_1" + ", _2)" * 3000
    assert tree.name != chain(2999).name
    assert pickle.loads(pickle.dumps(tree)) is copy.deepcopy(tree) is tree


def test_deep_trees_compile_on_a_small_stack(tmp_path):
    script = """
import concurrent.futures, threading
from tercet import expr
tree = expr._1
for _ in range(4000):
    tree = tree + 1
threading.stack_size(2**19)
print(concurrent.futures.ThreadPoolExecutor().submit(expr.map, tree, [5]).result())
"""
    environment = os.environ | {"TERCET_CACHE": str(tmp_path)}
    assert subprocess.check_output([sys.executable, "-c", script], env=environment) == b"[4005]\n"


def test_a_constant_takes_its_siblings_type():
    for dtype in ("f2", "f4", "u1", "i8"):
        result = expr.map(_1 * (expr.const(1.0) + np.uint16(2)), np.array([5], dtype))
        assert (result.dtype, result.tolist()) == (dtype, [15])
    assert expr.map(_1 + (2**64 - 2), np.ones(1, np.uint64)).tolist() == [2**64 - 1]
    assert expr.map(_1 * 10**30, FLOATS)[0] == 1e30
    assert expr.map(expr.clamp(_1, 2, 3), BYTES).dtype == np.uint8
    assert expr.map(np.float64(2) * _1, np.ones(1, "f4")).dtype == np.float32


def test_the_two_constants_of_a_select_keep_their_type():
    half = expr.const_half
    result = expr.map(expr.select(half(1), half(2), _1 > 0), np.array([1, -1]))
    assert (result.dtype, result.tolist()) == (np.float16, [1, 2])
    assert expr.map(expr.select(_1, 7, False), BYTES).tolist() == [7] * 3


READ_ONLY = np.broadcast_to(1.0, 3)
OVERLAPPING = np.lib.stride_tricks.as_strided(np.ones(9), (3, 3), (8, 8))
REFUSED = [
    ("count from 1", lambda: expr.placeholder(0)),
    ("count from 1", lambda: expr.placeholder(1.5)),
    ("reads _2, but got 1", lambda: expr.map(_2, FLOATS)),
    ("nothing is promoted", lambda: expr.map(_1 + _2, FLOATS, FLOATS.astype("f4"))),
    ("nothing is promoted", lambda: expr.map(expr.clamp(_1, 0, _2), FLOATS, WHOLE)),
    ("nothing is promoted", lambda: expr.map(expr.select(_1, _2, _1 > 0), FLOATS, WHOLE)),
    ("comes last and is bool", lambda: expr.map(expr.select(_1, _1, _1), FLOATS)),
    ("sin takes floats", lambda: expr.map(expr.sin(_1), WHOLE)),
    ("shr_se takes signed", lambda: expr.map(expr.shr_se(_1, 1), BYTES)),
    ("logical_not takes booleans", lambda: expr.map(expr.logical_not(_1), BYTES)),
    ("cannot hold the constant 0.5", lambda: expr.map(_1 * 0.5, WHOLE)),
    ("cannot hold the constant 256", lambda: expr.map(_1 + 256, BYTES)),
    ("cannot hold the constant -1", lambda: expr.map(_1 > -1, BYTES)),
    ("cannot hold the constant nan", lambda: expr.map(_1 + np.nan, WHOLE)),
    ("cannot hold the constant inf", lambda: expr.map(_1 + np.inf, WHOLE)),
    ("cannot hold", lambda: expr.map(_1 + (-(2**63) - 1), WHOLE)),
    ("cannot hold", lambda: expr.map(_1 + 2.0**63, WHOLE)),
    ("too large", lambda: _1 + 10**400),
    ("too large", lambda: expr.const(10**400, "f8")),
    ("compares constants", lambda: expr.map(expr.select(_1, 0, expr.lt(1, 2)), WHOLE)),
    ("constants alone", lambda: expr.map(expr.const(1) + 2, WHOLE)),
    ("placeholder for an array", lambda: expr.add(_1, FLOATS)),
    ("placeholder for an array", lambda: _1 == FLOATS),
    ("placeholder for an array", lambda: FLOATS * _1),
    ("not str", lambda: expr.sin("x")),
    ("no truth value", lambda: 0 < _1 < 1),
    ("gets its type from the arrays", lambda: _1.dtype),
    ("not a NumPy type", lambda: expr.cast(_1, "quad")),
    ("up to 64 bits", lambda: expr.cast(_1, None)),
    ("not complex128", lambda: expr.map(_1, FLOATS * 1j)),
    ("not object", lambda: expr.map(_1, None)),
    ("not <U1", lambda: expr.map(_1, ["a"])),
    ("not an array", lambda: expr.map(_1, [[1], [1, 2]])),
    ("masked", lambda: expr.map(_1, np.ma.masked_less([1, 2], 2))),
    ("expression or a list", lambda: expr.map("a + b", FLOATS)),
    ("expression or a list", lambda: expr.map([_1, 2], FLOATS)),
    ("do not broadcast", lambda: expr.map(_1 + _2, FLOATS, np.ones(4))),
    ("cannot be stored in int64", lambda: expr.map(_1, FLOATS, out=WHOLE)),
    ("cannot be stored in shape", lambda: expr.map(_1, FLOATS, out=np.ones(1))),
    ("writeable", lambda: expr.map(_1, FLOATS, out=READ_ONLY)),
    ("writeable", lambda: expr.map_in_place(_1, [1.0])),
    ("elements overlap", lambda: expr.map(_1, FLOATS, out=OVERLAPPING)),
    ("same memory", lambda: expr.map([_1, -_1], FLOATS, out=[FLOATS, FLOATS[::-1]])),
    ("as many arrays in out", lambda: expr.map([_1, -_1], FLOATS, out=FLOATS)),
    ("as many arrays", lambda: expr.map_in_place([_1, -_1], FLOATS)),
    ("arrays and results", lambda: expr.map(_1, *[FLOATS] * mapping.MOST_OPERANDS)),
    ("distinct nodes", lambda: expr.map(chain(5 * mapping.MOST_NODES), FLOATS, FLOATS)),
]


@pytest.mark.parametrize(("message", "mistake"), REFUSED, ids=[x for x, _ in REFUSED])
def test_mistakes_are_named(message, mistake):
    with pytest.raises(tc.TercetError, match=message):
        mistake()
