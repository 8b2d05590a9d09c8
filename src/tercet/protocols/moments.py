"""Sums of squares and of products along the middle axis, with nothing lost to rounding inside.

They work in the widest ring whatever the type's, since a square has twice the bits of its root.
"""

import functools
import itertools
import math
import operator
from fractions import Fraction

import numpy as np

from tercet.ir.intervals import Interval, around_zero
from tercet.ir.types import WIDEST, Array
from tercet.protocols import constants, long_products, powers, room
from tercet.protocols.normalising import Normalised
from tercet.protocols.numbers import Number, fits
from tercet.protocols.room import times, within

_TOTAL_BITS = WIDEST - 10  # A few terms of this size still add up to what a root can take.


def scaled(x: Number, factor: Fraction | float, scale: int) -> Number:
    """Times a positive public factor, which keeps more significant bits than the type has."""
    factor = Fraction(factor)
    places = x.trio.fixed.fractional + 4 + int(1 / factor).bit_length()
    return room.wide_product(
        x, constants.of_units(x.trio, round(factor * 2**places), places), scale
    )


def deviations(x: Number) -> Number:
    """x less its mean, which is measured from the first element so that equal ones give 0."""
    length, fractional = x.shape[1], x.trio.fixed.fractional
    scale = max(x.scale, fractional)
    x = room.with_headroom(x, length.bit_length() + 8 + scale - x.scale, exact=True)
    x = x.exchanged()
    first = x.view(lambda a: a[:, :1])
    offset = scaled(x.sum() - first * length, Fraction(1, length), scale).rounded(scale)
    spread = (x.interval.high - x.interval.low) << scale - x.scale
    limit = spread + (spread >> fractional) + 4
    return (x.at_scale(scale) - (first + offset)).known_within(-limit, limit)


def _exact_terms(x: Number, y: Number) -> list[Number]:
    """The sum of x y in terms that each fit the ring: one, or one for each pair of digits."""
    if fits(x.product_interval(y).times(x.shape[1])):
        return [_dot(x, y)]
    left = x.cut(x.bits // 2)
    right = left if y is x else y.cut(y.bits // 2)
    return list(itertools.starmap(_dot, itertools.product(left, right)))


def _dot(x: Number, y: Number) -> Number:
    rows, length, inner = x.shape
    if rows > 1 and y.shape == (1, length, 1) and inner == 1:  # Rather than a copy for each row.
        return (x.reshaped((1, rows, length)) @ y).reshaped((rows, 1, 1))
    return (x * y).sum()


def _total(terms: list[Number], scale: int) -> Number:
    def held(term: Number) -> Number:
        term = term.rounded(scale)
        return term.guarded(_TOTAL_BITS - (scale - term.scale), room.ADVICE).at_scale(scale)

    return functools.reduce(operator.add, map(held, terms))


def _finest_scale(terms: list[Number]) -> int:
    """At which each term is held without a guard."""
    return min(_TOTAL_BITS - term.bits + term.scale for term in terms)


def _factor_bits(x: Number) -> int:
    """Few enough for two digits, and for the two regimes of `root_of_squares` to meet."""
    return _TOTAL_BITS - x.trio.fixed.fractional - x.shape[1].bit_length() // 2


def _factor(x: Number) -> Number:
    return within(x, _factor_bits(x)).exchanged()


def weights_of(x: Number, values: Array) -> Number:
    """Public weights, whose rounding matters the more the larger x can be."""
    scale = constants.ample_scale(x, x.shape[1])
    return constants.within_bits(x.trio, values, scale, _factor_bits(x) - 1)


def sum_of_products(x: Number, y: Number) -> Number:
    """With as many fractional bits as the ring holds."""
    first = _factor(x)
    terms = _exact_terms(first, first if y is x else _factor(y))
    if len(terms) == 1:
        return terms[0]
    return _total(
        terms, max(min(_finest_scale(terms), terms[-1].scale), x.trio.fixed.fractional + 2)
    )


def root_of_squares(x: Number, precision: int) -> Number:
    """Within 2^-precision max(1, result), unrounded.

    A small sum needs all its fractional bits, and a large one needs the room. Where the ring cannot
    hold both, a rounded sum tells whether the exact one has wrapped, and then stands in for it.
    """
    terms = _exact_terms(x := _factor(x), x)
    if len(terms) == 1:
        return powers.power(terms[0], Fraction(1, 2), precision)
    scale = terms[-1].scale
    half = (scale - _finest_scale(terms) + 1) // 2
    coarse = _total(terms, scale - 2 * half)
    is_small = coarse.is_below(2 ** (_TOTAL_BITS - 2 * half))
    exact = functools.reduce(operator.add, [term.shares << scale - term.scale for term in terms])
    shares = is_small.times(exact - coarse.shares) + coarse.shares
    chosen = Number(shares, coarse.shape, scale, Interval(0, 8 << _TOTAL_BITS))
    root = powers.power(chosen, Fraction(1, 2), precision + 1).rounded(precision + 2)
    return times(root, Number.from_bits(is_small) * (1 - 2**half) + 2**half, precision + 2)


def pooled_root(
    deviations: Number, sums: Number, length: int, last_length: int, precision: int
) -> Number:
    """The root of all chunks' squared distances from their common mean, divided by `length`.

    That is the length of each chunk, but for a shorter last one. The squares are those within the
    chunks and those between them, and the distances of the means start as exact integers.
    """
    whole = sums.shape[1] - bool(last_length)
    count, total, terms = whole * length + last_length, sums.sum(), []
    for part, size in (np.s_[:, :whole], length), (np.s_[:, whole:], last_length):
        if size:
            inside, own = (x.view(operator.itemgetter(part)) for x in (deviations, sums))
            apart = own * count - total * size
            terms.append(scaled(inside, math.sqrt(size / length), precision))
            terms.append(scaled(apart, 1 / (count * math.sqrt(size * length)), precision))
    shape = (1, 2 * sums.shape[1], sums.shape[2])
    joined = Number.concatenate([x.at_scale(precision) for x in terms], 1, shape)
    return root_of_squares(joined, precision).rounded(precision)


def _gram_factors(x: Number) -> tuple[Number, Number]:
    """From (rows, length, 1). Their matrix product sums the products of each pair of rows."""
    x = x.replicated().reshaped((1, *x.shape[:2]))
    return x, x.view(np.matrix_transpose)


def covariances(x: Number, divisor: Fraction) -> Number:
    """Of the rows of (rows, length, 1)."""
    scale, x = x.trio.fixed.fractional + 2, deviations(x)
    x = within(x, x.scale + (_TOTAL_BITS - scale - x.shape[1].bit_length()) // 2)
    most = _TOTAL_BITS - scale  # That guard keeps the sums within it, if the type allows one.
    check = x.trio.check("a sum of products", f"stay within 2^{most}", room.ADVICE)
    gram = long_products.checked_product(*_gram_factors(x), scale, most, check, matrix=True)
    return scaled(gram, 1 / divisor, scale)


def correlations(x: Number) -> Number:
    """Of the rows of (rows, length, 1).

    A power of two first brings each row to a length near 1, so that its spread does not matter.
    That magnifies the error of its mean, so it is centred again.
    """
    fractional, length, x = x.trio.fixed.fractional, x.shape[1], _factor(deviations(x))
    lengths = Normalised(root_of_squares(x, fractional + 3).rounded(fractional + 3))
    lengths.is_zero.refuse(x.trio.check("a variable of np.corrcoef", "not be constant"))
    (factor,) = lengths.factored()
    scale = min(fractional + 4 + length.bit_length(), 59)
    unit = x.modular_product(factor, around_zero(3 << x.scale + factor.scale)).at_scale(scale)
    gram = long_products.product(*_gram_factors(deviations(unit)), 2 * scale, 4, matrix=True)
    gram = gram.replicated()
    squares = gram.view(lambda a: np.diagonal(a[0])).known_within(
        4**scale // (64 * length), 16 << 2 * scale
    )
    inverses = powers.power(squares, Fraction(-1, 2), fractional + 2).rounded(fractional + 4)
    rows = times(gram.rounded(scale + 8), inverses.view(lambda a: a[:, None]), scale).rounded(scale)
    return times(rows, inverses, fractional)
