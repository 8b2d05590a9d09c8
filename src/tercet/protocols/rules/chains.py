"""Several matrix products in a row. Each magnifies the rounding of the last, so that is finer."""

import functools
import operator

import numpy as np

from tercet.protocols import room
from tercet.protocols.clear import Clear
from tercet.protocols.numbers import Number
from tercet.protocols.rules.registry import Op, rule


def _step(op: Op, x: Number, y: Number, is_last: bool) -> Number:
    """Before the last, it keeps the bits that a further factor of 2^integral would bring up."""
    finer = min(op.precision + max(op.precision, op.trio.fixed.integral) + 4, 64)
    scale = op.precision if is_last else finer
    return room.wide_product(x, y, scale, operator.matmul, x.shape[2]).rounded(scale)


@rule("chain", elementwise=False, public=True)
def chain(op: Op, *operands: Number | Clear) -> Number:
    """For each product, params has the left side's shape, transposition and shape of rank 3."""
    x, *rest = map(op.precise, operands)
    for count, (y, (shape, order, dims)) in enumerate(zip(rest, op.params, strict=True), 1):
        x = x.reshaped(shape).view(functools.partial(np.transpose, axes=order)).reshaped(dims)
        x = _step(op, x, y, count == len(rest))
    return x


@rule("matrix_power", elementwise=False)
def matrix_power(op: Op, x: Number) -> Number:
    """By squaring. The exponent, params[0], is at least 2."""
    are_squares = [
        step for digit in f"{op.params[0]:b}"[1:] for step in [True, False][: int(digit) + 1]
    ]
    result = x
    for count, is_square in enumerate(are_squares, 1):
        result = _step(op, result, result if is_square else x, count == len(are_squares))
    return result
