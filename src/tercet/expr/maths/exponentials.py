"""exp and its relatives: x = k ln 2 + r, and a polynomial for the small r."""

from decimal import Decimal

from tercet.expr.maths.floats import (
    Format,
    at_least,
    at_most,
    exact,
    in_parts,
    multiply_add,
    polynomial,
)
from tercet.expr.tree import Expr, apply, select

_LN_2 = 0.6931471805599453


def ln_2_parts(form: Format) -> list[float]:
    """The first part times any exponent is exact."""
    return in_parts(exact(Decimal.ln, 2), form.mantissa - form.bias.bit_length(), form.mantissa + 1)


def _curvature(r: Decimal) -> Decimal:
    return (r.exp() - 1 - r) / (r * r)


def _small_expm1(r: Expr) -> Expr:
    # The ends are uneven, so that no node of the fit is the 0 that the function divides by.
    return multiply_add(r * r, polynomial(r, _curvature, -0.347, 0.348, 2), r)


def reduced(x: Expr, tail: Expr | None = None) -> tuple[Expr, Expr]:
    """p and k with exp(x + tail) = (1 + p) 2^k."""
    form = Format(x.dtype)
    (count, k), (high, low) = form.nearest(x, 1 / _LN_2), ln_2_parts(form)
    r = multiply_add(count, -high, x)
    r = multiply_add(count, -low, r) if tail is None else r + multiply_add(count, -low, tail)
    return _small_expm1(r), k


def _in_reach(x: Expr, unit: float) -> Expr:
    """Beyond this every result is 0 or infinite."""
    form = Format(x.dtype)
    return at_least(at_most(x, (form.bias + 2) * unit), -(form.bias + form.mantissa + 2) * unit)


def exp(x: Expr, tail: Expr | None = None) -> Expr:
    p, k = reduced(_in_reach(x, _LN_2), tail)
    return Format(x.dtype).scaled(p + 1, k)


def exp2(x: Expr) -> Expr:
    form, x = Format(x.dtype), _in_reach(x, 1)
    count, k = form.nearest(x, 1)
    return form.scaled(_small_expm1((x - count) * _LN_2) + 1, k)


def expm1(x: Expr) -> Expr:
    form = Format(x.dtype)
    p, k = reduced(at_least(at_most(x, (form.bias + 1.25) * _LN_2), -40))
    half = form.power_of_two(k - 1)  # 2^k itself may overflow when the result does not.
    return select(x, multiply_add(half, p, half - 0.5) * 2, abs(x) < 2.0**-60)


def tanh(x: Expr) -> Expr:
    p, k = reduced(at_most(abs(x), 20) * 2)
    power = Format(x.dtype).power_of_two(k)
    quotient = multiply_add(power, p, power - 1) / multiply_add(power, p, power + 1)
    return apply("copysign", quotient, x)


def sigmoid(x: Expr) -> Expr:
    decay = exp(-abs(x))
    return select(decay, 1, x < 0) / (1 + decay)
