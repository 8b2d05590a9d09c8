"""Real functions in decimal arithmetic, which gives the same digits on every machine.

They work at the precision of the current decimal context.
"""

from __future__ import annotations

import itertools
from collections.abc import Callable
from decimal import Decimal, localcontext

Real = Callable[[Decimal], Decimal]


def _series(first: Decimal, ratio: Callable[[int], Decimal]) -> Decimal:
    """The sum of terms, each `ratio(n)` times the one before."""
    total = term = first
    for n in itertools.count(1):
        term *= ratio(n)
        if total + term == total:
            break
        total += term
    return total


def arctan(x: Decimal) -> Decimal:
    """Euler's series, whose ratio stays below x^2 / (1 + x^2)."""
    step = x * x / (1 + x * x)
    return _series(x / (1 + x * x), lambda n: step * (2 * n) / (2 * n + 1))


def pi() -> Decimal:
    return 16 * arctan(Decimal("0.2")) - 4 * arctan(1 / Decimal(239))


def cos(x: Decimal) -> Decimal:
    with localcontext() as context:
        context.prec += 5  # The terms alternate, and first grow.
        return _series(Decimal(1), lambda n: -x * x / (2 * n * (2 * n - 1)))


def sigmoid(x: Decimal) -> Decimal:
    return 1 / (1 + (-x).exp())
