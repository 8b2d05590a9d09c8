"""log and the powers that follow from it: x = (1 + f) 2^k, and log(1 + f) = 2 atanh(s)."""

from decimal import Decimal
from fractions import Fraction

import numpy as np

from tercet.expr.maths.exponentials import exp, ln_2_parts
from tercet.expr.maths.floats import (
    Format,
    Long,
    in_double,
    is_negative,
    multiply_add,
    polynomial,
)
from tercet.expr.tree import Expr, apply, bitcast, constant, select
from tercet.ir.types import FLOAT64

_LARGEST_SQUARE = 0.0295  # Of s = f / (2 + f), for 1 + f between the roots of 1/2 and 2.


def _beyond_linear(square: Decimal) -> Decimal:
    s = square.sqrt()
    return (((1 + s) / (1 - s)).ln() - 2 * s) / (s * square)


def _beyond_cubic(square: Decimal) -> Decimal:
    return (_beyond_linear(square) - Decimal(2) / 3) / square


def _split(x: Expr) -> tuple[Expr, Expr]:
    """f and k, both floats, for a positive finite x."""
    form = Format(x.dtype)
    is_subnormal = x < 2.0 ** (1 - form.bias)
    bits = bitcast(select(x * 2.0**form.mantissa, x, is_subnormal), form.whole)
    k = (bits - constant(0.7071067811865476, x.dtype).value) >> form.mantissa
    count = form.as_float(k)
    f = bitcast(bits - (k << form.mantissa), x.dtype) - 1
    return f, select(count - form.mantissa, count, is_subnormal)


def _at_the_ends(x: Expr, logarithm: Expr) -> Expr:
    special = select(-np.inf, select(np.nan, x, x < 0), x == 0)
    return select(logarithm, special, (x > 0) & (x < np.inf))


def log(x: Expr, tail: Expr | float = 0.0) -> Expr:
    """Since 2s = f - s f, the exact f leads, and the roundings fall on a small correction."""
    (f, k), (high, low) = _split(x), ln_2_parts(Format(x.dtype))
    s = f / (f + 2)
    series = polynomial(s * s, _beyond_linear, 0, _LARGEST_SQUARE, 5)
    correction = multiply_add(s, multiply_add(s * s, series, -f), multiply_add(k, low, tail))
    return _at_the_ends(x, multiply_add(k, high, f + correction))


def log1p(x: Expr) -> Expr:
    rounded = x + 1
    return select(x, log(rounded, (x - (rounded - 1)) / rounded), x == 0)


def cbrt(x: Expr) -> Expr:
    size = abs(x)
    root = exp(log(size) * (1 / 3))
    root = multiply_add(size / (root * root) - root, 1 / 3, root)  # A step of Newton's method.
    return select(apply("copysign", root, x), x, (size > 0) & (size < np.inf))


def _long_log(x: Expr) -> Long:
    """A power multiplies this by up to 745, so it needs ten more bits than a float has."""
    (f, k), (high, low) = _split(x), ln_2_parts(Format(x.dtype))
    s = Long.sum(constant(2, x.dtype), f).dividing(f)
    square, zero = s.times(s), constant(0, x.dtype)
    rest = square.high * polynomial(square.high, _beyond_cubic, 0, _LARGEST_SQUARE)
    series = Long.of(Fraction(2, 3), x.dtype).plus(Long(rest, zero)).times(square.times(s))
    total = Long(k * high, k * low).plus(Long(s.high * 2, s.low * 2).plus(series))
    total = Long.sum(*total)
    return Long(_at_the_ends(x, total.high), total.low)


def _positive_power(x: Expr, y: Expr) -> Expr:
    if x.dtype != FLOAT64:
        return in_double(lambda base, exponent: exp(log(base) * exponent), x, y)
    high, low = _long_log(x).times(y)
    return exp(high, select(low, 0, abs(high) < 1000))


def power(x: Expr, y: Expr) -> Expr:
    """With the special cases of C's pow."""
    size = select(1, _positive_power(abs(x), y), (abs(x) == 1) | (y == 0))
    is_whole = apply("trunc", y) == y
    is_odd = is_whole & (apply("trunc", y * 0.5) != y * 0.5)
    signed = select(-size, size, is_odd & is_negative(x))
    return select(np.nan, signed, (x < 0) & (x > -np.inf) & ~is_whole)
