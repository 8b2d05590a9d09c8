"""Linear systems and factors of square matrices, in batches of shape (batch, n, n)."""

from tercet.protocols import cholesky, linear_systems
from tercet.protocols.numbers import Number
from tercet.protocols.rules.registry import Op, rule


@rule("solve", elementwise=False, large=True)
def solve(op: Op, a: Number, b: Number) -> Number:
    return linear_systems.solve(a, b)


@rule("inverse", elementwise=False, large=True)
def inverse(op: Op, a: Number) -> Number:
    return linear_systems.inverse(a)


@rule("cholesky", elementwise=False, large=True)
def cholesky_factor(op: Op, a: Number) -> Number:
    """Of a symmetric matrix."""
    return cholesky.factor(a)
