"""Cholesky factors of symmetric matrices, of shape (batch, n, n).

1. Rows and columns are scaled, exactly, by powers of two: S = D A D has its diagonal in [1/4, 1).
2. Gram-Schmidt, in the inner product of S, finds a lower triangular W with W S W^T close to I.
   Newton's method then squares the distance a few times.
3. None of that is trusted. Checks prove that W has a positive diagonal, and that the entries of
   F = W S W^T - I are tiny. So S is positive definite.
4. The factor of S is then exactly S W^T C^-T, where C is the factor of I + F. Its rows are no
   longer than 1, so leaving out C moves an entry by about the Frobenius norm of F at most.
5. Undoing D multiplies a row by under 2 sqrt(n) times its largest entry, which the bound on F
   allows for: the result errs by a few u max(1, |result|), where u = 2^-fractional.

The steps depend on shapes and bounds alone, and nothing is opened. All that the parties learn is
whether the run was refused.
"""

from fractions import Fraction

import numpy as np

from tercet.ir.disclosures import Check
from tercet.ir.intervals import Interval
from tercet.ir.placements import NOBODY
from tercet.ir.views import View
from tercet.protocols import control, room
from tercet.protocols.clear import Clear
from tercet.protocols.linear_systems import inverse_bits, require_regular
from tercet.protocols.long_products import assumed_within, checked_product, product, proved_within
from tercet.protocols.matrices import diagonal, identity, iterated, scaling, transposed
from tercet.protocols.numbers import Number
from tercet.protocols.powers import power

_MOST_SIZE_BITS = 29  # Of W, whose square is the condition of S. Its steps must fit one product.
_SPARE_BITS = 16  # Gram-Schmidt works with so many more bits than the condition of S uses up.
_NEWTON_STEPS = 3


def factor(a: Number) -> Number:
    fixed, order_bits = a.trio.fixed, a.shape[1].bit_length()
    advice = (
        "add a small multiple of the identity, or use a tc.fixed(...) with more fractional bits"
    )
    check = a.trio.check("the matrix", f"be positive definite at the precision of {fixed}", advice)
    size_bits = min(inverse_bits(a) // 2 + 5, _MOST_SIZE_BITS)
    defect_bits = fixed.fractional + 2 * order_bits + 1
    factor_scale = defect_bits + size_bits + order_bits + 8  # W magnifies an error in S W^T.

    a = room.with_headroom(a, 12, exact=True)
    pivots = diagonal(a).required_within(Interval(1, max(a.interval.high, 1)), check)
    rows, undo = scaling(pivots, root=2)
    scaled = checked_product(a, rows * transposed(rows), a.scale + 2 * rows.scale, 0, check)

    rough = _orthonormal_rows(scaled, size_bits, check)
    whitener = _refined(scaled, rough, size_bits, defect_bits + order_bits + 6, factor_scale)
    whitener = proved_within(_lower(whitener), size_bits, check)
    diagonal(whitener).required_within(Interval(1, whitener.interval.high), check)
    lower = checked_product(scaled, transposed(whitener), factor_scale, 1, check, matrix=True)
    checked_product(
        whitener, lower, defect_bits + 6, -defect_bits, check, matrix=True, plus=-identity(a)
    )

    # The inverse of A is the square of W D.
    half_bits = inverse_bits(a) // 2 + 1
    inverse_factor = checked_product(whitener, transposed(rows), 24 - half_bits, half_bits, check)
    require_regular(transposed(inverse_factor), inverse_factor, check, matrix=True)
    largest = (pivots.bits - pivots.scale) // 2 + 2
    return _lower(product(undo, lower, fixed.fractional + 2, largest))


def _lower(x: Number) -> Number:
    return x * Number.public(x.trio, np.tri(x.shape[1], dtype=np.int64))


def _orthonormal_rows(scaled: Number, size_bits: int, check: Check) -> Number:
    """A rough W. Each step normalises one row of it, and takes that row out of all others."""
    batch, order, _ = scaled.shape
    scale, fine = size_bits + _SPARE_BITS, 2 * size_bits + _SPARE_BITS
    matrix, within = scaled.rounded(fine), size_bits + 1

    def step(index: Clear, carries: list[control.Value]) -> list[control.Value]:
        (rest,) = carries
        assert isinstance(rest, Number)
        row = _row(rest, index)
        image = product(matrix, transposed(row), fine, 1, matrix=True)
        overlaps = product(rest, image, fine, 1, matrix=True)
        limits = Interval(2**_SPARE_BITS, 2 ** (fine + 1))
        pivot = _row(overlaps, index).required_within(limits, check)
        shrink = power(pivot, Fraction(-1, 2), scale).rounded(scale)
        row = product(shrink, row, scale, within)
        weights = product(shrink, overlaps, scale, 1)
        rest = assumed_within(rest - product(weights, row, scale, within), within, scale)
        return [rest, row]

    start = assumed_within(identity(scaled), within, scale)
    _, rows = control.repeat(scaled.trio.verdicts, order, [start], [NOBODY], step)
    assert isinstance(rows, Number)
    return rows.reshaped((order, batch, order)).view(lambda array: array.swapaxes(0, 1))


def _row(x: Number, index: Clear) -> Number:
    view = View.of(x.shape, lambda array: array[:, :1])
    _, order, length = x.shape
    return x.rearranged(lambda part: part.view(view, index.node, length, order - 1), view.shape)


def _refined(scaled: Number, rough: Number, size_bits: int, scale: int, fine: int) -> Number:
    """Newton's step is W - T W, where T is the lower triangular matrix with T + T^T = F."""
    order, within = scaled.shape[1], size_bits + 1
    weights = 2 * np.tri(order, dtype=np.int64) - np.eye(order, dtype=np.int64)
    halves = Number.public(scaled.trio, weights, 1)

    def step(whitener: Number) -> Number:
        lower = product(scaled, transposed(whitener), fine, 1, matrix=True)
        defect = product(whitener, lower, scale, 0, matrix=True, plus=-identity(scaled))
        return product(-(defect * halves), whitener, scale, within, matrix=True, plus=whitener)

    return iterated(_NEWTON_STEPS, step, assumed_within(rough, within, scale))
