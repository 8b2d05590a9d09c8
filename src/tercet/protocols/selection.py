"""Pick elements at secret positions, by products with vectors that hold a single 1.

Those vectors stay shared and every element takes part, so no party sees which one was read.
"""

import math

import numpy as np

from tercet.ir.intervals import Interval
from tercet.protocols import rounding
from tercet.protocols.numbers import Number


def checked_index(index: Number, length: int) -> Number:
    """Within [0, length). As in NumPy, a negative index counts from the end."""
    check = index.trio.check("a secret index", f"lie within an axis of {length}")
    index = index.required_within(Interval(-length, length - 1), check)
    return (index + Number.from_bits(index.is_negative()) * length).known_within(0, length - 1)


def taken(x: Number, index: Number) -> Number:
    """From (batch, length, inner) at (batch, count), giving (batch, count, inner).

    A long axis is folded into a square, and the index picks first a row and then within it. So the
    traffic for an index grows with the root of the length.
    """
    (batch, length, inner), count = x.shape, index.shape[1]
    places = math.isqrt(length // max(inner, 1)).bit_length() - 1
    if places < 3:
        return _picked(x, index)
    breadth, height = 2**places, -(-length // 2**places)
    padding = x.view(lambda a: np.broadcast_to(a[:, :1], (batch, height * breadth - length, inner)))
    square = Number.concatenate([x, padding], batch, (batch, height, breadth * inner))
    row = rounding.floor(index.shifted(-places))
    column = (index - row * breadth).known_within(0, breadth - 1)
    rows = _picked(square, row).reshaped((batch * count, breadth, inner))
    return _picked(rows, column.reshaped((batch * count, 1))).reshaped((batch, count, inner))


def _picked(x: Number, index: Number) -> Number:
    (batch, length, _), count = x.shape, index.shape[1]
    differences = index.reshaped((batch, count, 1)) - Number.public(x.trio, np.arange(length))
    return Number.from_bits(differences.is_zero()).modular_product(x, x.interval, matrix=True)
