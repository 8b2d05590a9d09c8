"""Products whose exact value overflows the ring, though the part that is wanted does not.

Unlike `room.wide_product`, these never narrow an operand. They pay for that with more digits, and
with a rounding for each pair.
"""

import functools
import itertools
import math
import operator
from fractions import Fraction

from tercet.ir.disclosures import Check
from tercet.ir.intervals import around_zero
from tercet.ir.types import WIDEST
from tercet.protocols.numbers import Number

WIDTH = WIDEST - 4  # The bits of magnitude that a value here may have.
_SLACK = 16  # In units: more than the roundings of a product can add up to.
_COARSE_BITS = 6  # A coarse copy has so many bits within the bound that it is checked against.


def product(
    x: Number,
    y: Number,
    scale: int,
    within: int | None = None,
    *,
    matrix: bool = False,
    plus: Number | None = None,
) -> Number:
    """x * y or x @ y, `plus` a term, at `scale`. Each pair of digits may add a unit of error.

    The operands are cut into digits whose products fit. These are summed modulo the ring, so if
    the caller knows that the result lies `within` 2^within, they may overflow on the way. If the
    caller is wrong, the result is rubbish.
    """
    bound = _reach(x, y, matrix, plus)
    if within is not None:
        bound = min(bound, Fraction(2) ** within)
    if within is not None and plus is None and within + x.scale + y.scale <= WIDTH:
        interval = around_zero(_units(bound, x.scale + y.scale))
        pieces = [x.modular_product(y, interval, matrix=matrix)]
    else:
        multiply = operator.matmul if matrix else operator.mul
        digits = _digits(x, y, x.shape[2] if matrix else 1)
        pieces = [multiply(a, b) for a, b in itertools.product(*digits)]
    pieces = [piece.rounded(scale) for piece in [*pieces, *([plus] if plus else [])]]
    shares = functools.reduce(operator.add, [z.shares << scale - z.scale for z in pieces])
    return Number(shares, pieces[0].shape, scale, around_zero(_units(bound, scale) + _SLACK))


def checked_product(
    x: Number,
    y: Number,
    scale: int,
    within: int,
    check: Check,
    *,
    matrix: bool = False,
    plus: Number | None = None,
) -> Number:
    """Like `product`, but a result beyond 2^within may be refused, and none is rubbish.

    Where the result could wrap at `scale`, the guard is on a coarser copy, which cannot. A scale
    that is too coarse to tell the bound from the roundings is raised.
    """
    scale = max(scale, _COARSE_BITS - within)
    at_scale = functools.partial(product, x, y, matrix=matrix, plus=plus)
    reach = _reach(x, y, matrix, plus)
    if reach <= Fraction(2) ** within:
        return at_scale(scale)
    if _units(reach, scale) < 2**WIDTH:
        return proved_within(at_scale(scale), within, check)
    proved_within(at_scale(_COARSE_BITS - within), within, check)
    return at_scale(scale, within + 2)


def proved_within(x: Number, within: int, check: Check) -> Number:
    """Values within 2^within pass. A pass proves three times that, even if x is rubbish."""
    bits = within + x.scale
    x.guard(bits, WIDEST, check)
    return Number(x.shares, x.shape, x.scale, around_zero(3 << bits))


def assumed_within(x: Number, within: int, scale: int) -> Number:
    """At a scale and with a bound that a loop can carry. If it is wrong, the value is rubbish."""
    x = x.rounded(scale)
    bound = around_zero(2 ** (within + scale) + _SLACK)
    return Number(x.shares << scale - x.scale, x.shape, scale, bound)


def _reach(x: Number, y: Number, matrix: bool, plus: Number | None) -> Fraction:
    terms = x.shape[2] if matrix else 1
    return x.reach.magnitude * y.reach.magnitude * terms + (plus.reach.magnitude if plus else 0)


def _units(value: Fraction, scale: int) -> int:
    return math.ceil(value * Fraction(2) ** scale)


def _digits(x: Number, y: Number, terms: int) -> tuple[list[Number], list[Number]]:
    """The fewest pairs of digits, such that a sum of so many products of each pair fits."""
    room = WIDTH - terms.bit_length()
    first, second = min(
        (
            (a, b)
            for a, b in itertools.product((1, 2, 3), repeat=2)
            if math.ceil(x.bits / a) + math.ceil(y.bits / b) <= room
        ),
        key=math.prod,
    )
    return _cut(x, first), _cut(y, second)


def _cut(x: Number, count: int) -> list[Number]:
    digits, places = [], math.ceil(x.bits / count)
    for _ in range(count - 1):
        x, low = x.cut(places)
        digits.append(low)
    return [x, *digits]
