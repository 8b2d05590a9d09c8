"""Division: to a precision, and exactly with a remainder."""

from collections.abc import Callable
from fractions import Fraction

import numpy as np

from tercet.expr.maths import reals
from tercet.ir.intervals import Interval, around_zero
from tercet.ir.types import Array
from tercet.protocols import long_products, room, rounding
from tercet.protocols.normalising import Normalised
from tercet.protocols.numbers import Number
from tercet.protocols.room import times, within

_WIDEST_DIVISOR = 80  # Bits. With more, even a product in two halves could overflow.
_STEP = 36  # Bits of the quotient that exact division gains at a time.


class Divisor:
    """x / y = (x factor) / mantissa, where the factor takes y to its mantissa.

    The steps are fixed by the intervals and open nothing, so the size of y stays secret.
    """

    def __init__(self, y: Number, precision: int) -> None:
        self.parts, self.precision = Normalised(within(y, _WIDEST_DIVISOR)), precision
        (self._factor,) = self.parts.factored()
        inverse = self.parts.of_mantissa(reals.Power(Fraction(-1)), self._factor, precision + 2)
        self._inverse = inverse.rounded(precision + 3).known_within(0, 9 << precision)

    def refuse_zero(self) -> None:
        advice = "leave such elements out with np.where(divisor != 0, x / divisor, 0)"
        self.parts.is_zero.refuse(self._factor.trio.check("a divisor", "not be zero", advice))

    def into(self, x: Number, scale: int) -> Number:
        """Unrounded, within 2^-precision of its size, plus 2^-scale. Where y is 0, it is 0."""
        scaled = times(x, self._factor, scale + 1).rounded(scale + 1)
        return times(scaled, self._inverse, scale + 1)


def divide(x: Number, y: Number, precision: int) -> Number:
    """Unrounded, within 2^-precision max(1, |x / y|). A divisor of 0 is refused."""
    divisor = Divisor(y, precision + 1)
    divisor.refuse_zero()
    return divisor.into(x, precision + 1)


def floor_divide(x: Number, y: Number) -> Number:
    """floor(x / y), exactly, for integers. A divisor of 0 is refused."""
    most = x.interval.magnitude // max(y.interval.low, -y.interval.high, 1) + 1
    precision = min(most.bit_length() + 3, _STEP)
    divisor = Divisor(y, precision)
    divisor.refuse_zero()
    signed = divisor.parts.signed
    return _corrected(x, y, most, precision, lambda rest: divisor.into(rest, 3), signed)


def floor_divide_by_public(x: Number, divisors: Array) -> Number:
    """floor(x / divisors), exactly, for an array of Python integers that are not 0."""
    first = int(divisors.flat[0]) if divisors.size else 1
    if first > 0 and first.bit_count() == 1 and (divisors == first).all():
        return rounding.floor(x.shifted(1 - first.bit_length()))
    trio, scale = x.trio, x.bits + 3
    y, inverse = Number.public(trio, divisors), np.asarray(2**scale // divisors, object)
    signs = Number.public(trio, np.where(divisors < 0, -1, 1))
    most = x.interval.magnitude // int(np.min(np.abs(divisors))) + 1

    def estimate(rest: Number) -> Number:
        factor = Number.public(trio, inverse, scale)
        if rest.bits > _WIDEST_DIVISOR:  # Its nine roundings at most come to under 1/8 as well.
            return long_products.product(rest, factor, 7)
        return room.wide_product(rest, factor, 3)

    return _corrected(x, y, most, most.bit_length() + 3, estimate, signs.__mul__)


def _corrected(
    x: Number,
    y: Number,
    most: int,
    precision: int,
    estimate: Callable[[Number], Number],
    signed: Callable[[Number], Number],
) -> Number:
    """Divide what is left until the quotient is within 2 of the truth, then count the rest off.

    `error` bounds that distance for every input, so the number of steps tells nothing of them. The
    rest is exact modulo the ring, and small, even where a step times y is too large for it.
    """
    shape, largest = np.broadcast_shapes(x.shape, y.shape), y.interval.magnitude
    x, y = x.broadcast(shape), y.broadcast(shape)
    quotient, rest, error = Number.public(x.trio, 0), x, most
    while True:
        step = estimate(rest).rounded(0).known_within(-2 * error - 2, 2 * error + 2)
        quotient, error = quotient + step, (error >> precision - 1) + 2
        bound = min(error * largest, (rest.interval.magnitude >> precision - 1) + 2 * largest)
        rest = Number(rest.shares - step.shares * y.shares, shape, 0, around_zero(bound))
        if error == 2 and (step.interval.magnitude >> precision - 1) == 0:
            break
    rest, size = signed(rest), signed(y)  # rest / size lies in (-2, 2): three signs give its floor.
    for short in rest - size, rest, rest + size:
        quotient -= Number.from_bits(short.is_negative())
    is_natural = x.interval.low >= 0 and y.interval.low >= 0
    return (quotient + 1).known_within(0 if is_natural else -most, most - 1)


def remainder(x: Number, y: Number, quotient: Number) -> Number:
    """It has the divisor's sign."""
    shares = (
        x.broadcast(quotient.shape).shares - quotient.shares * y.broadcast(quotient.shape).shares
    )
    interval = Interval(min(y.interval.low + 1, 0), max(y.interval.high - 1, 0))
    return Number(shares, quotient.shape, 0, interval)
