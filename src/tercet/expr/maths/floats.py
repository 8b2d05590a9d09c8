"""The parts that the functions share: float formats, polynomials and double-length numbers."""

import functools
import math
from collections.abc import Callable
from decimal import Decimal
from fractions import Fraction
from typing import Any, NamedTuple

import numpy as np

from tercet.expr.maths import chebyshev, reals
from tercet.expr.tree import Expr, apply, bitcast, cast, constant, select
from tercet.ir.types import FLOAT64

HALF, SINGLE = np.dtype(np.float16), np.dtype(np.float32)


class Format:
    def __init__(self, dtype: np.dtype[Any]) -> None:
        self.dtype, self.whole = dtype, np.dtype(f"i{dtype.itemsize}")
        self.mantissa, self.bias = int(np.finfo(dtype).nmant), int(np.finfo(dtype).maxexp) - 1
        # In a sum with this, a number is rounded to an integer, which the low bits then hold.
        self._anchor = constant(1.5 * 2**self.mantissa, dtype)

    def nearest(self, x: Expr, factor: float) -> tuple[Expr, Expr]:
        """The integer nearest to x times a factor: as a float, and as an integer."""
        anchored = multiply_add(x, factor, self._anchor)
        return anchored - self._anchor, bitcast(anchored, self.whole) - self._anchor.value

    def as_float(self, k: Expr) -> Expr:
        return bitcast(k + self._anchor.value, self.dtype) - self._anchor

    def power_of_two(self, k: Expr) -> Expr:
        return bitcast((k + self.bias) << self.mantissa, self.dtype)

    def scaled(self, x: Expr, k: Expr) -> Expr:
        """x 2^k in two steps, so that it can overflow or be subnormal, and is rounded once."""
        return x * self.power_of_two(k >> 1) * self.power_of_two(k - (k >> 1))


def in_double(function: Callable[..., Expr], *args: Expr) -> Expr:
    return cast(function(*(cast(x, FLOAT64) for x in args)), args[0].dtype)


def multiply_add(a: Expr | float, b: Expr | float, c: Expr | float) -> Expr:
    return apply("multiply_add", a, b, c)


def is_nan(x: Expr) -> Expr:
    return x != x


def is_negative(x: Expr) -> Expr:
    """Minus zero too."""
    return bitcast(x, Format(x.dtype).whole) < 0


def at_most(x: Expr, limit: float) -> Expr:
    """NaN stays."""
    return select(limit, x, x > limit)


def at_least(x: Expr, limit: float) -> Expr:
    return select(limit, x, x < limit)


def exact(function: reals.Real, x: int = 1, bits: int = 200) -> Fraction:
    return Fraction(reals.in_units(function, Fraction(x), bits), 2**bits)


def in_parts(value: Fraction, *lengths: int) -> list[float]:
    """Floats that add up to a value. A short one times a small integer is exact."""
    parts = []
    for length in lengths:
        unit = Fraction(2) ** (math.frexp(value)[1] - length)
        parts.append(round(value / unit) * unit)
        value -= parts[-1]
    return [float(part) for part in parts]


@functools.cache
def _coefficients(function: reals.Real, low: float, high: float, bits: int) -> list[float]:
    centre, radius = (Decimal(high) + Decimal(low)) / 2, (Decimal(high) - Decimal(low)) / 2
    rows, scale = chebyshev.fit(lambda t: function(centre + radius * t), 0, 1, 0, bits)
    # Horner's rule on polynomials turns powers of (x - centre) / radius into powers of x.
    powers = [Fraction(0)] * len(rows)
    for (coefficient,) in reversed(rows):
        lower = [Fraction(coefficient, 2**scale) * Fraction(radius), *powers]
        powers = [
            (a - Fraction(centre) * b) / Fraction(radius)
            for a, b in zip(lower, powers, strict=False)
        ]
    return [float(power) for power in powers]


def polynomial(x: Expr, function: reals.Real, low: float, high: float, spare: int = 0) -> Expr:
    """Within a quarter of the last place of 1 on [low, high], or 2^spare times that."""
    *rest, last = _coefficients(function, low, high, Format(x.dtype).mantissa - spare)
    total = constant(last, x.dtype)
    for coefficient in reversed(rest):
        total = multiply_add(total, x, coefficient)
    return total


def product_error(a: Expr, b: Expr, *, is_fused: bool) -> Expr:
    """What rounding took from a b. Without a fused instruction, this is Dekker's product."""
    if is_fused:
        return apply("fused_multiply_add", a, b, -(a * b))
    splitter = 2.0 ** (Format(a.dtype).mantissa // 2 + 1) + 1
    a_high, b_high = (x * splitter - (x * splitter - x) for x in (a, b))
    a_low, b_low = a - a_high, b - b_high
    return ((a_high * b_high - a * b) + a_high * b_low + a_low * b_high) + a_low * b_low


class Long(NamedTuple):
    """The unevaluated sum of a float and a much smaller one: about twice the digits."""

    high: Expr
    low: Expr

    @staticmethod
    def of(value: Fraction, dtype: np.dtype[Any]) -> Long:
        digits = Format(dtype).mantissa + 1
        return Long(*(constant(part, dtype) for part in in_parts(value, digits, digits)))

    @staticmethod
    def sum(large: Expr, small: Expr) -> Long:
        """Exact if `large` is 0 or has the larger exponent, or if the sum is exact anyway."""
        total = large + small
        return Long(total, (large - total) + small)

    @staticmethod
    def product(a: Expr, b: Expr) -> Long:
        return Long(a * b, apply("product_error", a, b))

    def plus(self, smaller: Long) -> Long:
        high, low = Long.sum(self.high, smaller.high)
        return Long(high, low + (self.low + smaller.low))

    def times(self, other: Long | Expr) -> Long:
        if isinstance(other, Expr):
            high, low = Long.product(self.high, other)
            return Long(high, multiply_add(self.low, other, low))
        high, low = self.times(other.high)
        return Long(high, multiply_add(self.high, other.low, low))

    def dividing(self, dividend: Expr) -> Long:
        inverse = 1 / self.high
        back = self.times(high := dividend * inverse)
        return Long(high, ((dividend - back.high) - back.low) * inverse)
