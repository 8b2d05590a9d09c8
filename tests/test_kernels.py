"""Every tuned kernel against its NumPy reference, bit for bit and within its operands."""

import itertools

import numpy as np
import pytest

from native import (
    HOST,
    assert_matches_reference,
    call,
    each_processor,
    maximal_operands,
    random_operands,
    run_reference,
    run_tuned,
)
from tercet.expr import packing
from tercet.ir.errors import InputError
from tercet.ir.source import NOWHERE
from tercet.ir.types import FLOAT64, UINT64
from tercet.ir.views import View
from tercet.kernels.clear import ClearCall
from tercet.kernels.copying import Copy, transfer
from tercet.kernels.indexing import Index, Permutation
from tercet.kernels.planes import Planes
from tercet.kernels.reductions import RunningSum, Sum
from tercet.kernels.ring_matmul import Matmul
from tercet.kernels.subset_sums import SubsetSums, nibble_sums
from tercet.native import jit

# Each width at which some processor changes its number of digits, and item sizes that differ.
WIDTHS = [(7, (1, 1, 1)), (32, (4, 16, 4)), (33, (5, 2, 5)), (52, (7, 7, 7)), (53, (3, 7, 7))]
WIDTHS += [(64, (8, 8, 8)), (64, (16, 11, 16)), (65, (9, 6, 9)), (78, (10, 10, 10))]
WIDTHS += [(79, (8, 12, 10)), (104, (13, 13, 13)), (105, (14, 15, 14)), (128, (16, 16, 16))]


def low_bits(data, kernel):
    return packing.to_integers(data, kernel.itemsizes[2]) % 2**kernel.width


def assert_product_matches(kernel, processor):
    for operands in random_operands(kernel), maximal_operands(kernel):
        expected = low_bits(run_reference(kernel, operands)[2], kernel)
        for pieces in (1, 5):
            *factors, product = run_tuned(kernel, processor, operands, pieces)
            assert np.array_equal(low_bits(product, kernel), expected), kernel
            assert all(map(np.array_equal, factors, operands[:2], strict=True))


@each_processor
@pytest.mark.parametrize(("width", "itemsizes"), WIDTHS, ids=str)
def test_matmul_at_every_width(processor, width, itemsizes):
    assert_product_matches(Matmul((2, 7, 131, 9), width, itemsizes), processor)


@each_processor
@pytest.mark.parametrize("width", [32, 64, 128])
def test_matmul_at_the_edges_of_blocks(processor, width):
    shapes = [(1, rows, 4, 9) for rows in (167, 168, 169, 337)]
    shapes += [(1, 5, 4, columns) for columns in (255, 256, 257, 513)]
    shapes += [(1, 5, length, 7) for length in (127, 128, 129, 257)]
    sizes = (4, 16, 4) if width == 32 else (width // 8,) * 3
    for shape in [*shapes, (1, 16, 16, 16), (1, 9, 17, 33)]:
        assert_product_matches(Matmul(shape, width, sizes), processor)


@each_processor
def test_matmul_of_many_blocks_is_numpys(processor):
    kernel = Matmul((2, 170, 130, 260), 64, (8, 8, 8))
    left, right, product = run_tuned(kernel, processor, random_operands(kernel), pieces=3)
    expected = left.view(UINT64).reshape(2, 170, 130) @ right.view(UINT64).reshape(2, 130, 260)
    assert np.array_equal(product.view(UINT64), expected.reshape(-1))


@each_processor
@pytest.mark.parametrize(("width", "itemsizes"), WIDTHS, ids=str)
def test_matmul_accumulators_do_not_overflow(processor, width, itemsizes):
    kernel = Matmul((1, 4, 5000, 4), width, itemsizes)
    product = run_tuned(kernel, processor, maximal_operands(kernel))[2]
    expected = 5000 * (256 ** itemsizes[0] - 1) * (256 ** itemsizes[1] - 1) % 2**width
    assert low_bits(product, kernel).tolist() == [expected] * 16


@each_processor
def test_matmul_allocates_nothing(processor, monkeypatch):
    """So running out of memory cannot happen in machine code, where nothing could report it."""
    texts = []
    monkeypatch.setattr(jit, "address_of", lambda render, *args: texts.append(render(*args)))
    assert Matmul((1, 64, 64, 64), 128, (16, 16, 16)).tuned(processor).uses_scratch
    called = [line for line in texts[0].splitlines() if line.startswith("declare")]
    assert called and all("@llvm." in line for line in called)


@each_processor
@pytest.mark.parametrize("itemsizes", [(8, 8, 8), (16, 16, 16), (3, 7, 11), (13, 1, 5)], ids=str)
def test_thin_matmul(processor, itemsizes):
    shapes = [(1, 1, 1, 1), (2, 3, 17, 1), (1, 1, 8, 1), (2, 1, 5, 9), (1, 9, 2, 16), (3, 5, 5, 3)]
    for shape in [*shapes, (1, 2, 0, 3), (1, 2, 0, 1)]:
        assert_product_matches(Matmul(shape, 8 * itemsizes[2], itemsizes), processor)


@each_processor
@pytest.mark.parametrize("itemsizes", [(1, 2), (8, 8), (7, 9), (16, 16), (12, 5)], ids=str)
def test_sums(processor, itemsizes):
    for shape in [(1, 1, 1), (3, 8, 1), (2, 67, 1), (2, 5, 9), (1, 3, 16), (2, 0, 3), (2, 0, 1)]:
        assert_matches_reference(Sum(shape, itemsizes), processor)
        assert_matches_reference(RunningSum(shape, itemsizes), processor)


@each_processor
@pytest.mark.parametrize("itemsize", range(1, 17))
def test_planes(processor, itemsize):
    every = tuple(range(8 * itemsize))
    choices = [every, (0,), (every[-1], 3, 3), (127, min(8 * itemsize, 127), 1)]
    for count, positions in zip((129, 64, 1, 63), choices, strict=True):
        assert_matches_reference(Planes(count, itemsize, positions), processor)


def test_the_first_element_is_the_lowest_bit_of_a_plane():
    operands = [np.array([1, 2, 3], np.uint8), np.zeros(2, UINT64)]
    assert run_tuned(Planes(3, 1, (0, 1)), HOST, operands)[1].view(UINT64).tolist() == [5, 6]


VIEWS = [
    View.of(()),
    View.of((1030,)),
    View.of((1030,), lambda x: x[::-1]),
    View.of((9, 520), np.transpose),
    View.of((5, 30), lambda x: x[1:, 3:22]),
    View.of((20, 3), lambda x: x[::-2, :2]),
    View.of((4, 1), lambda x: np.broadcast_to(x, (4, 21))),
    View.of((3, 4, 9), lambda x: x.transpose(1, 0, 2)),
]


@each_processor
@pytest.mark.parametrize("sizes", [(1, 1), (8, 8), (16, 16), (5, 13), (11, 3)], ids=str)
def test_copies(processor, sizes):
    for view in VIEWS:
        assert_matches_reference(Copy(view, sizes[0], View.of(view.shape), sizes[1]), processor)
    part = View((3, 11), (20, 1), 4)
    assert_matches_reference(Copy(View.of((3, 11)), sizes[0], part, sizes[1]), processor)


@pytest.mark.parametrize(("index", "row"), [(0, 0), (2, 2), (3, 3), (4, 3), (-1, 3), (2**62, 3)])
def test_a_moving_copy_stays_within_its_operands(index, row):
    view, table = View.of((9,)), np.arange(36).reshape(4, 9)
    operands = [table, np.zeros(9, np.int64), np.array([index])]
    kernel = Copy(view, 8, view, 8, (9, 0), 3)
    assert run_tuned(kernel, HOST, operands)[1].tobytes() == table[row].tobytes()
    assert_matches_reference(kernel, HOST, operands)
    stacking = Copy(view, 8, view, 8, (0, 9), 3)
    assert_matches_reference(stacking, HOST, [operands[1], table, operands[2]])


@pytest.mark.parametrize("size", [1, 4095, 4096, 4097, 10_000])
def test_a_transfer_moves_exactly_its_bytes(size):
    source, target, native = (
        np.ones(size + 9, np.uint8),
        np.zeros(size + 9, np.uint8),
        transfer(size),
    )
    for unit in range(native.units):
        call(native, [source.ctypes.data, target.ctypes.data], unit, unit + 1)
    assert target.tolist() == [1] * size + [0] * 9


@each_processor
@pytest.mark.parametrize("sizes", [(8, 4, 8), (16, 8, 11), (3, 1, 9)], ids=str)
def test_indexing(processor, sizes):
    order = packing.from_integers(np.random.default_rng(0).permutation(37), sizes[1])
    for scatters in (False, True):
        kernel = Index(scatters, 37, 37, sizes)
        source, _, target = random_operands(kernel)
        assert_matches_reference(kernel, processor, [source, order, target])
    assert_matches_reference(Index(False, 50, 7, sizes), processor)  # Indices out of range.
    assert_matches_reference(Index(True, 1, 7, sizes), processor)


@each_processor
@pytest.mark.parametrize("shape", [(1, 1), (1, 100), (7, 5)], ids=str)
def test_permutations(processor, shape):
    kernel = Permutation(*shape)
    assert_matches_reference(kernel, processor)
    order = run_tuned(kernel, processor, random_operands(kernel))[1].view(np.uint32)
    assert np.sort(order.reshape(shape)).reshape(-1).tolist() == list(range(order.size))


def test_every_permutation_is_equally_likely():
    choices = [[(2 * k + 1) * 2**63 // n for k in range(n)] for n in (1, 2, 3, 4)]
    operands = [np.array(list(itertools.product(*choices)), UINT64), np.zeros(96, np.uint32)]
    orders = run_tuned(Permutation(24, 4), HOST, operands)[1].view(np.uint32).reshape(24, 4) % 4
    assert sorted(map(tuple, orders.tolist())) == list(itertools.permutations(range(4)))


@each_processor
@pytest.mark.parametrize(("rows", "columns"), [(1, 1), (22, 3), (64, 8), (66, 2), (128, 5)])
def test_subset_sums(processor, rows, columns):
    random = np.random.default_rng(rows)
    table, bits = random.integers(-999, 999, (rows, columns)), random.integers(0, 2, (13, rows))
    selectors, sums = np.packbits(bits, axis=1, bitorder="little"), nibble_sums(table, 10**6)
    kernel = SubsetSums(13, selectors.shape[1], len(sums), columns)
    found = run_tuned(kernel, processor, [selectors, sums, np.zeros(13 * columns)])[2]
    assert np.array_equal(found.view(np.int64).reshape(columns, 13), (bits @ table + 10**6).T)
    assert_matches_reference(kernel, processor)


def test_a_clear_call_explains_what_numpy_refuses():
    types, operands = ((FLOAT64, (2, 2)),) * 2, [np.ones(4), np.zeros(4)]
    found = run_reference(ClearCall(np.negative, types, NOWHERE), operands)[1]
    assert found.view(FLOAT64).tolist() == [-1] * 4
    with pytest.raises(InputError, match="Singular"):
        run_reference(ClearCall(np.linalg.inv, types, NOWHERE), operands)
    with pytest.raises(InputError, match="depends on the data"):
        run_reference(ClearCall(np.unique, types, NOWHERE), operands)
