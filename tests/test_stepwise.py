"""A party's fused loops give the same bytes compiled, step by step, and in NumPy."""

import weakref

import numpy as np
import pytest

from native import HOST, assert_matches_reference, random_operands
from tercet.expr import stepwise
from tercet.expr.items import Item, Recipe
from tercet.expr.loop import COUNTER, DIGEST, FLAGS, KEY, Operand
from tercet.ir.types import RING
from tercet.kernels.base import WRITE_SLACK
from tercet.kernels.elementwise import Elementwise
from tercet.native.threads import Batch
from test_aes import schedule

COUNTS = pytest.mark.parametrize("count", [1, 61, 600])  # The last has several tiles.


def ring(op, width, *args, params=(), **wiring):
    return Item(op, params, RING, width, args, **wiring)


@COUNTS
@pytest.mark.parametrize(("left", "right"), [(128, 128), (64, 128), (128, 64), (64, 64)])
def test_ring_ops_on_operands_of_one_or_two_limbs(count, left, right):
    width = max(left, right)
    items = [
        ring("load", left, slots=(0,)),
        ring("load", right, slots=(1,)),
        ring("constant", width, numbers=width // 64),
        ring("zero", width),
        ring("load", 64, slots=(2,)),
        ring("bits", 7, 0, params=(3, 7)),
    ]
    results = [
        *(ring(op, width, 0, 1) for op in ("add", "subtract", "multiply", "and", "xor")),
        *(ring("subtract", width, k, 1) for k in (2, 3, 4)),
        *(ring(op, width, 1, 5) for op in ("shift_left_by", "shift_right_by")),
        *(ring("shift_left", width, 0, params=(places,)) for places in (5, width - 3)),
        ring("bits", width - 9, 1, params=(9, width - 9)),
        ring("send", width - 11, 6),
    ]
    items += [x._replace(output=k) for k, x in enumerate(results, 3)]
    operands = [Operand("dense", left // 8), Operand("single", right // 8), Operand("bits", 8)]
    operands += [Operand("dense", -(-x.width // 8)) for x in results]
    numbers = (2**64 - 5, 2**63 + 1)[: width // 64]
    kernel = Elementwise(Recipe(tuple(operands), tuple(items)), numbers, count)
    assert_matches_reference(kernel, HOST, spill=WRITE_SLACK)


@COUNTS
def test_draws_and_digests(count):
    items = (
        ring("draw", 128, slots=(0, 1), numbers=2),
        ring("draw", 64, slots=(0, 1), numbers=1),
        ring("add", 128, 0, 1, output=2),
        ring("digest", 64, 2, slots=(0, 1, 3), numbers=1),
    )
    recipe = Recipe((KEY, COUNTER, Operand("dense", 13), DIGEST), items)
    kernel = Elementwise(recipe, (0, 400, 800, 1200), count)
    operands = [schedule(bytes(range(16)), HOST), np.array([77]), *random_operands(kernel)[2:]]
    assert_matches_reference(kernel, HOST, operands, WRITE_SLACK)


@COUNTS
@pytest.mark.parametrize("dtype", ["bool", "int8", "uint32", "int64", "float32", "float64"])
def test_clear_values_keep_their_type_between_steps(count, dtype):
    dtype = np.dtype(dtype)
    scale = 20 * (dtype.kind == "f")
    items = (
        Item("load", (), dtype, 64, slots=(0,)),
        Item("check", (0, 90, scale or None), np.dtype(bool), 64, (0,), (1,)),
        ring("encode", 128, 0, params=(scale, 70)),
        Item("decode", (scale, 70), dtype, 64, (2,), output=2),
    )
    dense = Operand("dense", dtype.itemsize)
    kernel = Elementwise(Recipe((dense, FLAGS, dense), items), (), count)
    values = (
        (np.random.default_rng(0).integers(-400, 400, count) / 4).astype(np.int64).astype(dtype)
    )
    operands = [values, np.zeros(1, np.uint64), np.zeros_like(values)]
    assert_matches_reference(kernel, HOST, operands, WRITE_SLACK)


def test_a_batch_keeps_its_table_alive():
    """Two threads may each make one, of which the cache keeps just one."""
    kernel = Elementwise(Recipe((Operand("dense", 8),), (ring("zero", 64, output=0),)), (), 8)
    native, target = kernel.tuned(HOST, by_steps=True), np.ones(8 + WRITE_SLACK, np.uint64)
    batch, table = Batch([(native, [target.ctypes.data])]), weakref.ref(native.tables[0])
    del native
    stepwise.plan.cache_clear()
    assert table() is not None
    batch.run()
    assert not target[:8].any()
