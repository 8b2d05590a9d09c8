"""The larger of two, and the largest of many. Who won a comparison is never opened."""

import numpy as np

from tercet.ir.intervals import Interval
from tercet.protocols import room, rounding
from tercet.protocols.numbers import Number


def larger(x: Number, y: Number) -> Number:
    """Of two numbers at one scale."""
    difference = x - y
    difference = difference.exchanged()
    result = (
        difference.shares.like([])
        if difference.interval.high <= 0
        else (~difference.is_negative()).times(difference.shares)
    )
    low, high = max(x.interval.low, y.interval.low), max(x.interval.high, y.interval.high)
    return Number(
        result + y.broadcast(difference.shape).shares,
        difference.shape,
        x.scale,
        Interval(low, high),
    )


def magnitude(x: Number) -> Number:
    x = x.exchanged()
    shares = x.shares - (x.is_negative().times(x.shares) << 1)
    nearest = max(x.interval.low, -x.interval.high, 0)
    return Number(shares, x.shape, x.scale, Interval(nearest, x.interval.magnitude))


def largest(x: Number) -> Number:
    """Over the middle axis of rank 3, by a tournament. An odd one out plays on both sides."""
    x = room.with_headroom(x, 1, exact=True)
    while x.shape[1] > 1:
        half = -(-x.shape[1] // 2)
        x = x.exchanged()
        x = larger(x.view(lambda a, n=half: a[:, :n]), x.view(lambda a, n=half: a[:, -n:]))  # type: ignore[misc]
    return x


def position_of_largest(x: Number) -> Number:
    """The first, on ties: each position goes, negated, into new low bits of its value."""
    length = x.shape[1]
    places = (length - 1).bit_length()
    x = room.with_headroom(x, places + 2, exact=True)
    units = Number(x.shares, x.shape, 0, x.interval)
    best = largest(units + Number.public(x.trio, -np.arange(length).reshape(1, -1, 1), places))
    position = -rounding.floor(-best) - best
    return Number(position.shares, position.shape, 0, Interval(0, length - 1))
