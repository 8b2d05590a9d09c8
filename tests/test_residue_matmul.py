"""Products through residues, against Python's integers."""

import math

import numpy as np
import pytest

import tercet as tc
from native import HOST, each_processor, run_reference, run_tuned
from support import alice, bob, carol
from tercet.expr import packing
from tercet.kernels.residue_matmul import Layout, ResidueProduct, Residues


def product(layout, values, run):
    planes = []
    for side, x in enumerate(values):
        kernel = Residues(layout, side, 16)
        operands = [packing.from_integers(x, 16), np.zeros(2 * kernel.extents[1].length, np.uint8)]
        planes.append(run(kernel, operands)[1].copy())
    kernel = ResidueProduct(layout, 16)
    result = run(kernel, [*planes, np.zeros(16 * kernel.extents[2].length, np.uint8)])[2]
    return packing.to_integers(result, 16)


def operands(layout, kind):
    batch, rows, length, columns = layout.shape
    for bits, shape in zip(layout.bits, [(rows, length), (length, columns)], strict=True):
        data = np.random.default_rng(bits).integers(0, 256, 16 * batch * np.prod(shape), np.uint8)
        values = packing.to_integers(data, 16).reshape(batch, *shape) % 2**bits - 2 ** (bits - 1)
        yield values if kind == "random" else values * 0 - 2 ** (bits - 1)


@each_processor
@pytest.mark.parametrize("bits", [(128, 128), (97, 96), (65, 33), (1, 64)], ids=str)
@pytest.mark.parametrize("shape", [(2, 7, 131, 17), (1, 97, 3, 129), (1, 1, 1, 1)], ids=str)
def test_products_are_exact(processor, bits, shape):
    layout = Layout(shape, bits)
    for kind in "random", "largest":
        left, right = values = list(operands(layout, kind))
        expected = (left @ right).ravel() % 2**128
        tuned = product(layout, values, lambda kernel, x: run_tuned(kernel, processor, x, pieces=3))
        assert np.array_equal(tuned, expected)
    assert np.array_equal(product(layout, values, run_reference), expected)


@each_processor
def test_the_largest_residues_do_not_overflow(processor):
    kernel = ResidueProduct(layout := Layout((1, 1, 1000, 1), (60, 60)), 16)
    halves = np.array(layout.primes, np.int16)[:, None] // 2
    planes = [np.broadcast_to(halves, (len(halves), n)).copy() for n in (1000, 16_000)]
    planes[0][0, :] = planes[0][0, 0] * -1
    data = [*(x.ravel().view(np.uint8) for x in planes), np.zeros(16, np.uint8)]
    assert np.array_equal(run_tuned(kernel, processor, data)[2], run_reference(kernel, data)[2])


@pytest.mark.parametrize("count", [7, 13, 20])
def test_the_longest_sum_that_some_primes_serve_is_exact(count):
    modulus = math.prod(Layout((1, 1, 2**20, 1), (128, 128)).primes[:count])
    bits = modulus.bit_length() // 2 - 5
    layout = Layout((1, 1, modulus >> 2 * bits, 1), (bits, bits))
    assert len(layout.primes) == count
    left, right = operands(layout, "largest")
    for values in (left, right), (left, ~right):  # The greatest sum, and the least.
        found = product(layout, values, lambda kernel, x: run_tuned(kernel, HOST, x))
        assert found[0] == np.matmul(*values).item() % 2**128


def test_a_large_product_of_secret_own_and_public_matrices():
    x, y, z = np.random.default_rng(0).integers(-(2**12), 2**12, (3, 130, 130)) / 8

    @tc.computation(on=tc.replicated(alice, bob, carol), inputs={"x": alice, "y": bob})
    def products(x, y):
        return tc.reveal([x.T @ y, (x + y) @ (y - x), (x * y) @ z], to=carol)

    np.testing.assert_equal(products(x, y), products.function(x, y))
