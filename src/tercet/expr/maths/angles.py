"""sin, cos and tan from x = k pi/2 + r, and the inverse functions."""

import functools
from decimal import Context, Decimal, localcontext
from fractions import Fraction

import numpy as np

from tercet.expr import wide
from tercet.expr.maths import reals
from tercet.expr.maths.floats import (
    Format,
    Long,
    in_double,
    in_parts,
    is_negative,
    multiply_add,
    polynomial,
)
from tercet.expr.tree import Expr, apply, bitcast, constant, convert, rarely, select
from tercet.ir.types import FLOAT64, INT64, UINT64

_TABLE_BITS = 1280  # Of 2/pi: enough for the largest float.
_LARGEST_SQUARE = 0.62  # Of r.


@functools.cache
def _right_angle() -> Fraction:
    with localcontext(Context(prec=_TABLE_BITS // 3)):
        return Fraction(reals.pi()) / 2


def _sine_series(square: Decimal) -> Decimal:
    r = square.sqrt()
    return (reals.cos(reals.pi() / 2 - r) - r) / (r * square)


def _cosine_series(square: Decimal) -> Decimal:
    return (reals.cos(square.sqrt()) - 1) / square


def _near_quadrant(x: Expr) -> tuple[Expr, Expr]:
    """r and k by Cody and Waite's method: k times each short part of pi/2 is exact."""
    form = Format(x.dtype)
    count, k = form.nearest(x, float(1 / _right_angle()))
    short = 32 if x.dtype == FLOAT64 else 13
    first, second, third, last = in_parts(_right_angle(), short, short, short, form.mantissa + 1)
    r = multiply_add(count, -first, x)
    if x.dtype != FLOAT64:
        for part in second, third, last:
            r = multiply_add(count, -part, r)
        return r, k
    r, error = Long.sum(r, count * -second)  # The tangent would double a second rounding.
    r, more = Long.sum(r, count * -third)
    return r + multiply_add(count, -last, error + more), k


def _far_quadrant(x: Expr) -> tuple[Expr, Expr]:
    """r and k by Payne and Hanek's method, for a positive x = m 2^e with an integer m.

    Earlier bits of 2/pi add only whole turns to x 2/pi, and later ones next to nothing. So 192 of
    them, picked by e, give the quadrant and 126 bits of the fraction.
    """
    bits = bitcast(x, UINT64)
    m, start = (bits & 2**52 - 1 | 2**52,), (_TABLE_BITS - 190 + 1075) - (bits >> 52)
    table, words = int(2**_TABLE_BITS / _right_angle()), [wide.ZERO] * 4
    for index in range(_TABLE_BITS // 64 - 1):
        words = [
            select(table >> 64 * (index + k) & wide.WORD, word, start >> 6 == index)
            for k, word in enumerate(words)
        ]
    window = tuple(wide.shift_right_by(tuple(words[k : k + 2]), start & 63)[0] for k in range(3))
    low, high = wide.add(wide.multiply(m, window[1:], 2), wide.multiply(m, window[:1], 2)[1:], 2)
    upper, lower = (high << 2) | (low >> 62), low << 2  # The fraction, in two's complement.
    pieces = upper >> 32 << 32, upper & 2**32 - 1, lower >> 11
    top, middle, bottom = (convert(bitcast(piece, INT64), FLOAT64) for piece in pieces)
    fraction = Long.sum(top, middle).plus(Long(bottom * 2.0**-53, constant(0, FLOAT64)))
    r = fraction.times(Long.of(_right_angle() / 2**64, FLOAT64))
    return r.high + r.low, bitcast((high + 2**61) >> 62, INT64)


def _quadrant(x: Expr) -> tuple[Expr, Expr]:
    """For an x that is not negative."""
    r, k = _near_quadrant(x)
    far_r, far_k = _far_quadrant(convert(x, FLOAT64))
    is_far = (x > (2.0**20 if x.dtype == FLOAT64 else 2.0**11)) & (x < np.inf)
    return rarely(convert(far_r, r.dtype), r, is_far), rarely(convert(far_k, k.dtype), k, is_far)


def _sine_and_cosine(r: Expr) -> tuple[Expr, Expr]:
    sine, cosine = (
        polynomial(r * r, series, 0, _LARGEST_SQUARE) for series in (_sine_series, _cosine_series)
    )
    return multiply_add(r * r * r, sine, r), multiply_add(r * r, cosine, 1)


def _turned(r: Expr, k: Expr) -> Expr:
    """sin(r + k pi/2)."""
    size = select(*_sine_and_cosine(r), (k & 1) == 0)
    return select(size, -size, (k & 2) == 0)


def _odd(value: Expr, x: Expr) -> Expr:
    return select(-value, value, is_negative(x))


def sin(x: Expr) -> Expr:
    return _odd(_turned(*_quadrant(abs(x))), x)


def cos(x: Expr) -> Expr:
    r, k = _quadrant(abs(x))
    return _turned(r, k + 1)


def tan(x: Expr) -> Expr:
    if x.dtype != FLOAT64:
        return in_double(tan, x)
    r, k = _quadrant(abs(x))
    (sine, cosine), is_even = _sine_and_cosine(r), (k & 1) == 0
    return _odd(select(sine, -cosine, is_even) / select(cosine, sine, is_even), x)


def _arcsine_series(square: Decimal) -> Decimal:
    s = square.sqrt()
    return (reals.arctan(s / (1 - square).sqrt()) - s) / (s * square)


def _arctangent_series(square: Decimal) -> Decimal:
    t = square.sqrt()
    return (reals.arctan(t) - t) / (t * square)


def _from_right_angles(count: int, angle: Expr) -> Expr:
    high, low = Long.of(count * _right_angle(), angle.dtype)
    return (high - angle) + low


def asin(x: Expr) -> Expr:
    """Above a half, asin x = pi/2 - 2 asin sqrt((1 - x) / 2)."""
    is_small = abs(x) <= 0.5
    square = select(x * x, (1 - abs(x)) * 0.5, is_small)
    s = select(abs(x), apply("sqrt", square), is_small)
    angle = multiply_add(s * square, polynomial(square, _arcsine_series, 0, 0.25), s)
    return apply("copysign", select(angle, _from_right_angles(1, angle * 2), is_small), x)


def atan2(y: Expr, x: Expr) -> Expr:
    rise, run = abs(y), abs(x)
    is_steep = rise > run
    t = select(run, rise, is_steep) / select(rise, run, is_steep)
    t = select(select(rise, 1, rise == 0), t, rise == run)  # Two zeros, or two infinities.
    angle = multiply_add(t * t * t, polynomial(t * t, _arctangent_series, 0, 1), t)
    angle = select(_from_right_angles(1, angle), angle, is_steep)
    return apply("copysign", select(_from_right_angles(2, angle), angle, is_negative(x)), y)
