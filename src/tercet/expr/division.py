"""Quotients and remainders in vectors. An integer divided by 0 gives 0, and so does its rest."""

from tercet.expr.maths.floats import SINGLE, Format
from tercet.expr.tree import Expr, apply, cast, convert, rarely, select
from tercet.ir.types import FLOAT64


def true_divide(a: Expr, b: Expr) -> Expr:
    if a.dtype.kind != "f":
        a, b = cast(a, FLOAT64), cast(b, FLOAT64)
    return apply("divide", a, b)


def quotient(a: Expr, b: Expr) -> Expr:
    """Vector units divide only floats, which truncate to the right integer if they hold a."""
    is_signed = a.dtype.kind == "i"
    is_special = (b == 0) | (b == -1) if is_signed else b == 0  # These two could trap.
    divisor, real = select(1, b, is_special), SINGLE if a.dtype.itemsize < 4 else FLOAT64
    dividend = convert(a, real)
    result = convert(dividend / convert(divisor, real), a.dtype)
    if a.dtype.itemsize == 8:
        result = rarely(apply("slow_quotient", a, divisor), result, abs(dividend) >= 2.0**52)
    return select(a * b if is_signed else 0, result, is_special)


def rem(a: Expr, b: Expr) -> Expr:
    """With the sign of a. It is exact for floats too."""
    if a.dtype.kind != "f":
        return select(0, a - apply("divide", a, b) * b, b == 0)
    form, x, y = Format(a.dtype), abs(a), abs(b)
    count = apply("trunc", x / y)  # It is right, or one too large.
    rest = (x - count * y) - apply("product_error", count, y)
    rest = apply("copysign", select(rest + y, rest, rest < 0), a)
    is_usual = (count < 2.0 ** (form.mantissa - 1)) & (x + y < 2.0 ** (form.bias - form.mantissa))
    return rarely(apply("slow_rem", a, b), rest, ~is_usual)


def floored(a: Expr, b: Expr) -> tuple[Expr, Expr]:
    """Python's divmod, as NumPy has it."""
    rest = apply("rem", a, b)
    is_past = (rest != 0) & ((rest < 0) != (b < 0))
    step, remainder = cast(is_past, a.dtype), select(rest + b, rest, is_past)
    if a.dtype.kind != "f":
        return apply("divide", a, b) - step, remainder
    near = (a - rest) / b - step  # A whole number, but for its rounding.
    whole = apply("floor", near)
    whole = select(whole + 1, whole, near - whole > 0.5)
    whole = select(apply("copysign", 0.0, a / b), whole, near == 0)
    return select(a / b, whole, b == 0), select(apply("copysign", 0.0, b), remainder, rest == 0)
