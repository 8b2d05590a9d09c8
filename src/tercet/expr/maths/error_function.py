"""erf, and GELU, which needs the normal distribution's tail to full relative precision."""

from decimal import Decimal, localcontext

from tercet.expr.maths import exponentials, reals
from tercet.expr.maths.floats import Format, Long, at_least, at_most, multiply_add, polynomial
from tercet.expr.tree import Expr, apply, select
from tercet.ir.types import FLOAT64

_BEND = 2  # a / (a + _BEND) maps the tail onto an interval on which its shape is nearly straight.


def _scaled_erfc(x: Decimal) -> Decimal:
    """exp(x^2) erfc(x). Where the series would cancel too much, by Laplace's continued fraction."""
    with localcontext() as context:
        context.prec += 10
        if x < 4:
            return (x * x).exp() * (1 - reals.erf(x))
        fraction = x
        for n in range(120, 0, -1):
            fraction = x + n / (2 * fraction)
        return 1 / (fraction * reals.pi().sqrt())


def _erf_series(square: Decimal) -> Decimal:
    return reals.erf(square.sqrt()) / square.sqrt() - 1


def _erfc_shape(t: Decimal) -> Decimal:
    return _scaled_erfc(1 / (t + Decimal("0.5")))


def erf(x: Expr) -> Expr:
    limit = 6 if x.dtype == FLOAT64 else 4  # Beyond it, erf rounds to 1.
    size = at_most(abs(x), limit)
    near = multiply_add(x, polynomial(x * x, _erf_series, 0, 1), x)
    p, k = exponentials.reduced(-(size * size))
    shape = polynomial(1 / size - 0.5, _erfc_shape, 1 / limit - 0.5, 0.5, 1)
    far = 1 - multiply_add(shape, p, shape) * Format(x.dtype).power_of_two(k)
    return select(near, apply("copysign", far, x), size < 1)


def _tail_shape(t: Decimal) -> Decimal:
    """Less a half, so that the polynomial's roundings fall on a small correction."""
    u = t + Decimal("0.5")
    a = _BEND * u / (1 - u)
    return ((a + _BEND) * _scaled_erfc(a / Decimal(2).sqrt()) - 1) / 2


def gelu(x: Expr) -> Expr:
    """With a = |x|, it is max(x, 0) - a Q(a), and a Q(a) = u shape(u) exp(-a^2 / 2)."""
    form, limit = Format(x.dtype), 39 if x.dtype == FLOAT64 else 15  # There, a Q(a) rounds to 0.
    a = at_most(abs(x), limit)
    # The two roundings of a plain quotient would take the error past 4 units.
    u, rest = Long.sum(at_least(a, _BEND), at_most(a, _BEND)).dividing(a)
    excess = polynomial(u - 0.5 + rest, _tail_shape, -0.5, limit / (limit + _BEND) - 0.5, -1)
    p, k = exponentials.reduced(*Long.product(a, a * -0.5))
    factor = multiply_add(u, 0.5, multiply_add(u, excess, rest * (excess + 0.5)))
    tail = form.scaled(multiply_add(factor, p, factor), k)
    return apply("copysign", select(x, 0, x > 0) - tail, x)
