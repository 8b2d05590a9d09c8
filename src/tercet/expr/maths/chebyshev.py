"""Polynomial pieces that approximate a real function, in arithmetic that every machine repeats."""

import functools
from decimal import Context, Decimal, localcontext

import numpy as np

from tercet.expr.maths import reals
from tercet.ir.types import Array

_SPARE_BITS = 40


@functools.cache
def fit(
    function: reals.Real, first: int, pieces: int, step: int, precision: int
) -> tuple[list[list[int]], int]:
    """Coefficients by rising power, each for all pieces, and their scale.

    Piece i approximates t -> function((first + i + t) 2^step) on [-1, 1] within a quarter of
    2^-precision. The scale leaves Horner's rule another half of that for its roundings.
    """
    bits, count = precision + _SPARE_BITS, precision // 4 + 4
    allowed = 2 ** (bits - precision - 2)
    while True:
        series = _series(function, first, pieces, step, bits, count)
        tails = np.cumsum(np.abs(series[:, ::-1]), axis=1).max(axis=0)[::-1]
        if tails[-2] < allowed // 16:  # So the terms that were never computed matter still less.
            break
        count += count // 2
    terms = max(next(k for k, tail in enumerate(tails) if tail < allowed * 7 // 8), 2)
    scale = precision + (3 * terms).bit_length()
    powers = series[:, :terms] @ _in_powers(terms)
    rounded = (powers + 2 ** (bits - scale - 1)) >> (bits - scale)
    return rounded.T.tolist(), scale


def _series(
    function: reals.Real, first: int, pieces: int, step: int, bits: int, count: int
) -> Array:
    """Chebyshev coefficients times 2^bits, by interpolation at `count` nodes."""
    with localcontext(Context(prec=bits // 3 + 5)):
        unit, width, angle = Decimal(2) ** bits, Decimal(2) ** step, reals.pi() / (2 * count)
        cosines = [reals.cos(angle * k) for k in range(2 * count + 1)]
        nodes = cosines[1::2]
        values = [
            [int(function((first + i + t) * width) * unit) for t in nodes] for i in range(pieces)
        ]
        circle = [int(cosine * unit) for cosine in cosines + cosines[-2:0:-1]]
    basis = [[circle[(2 * j + 1) * k % len(circle)] for k in range(count)] for j in range(count)]
    series = np.array(values, object) @ np.array(basis, object) * 2 // (count << bits)
    series[:, 0] //= 2
    return np.asarray(series)


def _in_powers(terms: int) -> Array:
    """Row k holds the coefficients of the Chebyshev polynomial of degree k."""
    rows = np.eye(terms, dtype=int).astype(object)
    for k in range(2, terms):
        rows[k] = 2 * np.roll(rows[k - 1], 1) - rows[k - 2]
    return rows
