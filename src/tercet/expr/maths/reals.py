"""Real functions in decimal arithmetic, which gives the same digits on every machine.

They work at the precision of the current decimal context.
"""

import functools
import itertools
from collections.abc import Callable
from dataclasses import dataclass
from decimal import Context, Decimal, getcontext, localcontext
from fractions import Fraction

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
    return _pi(getcontext().prec)


@functools.cache
def _pi(digits: int) -> Decimal:
    """Machin's formula. The digits are the context's; here they only key the cache."""
    return 16 * arctan(Decimal("0.2")) - 4 * arctan(1 / Decimal(239))


def cos(x: Decimal) -> Decimal:
    with localcontext() as context:
        context.prec += 5  # The terms alternate, and first grow.
        return _series(Decimal(1), lambda n: -x * x / (2 * n * (2 * n - 1)))


def sigmoid(x: Decimal) -> Decimal:
    return 1 / (1 + (-x).exp())


def log_sigmoid(x: Decimal) -> Decimal:
    return sigmoid(x).ln()


def tanh(x: Decimal) -> Decimal:
    return 2 * sigmoid(2 * x) - 1


def erf(x: Decimal) -> Decimal:
    """The series whose terms all have one sign."""
    return 2 * _series(x, lambda n: 2 * x * x / (2 * n + 1)) * (-x * x).exp() / pi().sqrt()


def gelu(x: Decimal) -> Decimal:
    return x * (1 + erf(x / Decimal(2).sqrt())) / 2


def exp2(x: Decimal) -> Decimal:
    return (x * Decimal(2).ln()).exp()


def cos_of_turns(x: Decimal) -> Decimal:
    return cos(2 * pi() * x)


def in_turns(x: Decimal) -> Decimal:
    return x / (2 * pi())


@dataclass(frozen=True)
class Power:
    exponent: Fraction

    def __call__(self, x: Decimal) -> Decimal:
        if self.exponent == -1:
            return 1 / x
        return (x.ln() * self.exponent.numerator / self.exponent.denominator).exp()


@dataclass(frozen=True)
class Log:
    base: int | None  # None is e.

    def __call__(self, x: Decimal) -> Decimal:
        return x.ln() / Decimal(self.base).ln() if self.base else x.ln()


@functools.lru_cache(maxsize=4096)
def in_units(function: Real, x: Fraction | None, scale: int) -> int:
    """function(x) 2^scale, rounded. An x of None is e."""
    with localcontext(Context(prec=80)):
        value = Decimal(1).exp() if x is None else Decimal(x.numerator) / x.denominator
        return round(function(value) * Decimal(2) ** scale)
