"""Sums and products."""

import functools
import math
from fractions import Fraction

from tercet.ir.types import WIDEST
from tercet.protocols import constants, room
from tercet.protocols.clear import Clear
from tercet.protocols.numbers import Number
from tercet.protocols.rules.registry import Op, rule


@rule("add", unrounded=True)
def add(op: Op, x: Number, y: Number) -> Number:
    x, y = room.aligned(x, y, headroom=1, exact=op.exact)
    return x + y


@rule("subtract", unrounded=True)
def subtract(op: Op, x: Number, y: Number) -> Number:
    x, y = room.aligned(x, y, headroom=1, exact=op.exact)
    return x - y


@rule("negative", unrounded=True)
def negative(op: Op, x: Number) -> Number:
    return -x


@rule("multiply", unrounded=True, public=True)
def multiply(op: Op, x: Number | Clear, y: Number | Clear) -> Number:
    x, y = (op.number(y), x) if isinstance(x, Clear) else (x, y)
    if isinstance(y, Clear) and y.array is not None and len(constants.bands(y.array, x)) > 1:
        x = room.finished(x)
        factors = [constants.as_factor(band, x, WIDEST) for band in constants.bands(y.array, x)]
        return functools.reduce(functools.partial(add, op), [room.multiply(x, z) for z in factors])
    return room.multiply(*_factors(op, x, y, None), exact=op.exact)


@rule("matmul", elementwise=False, public=True)
def matmul(op: Op, x: Number | Clear, y: Number | Clear) -> Number:
    """(batch, rows, length) @ (batch, length, columns)."""
    terms = x.shape[2]
    return room.multiply(*_factors(op, x, y, terms), exact=op.exact, terms=terms)


def _factors(
    op: Op, x: Number | Clear, y: Number | Clear, terms: int | None
) -> tuple[Number, Number]:
    if isinstance(x, Clear):
        second, first = _factors(op, op.number(y), x, terms)
        return first, second
    if isinstance(y, Number):
        first = room.finished(x)
        return first, first if y is x else room.finished(y)
    # An element-wise factor is worth the widest ring; a matrix product would be far slower.
    ring = op.trio.fixed.ring
    if y.array is None:
        x = room.finished(x)
        return x, _running_factor(op, y, x, terms)
    factor = constants.as_factor(y.array, x, ring if terms else WIDEST, terms)
    if x.scale > op.trio.fixed.fractional and x.bits + factor.bits + 2 > ring:
        return _factors(op, room.finished(x), y, terms)
    return x, factor


def _running_factor(op: Op, y: Clear, x: Number, terms: int | None) -> Number:
    """A public factor of x that only a run computes, such as a falling learning rate."""
    fractional, ample = op.precision, constants.ample_scale(x, terms)
    largest = math.frexp(y.bounds.magnitude)[1] if y.bounds else op.trio.fixed.integral
    if (zeros := y.leading_zeros) is not None:
        scale = min(fractional + zeros, max(3 * fractional, ample))
    else:
        ring = op.trio.fixed.ring
        bits = constants.factor_room(x, ring, terms) if terms else room.widest_factor(x)
        scale = max(2 * fractional, min(ample, bits - largest))
    return op.shared(y, max(min(scale, constants.PRECISE_BITS - largest), fractional))


@rule("sum", elementwise=False, by_rows=True, unrounded=True)
def total(op: Op, x: Number) -> Number:
    """Over the middle axis of a tensor of rank 3."""
    return room.with_headroom(x, x.shape[1].bit_length(), exact=op.exact).sum()


@rule("narrow")
def narrow(op: Op, x: Number) -> Number:
    return x.guarded(guard_bits(op.params[0], x.scale), "tc.narrow promises that it does")


def guard_bits(bound: float, scale: int) -> int:
    """The tightest guard that lets a bound pass."""
    return (math.ceil(Fraction(bound) * Fraction(2) ** scale) - 1).bit_length()
