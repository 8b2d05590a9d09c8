"""`map` on any shapes, strides and overlaps, and random trees against the reference."""

import gc
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.lib.stride_tricks import sliding_window_view

from native import HOST, Fenced, map_on
from tercet import expr
from tercet.expr import _1, _2, _3, mapping, meanings, tree
from tercet.expr.ops import OPS
from tercet.native import jit
from tercet.native.processor import Processor
from test_expr_ops import APPROXIMATE, DTYPES, awkward

LENGTHS = st.sampled_from([1, 1, 2, 3, 7, 16, 17, 64, 100, 300, 1025, 2500])
shapes = st.lists(LENGTHS, max_size=4).map(tuple).filter(lambda x: np.prod(x) <= 60_000)


class WideVectors(Processor):
    """This processor, with as many lanes as one that has AVX-512 gets."""

    vector_bytes = 128


def fenced(values):
    """A copy that ends where readable memory does."""
    memory = Fenced(np.frombuffer(values.tobytes(), np.uint8), 0)
    return memory.data.view(values.dtype).reshape(values.shape), memory


@st.composite
def views(draw, shape):
    """The shape of a base array, and a function that gives a view of it with `shape`."""
    order = draw(st.permutations(range(len(shape))))
    steps = [draw(st.sampled_from([1, 1, 1, -1, 2, -3])) for _ in shape]
    padding = [draw(st.sampled_from([0, 0, 3])) for _ in shape]
    spans = [(n - 1) * abs(step) + 1 for n, step in zip(shape, steps, strict=True)]
    if np.prod(np.add(spans, padding)) > 500_000:
        spans, steps, padding = shape, [1] * len(shape), [0] * len(shape)

    def view(base):
        inner = base.transpose(np.argsort(order))[(*(slice(n, None) for n in padding), ...)]
        return inner[(*(slice(None, None, step) for step in steps), ...)]

    return tuple(spans[axis] + padding[axis] for axis in order), view


@st.composite
def operands(draw, shape, values):
    """An array that broadcasts to the shape, and lies anyhow."""
    own = [draw(st.sampled_from([n, n, n, 1])) for n in shape]
    base_shape, view = draw(views(own[draw(st.sampled_from([0, 0, 0, 1, 9])) :]))
    random = np.random.default_rng(draw(st.integers(0, 9)))
    return view(fenced(np.array(random.choice(values, base_shape)))[0])


@settings(max_examples=300)
@given(st.data(), shapes, st.sampled_from(["u1", "i2", "f4", "f8"]), st.booleans())
def test_any_layout_is_walked_within_its_bounds(data, shape, dtype, is_wide):
    x, y = (data.draw(operands(shape, np.arange(100, dtype=dtype))) for _ in range(2))
    base_shape, view = data.draw(views(shape))
    expected = np.full(base_shape, 111, dtype)
    base, memory = fenced(expected)
    view(expected)[...] = np.subtract(x, y)
    map_on(WideVectors(**vars(HOST)) if is_wide else HOST, _1 - _2, x, y, out=view(base))
    assert np.array_equal(base, expected)
    assert memory.is_clean_beyond(0)


# The sign of a NaN, and which zero is the larger, are the processor's choice.
EXACT = sorted(set(OPS) - {*APPROXIMATE.split(), "copysign"})


@settings(max_examples=120)
@given(st.data(), shapes.filter(lambda x: np.prod(x) < 3000))
def test_random_trees_match_the_reference(data, shape):
    def pick(choices):
        return choices[data.draw(st.integers(0, len(choices) - 1))]

    def grow(name, dtype):
        def operand(dtype):
            node, values = pick(known[::-1])
            return expr.cast(node, dtype), meanings.cast(values, dtype)

        args = [operand(dtype) for _ in range(OPS[name].arity)]
        if len(args) > 1 and data.draw(st.booleans()):
            number = pick(awkward(dtype))
            args[pick([0, 1])] = number.item(), np.array(number)
        if name == "select":
            args[2] = operand(np.dtype(bool))
        nodes, values = zip(*args, strict=True)
        node, value = tree.apply(name, *nodes), np.asarray(OPS[name].reference(*values))
        if name.startswith(("max", "min")) and dtype.kind == "f":
            return node + 0, np.asarray(value + 0)
        return node, value

    with np.errstate(all="ignore"):
        arrays = [data.draw(operands(shape, awkward(pick(DTYPES)))) for _ in range(3)]
        known = list(zip((_1, _2, _3), arrays, strict=True))
        for name in data.draw(st.lists(st.sampled_from(EXACT), min_size=3, max_size=10)):
            known.append(grow(name, pick([x for x in DTYPES if x.kind in OPS[name].kinds])))
    nodes, expected = zip(*known[-3:], strict=True)
    for node, found, values in zip(nodes, expr.map(nodes, *arrays), expected, strict=True):
        np.testing.assert_array_equal(found, values, str(node), strict=True)


@settings(max_examples=150)
@given(st.data(), st.sampled_from([1, 5, 40, 130]))
def test_results_come_from_the_old_values_however_out_overlaps(data, size):
    def window():
        top, left, step = (data.draw(st.sampled_from(x)) for x in ([0, 0, 1], [0, 1], [1, 1, -1]))
        view = memory[top : top + size, left : left + size][::step]
        return view.T if data.draw(st.booleans()) else view

    memory = np.random.default_rng(0).random((size + 1, size + 1))
    x, y, out = window(), data.draw(st.sampled_from([window(), window()[0]])), window()
    expected = x - y
    assert expr.map(_1 - _2, x, y, out=out) is out
    assert np.array_equal(out, expected)


def test_windows_that_overlap_by_a_tile_are_not_taken_as_dense():
    x = sliding_window_view(np.arange(3000.0), 100)[::64][:32]
    y = np.arange(3200.0).reshape(100, 32).T
    assert np.array_equal(expr.map(_1 - _2, x, y), x - y)


def test_in_place_results_are_all_computed_before_any_is_stored():
    x, y, z = np.arange(15_000.0).reshape(3, -1)
    old = x.copy(), y.copy(), z.copy()
    expr.map_in_place([_2, _1 + _3], x, y, z)
    assert np.array_equal([x, y, z], [old[1], old[0] + old[2], old[2]])
    assert expr.map_in_place(_2, x, 5.0) is x
    assert (x == 5).all()


def test_results_of_different_shapes():
    table, row = np.ones((4, 3)), np.arange(3.0)
    expr.map_in_place([_1 * 2, _1 + _2], row, table)
    assert row.tolist() == [0, 2, 4]
    assert table.tolist() == [[1, 2, 3]] * 4
    assert [x.shape for x in expr.map([-_1, _1 + _2], row, table, np.ones(7))] == [(3,), (4, 3)]


def test_operands_of_other_kinds():
    unaligned = np.frombuffer(b"\0" + np.arange(50.0).tobytes(), offset=1)
    field = np.array([(1, 2.5), (2, 3.5)], "u1,f8")["f1"]
    empty, swapped = np.ones((0, 3)), np.arange(5, dtype=">i4")
    for x in unaligned, field, empty, swapped, [[1, 2]], 1.5, np.float32(2), np.ma.array([1, 2]):
        for _ in range(2):
            found = expr.map(_1 * 2, x)
            assert type(found) is np.ndarray
            assert np.array_equal(found, np.multiply(x, 2))
    assert expr.map(~_1, np.array([0, 1, 2], np.uint8).view(bool)).tolist() == [True, False, False]


def test_a_bare_placeholder_gives_a_copy_in_the_same_order():
    x = np.asfortranarray(np.arange(12).reshape(3, 4))
    found = expr.map(_1, x)
    assert np.array_equal(found, x)
    assert found.flags.f_contiguous
    assert not np.shares_memory(found, x)


def test_as_many_operands_as_the_limit_allows():
    arrays = [*np.arange(mapping.MOST_OPERANDS - 2), np.arange(3000)[::-1]]
    total = sum(expr.placeholder(k + 1) for k in range(len(arrays)))
    assert np.array_equal(expr.map(total, *arrays), sum(arrays))


def test_a_repeated_call_notices_any_change_of_operands():
    x, negated = np.arange(36.0).reshape(6, 6), -_1
    others = [x.T, x[:5], x[:, :5], x[0], x[..., None], x.view("i8"), x.view(">f8"), x.tolist()]
    for other in others:
        for operand in x, x + 1, other, other:
            assert np.array_equal(expr.map(negated, operand), np.negative(operand))
    expr.map(negated, x)
    with pytest.raises(expr.ExpressionError, match="masked"):
        expr.map(negated, np.ma.masked_less(x, 1))
    with pytest.raises(expr.ExpressionError, match="got 0 arrays"):
        expr.map(negated)


def test_threads_build_and_map_trees_at_once():
    def work(number):
        x = np.random.default_rng(number).random((30, 3000 if number % 2 else 7))[:, ::2]
        for turn in range(40):
            formula = [lambda a: a * 3 - a, lambda a: a / (a + number), lambda a: -a][turn % 3]
            assert np.array_equal(expr.map(formula(_1), x), formula(x))
        return _1 * 1234.5 - _2

    with ThreadPoolExecutor(6) as pool:
        assert len({id(tree) for tree in list(pool.map(work, range(12)))}) == 1


def test_new_constants_and_shapes_need_no_new_code_and_no_more_memory():
    def use(numbers):
        for k in numbers:
            expr.map(_1 ** (k + 0.25) * k, np.ones(k))
        for _ in range(4):  # Each collection stops tracking one more level of nested tuples.
            gc.collect()
        return len(jit._addresses), len(tree._nodes), len(gc.get_objects())

    count = mapping._REMEMBERED + 100
    kernels, nodes, objects = use(range(2, count))
    later = use(range(count, count + 500))
    assert later[:2] == (kernels, nodes)
    assert later[2] < objects + 100
