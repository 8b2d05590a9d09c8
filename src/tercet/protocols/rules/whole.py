"""Exact ops: signs, rounding to whole numbers, division with a remainder, and binary digits."""

import operator
from fractions import Fraction

import numpy as np

from tercet.ir.intervals import signed_bits
from tercet.ir.types import Array
from tercet.protocols import binary, constants, division, extremes, lookup, room, rounding
from tercet.protocols.clear import Clear
from tercet.protocols.numbers import Number
from tercet.protocols.room import within
from tercet.protocols.rules.registry import Op, rule


@rule("absolute", large=True)
def absolute(op: Op, x: Number) -> Number:
    return extremes.magnitude(x)


@rule("sign", large=True)
def sign(op: Op, x: Number) -> Number:
    return Number.from_bits(~x.is_below(1)) - Number.from_bits(x.is_negative())


@rule("floor", large=True)
def floor(op: Op, x: Number) -> Number:
    return rounding.floor(x)


@rule("trunc", large=True)
def trunc(op: Op, x: Number) -> Number:
    return rounding.toward_zero(room.with_headroom(x, 1, exact=True))


@rule("rint", large=True)
def rint(op: Op, x: Number) -> Number:
    return rounding.nearest(room.with_headroom(x, 1, exact=True))


def _divided(op: Op, x: Number | Clear, y: Number | Clear) -> tuple[Number, Number, Number, int]:
    """Both operands in units, their floored quotient, and their scale. Floats are exact too."""
    if isinstance(y, Clear) and y.array is not None and y.array.all():
        return _divided_by_constant(op, op.number(x), y.array)
    first, second = (within(z, 80) for z in room.aligned(op.number(x), op.number(y), exact=True))
    a, b = first.shifted(first.scale), second.shifted(second.scale)
    return a, b, division.floor_divide(a, b), first.scale


def _divided_by_constant(op: Op, x: Number, values: Array) -> tuple[Number, Number, Number, int]:
    """The quotient multiplies any rounding of the divisor, so that keeps all its digits."""
    scale = max(x.scale, constants.divisor_scale(op.trio, values))
    a = within(x, constants.DIVIDEND_BITS - (scale - x.scale)).shifted(scale)
    units = [round(Fraction(value) * 2**scale) for value in values.reshape(-1).tolist()]
    divisors = np.array(units, object).reshape(values.shape)
    quotient = division.floor_divide_by_public(a, divisors).broadcast(op.shape)
    return a, Number.public(op.trio, divisors), quotient, scale


@rule("floor_divide", public=True, large=True)
def floor_divide(op: Op, x: Number | Clear, y: Number | Clear) -> Number:
    return _divided(op, x, y)[2]


@rule("remainder", public=True, large=True)
def remainder(op: Op, x: Number | Clear, y: Number | Clear) -> Number:
    a, b, quotient, scale = _divided(op, x, y)
    return division.remainder(a, b, quotient).shifted(-scale)


def _power_of_two(count: Number) -> Number:
    """Any count above 64 acts as 64 does, on every integer."""
    count.is_negative().refuse(count.trio.check("a shift count", "not be negative"))
    count = count.known_within(0, count.interval.magnitude)
    if count.interval.high > 64:
        count = count.where(count.is_below(64), 64).known_within(0, 64)
    return lookup.at_index(count, [2**k for k in range(count.interval.high + 1)])


def _public_powers(count: Number | Clear) -> Array | None:
    if isinstance(count, Clear) and count.array is not None and np.all(count.array >= 0):
        return np.asarray(2 ** np.minimum(count.array, 64).astype(object), object)
    return None


@rule("left_shift", public=True)
def left_shift(op: Op, x: Number | Clear, count: Number | Clear) -> Number:
    powers = _public_powers(count)
    factor = _power_of_two(op.number(count)) if powers is None else Number.public(op.trio, powers)
    return room.times(op.number(x), factor, 0)


@rule("right_shift", public=True, large=True)
def right_shift(op: Op, x: Number | Clear, count: Number | Clear) -> Number:
    if (powers := _public_powers(count)) is not None:
        return division.floor_divide_by_public(op.number(x), powers)
    return division.floor_divide(op.number(x), _power_of_two(op.number(count)))


@rule("bitwise", large=True)
def bitwise(op: Op, x: Number, y: Number) -> Number:
    """params[0] names the operator. In two's complement, no wider than the result can be."""
    (name,), natural = op.params, [z for z in (x, y) if z.interval.low >= 0]
    if name == "and_" and natural:
        width, is_signed = min(z.bits for z in natural), False
    else:
        is_signed = len(natural) < 2
        width = signed_bits(x.interval | y.interval) - (not is_signed)
    width = max(width, 1)
    a, b = (binary.digits(z.broadcast(op.shape).shares, width) for z in (x, y))
    return binary.number(getattr(operator, name)(a, b), width, is_signed, op.shape)
