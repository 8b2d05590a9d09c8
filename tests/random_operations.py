"""The lines that random programs are made of, each with exact bounds on what it may give.

An operation's `enclose` takes the unit u and, for each operand, an interval that holds one element.
It returns an interval that holds every result that the promised error allows.
"""

import functools
import itertools
import math
import operator
from collections.abc import Callable
from decimal import Decimal, localcontext
from fractions import Fraction
from typing import NamedTuple

from tercet.ir.intervals import Interval, around_zero


def point(value):
    return Interval(Fraction(value), Fraction(value))


_ULP = Fraction(1, 2**52)
ZERO, ONE = point(0), point(1)
ANYTHING = around_zero(Fraction(2**200))  # More than a ring holds, so the run may be refused.


class Operation(NamedTuple):
    """The letters of `operands`: a `s`ecret, one that is an `i`nteger, a secret or public `t`erm,
    a public `f`actor, `d`ivisor, `m`odulus or `b`ound, a `l`ength, a shift's `p`laces, and a loop's
    `c`ounter.
    """

    template: str
    operands: str
    enclose: Callable
    whole: bool = False  # It takes and returns whole arrays, as lists.


def product(u, x, y):
    return x * y + around_zero(2 * u)


def factor(u, x):
    """It keeps `fractional` significant bits."""
    return x + around_zero(x.magnitude * u)


def inverse(x):
    return ANYTHING if x >= ZERO else Interval(1 / x.high, 1 / x.low)


def public_quotient(u, x, y):
    return product(u, x, factor(u, factor(_ULP, inverse(y))))  # 1 / y is a float64.


def approximately(u, x):
    return x + around_zero(16 * u * max(1, x.magnitude))


def less(x, y):
    return Interval(Fraction(x.high < y.low), Fraction(x.low < y.high))


def equal(x, y):
    return (ONE - less(x, y)) * (ONE - less(y, x))


def where(condition, x, y):
    return x if condition == ONE else y if condition == ZERO else x | y


def maximum(x, y):
    return Interval(max(x.low, y.low), max(x.high, y.high))


def minimum(x, y):
    return -maximum(-x, -y)


def total(cells):
    return sum(cells, ZERO)


def stepped(function):
    return lambda u, x: point(function(x.low)) | point(function(x.high))


def smooth(function, *, above=None, reach=math.inf):
    """A monotonic function on decimals. Its domain is what lies `above` some number."""

    def at(x):
        x = min(max(x, -reach), reach)
        with localcontext(prec=80):
            return point(function(Decimal(x.numerator) / x.denominator))

    def enclose(u, x):
        if above is not None and x.low <= above:
            return ANYTHING
        return approximately(u, at(x.low) | at(x.high))

    return enclose


def quotient(u, x, y):
    return ANYTHING if y >= ZERO else approximately(u, x * inverse(y))


def unless_zero(u, x, y):
    """A divisor that is not zero is at least a unit."""
    sides = Interval(min(y.low, -u), -u), Interval(u, max(y.high, u))
    return quotient(u, x, sides[0]) | quotient(u, x, sides[1]) if y >= ZERO else quotient(u, x, y)


def floor_quotient(u, x, y):
    return ANYTHING if y >= ZERO else stepped(math.floor)(u, x * inverse(y))


def remainder(u, x, y):
    return ANYTHING if y >= ZERO else (x - y * floor_quotient(u, x, y)).clipped(y | ZERO)


def bitwise(function):
    def enclose(u, x, y):
        is_known = x.low == x.high and y.low == y.high
        return point(function(int(x.low), int(y.low))) if is_known else ANYTHING

    return enclose


def cosine(u, x):
    """From the nearest float64, since its slope is at most 1."""
    middle = point(float(x.low))
    return approximately(
        u, point(math.cos(middle.low)) + around_zero((x - middle).magnitude + _ULP)
    )


def logarithm_if_positive(u, x):
    return where(less(ZERO, x), logarithm(u, maximum(x, point(u))), ZERO)


def long_product(u, x, y, length):
    return [total(a * b for a, b in zip(x, y, strict=True)) * length[0] + around_zero(2 * u)]


def public_matmul(u, x, y):
    slack = around_zero(max(b.magnitude for b in y) * u)
    return long_product(u, x, [b + slack for b in y], [ONE])


def in_order(u, x):
    return list(
        map(Interval, sorted(cell.low for cell in x), sorted(cell.high for cell in x), strict=True)
    )


def repeated(position, length):
    return f"np.broadcast_to({{{position}}}, ({{{length}}}, 4))"


sigmoid = smooth(lambda x: 1 / (1 + (-x).exp()), reach=200)
logarithm = smooth(Decimal.ln, above=0)
root = smooth(Decimal.sqrt, above=-Fraction(1, 2**300))

EXACT = [
    Operation("{0} + {1}", "st", lambda u, x, y: x + y),
    Operation("{1} - {0}", "st", lambda u, x, y: y - x),
    Operation("-{0}", "s", lambda u, x: -x),
    Operation("{0}.astype(float)", "s", lambda u, x: x),
    Operation("{0}.astype(np.int64)", "i", lambda u, x: x),
    Operation("tc.narrow({0}, {1})", "sb", lambda u, x, bound: x),
    Operation("np.maximum({0}, {1})", "st", lambda u, x, y: maximum(x, y)),
    Operation("np.minimum({0}, {1})", "st", lambda u, x, y: minimum(x, y)),
    Operation("np.where({0} < {1}, {2}, {3})", "stst", lambda u, a, b, *x: where(less(a, b), *x)),
    Operation("({0} == {1}) * {2}", "sts", lambda u, x, y, z: where(equal(x, y), z, ZERO)),
    Operation("({0} >= {1}).astype(int)", "st", lambda u, x, y: ONE - less(x, y)),
    Operation(f"{repeated(0, 1)}.sum(axis=0)", "sl", lambda u, x, length: x * length),
    Operation("np.concatenate([{0}[:2], {1}[2:]])", "ss", lambda u, x, y: x[:2] + y[2:], True),
    Operation("{0}[::-1]", "s", lambda u, x: x[::-1], True),
    Operation("{0} + {1}", "sc", lambda u, x, index: x + index),
]
PRODUCTS = [
    Operation("{0} * {1}", "ss", product),
    Operation("{0} * {0}", "s", lambda u, x: x.squared() + around_zero(2 * u)),
    Operation("{0} * {1}", "sf", lambda u, x, y: product(u, x, factor(u, y))),
    Operation("{0} * {1}", "sc", product),
    Operation("{0} / {1}", "sd", public_quotient),
    Operation("{0} * (1 / ({1} + 1))", "sc", lambda u, x, i: public_quotient(u, x, i + ONE)),
    Operation(f"{repeated(0, 2)}.ravel() @ {repeated(1, 2)}.ravel()", "ssl", long_product, True),
    Operation("{0} @ np.broadcast_to({1}, 4)", "sf", public_matmul, True),
]
FUNCTIONS = [
    Operation("{0} / {1}", "ss", quotient),
    Operation("np.where({1} != 0, {0} / {1}, 0)", "ss", unless_zero),
    Operation("np.sqrt({0})", "s", root),
    Operation("np.sqrt(abs({0}))", "s", lambda u, x: root(u, maximum(maximum(x, -x), ZERO))),
    Operation("tc.rsqrt({0})", "s", smooth(lambda x: 1 / x.sqrt(), above=0)),
    Operation("np.exp({0})", "s", smooth(Decimal.exp, reach=200)),
    Operation("np.log({0})", "s", logarithm),
    Operation("np.where({0} > 0, np.log({0}), 0)", "s", logarithm_if_positive),
    Operation("{0} ** 3", "s", lambda u, x: approximately(u, x.squared() * x)),
    Operation("{0} ** 1.75", "s", smooth(lambda x: x ** Decimal("1.75"), above=0)),
    Operation("np.cos({0})", "s", cosine),
    Operation("np.tanh({0})", "s", smooth(lambda x: 1 - 2 / (1 + (2 * x).exp()), reach=200)),
    Operation("tc.sigmoid({0})", "s", sigmoid),
]
WHOLE = [
    Operation("abs({0})", "s", lambda u, x: maximum(maximum(x, -x), ZERO)),
    Operation("np.sign({0})", "s", lambda u, x: less(ZERO, x) - less(x, ZERO)),
    Operation("np.floor({0})", "s", stepped(math.floor)),
    Operation("np.rint({0})", "s", stepped(round)),
    Operation("{0}.astype(np.int64)", "s", stepped(math.trunc)),
    Operation("{0} // {1}", "ss", floor_quotient),
    Operation("{0} % {1}", "ss", remainder),
    Operation("{0} // {1}", "sm", floor_quotient),
    Operation("{0} % {1}", "sm", lambda u, x, y: remainder(u, x, y) + around_zero(u)),
    Operation("{0} << {1}", "ip", lambda u, x, places: x * point(2**places.low)),
    Operation("{0} >> {1}", "ip", lambda u, x, places: floor_quotient(u, x, point(2**places.low))),
    Operation("{0} & {1}", "ii", bitwise(operator.and_)),
    Operation("{0} ^ {1}", "ii", bitwise(operator.xor)),
    Operation("{0}.max()", "s", lambda u, x: [functools.reduce(maximum, x)], True),
    Operation("np.cumsum({0})", "s", lambda u, x: list(itertools.accumulate(x)), True),
    Operation("np.sort({0})", "s", in_order, True),
]
