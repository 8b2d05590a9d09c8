"""Inverses and linear systems, of shape (batch, n, n), by matrix products alone.

1. Each row is scaled, exactly, by a power of two: S = R A, with row sums of |S| in [1/2, 1).
2. Newton and Schulz's iteration finds a rough inverse Y of S. It needs no pivots, and its rounds
   do not grow with n.
3. Nothing about that iteration is trusted. Guards prove that Y is not too large and that
   E = I - S Y is tiny, which no singular matrix can pass.
4. Then S^-1 = Y (I + E + E^2 + ...), and those two bounds say how many terms and bits leave each
   row of it in error by under u in sum, where u = 2^-fractional.
5. The solution is x = S^-1 (R b). As R b = S x is no larger than x, it errs by a few
   u max(1, |x|). The inverse is the case b = I.

A matrix is refused if its inverse is about 1 / u or larger, or, whatever the type, if that of S
has an entry beyond 2^48.

The steps depend on shapes and bounds alone, and are products, truncations, comparisons and guards.
So nothing is opened, and all that the parties learn is whether the run was refused.
"""

import math

from tercet.ir.disclosures import Check
from tercet.ir.intervals import Interval
from tercet.protocols import room
from tercet.protocols.long_products import (
    WIDTH,
    assumed_within,
    checked_product,
    product,
    proved_within,
)
from tercet.protocols.matrices import identity, iterated, scaling, transposed
from tercet.protocols.numbers import Number

_MOST_CONDITION_BITS = 48  # Of Y. It needs as many again below the point, and room for a product.
_ROUGH_SCALE = 38  # Of Y, and of S Y, in the last steps.
_DEFECT_BITS = 32  # Entries of E below 2^-32 pass. They are a few units of the rough scale.
_LAST_STEPS = 6  # Each squares a defect that starts at 1/2.


def inverse(a: Number) -> Number:
    scaled_inverse, rows = _factors(a)
    scale = a.trio.fixed.fractional + 2
    return product(scaled_inverse, transposed(rows), scale, inverse_bits(a) + 1)


def solve(a: Number, b: Number) -> Number:
    """x such that a @ x = b, for b of shape (batch, n, columns)."""
    scaled_inverse, rows = _factors(a)
    fixed, order_bits = a.trio.fixed, a.shape[1].bit_length()
    scale = fixed.fractional + scaled_inverse.bits - scaled_inverse.scale + order_bits
    within = max(WIDTH - 5 - scale, fixed.integral)
    check = a.trio.check("the solution", f"stay within 2^{within}", room.ADVICE)
    b = room.with_headroom(b, fixed.fractional + 8 - b.scale, exact=True)
    scaled = checked_product(rows, b, scale, within, check)
    largest = inverse_bits(a) + 1 + order_bits + b.bits - b.scale
    return product(scaled_inverse, scaled, fixed.fractional + 2, largest, matrix=True)


def require_regular(left: Number, right: Number, check: Check, *, matrix: bool = False) -> None:
    """Refuse a matrix, given two factors of its inverse, if it is singular but for its rounding.

    Rounding a singular matrix leaves a least singular value of about u / 3, whatever its order,
    so the inverse has a Frobenius norm of about 3 / u. The limit is 1 / 4u.
    """
    limit, (batch, order, _) = inverse_bits(left), left.shape
    coarse = checked_product(left, right, 20 - limit, limit, check, matrix=matrix)
    squares = (coarse * coarse).reshaped((batch, order * order, 1)).sum()
    squares.required_within(Interval(0, 2 ** (2 * limit + squares.scale)), check)


def inverse_bits(a: Number) -> int:
    """A type with hardly any fractional bits must still invert the identity."""
    return max(a.trio.fixed.fractional - 2, 6)


def _factors(a: Number) -> tuple[Number, Number]:
    """S^-1, and the diagonal of R as a column."""
    batch, order, _ = a.shape
    advice = (
        "drop rows or columns that depend on others, add a small multiple of the identity, or use "
        "a tc.fixed(...) with more fractional bits"
    )
    check = a.trio.check(
        "the matrix", f"not be singular at the precision of {a.trio.fixed}", advice
    )
    a = room.with_headroom(a, order.bit_length() + 8, exact=True)
    sizes = a - (a * 2).only_where(a.is_negative())
    sizes = sizes.known_within(0, a.interval.magnitude).reshaped((batch * order, order, 1))
    sums = sizes.sum().reshaped((batch, order, 1))
    rows, _ = scaling(sums)
    scaled = product(rows, a, rows.scale + a.scale, 0)
    condition_bits = max(sums.bits - sums.scale, 0) + inverse_bits(a) + 1
    rough = _rough_inverse(scaled, min(condition_bits, _MOST_CONDITION_BITS), check)
    scaled_inverse = _refined(scaled, rough, check)
    require_regular(scaled_inverse, transposed(rows), check)
    return scaled_inverse, rows


def _rough_inverse(scaled: Number, condition_bits: int, check: Check) -> Number:
    """Y, proved to be within 3 * 2^condition_bits.

    From Y = S^T / n, the eigenvalues t of S Y lie in (0, 1]. A first phase maps them to
    t (3 - 2t), which triples the small ones and keeps the rest near 1; any faster such map would
    magnify rounding errors. Newton's t (2 - t) then squares their distance from 1.
    """
    order_bits = (scaled.shape[1] - 1).bit_length()
    within = condition_bits + 1

    def phase(start: Number, count: int, gain: int, scale: int) -> Number:
        matrix = scaled.rounded(WIDTH - 1 - scale)

        def step(y: Number) -> Number:
            near_one = product(matrix, y, min(WIDTH - within - scale, 60), 1, matrix=True)
            factor = identity(scaled) * gain - near_one * (gain - 1)
            return product(y, factor, scale, within, matrix=True)

        return iterated(count, step, assumed_within(start, within, scale))

    # Rounding must not swamp the least singular value of the first Y.
    least_bits = condition_bits + order_bits
    count = math.ceil((condition_bits + least_bits) / math.log2(3)) + 1
    y = phase(transposed(scaled).shifted(-order_bits), count, 3, least_bits + 3)
    y = phase(y, _LAST_STEPS, 2, min(_ROUGH_SCALE, WIDTH - within - _ROUGH_SCALE + 1))
    return proved_within(y, condition_bits, check)


def _refined(scaled: Number, rough: Number, check: Check) -> Number:
    """S^-1 from Y. In the norm of row sums, |Y| < 2^size_bits and |E| < 2^-gain_bits."""
    fractional, order_bits = scaled.trio.fixed.fractional, scaled.shape[1].bit_length()
    size_bits = rough.bits - rough.scale + order_bits
    gain_bits = _DEFECT_BITS - 2 - order_bits
    scale = fractional + size_bits + order_bits + 4
    series = defect = checked_product(
        -scaled, rough, scale, -_DEFECT_BITS, check, matrix=True, plus=identity(scaled)
    )
    for _ in range(math.ceil((fractional + size_bits + 2) / gain_bits) - 2):
        series = defect + product(defect, series, scale, matrix=True)
    return rough + product(rough, series, fractional + order_bits + 3, matrix=True)
