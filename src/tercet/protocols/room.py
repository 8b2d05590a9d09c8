"""Arithmetic that makes room for its result, by rounding, by guards, or by working in two halves.

The ring of a type is the width that the compiler aims for. Where guards at 2^integral cannot keep
an op within it, the op is done in the widest ring instead.
"""

from __future__ import annotations

import operator
from collections.abc import Callable

from tercet.ir.intervals import Interval, around_zero
from tercet.ir.types import WIDEST
from tercet.protocols.numbers import Number, fits

ADVICE = "the ring cannot hold more there; scale the data down, or use a wider tc.fixed(...)"

Product = Callable[[Number, Number], Number]


def finished(x: Number) -> Number:
    """Rounded to the type's precision."""
    return x.rounded(x.trio.fixed.fractional)


def least_guard(x: Number) -> int:
    """In bits. No guard is tighter than 2^integral."""
    return x.trio.fixed.integral + x.scale


def with_headroom(x: Number, bits: int, *, exact: bool = False) -> Number:
    """x such that it may grow by this many bits. An `exact` value is never narrowed for speed."""
    ring, fractional = WIDEST if exact else x.trio.fixed.ring, x.trio.fixed.fractional
    if (excess := x.bits + bits + 2 - ring) > 0:
        x = x.rounded(max(x.scale - excess - 1, fractional))
    for width in ring, WIDEST:
        if x.bits + bits + 2 <= width or x.shares.is_public:
            break
        if (bound := width - bits - 4) >= least_guard(x):
            return x.guarded(bound, ADVICE)
    return x


def aligned(*operands: Number, headroom: int = 0, exact: bool = False) -> list[Number]:
    """At one scale, with room to grow. Rounding is put off while the ring allows."""
    ring = operands[0].trio.fixed.ring
    scale = max(x.scale for x in operands)
    if any(x.bits + scale - x.scale + headroom + 2 > ring for x in operands):
        operands = tuple(map(finished, operands))
        scale = max(x.scale for x in operands)
    roomy = [with_headroom(x, scale - x.scale + headroom, exact=exact) for x in operands]
    return [x.at_scale(scale) for x in roomy]


def multiply(x: Number, y: Number, *, exact: bool = False, terms: int | None = None) -> Number:
    """The product, unrounded if it fits. With `terms`, the matrix product that sums so many.

    Guards are cheaper than a second matrix product, or than leaving a 64-bit ring. Otherwise they
    come last, since they may refuse a run.
    """
    product: Product = operator.mul if terms is None else operator.matmul
    ring, count = x.trio.fixed.ring, 1 if terms is None else terms
    guards_first = [ring] if ring < WIDEST else []
    for width in [] if exact else [*guards_first, *([WIDEST] if terms else [])]:
        if (bounds := _guards_to_fit(x, y, count, width)) is not None:
            return product(*_guarded(x, y, bounds))
    if not (exact or fits(_interval(x, y, count)) or _halves_fit(x, y, count)):
        bounds = _guards_to_fit(x, y, count, WIDEST) or (least_guard(x), least_guard(y))
        x, y = _guarded(x, y, bounds)
    return wide_product(x, y, x.trio.fixed.fractional, product, count)


def wide_product(
    x: Number, y: Number, scale: int, product: Product = operator.mul, terms: int = 1
) -> Number:
    """The product with at least `scale` fractional bits, even if the exact one overflows the ring.

    Cut the wider operand into high and low digits, and round only the low digit's product. So
    the result is still unbiased, and exact when it is representable.
    """
    if fits(_interval(x, y, terms)):
        return product(x, y)
    if x.bits < y.bits:
        return wide_product(y, x, scale, lambda b, a: product(a, b), terms)
    spare = max(x.scale + y.scale - scale, 0)
    places = _cut_at(x, y, terms)
    high, low = x.cut(places)
    upper = product(high, y)
    lower = product(low, y).rounded(x.scale + y.scale - min(places, spare))
    if upper.bits + lower.scale - upper.scale + 3 > WIDEST:  # The result itself could overflow.
        upper = upper.guarded(WIDEST - 5 - (lower.scale - upper.scale), ADVICE)
    return upper + lower


def _interval(x: Number, y: Number, terms: int) -> Interval[int]:
    return (x.interval * y.interval).times(terms)


def _cut_at(x: Number, y: Number, terms: int) -> int:
    """The low digit is as wide as its product allows, but for a margin for the sum."""
    return max(min(x.bits - 1, WIDEST - 4 - y.bits - terms.bit_length()), 1)


def _halves_fit(x: Number, y: Number, terms: int) -> bool:
    x, y = (x, y) if x.bits >= y.bits else (y, x)
    dropped = min(_cut_at(x, y, terms), max(x.scale + y.scale - x.trio.fixed.fractional, 0))
    return _interval(x, y, terms).magnitude.bit_length() - dropped + 4 <= WIDEST


def _guards_to_fit(x: Number, y: Number, terms: int, ring: int) -> tuple[int, int] | None:
    """The loosest guards, in bits, under which the product fits; the larger value gives first."""
    pair, bounds = (x, y), [x.bits, y.bits]
    while True:
        a, b = (min(z.interval.magnitude, 3 << bits) for z, bits in zip(pair, bounds, strict=True))
        if fits(around_zero(a * b * terms), ring):
            return bounds[0], bounds[1]
        loose = [
            k for k in (0, 1) if bounds[k] > least_guard(pair[k]) and not pair[k].shares.is_public
        ]
        if not loose:
            return None
        bounds[max(loose, key=lambda k: bounds[k] - pair[k].scale)] -= 1


def _guarded(x: Number, y: Number, bounds: tuple[int, int]) -> tuple[Number, Number]:
    def narrowed(z: Number, bits: int) -> Number:
        is_needed = z.interval.magnitude > 3 << bits and not z.shares.is_public
        return z.guarded(bits, ADVICE) if is_needed else z

    return narrowed(x, bounds[0]), narrowed(y, bounds[1])
