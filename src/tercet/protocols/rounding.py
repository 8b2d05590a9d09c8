"""Rounding to whole numbers, exactly."""

from tercet.ir.intervals import Interval
from tercet.protocols import comparison
from tercet.protocols.bits import Bits
from tercet.protocols.numbers import Number


def floor(x: Number) -> Number:
    """Truncation gives a neighbour; the sign of what it left out says which."""
    if x.scale <= 0:
        return x.at_scale(0)
    if x.scale > x.bits:
        return -Number.from_bits(x.is_negative())
    neighbour, left_out = x.cut(x.scale)
    result = neighbour - Number.from_bits(left_out.is_negative())
    return result.known_within(x.interval.low >> x.scale, x.interval.high >> x.scale)


def toward_zero(x: Number) -> Number:
    return floor(x + _units(x, x.is_negative(), 2 ** max(x.scale, 0) - 1))


def nearest(x: Number) -> Number:
    """A tie goes to the even neighbour: up, if the number below is odd."""
    if x.scale <= 0:
        return x.at_scale(0)
    almost_half = Number.public(x.trio, 2 ** (x.scale - 1) - 1, x.scale)
    return floor(x + almost_half + _units(x, is_odd(x), 1))


def is_odd(x: Number) -> Bits:
    """Whether floor(x) is."""
    return Bits(comparison.bit_of(x.shares, x.scale), x.shape)


def is_whole(x: Number) -> Bits:
    if x.scale == 0:
        return Bits.filled(x.trio, True, x.shape)
    return Bits(comparison.low_bits_zero(x.shares, x.scale), x.shape)


def _units(x: Number, condition: Bits, count: int) -> Number:
    return Number(condition.as_integers() * count, x.shape, x.scale, Interval(0, count))
