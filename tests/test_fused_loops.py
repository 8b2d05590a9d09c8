"""Fused loops in machine code against NumPy, and wide arithmetic against Python's integers."""

import itertools
import operator

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from native import (
    HOST,
    assert_matches_reference,
    each_processor,
    random_operands,
    run_reference,
    run_tuned,
)
from tercet.expr import loop, packing, wide
from tercet.expr.loop import FLAGS, Operand, Sink, load
from tercet.expr.ops import OPS
from tercet.expr.tree import apply, argument, cast, constant, in_order, select
from tercet.ir.types import BOOL, FLOAT64, UINT64
from tercet.kernels.base import WRITE_SLACK
from tercet.kernels.loops import Loop
from tercet.native.threads import Native

DTYPES = [np.dtype(name) for name in ("?", "i1", "u1", "i2", "u2", "i4", "u4", "i8", "u8")]
DTYPES += [np.dtype("f4"), FLOAT64]
EDGES = [0, 1, 2**32 - 1, 2**32, 2**63, 2**64 - 1, 2**64, 2**127, 2**128 - 2**64, 2**128 - 1]
integers = st.one_of(st.sampled_from(EDGES), st.integers(0, 2**128 - 1))


def limbs(slot, itemsize):
    return tuple(load(slot, limb=k) for k in range(wide.limb_count(8 * itemsize)))


def storing(arrays, trees):
    """A loop that stores each tree over the arrays, and its operands."""
    count = len(arrays[0])
    operands = [*arrays, *(np.zeros(count, tree.dtype) for tree in trees)]
    sinks = [Sink("store", len(arrays) + k, (tree,)) for k, tree in enumerate(trees)]
    code = loop.linearise([Operand("dense", x.itemsize) for x in operands], sinks)
    return Loop(*code, count), operands


def awkward_values(dtype):
    if dtype.kind == "f":
        return np.array([0.0, -0.0, 0.5, 1.5, -2.5, 1e-40, 2.0**23 + 1, 3e38, -7.75], dtype)
    if dtype == BOOL:
        return np.array([False, True])
    low, high, bits = np.iinfo(dtype).min, np.iinfo(dtype).max, 8 * dtype.itemsize
    return np.array([low, low + 1, 0, 3, bits - 1, bits, bits + 1, high // 2 + 1, high], dtype)


@each_processor
@pytest.mark.parametrize("itemsize", range(1, 17))
def test_items_of_every_size_are_loaded_and_stored(processor, itemsize):
    operands = [Operand("dense", itemsize), Operand("single", itemsize), Operand("dense", 16)]
    operands += [Operand("dense", size) for size in (16, itemsize, itemsize)]
    sinks = [
        Sink("store", 3, wide.add(limbs(0, itemsize), limbs(1, itemsize), 2)),
        Sink("store", 4, limbs(2, 16)),
        Sink("store", 5, limbs(2, 8)),
    ]
    for count in (1, 8, 67):
        kernel = Loop(*loop.linearise(operands, sinks), count)
        assert_matches_reference(kernel, processor, spill=WRITE_SLACK)


@given(st.lists(integers, max_size=5), st.integers(1, 16))
def test_items_are_little_endian_integers(values, itemsize):
    values = [value % 256**itemsize for value in values]
    data = packing.from_integers(values, itemsize)
    assert data.tobytes() == b"".join(value.to_bytes(itemsize, "little") for value in values)
    assert packing.to_integers(data, itemsize).tolist() == values


@each_processor
@pytest.mark.parametrize("dtype", DTYPES, ids=str)
def test_every_instruction_is_numpys(processor, dtype):
    arrays = [x.reshape(-1) for x in np.meshgrid(*[awkward_values(dtype)] * 2)]
    x, y = load(0, dtype), load(1, dtype)
    trees = [select(x, y, y < x), x < argument(1, dtype), x <= constant(1, dtype)]
    for name, op in OPS.items():
        if name != "select" and dtype.kind in "".join(op.spellings):
            trees.append(apply(name, *(x, y)[: op.arity]))
    kernel, operands = storing(arrays, trees)
    assert_matches_reference(kernel, processor, operands, WRITE_SLACK)


@each_processor
def test_nan_compares_as_in_numpy(processor):
    arrays = [x.reshape(-1) for x in np.meshgrid(*[[np.nan, np.inf, -np.inf, 0.0]] * 2)]
    x, y = load(0, FLOAT64), load(1, FLOAT64)
    kernel, operands = storing(arrays, [x < y, x <= y, apply("not_equal", x, y), cast(x, BOOL)])
    assert_matches_reference(kernel, processor, operands, WRITE_SLACK)


@each_processor
@pytest.mark.parametrize("dtype", DTYPES, ids=str)
def test_every_cast_is_numpys(processor, dtype):
    values = np.array([0, 0.75, 1.5, 127.9], dtype) if dtype.kind == "f" else awkward_values(dtype)
    kernel, operands = storing([values], [cast(load(0, dtype), target) for target in DTYPES])
    assert_matches_reference(kernel, processor, operands, WRITE_SLACK)


@each_processor
def test_large_floats_become_whole_words(processor):
    values = np.array([2.0**53, 2.0**63, 2.0**64 - 2048])
    kernel, operands = storing([values], [cast(load(0, FLOAT64), UINT64)])
    found = run_tuned(kernel, processor, operands, spill=WRITE_SLACK)[1]
    assert found.view(UINT64).tolist() == [2**53, 2**63, 2**64 - 2048]


@each_processor
def test_half_precision_needs_no_c_library(processor):
    half = np.dtype("f2")
    arrays = [np.array([1.5, -65504], half), np.array([0.1, 2049.001])]
    trees = [cast(load(0, half), FLOAT64), cast(load(1, FLOAT64), half)]
    kernel, operands = storing(arrays, trees)
    assert isinstance(kernel.tuned(processor), Native)
    *_, widened, narrowed = run_tuned(kernel, processor, operands, spill=WRITE_SLACK)
    assert widened.view(FLOAT64).tolist() == [1.5, -65504]
    assert narrowed.view(half).tolist() == [0.0999755859375, 2050]


@each_processor
@pytest.mark.parametrize("count", [1, 63, 64, 65, 201])
def test_bits_and_indices(processor, count):
    sink = Sink("store", 1, (load(0) + (loop.INDEX << 1),))
    kernel = Loop(*loop.linearise([Operand("bits", 8), Operand("dense", 2)], [sink]), count)
    assert_matches_reference(kernel, processor, spill=WRITE_SLACK)


@each_processor
@pytest.mark.parametrize("count", [1, 8, 13])
def test_flags_gather_every_element_and_no_padding(processor, count):
    code = loop.linearise([Operand("dense", 8), FLAGS], [Sink("flag", 1, (load(0),))])
    operands = [1 << np.arange(count, dtype=UINT64), np.array([2**40], UINT64)]
    found = run_tuned(Loop(*code, count), processor, operands, pieces=2)[1]
    assert found.view(UINT64).tolist() == [2**40 + 2**count - 1]


def test_arguments_do_not_change_the_code():
    first, second = (storing([np.ones(n, UINT64)], [load(0) * argument(n)])[0] for n in (3, 50))
    assert first.tuned(HOST).address == second.tuned(HOST).address
    operands = random_operands(second)
    found = run_tuned(second, HOST, operands, spill=WRITE_SLACK)[1]
    assert np.array_equal(found.view(UINT64), operands[0].view(UINT64) * 50)


def test_shared_subtrees_are_visited_once():
    trees = [load(0), load(0)]
    for _ in range(2000):
        trees = [tree + tree for tree in trees]
    assert trees[0] == trees[1]
    assert len(in_order(trees[:1])) == 2001
    assert constant(0.0, FLOAT64) != constant(-0.0, FLOAT64)


def evaluate(build, sizes, *columns, processor=None):
    """The integers that trees over the columns give: in machine code, or else by NumPy."""
    operands = [Operand("dense", size) for size in (*sizes, 16)]
    sink = Sink("store", len(sizes), build(*itertools.starmap(limbs, enumerate(sizes))))
    kernel = Loop(*loop.linearise(operands, [sink]), len(columns[0]))
    data = [
        *map(packing.from_integers, columns, sizes, strict=True),
        np.zeros(16 * kernel.count, np.uint8),
    ]
    if processor:
        data = run_tuned(kernel, processor, data, spill=WRITE_SLACK)
    else:
        data = run_reference(kernel, data)
    return packing.to_integers(data[-1], 16).tolist()


ARITHMETIC = {
    wide.add: operator.add,
    wide.subtract: operator.sub,
    wide.multiply: operator.mul,
    lambda x, y, count: wide.bitwise("bitwise_xor", x, y, count): operator.xor,
}
limb_sizes, limb_counts = st.sampled_from([8, 16]), st.sampled_from([1, 2])


@given(integers, integers, limb_sizes, limb_sizes, limb_counts)
def test_wide_arithmetic_is_pythons(x, y, x_size, y_size, count):
    x, y = x % 256**x_size, y % 256**y_size
    for op, exact in ARITHMETIC.items():
        found = evaluate(lambda a, b, op=op: op(a, b, count), (x_size, y_size), [x], [y])
        assert found == [exact(x, y) % 2 ** (64 * count)]


@each_processor
def test_wide_arithmetic_carries_in_machine_code(processor):
    xs, ys = zip(*itertools.product(EDGES, EDGES), strict=True)
    for op, exact in ARITHMETIC.items():
        found = evaluate(lambda a, b, op=op: op(a, b, 2), (16, 16), xs, ys, processor=processor)
        assert found == [exact(x, y) % 2**128 for x, y in zip(xs, ys, strict=True)]


@pytest.mark.parametrize("size", [8, 16])
@pytest.mark.parametrize("count", [1, 2])
def test_wide_shifts_by_every_count(size, count):
    x = 0xF123456789ABCDEF_8EDCBA9876543211 % 256**size
    places = list(range(130))
    expected = [(x << k) % 2 ** (64 * count) for k in places]
    fixed = [evaluate(lambda a, k=k: wide.shift_left(a, k, count), [size], [x])[0] for k in places]
    assert fixed == expected
    arguments = (size, 8), [x] * 131, [*places, 2**64 - 1]
    left = evaluate(lambda a, k: wide.shift_left_by(a, k[0], count), *arguments, processor=HOST)
    assert left == [*expected, 0]
    right = evaluate(lambda a, k: wide.shift_right_by(a, k[0]), *arguments, processor=HOST)
    assert right == [*(x >> k for k in places), 0]


@pytest.mark.parametrize("size", [8, 16])
def test_wide_fields_at_every_limb_boundary(size):
    values = [256**size - 1, 0xF123456789ABCDEF_8EDCBA9876543211 % 256**size]
    for start, width in itertools.product([0, 1, 52, 63, 64, 65, 127], [1, 12, 63, 64, 65, 128]):
        found = evaluate(lambda a, s=start, w=width: wide.extract(a, s, w), [size], values)
        assert found == [(x >> start) % 2**width for x in values]


def test_wide_negation_where_a_condition_holds():
    found = evaluate(lambda a: wide.negate_where(a[1] < 2**63, a), [16], EDGES, processor=HOST)
    assert found == [-x % 2**128 if x < 2**127 else x for x in EDGES]
