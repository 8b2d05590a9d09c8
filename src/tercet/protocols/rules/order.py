"""Extremes, sorting, shuffling and secret indices."""

import numpy as np

from tercet.protocols import extremes, room, selection, shuffling
from tercet.protocols.bits import Bits
from tercet.protocols.control import Secret
from tercet.protocols.numbers import Number
from tercet.protocols.rules.registry import Op, rule


@rule("max", elementwise=False, by_rows=True, large=True)
def largest(op: Op, x: Number) -> Number:
    return extremes.largest(x)


@rule("min", elementwise=False, by_rows=True, large=True)
def smallest(op: Op, x: Number) -> Number:
    return -extremes.largest(-x)


@rule("argmax", elementwise=False, by_rows=True, large=True)
def argmax(op: Op, x: Number) -> Number:
    return extremes.position_of_largest(x)


@rule("argmin", elementwise=False, by_rows=True, large=True)
def argmin(op: Op, x: Number) -> Number:
    return extremes.position_of_largest(-x)


@rule("cumsum", elementwise=False, by_rows=True)
def cumsum(op: Op, x: Number) -> Number:
    return room.with_headroom(x, x.shape[1].bit_length(), exact=op.exact).sum(running=True)


@rule("sort", elementwise=False, large=True)
def sort(op: Op, x: Number) -> Number:
    """Each row of a matrix."""
    x = x.exchanged()
    return shuffling.sorted_by(x, x)


@rule("argsort", elementwise=False, large=True)
def argsort(op: Op, x: Number) -> Number:
    return shuffling.sorted_by(x, Number.public(op.trio, np.arange(x.shape[1])).broadcast(x.shape))


@rule("shuffle", elementwise=False)
def shuffle(op: Op, x: Secret) -> Secret:
    if isinstance(x, Bits):
        return Bits.packed(shuffling.shuffled(x.unpacked(), x.shape[0]), x.shape)
    return x.with_shares(shuffling.shuffled(x.shares, x.shape[0]))


@rule("pick", elementwise=False, large=True)
def pick(op: Op, x: Number, index: Number) -> Number:
    """From (batch, length, inner) at (batch, count)."""
    return selection.taken(x, selection.checked_index(index, x.shape[1]))
