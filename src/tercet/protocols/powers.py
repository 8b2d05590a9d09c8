"""Exponentials, logarithms, roots and powers."""

import math
import operator
from fractions import Fraction

from tercet.expr.maths import reals
from tercet.ir.errors import TraceError
from tercet.protocols import binary, constants, extremes, lookup, piecewise, room, rounding
from tercet.protocols.bits import Bits
from tercet.protocols.division import divide
from tercet.protocols.normalising import Normalised
from tercet.protocols.numbers import Number
from tercet.protocols.room import times, within

FINEST = 66  # No working precision exceeds this, so that products still fit the widest ring.


def power(x: Number, exponent: Fraction, precision: int) -> Number:
    """x^exponent for |exponent| <= 1, within 2^-precision max(1, |result|), unrounded.

    It is mantissa^exponent from a polynomial, times (2^e)^exponent from a table. An odd root keeps
    the sign, and an even one refuses negative numbers.
    """
    parts, scale = Normalised(x), precision + 3
    function = reals.Power(exponent)
    factor, size = parts.factored(lambda e: reals.in_units(function, Fraction(2) ** e, scale))
    if exponent.denominator % 2:
        size = parts.signed(size)
    else:
        parts.is_negative.refuse(x.trio.check("the operand of a root", "not be negative"))
    if exponent < 0:
        parts.is_zero.refuse(x.trio.check("a divisor", "not be zero"))
    root = parts.of_mantissa(function, factor, precision + 2).rounded(scale)
    return times(size.shifted(-scale), root.known_within(0, 17 << scale - 3), precision + 1)


def logarithm(x: Number, base: int | None, precision: int) -> Number:
    """Within 2^-precision, unrounded. A base of None is e."""
    parts = Normalised(x)
    check = x.trio.check("the operand of a logarithm", "be positive")
    (parts.is_negative ^ parts.is_zero).refuse(check)
    return _logarithm(parts, base, precision)


def _logarithm(parts: Normalised, base: int | None, precision: int) -> Number:
    """Of the magnitude. Where that is 0, rubbish."""
    function, scale = reals.Log(base), precision + 2
    factor, whole = parts.factored(lambda e: reals.in_units(function, Fraction(2) ** e, scale))
    fraction = parts.of_mantissa(function, factor, precision + 1)
    return whole.shifted(-scale) + within(fraction, 100)


def exponential(x: Number, base: int | None, precision: int) -> Number:
    """base^x within 2^-precision max(1, result), unrounded. A base of None is e.

    With x log2(base) = k + d, it is 2^k from a table, times 2^d from a polynomial. Below the table,
    2^k is cleared to exactly 0, which also wipes out the rubbish that 2^d is there.
    """
    trio, scale = x.trio, precision + 3
    # The table has at most 128 rows, and its product with 2^d has to fit the ring.
    most = min(min(trio.fixed.ring, 116) - 6 - trio.fixed.fractional, 120 - scale, 232 - 3 * scale)
    rate = reals.in_units(reals.Log(2), Fraction(base) if base else None, scale + 8)
    x = x.exchanged()
    low, high = (end * 2 ** (x.scale + scale + 8) // rate for end in (2 - scale, most))
    advice = "scale the operand down, or use tc.softmax, tc.sigmoid or tc.log_sigmoid"
    check = trio.check("an exponential", f"stay below 2^{most}", advice)
    (~x.is_below(high + 1)).refuse(check)
    inside = x.known_within(low + 1, high).rounded(scale + 1)  # Elsewhere rubbish, and unused.
    t = times(inside, constants.of_units(trio, rate, scale + 8), scale)
    t = t.at_scale(max(min(t.scale, scale), 6))
    first, last = t.interval.low >> t.scale, (t.interval.high >> t.scale) + 1
    first = max(first, -scale)
    column = [2 ** (k + scale) for k in range(first, last + 1)]
    moved = t.with_shares(t.shares - (first << t.scale))
    sign, (whole,), offset = lookup.at_high_bits(moved, t.scale, [column])
    part = piecewise.evaluate(reals.exp2, offset, offset.interval, precision + 3).rounded(scale + 1)
    size = (sign * whole).shifted(-scale).only_where(~x.is_below(low + 1))
    result = times(size, part.known_within(0, 17 << scale - 2), precision + 1)
    return result.known_within(0, 17 << max(last + result.scale - 4, 0))


def whole_power(x: Number, exponent: int, precision: int) -> Number:
    """By squaring, with enough more bits that the roundings do not add up.

    `times` would drop those bits to make room, which only the last two steps can afford. Earlier
    values are at most the fourth root of the result, so a guard makes the room instead.
    """
    length = abs(exponent).bit_length()
    scale = min(precision + length + 1, FINEST)
    if x.scale and precision + length - 2 > scale:
        raise TraceError(
            f"the power {exponent} cannot be found to the precision of {x.trio.fixed}; use a "
            "tc.fixed(...) with fewer fractional bits",
            x.trio.circuit.source,
        )

    def held(z: Number, steps_after: int) -> Number:
        z = z.rounded(scale)
        return z.guarded(room.NARROW_FACTOR - 2, room.ADVICE) if steps_after >= 2 else z

    if exponent < 0:
        x = held(divide(Number.public(x.trio, 1), x, scale), length - 1)
    result = Number.public(x.trio, 1)
    for place in reversed(range(length)):
        result = held(result, place)
        result = times(result, result, scale)
        if abs(exponent) >> place & 1:
            result = times(held(result, place), x, scale)
    return result


def integer_power(x: Number, y: Number) -> Number:
    """Exact. No step is larger than the result, so guards refuse only what overflows anyway."""
    y.is_negative().refuse(x.trio.check("the exponent of an integer", "not be negative"))
    y = y.known_within(0, y.interval.magnitude)
    if y.interval.high > 65:  # Only 0, 1 and -1 have such powers, and they depend on the parity.
        y = y.where(y.is_below(64), Number.from_bits(rounding.is_odd(y)) + 64).known_within(0, 65)
    word, result = binary.digits(y.shares, max(y.bits, 1)), Number.public(x.trio, 1)
    for place in reversed(range(y.bits)):
        result = times(times(result, result, 0), x.where(binary.digit(word, place, y.shape), 1), 0)
    return result


def real_power(x: Number, y: Number, precision: int) -> Number:
    """2^(y log2 |x|), with the sign and the special cases of NumPy.

    Those are chosen by secret bits after the general case has run, so every element costs the same.
    """
    parts, trio = Normalised(x), x.trio
    whole = rounding.is_whole(y)
    (parts.is_negative & ~whole).refuse(trio.check("a negative base", "have a whole exponent"))
    (parts.is_zero & y.is_negative()).refuse(trio.check("a divisor", "not be zero"))
    wanted = precision + 2 + math.ceil(y.reach.magnitude).bit_length()
    finer = min(wanted, FINEST)
    log = _logarithm(parts, 2, finer).rounded(finer + 1)
    if finer == wanted:
        exponent = times(log.only_where(~parts.is_zero), y, precision + 3)
    else:
        is_near, near = _near_one(parts.x, y, precision)
        far = times(log.only_where(~(parts.is_zero ^ is_near)), y, precision + 3)
        exponent = operator.add(*room.aligned(far, near, headroom=1, exact=True))
    size = exponential(exponent, 2, precision + 1).rounded(precision + 2)
    size = size.only_where(~(parts.is_zero & ~y.is_zero()))
    is_flipped = parts.is_negative & rounding.is_odd(y)
    return size if parts.is_negative.is_false else (-size).where(is_flipped, size)


def _near_one(x: Number, y: Number, precision: int) -> tuple[Bits, Number]:
    """Where |x| = 1 + d with |d| < 2^-places; and there y log2 |x|, with 0 elsewhere.

    Only |y log2 |x|| < 2^7 gives a result other than 0 or a refusal. Elsewhere that bounds y, and
    so how far it magnifies the error of the finest logarithm. Here it does not, so the exact y d
    is multiplied by log2(1 + d) / d = log2(e) (1 - d / 2 + d^2 / 3 - ...).
    """
    places, scale = max(FINEST - 5 - precision, 2), min(precision + 8, FINEST + 2)
    d, most = extremes.magnitude(x) - 1, 2 ** max(x.scale - places, 0) - 1
    is_near = d.is_below(-most) ^ d.is_below(most + 1)
    if most == 0:
        return is_near, Number.public(x.trio, 0)
    d = d.known_within(-most, most).only_where(is_near)
    d, rate = d.replicated(), reals.in_units(reals.Log(2), None, scale)
    series = Number.public(x.trio, 0)
    for n in range(-(-scale // places), 0, -1):
        series = Number.public(x.trio, rate // n, scale) - times(series, d, scale).rounded(scale)
    return is_near, times(times(d, y, precision + 5).rounded(precision + 5), series, precision + 3)
