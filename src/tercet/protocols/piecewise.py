"""Smooth functions of a secret: look up a polynomial piece, and evaluate it."""

from tercet.expr.maths import chebyshev, reals
from tercet.ir.intervals import Interval, around_zero
from tercet.ir.types import Shape
from tercet.protocols import lookup, room
from tercet.protocols.numbers import Number
from tercet.protocols.shares import Additive

_PIECES = 64  # One word of selector bits.


def evaluate(function: reals.Real, x: Number, domain: Interval[int], precision: int) -> Number:
    """function(x) within 2^-precision, unrounded. Where x is outside the domain, rubbish.

    The look-up finds a piece or its successor, so each piece is fitted over both. It gives the
    coefficients times a secret sign, which runs through Horner's rule and is cancelled last.
    """
    places = 0
    while (domain.high >> places) - (domain.low >> places) + 2 > _PIECES:
        places += 1
    first = domain.low >> places
    return _by_pieces(function, x, first, (domain.high >> places) - first + 2, places, precision)


def periodic(function: reals.Real, x: Additive, scale: int, shape: Shape, precision: int) -> Number:
    """A function with period 1, of shares that need only be right modulo 1.

    The look-up wraps around by itself, and so does a truncation, which therefore needs no message.
    """
    kept = min(scale, precision + 6)
    c, r = x.split()
    shares = x.like([c.bits(scale - kept, scale)]) - r.bits(scale - kept, scale)
    fraction = Number(shares, shape, kept, around_zero(2**kept))
    return _by_pieces(function, fraction, 0, _PIECES, kept - 6, precision)


def _by_pieces(
    function: reals.Real, x: Number, first: int, pieces: int, places: int, precision: int
) -> Number:
    columns, scale = chebyshev.fit(function, first, pieces, places - x.scale, precision)
    moved = x.with_shares(x.shares - (first << places))
    sign, rows, offset = lookup.at_high_bits(moved, places, columns)
    constant, *middle, total = (row.shifted(-scale) for row in rows)
    for coefficient in reversed(middle):
        total = _multiply_add(total, offset, coefficient).rounded(scale)
    return _multiply_add(total, sign * offset, sign * constant)


def _multiply_add(x: Number, y: Number, addend: Number) -> Number:
    product = room.wide_product(x, y, addend.scale)
    if addend.bits + product.scale - addend.scale > 124:
        product = product.rounded(addend.scale)
    return product + addend


def saturating(
    function: reals.Real, x: Number, limit: float, below: Number | int, above: Number | int
) -> Number:
    """A function that is `below` under -limit and `above` over it, to within a unit."""
    fractional = x.trio.fixed.fractional
    x = x.at_scale(max(x.scale, min(fractional, 2)))  # Whole numbers are too far apart to fit.
    x = x.exchanged()
    edge = int(limit * 2**x.scale)
    inner = evaluate(function, x, x.interval.clipped(Interval(-edge, edge)), fractional + 2)
    is_below, is_above = x.is_below(-edge), ~x.is_below(edge + 1)
    result = (
        inner if x.interval <= Interval(-edge, edge) else inner.only_where(~(is_below ^ is_above))
    )
    result = room.finished(result)
    for condition, value in (is_below, below), (is_above, above):
        value = Number.public(x.trio, value) if isinstance(value, int) else value
        if value.bits and not condition.is_false:
            chosen = (
                Number.from_bits(condition) * value
                if value.shares.is_public
                else value.only_where(condition)
            )
            total = result + chosen  # At most one term is not zero.
            hull = result.at_scale(total.scale).interval | chosen.at_scale(total.scale).interval
            result = total.known_within(hull.low, hull.high)
    return result
